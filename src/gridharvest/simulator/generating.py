"""Draw synthetic jobs from a site file's workload profiles."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd

from gridharvest.common.errors import SimulationError
from gridharvest.simulator import portable
from gridharvest.simulator.jobs import Floats, Jobs
from gridharvest.simulator.model.work import PERCENTILES, Work, WorkloadProfile

MAX_GENERATED_JOBS = 50_000_000
# A Monday.
DEFAULT_START = datetime(2030, 1, 7, tzinfo=UTC)


def generate_jobs(
    work: Work, days: float, *, load: float = 1, seed: int = 1, timezone: str = "UTC", start: datetime = DEFAULT_START
) -> Jobs:
    """Return synthetic jobs in order of submission. `load` multiplies the rate of submissions."""
    expected = days * load * sum(profile.jobs_per_day for profile in work.profiles)
    if not 0 < expected <= MAX_GENERATED_JOBS or days > 36500:
        raise SimulationError(f"that is about {expected:,.0f} jobs; up to {MAX_GENERATED_JOBS:,} can be generated")
    weekly = np.outer(work.by_weekday, work.by_hour)
    if not weekly.any():
        raise SimulationError("by_hour and by_weekday leave no time at which jobs are submitted")
    hours = pd.date_range(start, periods=int(np.ceil(days * 24)), freq="h").tz_convert(timezone)
    days_per_hour = load / 24 * weekly[hours.day_of_week, hours.hour] / weekly.mean()

    random = np.random.default_rng(seed)
    drawn = pd.concat(_draw(profile, days_per_hour, random) for profile in work.profiles)
    # The jobs of a burst tie, and the default sort orders ties by the CPU.
    drawn = drawn.sort_values("submit_s", kind="stable")
    if drawn.empty:
        raise SimulationError("no job falls in so short a time; generate more days")
    drawn["submit_s"] += start.timestamp()
    return Jobs.of(**{str(name): column.to_numpy() for name, column in drawn.items()})


def _draw(profile: WorkloadProfile, days_per_hour: Floats, random: np.random.Generator) -> pd.DataFrame:
    """Return one profile's jobs. `days_per_hour` says how many days' worth of jobs each hour of the run gets."""
    bursts_in_hour = random.poisson(days_per_hour * profile.jobs_per_day / profile.burst)
    burst_s = 3600 * (np.repeat(np.arange(len(days_per_hour)), bursts_in_hour) + random.random(bursts_in_hour.sum()))
    jobs_in_burst = random.geometric(1 / profile.burst, len(burst_s))
    sizes = np.array(list(profile.cores))
    shares = np.array(list(profile.cores.values()))
    cores = np.repeat(random.choice(sizes, len(burst_s), p=shares / shares.sum()), jobs_in_burst)

    def run_time(percentile: Floats) -> Floats:
        logs = portable.interpolated(percentile, PERCENTILES, portable.log2(np.sort(profile.wall_s)))
        seconds: Floats = portable.exp2(logs)
        return seconds

    run_s = run_time(100 * random.random(len(cores)))
    if profile.core_hours_per_day:
        mean_core_s = np.average(sizes, weights=shares) * run_time(np.linspace(0, 100, 10_001)).mean()
        run_s *= profile.core_hours_per_day * 3600 / (profile.jobs_per_day * mean_core_s)
    return pd.DataFrame(
        {
            "submit_s": np.repeat(burst_s, jobs_in_burst),
            "run_s": run_s,
            "cores": cores,
            "gpus": profile.gpus,
            "limit_s": run_s * profile.limit_factor,
            "memory_bytes": cores * (profile.memory_gib_per_core or np.nan) * 2**30,
            "speed": profile.speed or np.nan,
            "cpu_efficiency": profile.cpu_efficiency,
            "workload": profile.name,
            "queue": profile.queue,
        }
    )
