"""What it takes to end a production in time."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from numbers import Real

import numpy as np

from gridharvest.analysis.jobs.plain_values import as_instant
from gridharvest.analysis.planning.run_times import RunTimes
from gridharvest.analysis.planning.schedule import PlannedSite, Uncertain
from gridharvest.common.durations import seconds_in
from gridharvest.common.errors import AnalysisError

Deadline = timedelta | date | str | float


def seconds_left(deadline: Deadline) -> float:
    """Return the seconds until a deadline: a duration ("14d", a timedelta, seconds), or a time, by default in UTC."""
    if isinstance(deadline, timedelta):
        seconds = deadline.total_seconds()
    elif isinstance(deadline, Real):
        seconds = float(deadline)
    elif isinstance(deadline, str) and (written := seconds_in(deadline)) is not None:
        seconds = written
    else:
        try:
            seconds = (as_instant(deadline, "deadline") - datetime.now(UTC)).total_seconds()
        except AnalysisError as error:
            if "may have the" in str(error):
                # It is a date, and the message says which two it could be.
                raise
            raise AnalysisError(
                f"the deadline is a duration such as 36h or 14d, or a date such as 2030-07-01, not {deadline!r}"
            ) from None
    if not 0 < seconds < np.inf:
        raise AnalysisError(f"the deadline must lie in the future, and {deadline} does not")
    return seconds


def slots_needed(jobs: int, site: PlannedSite, times: RunTimes, deadline_s: float, chance: float) -> float:
    """Return the fewest slots with which the site alone ends in time with that `chance`; NaN if none are enough."""

    def enough(slots: int) -> bool:
        return bool(np.mean(replace(site, slots=slots).ends_s(jobs, times) <= deadline_s) >= chance)

    too_few = 0
    sufficient = 1
    while not enough(sufficient):
        if sufficient == jobs:
            return np.nan
        too_few = sufficient
        sufficient = min(4 * sufficient, jobs)
    while sufficient - too_few > max(1, sufficient / 1000):
        middle = (too_few + sufficient) // 2
        if enough(middle):
            sufficient = middle
        else:
            too_few = middle
    return sufficient


def obstacle(jobs: int, site: PlannedSite, times: RunTimes, deadline_s: float, chance: float) -> str:
    """Name what keeps any number of slots from being enough."""
    unlimited = replace(site, bandwidth=np.inf)
    if slots_needed(jobs, unlimited, times, deadline_s, chance) > 0:
        return "bandwidth"
    if slots_needed(jobs, replace(unlimited, wait_s=Uncertain.exact(0)), times, deadline_s, chance) > 0:
        return "queue wait"
    return "longest job"
