"""Downtime calendars: a table that a person wrote, or the output of `sacctmgr -P show event`."""

import re
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import pandas as pd

from gridharvest.adapters.inputs import Input
from gridharvest.adapters.tables.cells import with_its_encoding
from gridharvest.adapters.tables.header import column_key, find_header
from gridharvest.adapters.tables.reading import Kind
from gridharvest.adapters.tables.workbooks import is_workbook, worksheets
from gridharvest.common.atomic_files import replacing
from gridharvest.common.errors import InputError
from gridharvest.harvester.user_files.tables import read_user_table
from gridharvest.simulator.model.node_names import expanded
from gridharvest.simulator.model.rules import Downtime

_NODE_COLUMN = re.compile(r"(node|host|machine|server)s?(names?|list|types?|ids?)?")
# A column like this says that only a part of the site is down.
_PART_OF_A_SITE = re.compile(
    r"node|host|machine|server|worker|blade|rack|chassis|instance|device|partition|queue|^(name|wns?|cns?|resources?)$"
)
_SLURM_TIMES = ("TimeStart", "TimeEnd")
_STILL_DOWN_FOR = timedelta(days=365)
_WHOLE_SITE = ("all", "*")
_RUNNING_JOBS = ("finish", "requeue", "cancel")


def read_downtime(path: Path, timezone: str = "UTC") -> list[Downtime]:
    """Return the spans of a table with the columns start and end, and perhaps nodes and running_jobs.

    `timezone` is for times written without one. Raises `InputError` for a row that cannot be read, and for a column
    that seems to say what is down but is not understood.
    """
    names = _column_names(path)
    keys = {column_key(name) for name in names}
    node_column = _node_column(path, names)
    is_slurm = keys >= set(map(column_key, _SLURM_TIMES)) or keys >= {"cluster", "nodename", "state", "reason"}
    start, end = _SLURM_TIMES if "timestart" in keys else ("start", "end")
    kinds = {start: Kind.TIME, end: Kind.TIME, "running_jobs": Kind.TEXT}
    if node_column:
        kinds[node_column] = Kind.TEXT
    table = read_user_table(path, kinds, (start,) if is_slurm and column_key(end) in keys else (start, end), timezone)
    table = table.rename(columns={start: "start", end: "end", node_column: "nodes"})
    if is_slurm:
        if not node_column:
            raise InputError(f"{path}: no column NodeName, so the events do not say what was down")
        table = _node_events(table)
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    return [_span(f"{path}, line {row['line']}", row) for row in rows]


def _column_names(path: Path) -> list[str]:
    source = Input(str(path), path)
    sheets = [sheet for _, sheet in worksheets(source)] if is_workbook(source) else [with_its_encoding(source)]
    headers = (find_header(sheet.head, ("start", "end", *_SLURM_TIMES)) for sheet in sheets)
    return [name.strip() for header in headers if header for name in header.names]


def _node_column(path: Path, names: Sequence[str]) -> str | None:
    """Return the name of the column that says which nodes are down, or None if the whole site is."""
    found = [name for name in names if _NODE_COLUMN.fullmatch(column_key(name))]
    # A node's type or number may stand beside its name.
    found = [name for name in found if not re.search(r"(type|id)s?$", column_key(name))] or found
    if len(found) > 1:
        raise InputError(f"{path}: both {found[0]} and {found[1]} could name the nodes that are down; keep one")
    if found:
        return found[0]
    if doubtful := [name for name in names if _PART_OF_A_SITE.search(column_key(name))]:
        raise InputError(
            f"{path}: the column {doubtful[0]} suggests that only a part of the site is down. Call it nodes if it "
            "names nodes or node types, or remove it to close the whole site"
        )
    return None


def _node_events(events: pd.DataFrame) -> pd.DataFrame:
    """Return those of Slurm's events in which a node was down. The others are changes to the cluster's size."""
    events = events[events["nodes"].notna() & (events["start"] != events["end"])]
    if events.empty:
        return events
    latest = pd.concat([events["start"], events["end"]]).max()
    return events.assign(end=events["end"].fillna(latest + _STILL_DOWN_FOR))


def _span(place: str, row: dict[Any, Any]) -> Downtime:
    if row["end"] <= row["start"]:
        raise InputError(f"{place}: end must be after start")
    running_jobs = (row.get("running_jobs") or "finish").lower()
    if running_jobs not in _RUNNING_JOBS:
        raise InputError(f"{place}: running_jobs is finish, requeue or cancel, not {row['running_jobs']!r}")
    nodes = None
    if row.get("nodes") and row["nodes"].lower() not in _WHOLE_SITE:
        nodes = [re.sub(r"[\s;,]+", ",", row["nodes"]).strip(",")]
        try:
            expanded(nodes[0])
        except ValueError as error:
            raise InputError(f"{place}: {error}") from None
    times = {name: row[name].tz_convert("UTC").to_pydatetime() for name in ("start", "end")}
    return Downtime.model_validate(times | {"nodes": nodes, "running_jobs": running_jobs})


def write_downtime(spans: Sequence[Downtime], path: Path) -> None:
    """Write spans in which the whole site is down, as `read_downtime` reads them."""
    rows = [f"{span.start.isoformat()},{span.end.isoformat()}\n" for span in spans]
    with replacing(path) as draft:
        draft.write_text("start,end\n" + "".join(rows))
