"""What really happened on the site: who ran and who waited, when."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridharvest.analysis.jobs.times import downtime_among
from gridharvest.common.instants import instant_at
from gridharvest.simulator.jobs import Floats, Jobs
from gridharvest.simulator.model.rules import Downtime

Mask = NDArray[np.bool_]

LONG_WAIT_S = 300
FEWEST_WAITERS = 30
"""Fewer jobs are no evidence of a rule."""


@dataclass(frozen=True)
class History:
    """Jobs in order of submission, with the waits that the log records."""

    jobs: Jobs
    wait_s: Floats
    """NaN where unknown; such a job is taken to have started at submission."""
    knows_eligibility: bool = False
    """Whether the log says when jobs became eligible or what they waited for, so that no holds need stand in."""

    @property
    def start_s(self) -> Floats:
        return self.jobs.submit_s + np.nan_to_num(self.wait_s)

    @property
    def end_s(self) -> Floats:
        return self.start_s + self.jobs.run_s

    @property
    def time_limit_s(self) -> Floats:
        """Each job's time limit under the replay rules."""
        return self.jobs.time_limits(None)

    @property
    def long_wait_s(self) -> float:
        """Waits below this are noise. It is less than usual on a site where all waits are short."""
        return float(np.clip(np.nanmean(self.wait_s) / 4, 1, LONG_WAIT_S))

    def take(self, which: slice | NDArray[Any]) -> "History":
        return History(self.jobs.take(which), self.wait_s[which], self.knows_eligibility)

    def latest(self, count: int) -> "History":
        """Return the last `count` jobs, after the earlier ones that had not ended by then.

        Those only fill the machine: each is submitted when it really started, and has no known wait.
        """
        first = len(self.jobs) - count
        if first <= 0:
            return self
        is_earlier = np.arange(len(self.jobs)) < first
        kept = ~is_earlier | (self.end_s > self.jobs.submit_s[first])
        jobs = replace(self.jobs, submit_s=np.where(is_earlier, self.start_s, self.jobs.submit_s))
        return History(jobs, np.where(is_earlier, np.nan, self.wait_s), self.knows_eligibility).take(kept)

    def downtime(self) -> list[Downtime]:
        """Return the spans of two hours or more in which nothing ran."""
        # Nothing runs when as many jobs have ended as have started.
        spans = zip(*downtime_among(np.sort(self.end_s)[:-1], np.sort(self.start_s)[1:]), strict=True)
        return [Downtime(start=instant_at(start), end=instant_at(end)) for start, end in spans]

    def in_use(self, amount: NDArray[Any], times: Floats, owner: Any = 0, asker: Any = 0) -> Floats:
        """Return, at each time, the sum of `amount` over the running jobs whose `owner` is that time's `asker`."""
        return self._total(self.start_s, self.end_s, amount, times, owner, asker)

    def backlog(self, owner: NDArray[Any]) -> Floats:
        """Return, for each job, how many of its owner's jobs were waiting just after its submission."""
        submit_s = self.jobs.submit_s
        return self._total(submit_s, self.start_s, np.ones(len(owner)), submit_s, owner, owner)

    def _total(self, start: Floats, end: Floats, amount: NDArray[Any], times: Floats, owner: Any, asker: Any) -> Floats:
        # Each owner gets a stretch of the time axis to itself, so one sort serves them all.
        stretch = max(end.max(), times.max(initial=0)) - self.jobs.submit_s.min() + 1
        offset = np.asarray(owner, np.float64) * stretch
        instants = np.concatenate([start + offset, end + offset])
        order = np.argsort(instants, kind="stable")
        levels: Floats = np.append(0.0, np.cumsum(np.concatenate([amount, -amount])[order]))
        places = np.searchsorted(instants[order], times + np.asarray(asker, np.float64) * stretch, "right")
        totals: Floats = levels[places]
        return totals
