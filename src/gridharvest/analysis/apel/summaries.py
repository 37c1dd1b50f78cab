"""Monthly summaries for APEL."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from math import inf
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from gridharvest.analysis.apel.messages import HEADERS, compose, write_messages
from gridharvest.analysis.apel.months import Months, chosen_months
from gridharvest.analysis.apel.screening import refuse_personal_vos, screen
from gridharvest.analysis.apel.tallies import count_undated, tally_jobs
from gridharvest.analysis.jobs.selection import Selectable, Selection, selected
from gridharvest.common.access import store_of
from gridharvest.common.errors import AnalysisError

_INFRASTRUCTURES = ("grid", "local")


@dataclass(frozen=True)
class Summaries:
    """The result of `apel`."""

    table: pd.DataFrame
    """month, site, vo, jobs, core_hours, hs23_hours and hs23_cpu_hours: what the messages add up to."""
    files: list[Path]
    notes: list[str]
    """What was left out or assumed."""


def apel(
    connection: duckdb.DuckDBPyConnection,
    selection: Selectable = Selection(),
    *,
    months: Months = None,
    out: str | os.PathLike[str] | None = None,
    site_names: Mapping[str, str] | None = None,
    vos: Mapping[str, str] | None = None,
    hs23: float | None = None,
    skip_incomplete: bool = False,
    zero_cpu: bool = False,
    users: bool = False,
    submit_host: str | None = None,
    infrastructure: str = "grid",
    benchmark: str = "hepscore23",
    **filters: Any,
) -> Summaries:
    """Add up each site's and VO's HS23-hours in `months`, and write APEL's messages into the folder `out` if given.

    `months` are such as "2026-07"; the default is last month and this one. `site_names` and `vos` give the names to
    publish for sites and groups, in which `*` stands for any text. `users` adds a record for each user.

    Raises `AnalysisError` if a job lacks what APEL requires. `hs23` is then the score per core to assume, `zero_cpu`
    publishes unknown CPU time as none, and `skip_incomplete` leaves out the jobs that still lack something.
    """
    selection = selected(selection, filters)
    if any(selection.period):
        raise AnalysisError("a summary replaces that of the whole month in APEL: give --month, not --since or --until")
    if hs23 is not None and not 0 < hs23 < inf:
        raise AnalysisError(f"hs23 is a score above 0, not {hs23!r}")
    if benchmark not in HEADERS:
        raise AnalysisError(f"the benchmark is {' or '.join(HEADERS)}, not {benchmark!r}")
    if infrastructure not in _INFRASTRUCTURES:
        raise AnalysisError(f"the infrastructure is {' or '.join(_INFRASTRUCTURES)}, not {infrastructure!r}")
    site_names = site_names or {}
    vos = vos or {}
    selection.require_jobs(connection)
    # A mistyped name would otherwise rename nothing.
    Selection(list(site_names) or None).require_jobs(connection)
    Selection(group=list(vos) or None).require_jobs(connection)

    first_days = chosen_months(months)
    tallies = tally_jobs(connection, selection, first_days, hs23=hs23, site_names=site_names, vos=vos, users=users)
    tallies, notes = screen(tallies, skip_incomplete=skip_incomplete, zero_cpu=zero_cpu)
    if undated := count_undated(connection, selection):
        notes.append(f"Jobs that are in no month, since their end is unknown: {undated:,}.")
    if not users:
        refuse_personal_vos(connection, set(tallies["vo"].dropna()), [*selection.names("group"), *vos.values()])
    messages = compose(tallies, benchmark, infrastructure, submit_host)
    files = [] if out is None else write_messages(messages, Path(out), store_of(connection) if users else None)
    return Summaries(_totals(tallies), files, notes + _late_starts(connection, selection, first_days))


def _totals(tallies: pd.DataFrame) -> pd.DataFrame:
    hours = tallies.assign(
        month=tallies["month"].dt.strftime("%Y-%m"),
        core_hours=tallies["wall_s"] * tallies["cores"] / 3600,
        hs23_hours=tallies["hs23_wall_s"] * tallies["cores"] / 3600,
        hs23_cpu_hours=tallies["hs23_cpu_s"] / 3600,
    )
    figures = ["jobs", "core_hours", "hs23_hours", "hs23_cpu_hours"]
    return hours.groupby(["month", "site", "vo"], dropna=False)[figures].sum().reset_index()


def _late_starts(connection: duckdb.DuckDBPyConnection, selection: Selection, months: list[date]) -> list[str]:
    """Return a sentence for each site whose records begin within one of the months, and not on its first day."""
    beginnings = connection.execute(
        f"""SELECT site, (min(coalesce(ended_at, started_at)) AT TIME ZONE 'UTC')::DATE AS first_day
        FROM {selection.whole_sites.jobs} GROUP BY site
        HAVING day(first_day) > 1 AND list_contains(?, date_trunc('month', first_day)::DATE) ORDER BY site""",
        [months],
    ).fetchall()
    return [
        f"The records of {site or 'the site'} begin on {day}: that month may lack jobs." for site, day in beginnings
    ]
