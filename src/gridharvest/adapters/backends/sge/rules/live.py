"""Ask a running cell for its rules."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from gridharvest.adapters.backends.sge.rules import cell, objects
from gridharvest.adapters.backends.sge.rules.scheduler import ticket_policy
from gridharvest.adapters.fetching.commands import CommandSource
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.xml_documents import elements
from gridharvest.adapters.rules import Listing, Outage
from gridharvest.common.errors import InputError

_WHOLE = ("-ssconf", "-sconf", "-sc", "-srqs", "-sstree")
# The option that lists the names of a kind, and the one that shows an object of it.
_BY_NAME = {"-sql": "-sq", "-sel": "-se", "-shgrpl": "-shgrp", "-sprjl": "-sprj", "-sul": "-su", "-spl": "-sp"}
# qconf takes many options at once, but a command line has a bound.
_NAMES_AT_ONCE = 400
_NOTHING = re.compile(rf"{objects.NONE_SIGNS}|no [a-z ]+ defined")


def listings(source: CommandSource, environment: Mapping[str, str]) -> list[Listing]:
    """Return all rules. They depend on each other, so this raises `InputError` if any command fails."""
    outputs = [_qconf(source, environment, [option]) for option in _WHOLE]
    outputs.append(_qconf(source, environment, ["-se", "global"]))
    needs_users = ticket_policy(objects.read(outputs[:1])) == "functional"
    for list_option, option in (_BY_NAME | ({"-suserl": "-suser"} if needs_users else {})).items():
        listed = _qconf(source, environment, [list_option])
        text = "".join(listed.text_blocks())
        names = [] if _NOTHING.fullmatch(text) else text.split()
        if text in objects.NONE_OF:
            outputs.append(listed)
        for first in range(0, len(names), _NAMES_AT_ONCE):
            arguments = [word for name in names[first : first + _NAMES_AT_ONCE] for word in (option, name)]
            outputs.append(_qconf(source, environment, arguments))
    return cell.read(outputs, "UTC", None)


def outages(source: CommandSource, environment: Mapping[str, str], now: datetime) -> Listing:
    """Return the hosts on which no queue takes jobs now."""
    with source.run("qhost", "-q", "-xml", environment=environment) as output:
        return Listing("outages", output.name, list(_closed_hosts(output, now)), seen_at=now)


def _closed_hosts(output: Input, now: datetime) -> Iterator[Outage]:
    for host in elements(output, "host"):
        states = [set(value.text or "") for value in host.iterfind("queue/queuevalue[@name='state_string']")]
        # A queue may be unreachable, disabled, in error, suspended, or closed by its calendar.
        if states and all(state & set("udEsDC") for state in states):
            yield Outage(host=host.get("name", ""), starts_at=now, state="down" if "u" in states[0] else "drained")


def _qconf(source: CommandSource, environment: Mapping[str, str], arguments: Sequence[str]) -> Input:
    """Return what qconf prints. It fails where there is nothing to list, and its words then stand for that."""
    name = f"qconf {arguments[0]}"
    try:
        with source.run("qconf", *arguments, environment=environment) as output:
            return Input(name, b"".join(output.document_blocks()))
    except InputError as error:
        if words := _NOTHING.search(str(error)):
            return Input(name, words[0].encode())
        raise InputError(f"{name}: {error}") from None
