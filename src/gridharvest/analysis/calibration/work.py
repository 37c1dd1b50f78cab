"""Fit the workload profiles and the daily and weekly cycles of a site's jobs."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridharvest.analysis.presenting.readable import significant
from gridharvest.simulator import portable
from gridharvest.simulator.jobs import Floats, Jobs
from gridharvest.simulator.model.work import PERCENTILES, Work, WorkloadProfile

# The site file stays short: smaller workloads are pooled by size.
_NAMED_SHARE = 0.05
_MOST_SIZES = 4
_BURST_GAP_S = 10
_FEWEST_JOBS = 50


def fit_work(jobs: Jobs, timezone: str, *, by_queue: bool = False) -> Work | None:
    """Return the site file's `work` section, or None if the jobs span less than a day or are too few to show a rate.

    `by_queue` keeps the queues' jobs apart, for a site on which they use different nodes.
    """
    if len(jobs) < _FEWEST_JOBS or (days := np.ptp(jobs.submit_s) / 86400) < 1:
        return None
    core_s = pd.Series(jobs.run_s * jobs.cores).groupby(pd.Series(jobs.workload)).sum()
    shares = core_s / portable.dot(jobs.run_s, jobs.cores)
    named = jobs.workload.set_categories(list(shares.index[shares >= _NAMED_SHARE]))
    jobs = replace(jobs, workload=named)
    # 1 to 7 cores, 8 to 63, and so on.
    size_class = (portable.log2(jobs.cores) // 3).astype(np.int8)
    kinds = {
        "workload": np.where(named.codes < 0, len(named.categories), named.codes),
        "size": size_class,
        # No GPU, 1, 2 to 3, 4 to 7, and so on.
        "gpus": np.frexp(jobs.gpus)[1],
        "queue": jobs.queue.codes if by_queue else 0,
    }
    profiles = [_profile(jobs, rows.index.to_numpy(), days) for _, rows in pd.DataFrame(kinds).groupby(list(kinds))]
    profiles.sort(key=lambda each: -(each.core_hours_per_day or 0))

    submitted = pd.DatetimeIndex(jobs.submit_s.astype("datetime64[s]"), tz="UTC").tz_convert(timezone)
    open_hours = pd.date_range(submitted.min(), submitted.max(), freq="h")

    def cycle(part: str, length: int) -> list[float]:
        counts = np.bincount(getattr(submitted, part), minlength=length)
        exposure = np.bincount(getattr(open_hours, part), minlength=length)
        rates = np.where(exposure > 0, counts / np.maximum(exposure, 1), len(jobs) / len(open_hours))
        return [round(float(rate), 2) for rate in rates / rates.mean()]

    return Work(by_hour=cycle("hour", 24), by_weekday=cycle("day_of_week", 7), profiles=profiles)


def _profile(jobs: Jobs, rows: NDArray[np.intp], days: float) -> WorkloadProfile:
    """Return the profile of the jobs in `rows`, which were submitted over so many days."""
    speed = _median(jobs.speed[rows])
    efficiency = _median(jobs.cpu_efficiency[rows])
    cores = jobs.cores[rows]
    run_s = np.nan_to_num(jobs.speed[rows] / (speed or 1), nan=1) * jobs.run_s[rows]
    sizes = pd.Series(cores).value_counts(normalize=True).head(_MOST_SIZES).sort_index()
    name = jobs.workload[rows[0]]
    queues = pd.Series(jobs.queue[rows]).mode()
    bursts = 1 + np.count_nonzero(np.diff(jobs.submit_s[rows]) > _BURST_GAP_S)
    return WorkloadProfile(
        name="other" if pd.isna(name) else name,
        jobs_per_day=significant(len(rows) / days, 3),
        cores={int(size): significant(share, 3) for size, share in zip(sizes.index, sizes / sizes.sum(), strict=True)},
        wall_s=[significant(seconds, 3) for seconds in np.percentile(run_s, PERCENTILES)],
        core_hours_per_day=significant(portable.dot(run_s, cores) / 3600 / days, 3),
        speed=speed,
        limit_factor=max(1, _median(jobs.limit_s[rows] / jobs.run_s[rows]) or 1),
        memory_gib_per_core=_median(jobs.memory_bytes[rows] / cores / 2**30) or None,
        cpu_efficiency=1 if efficiency is None else efficiency,
        gpus=int(pd.Series(jobs.gpus[rows]).mode().iloc[0]),
        burst=significant(len(rows) / bursts, 3),
        queue=queues.iloc[0] if len(queues) else None,
    )


def _median(values: Floats) -> float | None:
    """Return the median of the known values to three digits, or None if none is known."""
    known = values[~np.isnan(values)]
    return significant(np.median(known), 3) if len(known) else None
