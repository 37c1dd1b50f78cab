"""What the `; Key: value` lines at the top of an SWF log say."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from gridharvest.adapters.contract import ReadOptions, SiteFacts
from gridharvest.common.zones import zones

_ENTRY = re.compile(r"^\s*;\s*(\w+)\s*:[ \t]*(.*?)\s*$", re.MULTILINE)
_STAFF_NOTE = re.compile(r"\bgroup (\d+) is (?:the )?system\b", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    start_time: int | None
    queues: dict[str, str]
    partitions: dict[str, str]
    site: SiteFacts
    processors_are_nodes: bool


def read_header(head: str, options: ReadOptions) -> Header:
    entries = [(key.lower(), value) for key, value in _ENTRY.findall(head.replace("\r", "\n"))]
    values = dict(reversed(entries))

    def number(key: str) -> int | None:
        found = re.match(r"-?\d{1,10}\b", values.get(key, ""))
        return int(found[0]) if found and found[0] != "-1" else None

    def names(key: str) -> dict[str, str]:
        found = (re.fullmatch(r"(\d+)\s+(.+)", value) for name, value in entries if name == key)
        return {match[1]: match[2] for match in found if match}

    start_time, queues = number("unixstarttime"), names("queue")
    # The format reserves queue 0 for interactive jobs.
    interactive = {queues.get("0", "0")} | {name for name in queues.values() if "interactive" in name.lower()}
    site = SiteFacts(
        site=options.site or " / ".join(filter(None, map(values.get, ("installation", "computer")))) or None,
        timezone=_zone(values.get("timezonestring"), options.timezone, number("timezone")),
        cores=number("maxprocs") or number("maxnodes"),
        nodes=number("maxnodes"),
        valid_from=None if start_time is None else datetime.fromtimestamp(start_time, UTC),
        staff_groups=tuple(_STAFF_NOTE.findall(head)),
        interactive_queues=tuple(sorted(interactive)),
    )
    processors_are_nodes = site.nodes is not None and site.nodes == number("maxprocs")
    return Header(start_time, queues, names("partition"), site, processors_are_nodes)


def _zone(named: str | None, configured: str | None, offset_s: int | None) -> str | None:
    """The numeric offset comes last: it is deprecated, knows no summer time and is wrong in some logs."""
    if zone := zones().get(str(named).lower()):
        return zone
    if configured or offset_s is None or offset_s % 3600:
        return configured
    # The signs of the Etc zones are inverted.
    return zones().get(f"etc/gmt{-offset_s // 3600:+d}")
