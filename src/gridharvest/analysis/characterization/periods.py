"""The period that a site's log covers, and its hours on the site's own clock."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridharvest.analysis.characterization.job_times import JobTimes
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.simulator.jobs import Floats

HOUR_S = 3600
DAY_S = 86400
# A log that ends before 1980 counts its seconds from its own beginning.
_FIRST_REAL_DATE_S = 315_532_800
# Fewer jobs, or a shorter log, cannot show how it was cut.
_FEWEST_JOBS = 96
_SHORTEST_S = DAY_S


@dataclass(frozen=True)
class Period:
    """The span that a site's figures are about, in Unix seconds."""

    start: float
    end: float
    last_arrival: float
    """Of the whole log, which may go on after `end`."""
    head_cut: bool
    """The log lacks the jobs that ran beside its earliest ones, so the period starts at the first end."""
    tail_cut: bool
    """The log lacks the jobs that ran beside its latest ones, so the period ends at the last arrival."""

    @property
    def has_dates(self) -> bool:
        return self.last_arrival >= _FIRST_REAL_DATE_S


def period_of(jobs: JobTimes, selection: Selection) -> Period | None:
    """Return the span from the first submission to the last end, within the selected period.

    Return None if no job in that period has a time.
    """
    start = _earliest(jobs.arrival_s[jobs.in_period])
    if np.isnan(start):
        return None
    first_start = _earliest(jobs.start_s)
    first_end = _earliest(jobs.end_s)
    last_arrival = _latest(jobs.arrival_s)
    last_start = _latest(jobs.start_s)
    end = np.fmax(_latest(jobs.end_s), last_arrival)
    since, until = selection.period
    if since is not None:
        start = min(start, np.fmax(since.timestamp(), first_start))
    if until is not None:
        end = min(end, until.timestamp())
    is_long_enough = len(jobs.cores) >= _FEWEST_JOBS and last_start - first_end >= _SHORTEST_S
    few_before = np.count_nonzero(jobs.in_period & (jobs.arrival_s < first_end)) < 0.25 * jobs.in_period.sum()
    head_cut = bool(is_long_enough and few_before and start + 0.25 * (end - start) < first_end < end)
    start = first_end if head_cut else start
    # Where the jobs arrived in the first half, working off that backlog is the load.
    tail_cut = bool(is_long_enough and start + 0.5 * (end - start) < last_arrival < start + 0.9 * (end - start))
    return Period(float(start), float(last_arrival if tail_cut else end), float(last_arrival), head_cut, tail_cut)


def _earliest(instants: Floats) -> float:
    """Return the earliest known instant, or NaN if there is none."""
    return float(np.fmin.reduce(instants, initial=np.nan))


def _latest(instants: Floats) -> float:
    return float(np.fmax.reduce(instants, initial=np.nan))


@dataclass(frozen=True)
class Hours:
    """Successive whole hours of a local clock."""

    at: Floats
    """When each begins, in Unix seconds."""
    local_s: NDArray[np.int64]
    """The same on the local clock."""

    @classmethod
    def covering(cls, periods: Collection[Period], zone: str) -> "Hours":
        start = min(period.start for period in periods)
        end = max(period.end for period in periods)
        # Some zones are not whole hours from UTC.
        past_the_hour = int(_on_the_clock(np.array([end]), zone)[0] - int(end)) % HOUR_S
        first = (start + past_the_hour) // HOUR_S * HOUR_S - past_the_hour
        at = first + HOUR_S * np.arange((end - first) // HOUR_S + 1)
        return cls(at, _on_the_clock(at, zone))

    def within(self, period: Period) -> "Hours":
        stretch = slice(
            np.searchsorted(self.at, period.start, "right") - 1, np.searchsorted(self.at, period.end, "right")
        )
        return Hours(self.at[stretch], self.local_s[stretch])

    def of(self, instants: Floats) -> NDArray[np.int64]:
        """Return the index of the hour in which each instant falls."""
        return np.asarray((instants - self.at[0]) / HOUR_S, np.int64)


def _on_the_clock(instants: Floats, zone: str) -> NDArray[np.int64]:
    local = pd.DatetimeIndex(instants.astype(np.int64).astype("datetime64[s]"), tz="UTC").tz_convert(zone)
    return np.asarray(local.tz_localize(None).to_numpy(), np.int64)
