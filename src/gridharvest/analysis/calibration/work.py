"""Fit the workload profiles and the daily and weekly cycles of a site's jobs."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridharvest.simulator import portable
from gridharvest.simulator.jobs import Floats, Jobs
from gridharvest.simulator.model.work import PERCENTILES, Work, WorkloadProfile

# The site file stays short: smaller workloads are pooled by size.
_NAMED_SHARE = 0.05
_MOST_SIZES = 4
_BURST_GAP_S = 10
_FEWEST_JOBS = 50


def fit_work(jobs: Jobs, timezone: str) -> Work | None:
    """None if the jobs span less than a day, or are too few to show a rate."""
    if len(jobs) < _FEWEST_JOBS or (days := np.ptp(jobs.submit_s) / 86400) < 1:
        return None
    core_s = pd.Series(jobs.run_s * jobs.cores).groupby(pd.Series(jobs.workload)).sum()
    named = jobs.workload.set_categories(
        list(core_s.index[core_s / portable.dot(jobs.run_s, jobs.cores) >= _NAMED_SHARE])
    )
    jobs, size_class = replace(jobs, workload=named), (portable.log2(jobs.cores) // 3).astype(np.int8)
    groups = (
        np.flatnonzero((named.codes == code) & (size_class == size))
        for code in (*range(len(named.categories)), -1)
        for size in np.unique(size_class)
    )
    profiles = [_profile(jobs, rows, days) for rows in groups if len(rows)]
    profiles.sort(key=lambda each: -(each.core_hours_per_day or 0))

    submitted = pd.DatetimeIndex(jobs.submit_s.astype("datetime64[s]"), tz="UTC").tz_convert(timezone)
    open_hours = pd.date_range(submitted.min(), submitted.max(), freq="h")

    def cycle(part: str, length: int) -> list[float]:
        counts, exposure = (np.bincount(getattr(times, part), minlength=length) for times in (submitted, open_hours))
        rates = np.where(exposure > 0, counts / np.maximum(exposure, 1), len(jobs) / len(open_hours))
        return [round(float(rate), 2) for rate in rates / rates.mean()]

    return Work(by_hour=cycle("hour", 24), by_weekday=cycle("day_of_week", 7), profiles=profiles)


def _profile(jobs: Jobs, rows: NDArray[np.intp], days: float) -> WorkloadProfile:
    """Of the jobs in `rows`, whose columns are copied one at a time since they may be nearly all."""

    def short(value: float) -> float:
        return float(f"{value:.3g}")

    def typical(values: Floats) -> float | None:
        return short(np.median(known, overwrite_input=True)) if len(known := values[~np.isnan(values)]) else None

    speed, efficiency, cores = typical(jobs.speed[rows]), typical(jobs.cpu_efficiency[rows]), jobs.cores[rows]
    run_s = np.nan_to_num(jobs.speed[rows] / (speed or 1), copy=False, nan=1) * jobs.run_s[rows]
    sizes = pd.Series(cores, copy=False).value_counts(normalize=True).head(_MOST_SIZES).sort_index()
    name, queues = jobs.workload[rows[0]], pd.Series(jobs.queue[rows]).mode()
    return WorkloadProfile(
        name="other" if pd.isna(name) else name,
        jobs_per_day=short(len(rows) / days),
        cores={int(size): short(share) for size, share in zip(sizes.index, sizes / sizes.sum(), strict=True)},
        wall_s=[short(seconds) for seconds in np.percentile(run_s, PERCENTILES)],
        core_hours_per_day=short(portable.dot(run_s, cores) / 3600 / days),
        speed=speed,
        limit_factor=max(1, typical(jobs.limit_s[rows] / jobs.run_s[rows]) or 1),
        memory_gib_per_core=typical(jobs.memory_bytes[rows] / cores / 2**30) or None,
        cpu_efficiency=1 if efficiency is None else efficiency,
        burst=short(len(rows) / (1 + np.count_nonzero(np.diff(jobs.submit_s[rows]) > _BURST_GAP_S))),
        queue=queues.iloc[0] if len(queues) else None,
    )
