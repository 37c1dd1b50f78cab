"""The CSV files that go into a simulation and come out of it."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from gridharvest.adapters.errors import InputError
from gridharvest.adapters.tables.reading import Kind
from gridharvest.analysis.spreadsheet import inert_text_sql
from gridharvest.harvester.store.database import open_database
from gridharvest.harvester.user_tables import read_user_table
from gridharvest.simulator.site import Downtime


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
    path.write_text("start,end\n" + "".join(f"{span.start.isoformat()},{span.end.isoformat()}\n" for span in spans))


def write_jobs(jobs: pd.DataFrame, path: Path) -> None:
    """Write a simulation's jobs as CSV, with times in UTC."""
    texts = ", ".join(f"{inert_text_sql(f'{name}::VARCHAR')} AS {name}" for name in ("job_id", "site", "node_type"))
    times = ", ".join(
        f"replace(({name} AT TIME ZONE 'UTC')::VARCHAR, ' ', 'T') || '+00:00' AS {name}"
        for name in ("submitted_at", "started_at", "ended_at")
    )
    # Fails with the system's own message where the file cannot be made.
    path.touch()
    with open_database() as connection:
        connection.from_df(jobs).project(f"* REPLACE ({texts}, {times})").write_csv(str(path.absolute()))
