"""When sites end their jobs, and the split that ends first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gridharvest.analysis.planning.run_times import RunTimes
from gridharvest.simulator.jobs import Floats

_HALVINGS = 80
_STEADY_ROUNDS = 10


@dataclass(frozen=True)
class Uncertain:
    """A best value, and `DRAWS` draws of the true one."""

    value: float
    draws: Floats | float

    @classmethod
    def exact(cls, value: float) -> "Uncertain":
        return cls(value, value)


@dataclass(frozen=True)
class PlannedSite:
    """A site as the production meets it. `pace` multiplies run times, and `bandwidth` is in bytes a second."""

    slots: float
    wait_s: Uncertain
    pace: Uncertain
    job_bytes: Uncertain = Uncertain(0, 0)
    bandwidth: float = np.inf

    def as_expected(self) -> "PlannedSite":
        """Return the site with every figure at its best value."""
        wait_s = Uncertain.exact(self.wait_s.value)
        pace = Uncertain.exact(self.pace.value)
        job_bytes = Uncertain.exact(self.job_bytes.value)
        return replace(self, wait_s=wait_s, pace=pace, job_bytes=job_bytes)

    def computing_s(self, jobs: float, times: RunTimes) -> Floats:
        """Return draws of how long the jobs keep all the slots that they can use busy."""
        return np.asarray(self.pace.draws * times.mean_s * max(jobs / self.slots, 1))

    def transfer_s(self, jobs: float) -> Floats:
        return np.asarray(jobs * self.job_bytes.draws / self.bandwidth)

    def ends_s(self, jobs: float, times: RunTimes, run_s: Floats | float | None = None) -> Floats:
        """Return draws of the time from now to the last end. `run_s` stands in for the draws of `times.ends_s`."""
        run_s = times.ends_s(jobs, self.slots) if run_s is None else run_s
        held_up_s = np.maximum(self.transfer_s(jobs) - self.computing_s(jobs, times), 0)
        return np.asarray(self.wait_s.draws + self.pace.draws * run_s + held_up_s)


def shared_ends_s(split: Sequence[tuple[float, PlannedSite]], times: RunTimes, bandwidth: float) -> Floats:
    """Return draws of the last end, for pairs of planned jobs and site. All sites together have `bandwidth`.

    Jobs that still wait move to whichever site is ahead, so the sites' errors even out but their longest jobs do not.
    """
    ends = []
    usual_ends = []
    rates = []
    for jobs, site in split:
        run_s = times.ends_s(jobs, site.slots)
        ends.append(site.ends_s(jobs, times, run_s))
        usual_ends.append(np.broadcast_to(site.ends_s(jobs, times, float(np.median(run_s))), run_s.shape))
        busy_s = np.maximum(site.computing_s(jobs, times), site.transfer_s(jobs))
        rates.append(np.broadcast_to(jobs / busy_s, run_s.shape))
    waiting = np.array([[max(1 - site.slots / jobs, 0)] for jobs, site in split])
    last_s = np.max(ends, axis=0)
    if waiting.any():
        even_s = np.average(usual_ends, axis=0, weights=waiting * rates)
        last_s = (ends + waiting * (even_s - usual_ends)).max(axis=0)
    total = sum(jobs for jobs, _ in split)
    job_bytes = split[0][1].job_bytes.draws
    if bandwidth == np.inf or not np.all(job_bytes):
        return np.asarray(last_s)
    waits_s = np.array([np.broadcast_to(site.wait_s.draws, last_s.shape) for _, site in split])
    limited_s = _flow_s(total, waits_s, np.array(rates), bandwidth / job_bytes)
    free_s = _flow_s(total, waits_s, np.array(rates), np.inf)
    return np.asarray(last_s + limited_s - free_s)


def _flow_s(jobs: float, waits_s: Floats, rates: Floats, most: Floats | float) -> Floats:
    """Return when `jobs` are done, if each site (a row) adds its rate after its wait, and the sum is at `most`."""
    order = np.argsort(waits_s, axis=0)
    joined_s = np.take_along_axis(waits_s, order, axis=0)
    rate = np.minimum(np.take_along_axis(rates, order, axis=0).cumsum(axis=0), most)
    done = np.cumsum(np.vstack([np.zeros(rate.shape[1]), rate[:-1] * np.diff(joined_s, axis=0)]), axis=0)
    return np.asarray(np.where(done < jobs, joined_s + (jobs - done) / rate, np.inf).min(axis=0))


def fastest_split(jobs: int, sites: Sequence[PlannedSite], times: RunTimes) -> Floats:
    """Return the whole jobs for each site with which the last site ends about as early as it can."""
    slots = np.array([min(site.slots, jobs) for site in sites])
    wait_s, pace = np.transpose([(site.wait_s.value, site.pace.value) for site in sites])
    transfer_s = np.array([site.as_expected().transfer_s(1) for site in sites])
    first_end_s = wait_s + pace * [np.median(times.ends_s(count, count)) for count in slots]
    # The time from the last start to the last end.
    last_start_s = times.start_s(_STEADY_ROUNDS - 0.5 / slots)
    tail_s = [np.median(times.ends_s(_STEADY_ROUNDS * count, count)) for count in slots] - last_start_s

    def done_by(deadline: float) -> Floats:
        started = np.round(slots * times.rounds_started((deadline - wait_s) / pace - tail_s))
        online_s = np.maximum(deadline - wait_s - pace * np.maximum(tail_s - times.mean_s, 0), 0)
        carried = np.divide(online_s, transfer_s, out=np.full(len(sites), np.inf), where=transfer_s > 0)
        return np.where(deadline >= first_end_s, np.minimum(np.maximum(started, slots), np.floor(carried)), 0)

    early = 0.0
    late = float(first_end_s.min())
    while done_by(late).sum() < jobs:
        late *= 2
    for _ in range(_HALVINGS):
        middle = (early + late) / 2
        if done_by(middle).sum() >= jobs:
            late = middle
        else:
            early = middle
    split = done_by(early)
    # The last moment may bring more room than is needed.
    for place, room in enumerate(done_by(late) - split):
        split[place] += min(jobs - split.sum(), room)
    return split
