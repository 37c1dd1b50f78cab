"""Grade a model by how it queues some jobs that it was not fitted to."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gridharvest.analysis.calibration.causes.shares import Causes
from gridharvest.analysis.calibration.history import FEWEST_WAITERS, History
from gridharvest.analysis.calibration.rerun import Run, waits_with_no_queue
from gridharvest.analysis.calibration.scoring import DAY_S, wait_ks
from gridharvest.analysis.presenting.readable import duration, percent
from gridharvest.simulator.jobs import Floats, Integers
from gridharvest.simulator.model.site import Grade, Site

NO_WAITS = "no waits are recorded"

# A turn is the mean wait and the mean run time: about as long as the queue remembers.
_FEWEST_TURNS_IF_DECLARED = 2
_FEWEST_TURNS_IF_FITTED = 20
_ALWAYS_LONG_ENOUGH_S = 5 * DAY_S
# Two samples of n from one distribution are further apart than this over the root of n one time in twenty.
_GAP_BY_CHANCE = 1.36 * math.sqrt(2)
_SMALLEST_GAP = 0.05
_FEWEST_SAMPLES = 50


class _Bounds(NamedTuple):
    lowest_ratio: float
    highest_ratio: float
    extra_gap: float
    unexplained: float
    unfit: float


_BOUNDS: dict[Grade, _Bounds] = {"good": _Bounds(0.75, 1.25, 0, 0.25, 0.01), "rough": _Bounds(0.5, 2, 0.1, 0.5, 0.05)}


class Graded(NamedTuple):
    grade: Grade
    reason: str
    """Why it is no better, as a clause. It is empty for the grade good."""


@dataclass(frozen=True)
class Evidence:
    """Jobs that a model was not fitted to, with their real and their simulated waits."""

    site: Site
    is_declared: bool
    """Whether the site has stated its rules, so that they did not come from its waits."""
    real: History
    model: Run
    given_s: Floats
    """The part of each wait that follows from the simulator's inputs: the job's own delays, and downtime."""

    @classmethod
    def of(cls, site: Site, real: History, model: Run, *, is_declared: bool) -> "Evidence":
        """Return the evidence of a run of all these jobs."""
        return cls(site, is_declared, real, model, waits_with_no_queue(real.jobs, site, downtime=True))

    def take(self, which: Integers) -> "Evidence":
        model = Run(self.model.wait_s[which], self.model.wall_s[which])
        return replace(self, real=self.real.take(which), model=model, given_s=self.given_s[which])


def graded(evidence: Evidence, causes: Causes | None) -> Graded:
    """Grade the model on these jobs, given the `causes` of their real waiting. Waits that are given earn nothing."""
    if not len(evidence.real.jobs):
        return Graded("not judged", "it has too few jobs to set any aside for scoring")
    evidence = evidence.take(np.flatnonzero(~np.isnan(evidence.real.wait_s)))
    if not len(evidence.real.jobs):
        return Graded("not judged", NO_WAITS)
    queued = replace(evidence.real, wait_s=np.maximum(evidence.real.wait_s - evidence.given_s, 0))
    simulated_s = np.maximum(evidence.model.wait_s - evidence.given_s, 0)
    if shortage := _shortage(evidence, queued, simulated_s):
        return Graded("not judged", shortage)
    if fault := _fault(_BOUNDS["rough"], evidence.site, queued, simulated_s, causes):
        return Graded("poor", fault)
    fault = _fault(_BOUNDS["good"], evidence.site, queued, simulated_s, causes)
    return Graded("rough" if fault else "good", fault)


def _shortage(evidence: Evidence, queued: History, simulated_s: Floats) -> str:
    """Return what the jobs lack to tell anything, or an empty string."""
    # A job that only the model keeps waiting, or cannot run at all, is evidence too.
    has_queued = ~(np.maximum(queued.wait_s, simulated_s) <= queued.long_wait_s)
    if np.count_nonzero(has_queued) < FEWEST_WAITERS:
        return f"fewer than {FEWEST_WAITERS} of the scored jobs had to queue"
    real = evidence.real
    turns = _FEWEST_TURNS_IF_DECLARED if evidence.is_declared else _FEWEST_TURNS_IF_FITTED
    needed_s = min(turns * (queued.wait_s.mean() + real.jobs.run_s.mean()), _ALWAYS_LONG_ENOUGH_S)
    span_s = real.end_s.max() - real.jobs.submit_s.min()
    return f"the scored jobs span {duration(span_s)}, and it takes {duration(needed_s)}" if span_s < needed_s else ""


def _fault(bounds: _Bounds, site: Site, queued: History, simulated_s: Floats, causes: Causes | None) -> str:
    """Return the first way in which the simulated queueing breaks the bounds, or an empty string."""
    ran = ~np.isnan(simulated_s)
    if (unfit := 1 - ran.mean()) > bounds.unfit:
        return f"it cannot run {percent(unfit)} of the jobs"
    real_mean_s = queued.wait_s[ran].mean()
    mean_s = simulated_s[ran].mean()
    if not bounds.lowest_ratio * real_mean_s <= mean_s <= bounds.highest_ratio * real_mean_s:
        return f"its jobs queue for {duration(mean_s)} on average, and the real ones for {duration(real_mean_s)}"
    gap = wait_ks(queued.wait_s, simulated_s, queued.long_wait_s)
    # Jobs that are submitted together, as an array's are, wait together.
    submissions = len(np.unique(queued.jobs.submit_s))
    if gap > max(_SMALLEST_GAP, _GAP_BY_CHANCE / math.sqrt(max(submissions, _FEWEST_SAMPLES))) + bounds.extra_gap:
        return f"its curve of queueing times is up to {percent(gap)} off"
    # Waits that are right for the wrong reasons do not answer to a change as the real ones would.
    if causes and (unknown := causes.unexplained_queueing) > bounds.unexplained:
        return f"nothing in it explains {percent(unknown)} of the real queueing"
    held_s = sum(hold.share * hold.mean_s for hold in site.scheduler.holds)
    if held_s > bounds.unexplained * mean_s:
        return f"random holds make {percent(held_s / max(mean_s, held_s))} of its queueing"
    return ""
