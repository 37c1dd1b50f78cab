"""Arrivals and busy cores over time, on each site's own clock."""

from typing import Any

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.jobs.capacity import MOST_JOBS_BY_SECOND, site_capacities
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.jobs.times import ARRIVED, RAN, dated_jobs, downtime_among

# Every time zone's offset is a multiple of this.
_STEP_S = 900
_DAY_S = 86400
_ARRIVAL_SUMS = ["jobs", "sized", "cores", "timed", "wall_s", "parallel", "parallel_cores"]
SUMS = [*_ARRIVAL_SUMS, "busy_s", "capacity_s", "active_s"]
_SITE_COLUMNS = ["site", "timezone", "cores", "capacity_basis", "start", "end", "by_end", "down_capacity_s"]


def read_timelines(
    connection: duckdb.DuckDBPyConnection, selection: Selection, sites: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """A row per site that has times; `SUMS` per local `day`; `SUMS` per `weekday` and `hour`; and downtime.

    `active_s` is elapsed time on the days when the site ran or received anything.
    """

    def by_step(jobs: str, instant: str, sums: str, where: str) -> dict[Any, pd.DataFrame]:
        frame = connection.execute(f"""
            SELECT site, floor(second / {_STEP_S})::BIGINT AS step, min(second) AS first, {sums}
            FROM (SELECT *, {instant} AS second FROM {jobs} WHERE {where})
            GROUP BY ALL""").df()
        return {
            site: steps.sort_values("step").drop(columns="site").astype(float).fillna(0)
            for site, steps in frame.groupby(frame["site"].astype("str").fillna(""))
        }

    arrivals = by_step(
        dated_jobs(selection),
        "arrival_s",
        """max(second) AS last, count(*) AS jobs, count(nullif(cores, 0)) AS sized, sum(cores) AS cores,
        count(wall_s) AS timed, sum(wall_s) AS wall_s,
        sum((cores > 1)::INTEGER) AS parallel, sum((cores > 1)::INTEGER * cores) AS parallel_cores""",
        ARRIVED,
    )
    # Jobs submitted before a chosen period still fill the machine during it.
    all_times = dated_jobs(selection.whole_sites)
    rest_of_step = f"(floor(second / {_STEP_S}) + 1) * {_STEP_S} - second"
    changes = f"sum(cores) AS cores, sum(cores * ({rest_of_step})) AS rest"
    starts = by_step(all_times, "start_s", f"{changes}, max(end_s) AS last", RAN)
    ends = by_step(all_times, "end_s", changes, RAN)

    zones = dict(connection.execute("SELECT coalesce(site, ''), max(timezone) FROM sites GROUP BY 1").fetchall())
    facts, days, weeks, downtimes = [], [], [], []
    sites = [site for site in sites if site in arrivals]
    large = [site for site in starts if site in arrivals and arrivals[site]["jobs"].sum() > MOST_JOBS_BY_SECOND]
    peaks = {site: peak for site in large if (peak := _peak(starts[site], ends[site])) > 0}
    capacities = site_capacities(connection, sites, peaks)
    for site in sites:
        begun, ended = (found.get(site, _no_steps()) for found in (starts, ends))
        start, end, by_end = _period(selection, arrivals[site], begun, ended)
        steps = _steps(arrivals[site], begun, ended, start, end)
        capacity = capacities.get(site)
        cores = capacity.at(steps["at"].to_numpy()) if capacity else np.nan
        steps["capacity_s"] = cores * steps["elapsed_s"]
        day, week = _on_local_clock(steps, zones.get(site) or "UTC")
        idle_from, idle_to = _downtime(begun, start, end)
        lost = float((idle_to - idle_from) @ capacity.at(idle_from)) if capacity else np.nan
        size, basis = (capacity.at(np.array([end]))[0], capacity.basis) if capacity else (np.nan, None)
        facts.append((site, zones.get(site), size, basis, start, end, by_end, lost))
        days.append(day.assign(site=site))
        weeks.append(week.assign(site=site))
        downtimes.append(pd.DataFrame({"site": site, "start": idle_from, "end": idle_to}))
    return (
        pd.DataFrame(facts, columns=_SITE_COLUMNS),
        _stacked(days, ["day", *SUMS]),
        _stacked(weeks, ["weekday", "hour", *SUMS]),
        _stacked(downtimes, ["start", "end"]),
    )


def _peak(starts: pd.DataFrame, ends: pd.DataFrame) -> float:
    taken, freed = (steps.set_index("step")["cores"] for steps in (starts, ends))
    return float(taken.sub(freed, fill_value=0).cumsum().max())


def _no_steps() -> pd.DataFrame:
    return pd.DataFrame(columns=["step", "first", "last", "cores", "rest"], dtype=float)


def _stacked(frames: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=["site", *columns], dtype=float)


def _period(
    selection: Selection, arrivals: pd.DataFrame, starts: pd.DataFrame, ends: pd.DataFrame
) -> tuple[float, float, bool]:
    """From the first submission to the last end, within the chosen period; and whether the log was cut by end time."""
    start, end = arrivals["first"].min(), np.fmax(arrivals["last"].max(), starts["last"].max())
    since, until = selection.period
    if since is not None:
        start = min(start, np.fmax(since.timestamp(), starts["first"].min()))
    if until is not None:
        end = min(end, until.timestamp())
    # A dump of the jobs that ended in some window lacks the earlier jobs that ran beside its longest ones.
    first_end = ends["first"].min()
    few_before = arrivals.loc[arrivals["last"] < first_end, "jobs"].sum() < 0.25 * arrivals["jobs"].sum()
    by_end = bool(len(ends) >= 96 and few_before and start + 0.25 * (end - start) < first_end < end)
    return float(first_end if by_end else start), float(end), by_end


def _steps(arrivals: pd.DataFrame, starts: pd.DataFrame, ends: pd.DataFrame, start: float, end: float) -> pd.DataFrame:
    """Every step from `start` to `end`. The busy time is exact, not sampled."""
    first = int(start // _STEP_S)
    count = int(end // _STEP_S) - first + 1

    def spread(frame: pd.DataFrame, column: str) -> Any:
        inside = frame[frame["step"].between(first, first + count - 1)]
        return np.bincount(inside["step"].to_numpy(int) - first, inside[column], count)

    at = (first + np.arange(count)) * float(_STEP_S)
    carried = starts.loc[starts["step"] < first, "cores"].sum() - ends.loc[ends["step"] < first, "cores"].sum()
    change = spread(starts, "cores") - spread(ends, "cores")
    level = carried + np.cumsum(change) - change
    elapsed = np.minimum(at + _STEP_S, end) - np.maximum(at, start)
    busy = level * _STEP_S + spread(starts, "rest") - spread(ends, "rest")
    # Where the period cuts a step while jobs run, only that part of the step counts.
    if starts["first"].min() < start:
        busy[0] *= elapsed[0] / _STEP_S
    if starts["last"].max() > end:
        busy[-1] *= elapsed[-1] / _STEP_S
    sums = {name: spread(arrivals, name) for name in _ARRIVAL_SUMS}
    return pd.DataFrame({"at": at, "elapsed_s": elapsed, "busy_s": np.maximum(busy.round(3), 0), **sums})


def _on_local_clock(steps: pd.DataFrame, zone: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    instants = pd.DatetimeIndex(steps["at"].to_numpy().astype("datetime64[s]"), tz="UTC")
    local = instants.tz_convert(zone).tz_localize(None).to_numpy().astype(np.int64)
    day = local // _DAY_S
    lively = np.bincount(day - day.min(), (steps["jobs"] > 0) | (steps["busy_s"] > 0)) > 0
    steps = steps.assign(active_s=steps["elapsed_s"] * lively[day - day.min()])[SUMS]
    # 1970 began on a Thursday.
    clock = steps.assign(weekday=(day + 3) % 7, hour=local % _DAY_S // 3600)
    return (
        steps.assign(day=day).groupby("day", as_index=False).sum(),
        clock.groupby(["weekday", "hour"], as_index=False).sum(),
    )


def _downtime(starts: pd.DataFrame, start: float, end: float) -> tuple[Any, Any]:
    """The jobs that start within one step leave no long gap among themselves, so each step counts as one job."""
    idle_from = np.maximum(np.maximum.accumulate(starts["last"].to_numpy())[:-1], start)
    idle_to = np.minimum(starts["first"].to_numpy()[1:], end)
    return downtime_among(idle_from, idle_to)
