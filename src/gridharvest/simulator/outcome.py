"""What a run gave, job by job and in sum."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gridharvest.simulator import portable
from gridharvest.simulator.demand_response.metering import Meter
from gridharvest.simulator.jobs import SLOWDOWN_FLOOR_S, Floats, Jobs
from gridharvest.simulator.long_arrays import set_aside
from gridharvest.simulator.model.pools import Pool, kinds_of
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.model.spans import service_span


@dataclass(frozen=True)
class Summary:
    """Figures are over the jobs that ran, and None if there is none."""

    jobs: int
    unfit_jobs: int
    """Jobs that the site can never run."""
    mean_wait_s: float | None = None
    median_wait_s: float | None = None
    p95_wait_s: float | None = None
    max_wait_s: float | None = None
    mean_slowdown: float | None = None
    makespan_s: float | None = None
    completions_per_day: float | None = None
    utilization: float | None = None
    energy_j: float | None = None


@dataclass(frozen=True)
class Outcome:
    """Arrays are in the order of `jobs`, with NaN for a job that can never fit."""

    jobs: Jobs
    sites: Sequence[Site]
    pools: Sequence[Pool]
    wait_s: Floats
    wall_s: Floats
    pool: NDArray[np.int32]
    """Index into `pools` of where the job ran (the fastest, if it spanned several), or -1."""
    job_energy_j: Floats
    """What the job added to its nodes' idle draw; NaN on nodes with no power figures."""
    core_seconds: Floats
    """By pool."""
    killed: NDArray[np.bool_]
    meter: Meter | None = None
    """Power over time, for a run with a demand-response scenario."""

    @property
    def start_s(self) -> Floats:
        return self.jobs.submit_s + self.wait_s

    @property
    def end_s(self) -> Floats:
        return self.start_s + self.wall_s

    @cached_property
    def first_submit_s(self) -> float:
        """Of the jobs that ran."""
        return float(np.min(self.jobs.submit_s, where=self.pool >= 0, initial=self.last_end_s))

    @cached_property
    def last_end_s(self) -> float:
        return float(np.nanmax(self.end_s, initial=self.jobs.submit_s.min()))

    def summary(self, until_s: float | None = None) -> Summary:
        """Energy is metered from the first submission to `until_s`, by default the last completion."""
        set_aside()
        ran = ~np.isnan(self.wait_s)
        wait_s, wall_s = self.wait_s[ran], self.wall_s[ran]
        if not ran.any():
            return Summary(0, len(ran))
        first, last = self.first_submit_s, self.last_end_s
        sizes = np.array([nodes.count * nodes.cores for _, nodes in self.pools])
        median, p95 = np.quantile(wait_s, [0.5, 0.95])
        return Summary(
            jobs=len(wait_s),
            unfit_jobs=len(ran) - len(wait_s),
            mean_wait_s=float(wait_s.mean()),
            median_wait_s=float(median),
            p95_wait_s=float(p95),
            max_wait_s=float(wait_s.max()),
            mean_slowdown=float(np.maximum((wait_s + wall_s) / np.maximum(wall_s, SLOWDOWN_FLOOR_S), 1).mean()),
            makespan_s=last - first,
            completions_per_day=len(wait_s) * 86_400 / max(last - first, 1e-6),
            utilization=float(self.core_seconds.sum() / portable.dot(sizes, self._seconds_in_service(first, last))),
            energy_j=self.energy_j(until_s),
        )

    def service_spans(self) -> Floats:
        """By pool, when it enters and leaves service. Retired nodes stay on until their type's last job ends."""
        spans = np.array([service_span(nodes, self.sites[site].timezone) for site, nodes in self.pools])
        if np.isfinite(spans[:, 1]).any():
            ran, kinds = self.pool >= 0, kinds_of(self.pools)
            np.maximum.at(spans[:, 1], kinds[self.pool[ran]], self.end_s[ran])
            return spans[kinds]
        return spans

    def _seconds_in_service(self, first: float, last: float) -> Floats:
        since, until = self.service_spans().T
        seconds: Floats = np.maximum(np.minimum(until, last) - np.maximum(since, first), 0)
        return seconds

    def energy_j(self, until_s: float | None = None) -> float | None:
        """None unless every node type has power figures."""
        first, last = self.first_submit_s, max(self.last_end_s, until_s or -np.inf)
        if self.meter:
            origin = self.jobs.submit_s.min()
            return self.meter.idle.integral(first - origin, last - origin) + float(np.nansum(self.job_energy_j))
        idle_w = [nodes.count * nodes.power.idle_w for _, nodes in self.pools if nodes.power]
        if len(idle_w) < len(self.pools):
            return None
        return portable.dot(idle_w, self._seconds_in_service(first, last)) + float(np.nansum(self.job_energy_j))
