"""Sums over the jobs, each by site. One reading serves any subset of the sites, however many jobs there are."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import duckdb
import pandas as pd

from gridharvest.analysis.characterization.distributions import RUN_TIMES, WAITS, bin_of
from gridharvest.analysis.characterization.timeline import read_timelines
from gridharvest.analysis.jobs.outcomes import FAILED_STATES
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.simulator.jobs import SLOWDOWN_FLOOR_S

NO_SITE = ""
"""Stands for a NULL site in the `site` columns here."""
CORE_SECONDS = "CASE WHEN cores > 0 THEN cores * wall_s END"
_SLOWDOWN = f"CASE WHEN wall_s >= 0 THEN (wait_s + wall_s) / greatest(wall_s, {SLOWDOWN_FLOOR_S}) END"
_OUTCOME = (
    "CASE WHEN state <> 'unknown' OR exit_code IS NULL THEN state WHEN exit_code = 0 THEN 'completed' ELSE 'failed' END"
)
CORES_ASSUMED = "CASE WHEN cores = 1 AND contains(extra::VARCHAR, 'cores_assumed') THEN extra ->> 'cores_assumed' END"
# A site at which this many jobs all failed, with no exit code, has a status column that was never filled in.
_FEWEST_FOR_FILLER = 1000


@dataclass(frozen=True)
class Tallies:
    """Every frame has a `site`. Those from `sites` on have rows only for the sites whose jobs have times."""

    selection: Selection
    mix: pd.DataFrame
    """Jobs and their summed times by kind, state, `size`, `staff` and `interactive`.

    `judged` counts the jobs whose outcome is known, and `failed` those of them that failed.
    """
    users: pd.DataFrame
    applications: pd.DataFrame
    """By workload and cores, with the sums that give the spread of run times."""
    waits: pd.DataFrame
    queued: pd.DataFrame
    """Waits from eligibility."""
    run_times: pd.DataFrame
    slowdowns: pd.DataFrame
    limit_use: pd.DataFrame
    """This, the four before and `interarrivals` are histograms of `value` and `jobs`."""
    sites: pd.DataFrame
    """A row for each site: its period, time zone and size."""
    days: pd.DataFrame
    week: pd.DataFrame
    """Sums for each `weekday` and `hour`. `active_s` is the time in which jobs could arrive."""
    week_by_class: pd.DataFrame
    """The same by `interactive` too, where that is known."""
    downtime: pd.DataFrame
    interarrivals: pd.DataFrame

    def of_sites(self, sites: Collection[str]) -> "Tallies":
        return self.changed(lambda frame: frame[frame["site"].isin(sites)])

    def without_times(self) -> "Tallies":
        """Return only what still adds up for sites that did not run together."""
        names = ("sites", "days", "week", "week_by_class", "downtime", "interarrivals")
        return replace(self, **{name: getattr(self, name).iloc[:0] for name in names})

    def changed(self, change: Callable[[pd.DataFrame], pd.DataFrame]) -> "Tallies":
        """Return the tallies with `change` applied to every frame."""
        frames: dict[str, Any] = {
            name: change(frame) for name, frame in vars(self).items() if isinstance(frame, pd.DataFrame)
        }
        return replace(self, **frames)


def read_tallies(connection: duckdb.DuckDBPyConnection, selection: Selection) -> Tallies:
    """Sum up the selected jobs by site. Raises `AnalysisError` if there are none."""
    selection.require_jobs(connection)

    def tally(columns: str, where: str = "true") -> pd.DataFrame:
        query = f"SELECT site, {columns}, count(*) AS jobs FROM {selection.jobs} WHERE {where} GROUP BY ALL"
        table = connection.sql(f"SELECT * REPLACE (coalesce(site, '{NO_SITE}') AS site) FROM ({query})")
        frame: pd.DataFrame = table.to_arrow_table().to_pandas()
        return frame

    def histogram(value: str, bin: str, *sums: str) -> pd.DataFrame:
        columns = ", ".join([f"({bin})::INTEGER AS bin", f"min({value}) AS value", *sums])
        return tally(columns, f"{value} BETWEEN 0 AND 1e15")

    mix = tally(f"""
        kind, {_OUTCOME} AS outcome, group_name, queue, CASE WHEN cores > 0 THEN cores END AS size,
        ({CORES_ASSUMED}) IS NOT DISTINCT FROM 'true' AS size_assumed,
        count(wall_s) AS timed, sum(wall_s) AS wall_s, sum({CORE_SECONDS}) AS core_s,
        count(wait_s) AS waited, sum(wait_s) AS wait_s, count(exit_code) AS exit_codes,
        count(submitted_at) AS submitted""").rename(columns={"outcome": "state"})
    mix["size"] = mix["size"].astype(float).mask(mix["size_assumed"])
    mix = _with_roles(connection, _with_outcomes(mix, whole=not selection.partial_by))
    slowdown = f"CASE WHEN {_SLOWDOWN} < 1 THEN 1 ELSE {_SLOWDOWN} END"
    limit_use = "wall_s / nullif(time_limit_s, 0)"
    return Tallies(
        selection=selection,
        mix=mix,
        users=tally(f"user_name, sum({CORE_SECONDS}) AS core_s", "user_name IS NOT NULL"),
        applications=tally(
            f"""workload, cores, count(wall_s) AS timed, sum(wall_s) AS wall_s, sum(wall_s * wall_s) AS wall_squares,
            sum({CORE_SECONDS}) AS core_s""",
            "workload IS NOT NULL",
        ),
        waits=histogram("wait_s", bin_of("wait_s", WAITS)),
        queued=histogram("queued_s", bin_of("queued_s", WAITS)),
        run_times=histogram("wall_s", bin_of("wall_s", RUN_TIMES), f"sum({CORE_SECONDS}) / 3600 AS core_hours"),
        slowdowns=histogram(slowdown, f"100 * ln({slowdown})"),
        limit_use=histogram(
            limit_use, f"if({limit_use} < 0.1, 100 * ln({limit_use} + 1e-9), floor(1000 * least({limit_use}, 1)))"
        ),
        **read_timelines(connection, selection, mix[["site", "queue", "interactive"]].drop_duplicates()),
    )


def _with_outcomes(mix: pd.DataFrame, *, whole: bool) -> pd.DataFrame:
    """Add `judged`, `failed` and `state_ignored`, which marks a site whose states cannot be true.

    That is decided only on a site's `whole` load: a part of its jobs may well all fail.
    """
    bare_failures = mix["jobs"].where((mix["state"] == "failed") & (mix["exit_codes"] == 0), 0)
    jobs = mix["jobs"].groupby(mix["site"]).transform("sum")
    ignored = whole & (jobs >= _FEWEST_FOR_FILLER) & (bare_failures.groupby(mix["site"]).transform("sum") == jobs)
    state = mix["state"].mask(ignored, "unknown")
    return mix.assign(
        state=state,
        state_ignored=ignored,
        judged=mix["jobs"].where(state != "unknown", 0),
        failed=mix["jobs"].where(state.isin(FAILED_STATES), 0),
    )


def _with_roles(connection: duckdb.DuckDBPyConnection, mix: pd.DataFrame) -> pd.DataFrame:
    """Add `staff` and `interactive` as 1 or 0, or NaN where the site does not say which groups or queues are which."""
    facts = connection.execute("SELECT site, max(staff_groups), max(interactive_queues) FROM sites GROUP BY site")
    staff: dict[str, list[str]] = {}
    interactive: dict[str, list[str]] = {}
    for site, groups, queues in facts.fetchall():
        staff[site or NO_SITE] = groups
        interactive[site or NO_SITE] = queues
    for site, queue in mix[["site", "queue"]].dropna().drop_duplicates().itertuples(index=False):
        if "interactive" in queue.lower():
            interactive.setdefault(site, []).append(queue)

    def is_listed(column: str, listed: dict[str, list[str]]) -> Any:
        pairs = [(site, name) for site, names in listed.items() for name in names]
        found = pd.MultiIndex.from_frame(mix[["site", column]]).isin(pairs) if pairs else False
        known = mix[column].notna() & mix["site"].isin([site for site, _ in pairs])
        return pd.Series(found, mix.index, dtype=float).where(known)

    return mix.assign(
        staff=is_listed("group_name", staff),
        interactive=is_listed("queue", interactive),
    )
