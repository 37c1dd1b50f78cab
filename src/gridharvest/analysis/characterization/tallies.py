"""Sums over the jobs, each by site. One reading serves any subset of the sites, however many jobs there are."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any

import duckdb
import pandas as pd

from gridharvest.analysis.characterization.timeline import read_timelines
from gridharvest.analysis.jobs.outcomes import FAILED, OUTCOME_KNOWN
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.simulator.jobs import SLOWDOWN_FLOOR_S

NO_SITE = ""
"""Stands for a NULL site in the `site` columns here."""
CORE_SECONDS = "CASE WHEN cores > 0 THEN cores * wall_s END"
_SLOWDOWN = f"CASE WHEN wall_s >= 0 THEN (wait_s + wall_s) / greatest(wall_s, {SLOWDOWN_FLOOR_S}) END"


@dataclass(frozen=True)
class Tallies:
    mix: pd.DataFrame
    """Jobs and their summed times by kind, state, cores, `staff` and `interactive`."""
    users: pd.DataFrame
    applications: pd.DataFrame
    """By workload and cores, with the sums that give the spread of run times."""
    waits: pd.DataFrame
    slowdowns: pd.DataFrame
    limit_use: pd.DataFrame
    """This and the two before are histograms of `value` and `jobs`, with bins at most 1% wide."""
    sites: pd.DataFrame
    days: pd.DataFrame
    week: pd.DataFrame
    downtime: pd.DataFrame

    def of_sites(self, sites: Collection[str]) -> "Tallies":
        frames = {field.name: getattr(self, field.name) for field in fields(self)}
        return Tallies(**{name: frame[frame["site"].isin(sites)] for name, frame in frames.items()})


def read_tallies(connection: duckdb.DuckDBPyConnection, selection: Selection) -> Tallies:
    selection.require_jobs(connection)

    def tally(columns: str, where: str = "true") -> pd.DataFrame:
        query = f"SELECT site, {columns}, count(*) AS jobs FROM {selection.jobs} WHERE {where} GROUP BY ALL"
        return connection.execute(f"SELECT * REPLACE (coalesce(site, '{NO_SITE}') AS site) FROM ({query})").df()

    def histogram(value: str, bin_of: str) -> pd.DataFrame:
        return tally(f"({bin_of})::INTEGER AS bin, min({value}) AS value", f"{value} BETWEEN 0 AND 1e15")

    mix = tally(f"""
        kind, state, group_name, queue, CASE WHEN cores > 0 THEN cores END AS size,
        count(wall_s) AS timed, sum(wall_s) AS wall_s, sum({CORE_SECONDS}) AS core_s,
        count(wait_s) AS waited, sum(wait_s) AS wait_s,
        count(*) FILTER ({FAILED}) AS failed, count(*) FILTER ({OUTCOME_KNOWN}) AS judged""")
    slowdown = f"CASE WHEN {_SLOWDOWN} < 1 THEN 1 ELSE {_SLOWDOWN} END"
    limit_use = "wall_s / nullif(time_limit_s, 0)"
    return Tallies(
        _with_roles(connection, mix),
        tally(f"user_name, sum({CORE_SECONDS}) AS core_s", "user_name IS NOT NULL"),
        tally(
            f"""workload, cores, count(wall_s) AS timed, sum(wall_s) AS wall_s, sum(wall_s * wall_s) AS wall_squares,
            sum({CORE_SECONDS}) AS core_s""",
            "workload IS NOT NULL",
        ),
        histogram("wait_s", "100 * ln(1 + wait_s)"),
        histogram(slowdown, f"100 * ln({slowdown})"),
        histogram(
            limit_use, f"if({limit_use} < 0.1, 100 * ln({limit_use} + 1e-9), floor(1000 * least({limit_use}, 1)))"
        ),
        *read_timelines(connection, selection, sorted(set(mix["site"]))),
    )


def _with_roles(connection: duckdb.DuckDBPyConnection, mix: pd.DataFrame) -> pd.DataFrame:
    """`staff` and `interactive` are 1 or 0, and NaN where the site does not say which groups or queues are which."""
    facts = connection.execute("SELECT site, max(staff_groups), max(interactive_queues) FROM sites GROUP BY site")
    staff: dict[str, list[str]] = {}
    interactive: dict[str, list[str]] = {}
    for site, groups, queues in facts.fetchall():
        staff[site or NO_SITE], interactive[site or NO_SITE] = groups, queues
    for site, queue in mix[["site", "queue"]].dropna().drop_duplicates().itertuples(index=False):
        if "interactive" in queue.lower():
            interactive.setdefault(site, []).append(queue)

    def is_listed(column: str, listed: dict[str, list[str]]) -> Any:
        pairs = [(site, name) for site, names in listed.items() for name in names]
        found = pd.MultiIndex.from_frame(mix[["site", column]]).isin(pairs) if pairs else False
        known = mix[column].notna() & mix["site"].isin([site for site, _ in pairs])
        return pd.Series(found, mix.index, dtype=float).where(known)

    return mix.assign(
        size=mix["size"].astype(float),
        staff=is_listed("group_name", staff),
        interactive=is_listed("queue", interactive),
    )
