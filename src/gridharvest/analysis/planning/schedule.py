"""How long sites take over their jobs, and the split that ends first."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gridharvest.simulator.jobs import Floats

_HALVINGS = 80


@dataclass(frozen=True)
class Sites:
    """Arrays with an entry per site, each with at least one slot."""

    slots: Floats
    wait_s: Floats
    speed: Floats


@dataclass(frozen=True)
class RunTimes:
    """At speed 1."""

    seen_s: Floats
    per_job_s: float
    """The mean, with the time lost to failed attempts."""

    def longest_of(self, count: Floats) -> Floats:
        return np.maximum(np.quantile(self.seen_s, count / (count + 1)), self.per_job_s)


def elapsed_s(jobs: Floats, sites: Sites, times: RunTimes, stretch: Any = 1.0) -> Floats:
    """The wait, the time to start all jobs, and the longest of the last round. Run times are scaled by `stretch`."""
    last_round = np.minimum(jobs, sites.slots)
    running = (jobs - last_round) * times.per_job_s / sites.slots + times.longest_of(last_round)
    return np.where(jobs > 0, sites.wait_s + stretch * running / sites.speed, 0)


def fastest_split(jobs: int, sites: Sites, times: RunTimes) -> Floats:
    """Whole jobs per site, such that the last site ends as early as it can."""
    first_round = np.minimum(sites.slots, jobs)
    first_end = elapsed_s(first_round, sites, times)

    def done_by(deadline: float) -> Floats:
        later = np.floor((deadline - first_end) * sites.speed * sites.slots / times.per_job_s)
        return np.where(deadline >= first_end, first_round + later, 0)

    early, late = 0.0, 2 * float(elapsed_s(np.full(len(first_end), float(jobs)), sites, times).min())
    for _ in range(_HALVINGS):
        middle = (early + late) / 2
        early, late = (early, middle) if done_by(middle).sum() >= jobs else (middle, late)
    split = done_by(late)
    # The last sites to join may bring more room than is needed.
    for place in np.argsort(-first_end, kind="stable"):
        split[place] -= min(split.sum() - jobs, split[place])
    return split
