"""Simulations from past moments of a log, each with only what was known then."""

from typing import NamedTuple

import numpy as np

from gridharvest.analysis.forecasting.job_log import JobLog
from gridharvest.analysis.forecasting.signs import signs_of
from gridharvest.analysis.forecasting.simulations import Situation
from gridharvest.simulator.jobs import Flags, Floats, Integers

MOST_MOMENTS = 120
MOST_JOBS = 30_000
"""A forecast learns from so many moments, among so many of the latest submissions."""

_FEWEST_MOMENTS = 20
_JOBS_AT_ALL_MOMENTS = 300_000
_RUNS = 5


class Hindcast(NamedTuple):
    """The jobs that waited at a past moment, and that the site could run."""

    at_s: float
    job: Integers
    """Their `serial` numbers in the log."""
    is_new: Flags
    """Whether it was submitted at that very moment."""
    signs: Floats


def past_moments(log: JobLog, submit_s: Floats, most: int) -> Floats:
    """Return some of these times of submission, evenly spaced in time. Long queues get fewer, since they are slow."""
    first_s, last_s = submit_s[0], submit_s[-1]
    present_s = np.clip(log.end_s, first_s, last_s) - np.clip(log.jobs.submit_s, first_s, last_s)
    usually_present = max(present_s.sum() / max(last_s - first_s, 1), 1)
    share = np.clip(_JOBS_AT_ALL_MOMENTS / usually_present, _FEWEST_MOMENTS, MOST_MOMENTS) / MOST_MOMENTS
    evenly_s = np.linspace(first_s, last_s, round(most * share) + 2)[1:-1]
    return np.unique(submit_s[np.searchsorted(submit_s, evenly_s)])


def hindcast(situation: Situation) -> Hindcast:
    """Simulate a few futures, and return what they and the log said of each waiting job."""
    start_s = situation.simulate(_RUNS).start_s
    kept = situation.waiting & ~np.isnan(start_s).any(axis=0)
    jobs = situation.present[kept]
    log = situation.log
    is_new = log.jobs.submit_s[jobs] == situation.at_s
    return Hindcast(situation.at_s, log.serial[jobs], is_new, signs_of(situation, start_s)[kept])
