"""Hosts from `condor_status -long` or `-json`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from gridharvest.adapters.backends.htcondor.ads import read_ads
from gridharvest.adapters.contract import Host, InventoryFormat
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.json_documents import DOCUMENT_START, decode_document

# Every slot repeats its machine's totals; its own Cpus and Memory are only a share, or what is still free.
# HTCondor itself publishes no model name. Sites and pilots add one.
ATTRIBUTES = ("Machine", "TotalCpus", "TotalMemory", "CPUModel", "CPUModelName")
_TOTAL = re.compile(r'^\s*"?TotalCpus"?\s*[=:]', re.MULTILINE)


def recognises(source: Input) -> bool:
    return bool(_TOTAL.search(source.head))


def read(source: Input) -> Iterator[Host]:
    hosts = {}
    for slot in _slots(source):
        machine, cpus, memory_mib, *models = (slot.get(name.lower()) for name in ATTRIBUTES)
        if isinstance(machine, str):
            model = next((model for model in models if isinstance(model, str) and model), None)
            hosts[machine] = Host(machine, model, _count(cpus, 1), _count(memory_mib, 2**20))
    yield from hosts.values()


def _count(value: Any, unit: int) -> int | None:
    return int(value * unit) if isinstance(value, int | float) and 0 < value < 2**31 else None


def _slots(source: Input) -> Iterator[dict[str, Any]]:
    if DOCUMENT_START.search(source.head):
        for slot in decode_document(source, list[dict[str, Any]]):
            yield {name.lower(): value for name, value in slot.items() if not str(value).startswith("/Expr(")}
        return
    for ads in read_ads([source], ATTRIBUTES):
        for slot in ads.table().select(ATTRIBUTES).to_pylist():
            yield {name.lower(): _literal(text.strip()) for name, text in slot.items() if text}


def _literal(text: str) -> str | float | None:
    if text.startswith('"'):
        return text[1:-1]
    with suppress(ValueError):
        return float(text)
    return None


INVENTORIES = [InventoryFormat("condor_status -long", recognises, read)]
