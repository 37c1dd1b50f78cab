"""A job's logging records, cut into cycles: one for its submission and one for each rescheduling."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

import msgspec

_AT_SITE = re.compile(r"\w*Job(?:Agent|Wrapper)@(.+)")
# DIRAC cuts a record's source to this length.
_SOURCE_CHARS = 32


class Event(NamedTuple):
    status: str
    minor_status: str
    application_status: str | None
    time: str
    source: str


Cycle = list[Event]


def cycles_in(records: Any) -> list[Cycle]:
    """Each cycle begins with the status Received. DiracX gives objects where DIRAC gives rows."""
    names = ("Status", "MinorStatus", "ApplicationStatus", "StatusTime", "Source")
    if not isinstance(records, list):
        return []
    rows = [[record.get(name) for name in names] if isinstance(record, dict) else record for record in records]
    try:
        events = msgspec.convert(rows, list[Event])
    except msgspec.ValidationError:
        return []
    cycles: list[Cycle] = []
    for event in events:
        if not cycles or (event.status == "Received" and cycles[-1][-1].status not in ("Submitting", "Received")):
            cycles.append([])
        cycles[-1].append(event)
    return cycles


def first_with(status: str, cycle: Cycle) -> Event | None:
    return next((event for event in cycle if event.status == status), None)


def site_of(cycle: Cycle, known_sites: Collection[str]) -> str | None:
    """The site that a job agent or wrapper named. A name that was cut short must fit just one of `known_sites`."""
    named = [found for event in cycle if (found := _AT_SITE.fullmatch(event.source))]
    for found in named:
        if len(found[0]) != _SOURCE_CHARS:
            return found[1]
    beginning = max((found[1] for found in named), key=len, default=None)
    fitting = {site for site in known_sites if beginning and site.startswith(beginning)}
    return fitting.pop() if len(fitting) == 1 else None
