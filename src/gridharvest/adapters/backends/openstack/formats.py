"""OpenStack in files: saved server listings, and notifications."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import msgspec

from gridharvest.adapters.backends.openstack.events import Instances
from gridharvest.adapters.backends.openstack.inventories import lists_hypervisors
from gridharvest.adapters.backends.openstack.records import from_server, instance_batch
from gridharvest.adapters.contract import ORIGIN_STRIDE, Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.json_documents import DOCUMENT_START, PLAIN_LIST, decode_in_parts
from gridharvest.common.errors import InputError, UnrecognisedInput

_EVENT_MARK = re.compile(r'"event_type"\s*:\s*"(compute|volume|image|port|network|identity)[a-z_]*\.')
_SERVER_MARK = re.compile(r'"OS-SRV-USG:launched_at"|\A\s*\{\s*"servers"\s*:\s*\[')


def _is_json_with(source: Input, mark: re.Pattern[str]) -> bool:
    return bool(DOCUMENT_START.match(source.head.lstrip()) and mark.search(source.head))


def _recognises_servers(source: Input) -> bool:
    if lists_hypervisors(source):
        raise UnrecognisedInput(f"{source.name}: an OpenStack host list, not jobs; use `gridharvest import-hosts`")
    return _is_json_with(source, _SERVER_MARK)


def _read_servers(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for source in inputs:
        documents = decode_in_parts(source, object, None)
        servers = chain.from_iterable(_servers_in(document, source.name) for document in documents)
        yield instance_batch([from_server(place, server) for place, server in enumerate(servers, 1)], [source.name])


def _servers_in(document: object, origin: str) -> list[Any]:
    if isinstance(document, dict):
        document = document.get("servers", [document.get("server", document)])
    if not isinstance(document, list):
        raise InputError(f"{origin}: expected the reply of Nova's /servers/detail")
    return document


def _read_events(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    """Yield one batch for all files, since an instance's events may be in any of them."""
    instances = Instances()
    for origin, source in enumerate(inputs):
        for place, text in enumerate(_events_in(source), 1):
            instances.add(origin * ORIGIN_STRIDE + place, text)
    yield instance_batch(list(instances), [source.name for source in inputs])


def _events_in(source: Input) -> Iterator[msgspec.Raw]:
    """Return each event's JSON, from a file of lists or of one event after another."""
    if source.head.lstrip().startswith("["):
        return chain.from_iterable(decode_in_parts(source, list[msgspec.Raw], PLAIN_LIST))
    return decode_in_parts(source, msgspec.Raw, None)


FORMATS = [
    Format("openstack", _recognises_servers, _read_servers),
    Format("openstack", lambda source: _is_json_with(source, _EVENT_MARK), _read_events),
]
