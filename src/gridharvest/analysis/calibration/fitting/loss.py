"""What the search minimises."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gridharvest.analysis.calibration.history import History
from gridharvest.analysis.calibration.scoring import DAY_S, accuracy, share_within
from gridharvest.simulator import portable
from gridharvest.simulator.jobs import Floats, Integers

PERIOD_WEIGHTS = np.array([1, 2, 4, 8]) / 15
"""For consecutive quarters of the jobs. Sites change their rules, so the recent past says most about the future."""
# The first jobs meet an empty machine, which the real ones did not.
_WARM_UP_SHARE = 0.05
# A model that puts completions on worse days than no queue at all does delays the wrong jobs, and pays extra.
_WORSE_THAN_NO_QUEUE = 2
_DAILY_SLACK = 0.005


class Misfit(NamedTuple):
    """How far a simulation is from the log. Each field has one value for each period."""

    of_jobs: Floats
    """In each job's own wait. Only the true causes of waiting lower it."""
    of_days: Floats
    """In each day's completions, of which the same holds."""
    of_distribution: Floats
    """In the distribution and the mean of waits, which are easy to match for the wrong reasons."""


class Loss:
    """Call it with a simulation's waits and wall times to get their `Misfit` against the log.

    `periods` holds the positions of the jobs that count in each. By default they are quarters of those with a wait.
    """

    def __init__(self, real: History, periods: Sequence[Integers] | None = None) -> None:
        known = np.flatnonzero(~np.isnan(real.wait_s))
        self._periods = periods or np.array_split(known[int(_WARM_UP_SHARE * len(known)) :], len(PERIOD_WEIGHTS))
        self._real = real
        self._unit_s = real.long_wait_s
        self._real_end_s = real.end_s
        self._thresholds = self._unit_s * portable.exp2(np.arange(0, 12, 0.5))
        self._real_shares = [share_within(real.wait_s[period], self._thresholds) for period in self._periods]
        # A log of hours or minutes needs shorter days.
        self._day_s = min(DAY_S, np.ptp(real.end_s) / 20 + 1)
        self._real_logs = portable.log(1 + real.wait_s / self._unit_s)
        unqueued_end_s = np.fmax(real.jobs.submit_s, real.jobs.begin_s) + real.jobs.run_s
        self._missed_with_no_queue = self._missed(unqueued_end_s)

    def __call__(self, wait_s: Floats, wall_s: Floats) -> Misfit:
        # Jobs that the site cannot run are the same under every setting.
        errors = self._errors(np.nan_to_num(wait_s))
        of_jobs = 0.2 * np.array([errors[period].mean() for period in self._periods])
        return Misfit(of_jobs, self.of_days(wait_s, wall_s), self.of_distribution(wait_s))

    def of_days(self, wait_s: Floats, wall_s: Floats) -> Floats:
        missed = self._missed(self._real.jobs.submit_s + wait_s + wall_s)
        excess = np.maximum(missed - self._missed_with_no_queue - _DAILY_SLACK, 0)
        misfit: Floats = 0.5 * missed + _WORSE_THAN_NO_QUEUE * excess
        return misfit

    def of_distribution(self, wait_s: Floats) -> Floats:
        misfits = []
        for period, real_shares in zip(self._periods, self._real_shares, strict=True):
            own_s = np.nan_to_num(wait_s[period])
            gaps = np.abs(share_within(own_s, self._thresholds) - real_shares)
            ratio = (own_s.mean() + self._unit_s) / (self._real.wait_s[period].mean() + self._unit_s)
            misfits.append(gaps.max() / 2 + gaps.mean() + 0.1 * abs(portable.log(ratio)))
        return np.array(misfits)

    @cached_property
    def _recency(self) -> Floats:
        middles = [period.mean() for period in self._periods]
        weights: Floats = portable.interpolated(np.arange(len(self._real.jobs)), middles, PERIOD_WEIGHTS)
        return weights

    def _missed(self, end_s: Floats) -> Floats:
        """Return for each period the error in daily completions, as a share of its jobs."""
        return np.array([1 - accuracy(self._real_end_s[each], end_s[each], self._day_s) for each in self._periods])

    def by_job(self, wait_s: Floats) -> Floats:
        """Return each job's error, weighted like its period; 0 where the real wait is unknown."""
        weighted: Floats = np.nan_to_num(self._recency * self._errors(wait_s))
        return weighted

    def _errors(self, wait_s: Floats) -> Floats:
        errors: Floats = np.abs(portable.log(1 + wait_s / self._unit_s) - self._real_logs)
        return errors
