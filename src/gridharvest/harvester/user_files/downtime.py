"""Downtime calendars."""

from collections.abc import Sequence
from pathlib import Path

from gridharvest.adapters.tables.reading import Kind
from gridharvest.common.atomic_files import replacing
from gridharvest.common.errors import InputError
from gridharvest.harvester.user_files.tables import read_user_table
from gridharvest.simulator.model.rules import Downtime


def read_downtime(path: Path, timezone: str = "UTC") -> list[Downtime]:
    """A calendar with the columns start and end. `timezone` is for times written without one."""
    table = read_user_table(path, {"start": Kind.TIME, "end": Kind.TIME}, ("start", "end"), timezone)
    spans = []
    for line, start, end in table[["line", "start", "end"]].itertuples(index=False):
        if end <= start:
            raise InputError(f"{path}, line {line}: end must be after start")
        spans.append(Downtime(start=start.tz_convert("UTC").to_pydatetime(), end=end.tz_convert("UTC").to_pydatetime()))
    return spans


def write_downtime(spans: Sequence[Downtime], path: Path) -> None:
    with replacing(path) as draft:
        draft.write_text(
            "start,end\n" + "".join(f"{span.start.isoformat()},{span.end.isoformat()}\n" for span in spans)
        )
