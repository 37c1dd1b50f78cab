"""What a run gave, job by job and in sum."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridharvest.simulator import portable
from gridharvest.simulator.assembly.layout import Layout
from gridharvest.simulator.demand_response.metering import Meter
from gridharvest.simulator.draws import actual_loads, node_draw
from gridharvest.simulator.engine.state import CANCELLED, FINISHED, REQUEUED, SUSPENDED, TIMED_OUT, State
from gridharvest.simulator.engine.tables import NONE, Array
from gridharvest.simulator.jobs import SLOWDOWN_FLOOR_S, AttemptLog, Flags, Floats, InitialState, Jobs, labelled
from gridharvest.simulator.model.pools import Pool, kinds_of
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.model.spans import service_span

_OUTCOMES = {
    FINISHED: "finished",
    TIMED_OUT: "timed out",
    CANCELLED: "cancelled",
    REQUEUED: "requeued",
    SUSPENDED: "suspended",
}


@dataclass(frozen=True)
class Summary:
    """Figures are over the jobs that ran, and None if there is none. Those that were already running are left out."""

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
    preempted_jobs: int = 0
    """Jobs that were requeued, cancelled or suspended at least once, for another job or by an outage."""
    utilization_of_gpus: float | None = None
    """As `utilization` is of cores. It is None on a site with no GPUs."""


@dataclass(frozen=True)
class Outcome:
    """What became of each job. Arrays are in the order of `jobs`, with NaN for a job that can never fit."""

    jobs: Jobs
    sites: Sequence[Site]
    pools: Sequence[Pool]
    wait_s: Floats
    """From its submission to the start of its last attempt."""
    wall_s: Floats
    """The length of its last attempt, with any time for which it was suspended."""
    pool: NDArray[np.int32]
    """Index into `pools` of where the job ran (the first, if it spanned several), or -1."""
    job_energy_j: Floats
    """What the job added to its nodes' idle draw, with the PUE; NaN on nodes with no power figures."""
    core_seconds: Floats
    """The work that each pool did, over all attempts."""
    killed: Flags
    """Whether it was cancelled, or slowed past its time limit."""
    attempt_log: AttemptLog
    partitions: Sequence[str]
    begins_s: float
    """When the run begins: at the first submission, or with the initial state."""
    already_running: Flags
    """Whether it was running in the initial state. Its first start is then the given one."""
    meter: Meter | None = None
    """Power over time, for a run with a demand-response scenario."""

    @property
    def start_s(self) -> Floats:
        return self.jobs.submit_s + self.wait_s

    @property
    def end_s(self) -> Floats:
        return self.start_s + self.wall_s

    @cached_property
    def attempts(self) -> Array:
        """How often each job was started. To resume is not to start."""
        log = self.attempt_log
        return np.bincount(log.job[~log.resumed], minlength=len(self.jobs))

    @cached_property
    def partition(self) -> pd.Categorical:
        """Where each job last ran, on a site with partitions."""
        codes = np.full(len(self.jobs), NONE, np.int16)
        if self.partitions:
            codes[self.attempt_log.job] = self.attempt_log.partition
        return labelled(codes, self.partitions)

    @property
    def log(self) -> pd.DataFrame:
        """One row for each unbroken span in which a job ran, in order of their ends. `job` is a position in `jobs`."""
        log = self.attempt_log
        origin = self.jobs.submit_s.min()
        columns = {"job": log.job, "start_s": origin + log.start, "end_s": origin + log.end, "pool": log.pool}
        return pd.DataFrame({**columns, "outcome": pd.Series(log.outcome).map(_OUTCOMES), "resumed": log.resumed})

    @cached_property
    def first_submit_s(self) -> float:
        """The first submission of a job that ran, or the run's beginning if that is later."""
        return max(float(np.min(self.jobs.submit_s, where=self.pool >= 0, initial=self.last_end_s)), self.begins_s)

    @cached_property
    def last_end_s(self) -> float:
        """When the last job ended."""
        return float(np.nanmax(self.end_s, initial=self.jobs.submit_s.min()))

    def summary(self, until_s: float | None = None, left_out: Flags | None = None) -> Summary:
        """Return the run in figures. Energy is metered from its beginning to `until_s`, or the last completion.

        The jobs that are `left_out`, by default those that were already running, count only in energy and utilization.
        """
        selected = ~(self.already_running if left_out is None else left_out)
        counted = selected & ~np.isnan(self.wait_s)
        unfit_jobs = int(np.count_nonzero(selected & ~counted))
        if not counted.any():
            return Summary(0, unfit_jobs)
        wait_s = self.wait_s[counted]
        wall_s = self.wall_s[counted]
        first = self.first_submit_s
        last = self.last_end_s
        log = self.attempt_log
        preempted = np.unique(log.job[np.isin(log.outcome, (REQUEUED, CANCELLED, SUSPENDED))])
        sizes = np.array([nodes.count * nodes.cores for _, nodes in self.pools])
        median, p95 = np.quantile(wait_s, [0.5, 0.95])
        return Summary(
            jobs=len(wait_s),
            unfit_jobs=unfit_jobs,
            mean_wait_s=float(wait_s.mean()),
            median_wait_s=float(median),
            p95_wait_s=float(p95),
            max_wait_s=float(wait_s.max()),
            mean_slowdown=float(np.maximum((wait_s + wall_s) / np.maximum(wall_s, SLOWDOWN_FLOOR_S), 1).mean()),
            makespan_s=last - first,
            completions_per_day=len(wait_s) * 86_400 / max(last - first, 1e-6),
            utilization=float(self.core_seconds.sum() / portable.dot(sizes, self._seconds_in_service(first, last))),
            energy_j=self.energy_j(until_s),
            preempted_jobs=int(np.count_nonzero(counted[preempted])),
            utilization_of_gpus=self._utilization_of_gpus(first, last),
        )

    def _utilization_of_gpus(self, first: float, last: float) -> float | None:
        gpus = np.array([nodes.count * nodes.gpus for _, nodes in self.pools])
        if not (in_service_s := portable.dot(gpus, self._seconds_in_service(first, last))):
            return None
        log = self.attempt_log
        return portable.dot(self.jobs.gpus[log.job], log.end - log.start) / in_service_s

    def service_spans(self) -> Floats:
        """Return by pool when it enters and leaves service. Retired nodes stay on until their type's last job ends."""
        spans = np.array([service_span(nodes, self.sites[site].timezone) for site, nodes in self.pools])
        if np.isfinite(spans[:, 1]).any():
            kinds = kinds_of(self.pools)
            log = self.attempt_log
            np.maximum.at(spans[:, 1], kinds[log.pool], self.jobs.submit_s.min() + log.end)
            return spans[kinds]
        return spans

    def _seconds_in_service(self, first: float, last: float) -> Floats:
        since, until = self.service_spans().T
        seconds: Floats = np.maximum(np.minimum(until, last) - np.maximum(since, first), 0)
        return seconds

    def energy_j(self, until_s: float | None = None) -> float | None:
        """Return the energy up to `until_s` or the last end, or None unless every node type has power figures."""
        first = self.first_submit_s
        last = max(self.last_end_s, until_s or -np.inf)
        if self.meter:
            origin = self.jobs.submit_s.min()
            return self.meter.idle.integral(first - origin, last - origin) + float(np.nansum(self.job_energy_j))
        if not all(nodes.power for _, nodes in self.pools):
            return None
        idle_w = [nodes.count * node_draw(self.sites[site], nodes).idle_w for site, nodes in self.pools]
        return portable.dot(idle_w, self._seconds_in_service(first, last)) + float(np.nansum(self.job_energy_j))


def read_outcome(state: State, jobs: Jobs, layout: Layout, partitions: Array, initial: InitialState | None) -> Outcome:
    """Return what the engine's log of attempts says of each job. `partitions` are by entry."""
    origin = float(jobs.submit_s.min())
    rows = state.logs.attempts[: state.clock.attempts]
    entry = rows["entry"].astype(np.intp)
    log = AttemptLog(
        job=entry if len(state.work.entries) == len(jobs) else state.work.entries["job"][entry],
        start=rows["start"],
        end=rows["end"],
        pool=rows["group"],
        partition=partitions[entry].astype(np.int16),
        outcome=rows["outcome"],
        resumed=rows["resumed"],
    )
    stage = state.work.progress["stage"]
    killed = (stage == CANCELLED) | (stage == TIMED_OUT)
    never_ended = ~killed & (stage != FINISHED)
    start = np.full(len(jobs), np.nan)
    end = np.full(len(jobs), np.nan)
    pool = np.full(len(jobs), NONE, np.int32)
    # Where a job has several rows, the last one assigned stays.
    starts = ~log.resumed if log.resumed.any() else slice(None)
    start[log.job[starts]] = log.start[starts]
    end[log.job] = log.end
    pool[log.job] = log.pool
    start[never_ended] = np.nan
    pool[never_ended] = NONE
    watts = _metered_watts(rows["watts"], log, jobs, layout)
    energy_j = np.bincount(log.job, watts * (log.end - log.start), len(jobs)).astype(float, copy=False)
    energy_j[np.isnan(end)] = np.nan

    already_running = np.zeros(len(jobs), bool)
    for job, start_s, _ in initial.running if initial else ():
        already_running[job] = True
        if start[job] == state.settings.begins_at:
            start[job] = start_s - origin
    return Outcome(
        jobs=jobs,
        sites=layout.sites,
        pools=layout.groups,
        wait_s=start - (jobs.submit_s - origin),
        wall_s=end - start,
        pool=pool,
        job_energy_j=energy_j,
        core_seconds=state.machine.groups["core_seconds"].copy(),
        killed=killed,
        attempt_log=log,
        partitions=[partition.name for partition in layout.rules.partitions],
        begins_s=origin + state.settings.begins_at,
        already_running=already_running,
    )


def _metered_watts(core_watts: Floats, log: AttemptLog, jobs: Jobs, layout: Layout) -> Floats:
    """Return what each attempt added at its site's meter, from what its cores add on their nodes at a load of 1.

    A job's GPUs all draw as those of the first node type that it is on.
    """
    gpu_w = np.array([node_draw(layout.sites[site], nodes).gpu_w for site, nodes in layout.groups])
    site_of_pool = np.array([site for site, _ in layout.groups])
    watts = np.empty(len(core_watts))
    for number, site in enumerate(layout.sites):
        there = site_of_pool[log.pool] == number if len(layout.sites) > 1 else slice(None)
        job = log.job[there]
        loads = actual_loads(jobs, site)
        watts[there] = core_watts[there] * site.pue * loads.cores[job]
        if (gpu_w > 0).any():
            watts[there] += gpu_w[log.pool[there]] * jobs.gpus[job] * loads.gpus[job]
    return watts
