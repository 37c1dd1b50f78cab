"""What the search minimises."""

from typing import NamedTuple

import numpy as np

from gridharvest.analysis.calibration.history import History
from gridharvest.analysis.calibration.scoring import DAY_S, accuracy, share_within
from gridharvest.simulator import portable
from gridharvest.simulator.jobs import Floats

PERIOD_WEIGHTS = np.array([1, 2, 4, 8]) / 15
"""For consecutive quarters of the jobs. Sites change their rules, so the recent past says most about the future."""
# The first jobs meet an empty machine, which the real ones did not.
_WARM_UP_SHARE = 0.05


class Misfit(NamedTuple):
    """How far a simulation is from the log. Each field has one value for each period."""

    of_jobs: Floats
    """In each job's own wait and in each day's completions. Only the true causes of waiting lower it."""
    of_distribution: Floats
    """In the distribution and the mean of waits, which are easy to match for the wrong reasons."""


class Loss:
    """Call it with a simulation's waits and wall times to get their `Misfit` against the log."""

    def __init__(self, real: History) -> None:
        known = np.flatnonzero(~np.isnan(real.wait_s))
        self._periods = np.array_split(known[int(_WARM_UP_SHARE * len(known)) :], len(PERIOD_WEIGHTS))
        self._real = real
        self._unit_s = real.long_wait_s
        self._real_end_s = real.end_s
        self._thresholds = self._unit_s * portable.exp2(np.arange(0, 12, 0.5))
        self._real_shares = [share_within(real.wait_s[period], self._thresholds) for period in self._periods]
        # A log of hours or minutes needs shorter days.
        self._day_s = min(DAY_S, np.ptp(real.end_s) / 20 + 1)
        self._real_logs = portable.log(1 + real.wait_s / self._unit_s)
        middles = [period.mean() for period in self._periods]
        self._recency = portable.interpolated(np.arange(len(real.jobs)), middles, PERIOD_WEIGHTS)

    def __call__(self, wait_s: Floats, wall_s: Floats) -> Misfit:
        end_s = self._real.jobs.submit_s + wait_s + wall_s
        # Jobs that the site cannot run are the same under every setting.
        wait_s = np.nan_to_num(wait_s)
        errors = self._errors(wait_s)
        of_jobs = []
        of_distribution = []
        for period, real_shares in zip(self._periods, self._real_shares, strict=True):
            missed = 1 - accuracy(self._real_end_s[period], end_s[period], self._day_s)
            of_jobs.append(0.5 * missed + 0.2 * errors[period].mean())
            gaps = np.abs(share_within(wait_s[period], self._thresholds) - real_shares)
            ratio = (wait_s[period].mean() + self._unit_s) / (self._real.wait_s[period].mean() + self._unit_s)
            of_distribution.append(gaps.max() / 2 + gaps.mean() + 0.1 * abs(portable.log(ratio)))
        return Misfit(np.array(of_jobs), np.array(of_distribution))

    def by_job(self, wait_s: Floats) -> Floats:
        """Return each job's error, weighted like its period; 0 where the real wait is unknown."""
        weighted: Floats = np.nan_to_num(self._recency * self._errors(wait_s))
        return weighted

    def _errors(self, wait_s: Floats) -> Floats:
        errors: Floats = np.abs(portable.log(1 + wait_s / self._unit_s) - self._real_logs)
        return errors
