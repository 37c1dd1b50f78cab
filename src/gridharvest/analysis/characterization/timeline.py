"""Arrivals and busy cores over time, on each site's own clock."""

from dataclasses import asdict, dataclass, fields
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.ndimage import binary_opening

from gridharvest.analysis.characterization.distributions import INTERARRIVALS, histogram_of
from gridharvest.analysis.characterization.job_times import JobTimes, read_job_times
from gridharvest.analysis.characterization.periods import DAY_S, HOUR_S, Hours, Period, period_of
from gridharvest.analysis.jobs.capacity import Capacity, listed_capacities, peak_cores, site_capacities
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.jobs.times import downtime_among
from gridharvest.simulator.jobs import Floats

Columns = dict[str, Any]

SUMS = ["jobs", "sized", "cores", "timed", "wall_s", "parallel", "parallel_cores", "busy_s", "capacity_s", "active_s"]
"""What is added up for each hour."""
OTHER_SUMS = ["gpus_busy_s", "gpus_capacity_s", "memory_busy_s", "memory_capacity_s"]
"""What is added up for each day as well."""
_COLUMNS = {
    "sites": [
        "timezone",
        "cores",
        "capacity_basis",
        "gpus",
        "gpus_assumed",
        "has_dates",
        "placed",
        "all_busy_s",
        "down_capacity_s",
        *(field.name for field in fields(Period)),
    ],
    "days": ["day", *SUMS, *OTHER_SUMS],
    "week": ["weekday", "hour", *SUMS],
    "week_by_class": ["interactive", "weekday", "hour", *SUMS],
    "downtime": ["start", "end"],
    "interarrivals": ["value", "jobs", "total", "squares"],
}
# A shorter silence may be a long weekend.
_CLOSED_DAYS = 4
# With less of the run time placed on cores and in time, a site would look idler than it was.
_LEAST_PLACED = 0.9


def read_timelines(
    connection: duckdb.DuckDBPyConnection, selection: Selection, queues: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """Return those frames of `Tallies` that need times, by name. `queues` is as for `read_job_times`."""
    times = read_job_times(connection, selection, queues)
    periods = {site: period for site, jobs in times.items() if (period := period_of(jobs, selection))}
    stated = dict(connection.execute("SELECT coalesce(site, ''), timezone FROM site_zones").fetchall())
    zones = {site: stated.get(site) or "UTC" for site in periods}
    clocks = {
        zone: Hours.covering([periods[site] for site in zones if zones[site] == zone], zone)
        for zone in set(zones.values())
    }
    capacities = site_capacities(
        connection, periods, lambda site: peak_cores(times[site].start_s, times[site].end_s, times[site].cores)
    )
    gpus, memory = (listed_capacities(connection, resource) for resource in ("gpus", "memory"))
    found: dict[str, list[tuple[str, Columns]]] = {name: [] for name in _COLUMNS}
    for site, period in periods.items():
        timeline = _Timeline(times[site], period, clocks[zones[site]].within(period), gpus.get(site), memory.get(site))
        for name, columns in timeline.tables(capacities.get(site), stated.get(site), bool(selection.partial_by)):
            found[name].append((site, columns))
    return {name: _stacked(parts, _COLUMNS[name]) for name, parts in found.items()}


@dataclass(frozen=True)
class _Timeline:
    """One site. Its period, downtime and open days come from all of its jobs, whichever are selected."""

    jobs: JobTimes
    period: Period
    hours: Hours
    listed_gpus: Capacity | None
    listed_memory: Capacity | None

    def tables(self, capacity: Capacity | None, zone: str | None, partial: bool) -> list[tuple[str, Columns]]:
        """Return this site's rows of each frame in `_COLUMNS`. `partial` says that only some jobs are chosen."""
        period = self.period
        hours = self.hours
        whole = self._hourly(np.ones(len(self.jobs.cores), bool))
        day = hours.local_s // DAY_S
        first_day = day.min()
        placed = self._is_placed(self.jobs.cores)
        elapsed_s = np.minimum(hours.at + HOUR_S, period.end) - np.maximum(hours.at, period.start)
        available = {
            "capacity_s": elapsed_s * (capacity.at(hours.at) if capacity and placed else np.nan),
            "active_s": elapsed_s * self._is_open(day - first_day, whole),
        }
        chosen = (self._hourly(self.jobs.chosen) if partial else whole) | available
        idle_from, idle_to = self._downtime()
        gpus = self._gpu_capacity()
        facts = asdict(period) | {
            "gpus": gpus.at(np.array([period.end]))[0],
            "gpus_assumed": self.listed_gpus is None and gpus.at(hours.at).any(),
            "timezone": zone,
            "cores": capacity.at(np.array([period.end]))[0] if capacity else np.nan,
            "capacity_basis": capacity.basis if capacity else None,
            "has_dates": period.has_dates,
            "placed": placed,
            "all_busy_s": whole["busy_s"].sum(),
            "down_capacity_s": (idle_to - idle_from) @ capacity.at(idle_from) if capacity else np.nan,
        }
        days, sums = _summed(chosen | self._gpus_and_memory(gpus, elapsed_s), day - first_day)
        tables: list[tuple[str, Columns]] = [
            ("sites", {name: [value] for name, value in facts.items()}),
            ("days", {"day": first_day + days, **sums}),
            ("downtime", {"start": idle_from, "end": idle_to}),
            ("interarrivals", self._interarrivals()),
        ]
        if period.has_dates:
            tables.append(("week", self._by_hour_of_week(chosen)))
            tables += [("week_by_class", week) for week in self._weeks_by_class(available)]
        return tables

    def _gpu_capacity(self) -> Capacity:
        jobs = self.jobs
        return self.listed_gpus or Capacity([(-np.inf, peak_cores(jobs.start_s, jobs.end_s, jobs.gpus))], "assumed")

    def _gpus_and_memory(self, gpus: Capacity, elapsed_s: Floats) -> Columns:
        """Return the `OTHER_SUMS` of each hour. A capacity is NaN where the site or its jobs do not state enough."""
        jobs = self.jobs
        at = self.hours.at
        # Many records name GPUs only for the jobs that had some.
        has_gpu_counts = self.listed_gpus is None or not np.isnan(jobs.gpus).all()
        memory = self.listed_memory if self._is_placed(jobs.memory_gib) else None
        return {
            "gpus_busy_s": self._busy_s(jobs.chosen & (jobs.gpus > 0), jobs.gpus),
            "gpus_capacity_s": elapsed_s * (gpus.at(at) if has_gpu_counts else np.nan),
            "memory_busy_s": self._busy_s(jobs.chosen & (jobs.memory_gib > 0) & bool(memory), jobs.memory_gib),
            "memory_capacity_s": elapsed_s * (memory.at(at) if memory else np.nan),
        }

    def _weeks_by_class(self, available: Columns) -> list[Columns]:
        def week_of(flag: int) -> Columns:
            hourly = self._hourly(self.jobs.chosen & (self.jobs.interactive == flag))
            week = self._by_hour_of_week(hourly | available)
            return week | {"interactive": np.full(len(week["hour"]), flag)}

        return [week_of(1), week_of(0)] if self.jobs.interactive.max() >= 0 else []

    def _by_hour_of_week(self, hourly: Columns) -> Columns:
        # 1970 began on a Thursday.
        hours, sums = _summed(hourly, (self.hours.local_s // HOUR_S + 3 * 24) % (7 * 24))
        return {"weekday": hours // 24, "hour": hours % 24, **sums}

    def _hourly(self, wanted: NDArray[np.bool_]) -> Columns:
        """Return, for each hour, sums over the wanted jobs that arrived in it, and the core time that ran in it."""
        arrived = wanted & self._arrived()
        hour = self.hours.of(self.jobs.arrival_s[arrived])
        cores = self.jobs.cores[arrived]
        wall_s = self.jobs.wall_s[arrived]
        timed = ~np.isnan(wall_s)
        parallel = cores > 1

        def total(values: NDArray[Any]) -> Floats:
            return np.bincount(hour, values, len(self.hours.at)).astype(float)

        return {
            "jobs": total(np.ones(len(hour))),
            "sized": total(cores > 0),
            "cores": total(cores),
            "timed": total(timed),
            "wall_s": total(np.where(timed, wall_s, 0)),
            "parallel": total(parallel),
            "parallel_cores": total(cores * parallel),
            "busy_s": self._busy_s(wanted, self.jobs.cores),
        }

    def _busy_s(self, wanted: NDArray[np.bool_], sizes: NDArray[np.number]) -> Floats:
        """Return the exact seconds that the wanted jobs ran in each hour, times their `sizes`, such as cores."""
        jobs = self.jobs
        count = len(self.hours.at)
        # Jobs submitted before a chosen period still fill the machine during it.
        ran = wanted & (jobs.end_s > self.period.start) & (jobs.start_s < self.period.end)
        # Each start or end changes what is in use for the rest of its own hour, and for all later hours.
        change = np.zeros(count)
        in_own_hour_s = np.zeros(count)
        for instants, sign in ((jobs.start_s, 1.0), (jobs.end_s, -1.0)):
            inside = instants[ran].clip(self.period.start, self.period.end)
            step = sign * sizes[ran].astype(float)
            hour = self.hours.of(inside)
            change += np.bincount(hour, step, count)
            in_own_hour_s += np.bincount(hour, step * (self.hours.at[hour] + HOUR_S - inside), count)
        busy_s = (np.cumsum(change) - change) * HOUR_S + in_own_hour_s
        return np.asarray(np.maximum(busy_s.round(3), 0))

    def _arrived(self) -> NDArray[np.bool_]:
        jobs = self.jobs
        return jobs.in_period & (jobs.arrival_s >= self.period.start) & (jobs.arrival_s <= self.period.end)

    def _is_open(self, day: NDArray[np.int64], whole: Columns) -> NDArray[np.bool_]:
        """Mark the hours of the days on which jobs could arrive: not in a long silence, nor after the last arrival."""
        silent = np.bincount(day, whole["jobs"] + whole["busy_s"]) == 0
        closed = binary_opening(silent, np.ones(_CLOSED_DAYS))
        last_day = day[np.searchsorted(self.hours.at, self.period.last_arrival, "right") - 1]
        return np.asarray(~closed[day] & (day <= last_day))

    def _is_placed(self, sizes: NDArray[np.number]) -> bool:
        """Tell whether enough of the run time has a size and a start to judge utilization."""
        jobs = self.jobs
        timed = jobs.in_period & (jobs.wall_s > 0)
        known = jobs.wall_s.sum(where=timed)
        placed = jobs.wall_s.sum(where=timed & (sizes > 0) & (jobs.end_s >= jobs.start_s))
        return bool(placed >= _LEAST_PLACED * known)

    def _downtime(self) -> tuple[Floats, Floats]:
        # Nothing runs when as many jobs have ended as have started. Unknown times sort last and give no span.
        ends = np.sort(self.jobs.end_s)[:-1]
        starts = np.sort(self.jobs.start_s)[1:]
        return downtime_among(np.maximum(ends, self.period.start), np.minimum(starts, self.period.end))

    def _interarrivals(self) -> Columns:
        arrival_s = np.sort(self.jobs.arrival_s[self.jobs.chosen & self._arrived()])
        return histogram_of(np.diff(arrival_s), INTERARRIVALS)


def _summed(hourly: Columns, key: NDArray[np.int64]) -> tuple[NDArray[np.int64], Columns]:
    """Return the keys that occur, and the sum of each column for each."""
    keys = np.flatnonzero(np.bincount(key))
    return keys, {name: np.bincount(key, values)[keys] for name, values in hourly.items()}


def _stacked(parts: list[tuple[str, Columns]], names: list[str]) -> pd.DataFrame:
    sites = pd.array([site for site, _ in parts], dtype="str").repeat([len(part[names[0]]) for _, part in parts])
    columns = {name: np.concatenate([part[name] for _, part in parts] or [[]]) for name in names}
    return pd.DataFrame({"site": sites, **columns})
