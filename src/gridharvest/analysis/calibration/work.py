"""Fit the workload profiles and the daily and weekly cycles of a site's jobs."""

import numpy as np
import pandas as pd

from gridharvest.simulator.jobs import Jobs
from gridharvest.simulator.workloads import PERCENTILES, Work, WorkloadProfile

# The site file stays short: smaller workloads are pooled by size.
_NAMED_SHARE = 0.05
_MOST_SIZES = 4
_BURST_GAP_S = 10
_FEWEST_JOBS = 50


def fit_work(jobs: Jobs, timezone: str) -> Work | None:
    """None if the jobs span less than a day, or are too few to show a rate."""
    if len(jobs) < _FEWEST_JOBS or (days := np.ptp(jobs.submit_s) / 86400) < 1:
        return None
    frame = pd.DataFrame({name: getattr(jobs, name) for name in ("submit_s", "cores", "speed", "queue", "workload")})
    frame["run_s"], frame["cpu_efficiency"] = jobs.run_s, jobs.cpu_efficiency
    frame["limit_factor"] = jobs.limit_s / jobs.run_s
    frame["memory"] = jobs.memory_bytes / jobs.cores / 2**30
    share = (frame["run_s"] * frame["cores"]).groupby(frame["workload"]).sum() / (jobs.run_s @ jobs.cores)
    frame["workload"] = jobs.workload.set_categories(list(share.index[share >= _NAMED_SHARE]))
    frame["size_class"] = np.log2(jobs.cores) // 3
    groups = frame.groupby(["workload", "size_class"], dropna=False)
    profiles = sorted((_profile(group, days) for _, group in groups), key=lambda each: -(each.core_hours_per_day or 0))

    submitted = pd.DatetimeIndex(jobs.submit_s.astype("datetime64[s]"), tz="UTC").tz_convert(timezone)
    open_hours = pd.date_range(submitted.min(), submitted.max(), freq="h")

    def cycle(part: str, length: int) -> list[float]:
        counts, exposure = (np.bincount(getattr(times, part), minlength=length) for times in (submitted, open_hours))
        rates = np.where(exposure > 0, counts / np.maximum(exposure, 1), len(jobs) / len(open_hours))
        return [round(float(rate), 2) for rate in rates / rates.mean()]

    return Work(by_hour=cycle("hour", 24), by_weekday=cycle("day_of_week", 7), profiles=profiles)


def _profile(jobs: pd.DataFrame, days: float) -> WorkloadProfile:
    def short(value: float) -> float:
        return float(f"{value:.3g}")

    def typical(column: str) -> float | None:
        return short(known.median()) if len(known := jobs[column].dropna()) else None

    speed, efficiency = typical("speed"), typical("cpu_efficiency")
    run_s = jobs["run_s"] * (jobs["speed"] / (speed or 1)).fillna(1)
    sizes = jobs["cores"].value_counts(normalize=True).head(_MOST_SIZES).sort_index()
    name, queues = jobs["workload"].iloc[0], jobs["queue"].mode()
    return WorkloadProfile(
        name="other" if pd.isna(name) else name,
        jobs_per_day=short(len(jobs) / days),
        cores={int(size): short(share) for size, share in zip(sizes.index, sizes / sizes.sum(), strict=True)},
        wall_s=[short(seconds) for seconds in np.percentile(run_s, PERCENTILES)],
        core_hours_per_day=short(run_s.to_numpy() @ jobs["cores"].to_numpy() / 3600 / days),
        speed=speed,
        limit_factor=max(1, typical("limit_factor") or 1),
        memory_gib_per_core=typical("memory") or None,
        cpu_efficiency=1 if efficiency is None else efficiency,
        burst=short(len(jobs) / (1 + np.count_nonzero(np.diff(jobs["submit_s"]) > _BURST_GAP_S))),
        queue=queues.iloc[0] if len(queues) else None,
    )
