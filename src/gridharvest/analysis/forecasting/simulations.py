"""Simulate many futures of the jobs that are at a site."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from gridharvest.analysis.forecasting.arrivals import NO_ARRIVALS, Arrivals, draw_arrivals, with_arrivals
from gridharvest.analysis.forecasting.job_log import JobLog
from gridharvest.analysis.forecasting.run_times import RunTimes, time_to_come
from gridharvest.common.instants import epoch_seconds, instant_at
from gridharvest.simulator.jobs import Flags, Floats, InitialState, Integers, PastUsage, RunningJob
from gridharvest.simulator.model.rules import Downtime
from gridharvest.simulator.model.scheduler import Scheduler
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.policies import BUILT_IN, built_in
from gridharvest.simulator.running import run_jobs

_MOST_RUNS = 100
_FEWEST_RUNS = 6
# Fewer runs are repeated, so that each can be given several errors of the model.
_FEWEST_ROWS = 24
_JOBS_IN_ALL_RUNS = 150_000
_MOST_ARRIVALS = 3000
# Jobs keep coming for so many times as long as the queue would take to start without them.
_HORIZONS = 3
_LONG_QUEUE = 1000
_PERIODS_IN_A_BACKLOG = 100
_SLOW_RULES = ("periodic", "conservative")
# A downtime that ends this close to the moment was still going on when the records ended.
_OPEN_END_S = 2


class Runs(NamedTuple):
    """Unix seconds, with a row for each run and a column for each job. NaN for a job that cannot start."""

    start_s: Floats
    """The next start of a job that waits."""
    end_s: Floats


@dataclass(frozen=True)
class Situation:
    """A site at the moment `at_s`, with a log that ends then."""

    site: Site
    log: JobLog
    at_s: float
    usage: Sequence[PastUsage] = ()

    @cached_property
    def present(self) -> Integers:
        """The positions in the log of the jobs that run or wait."""
        return np.flatnonzero(np.isinf(self.log.end_s))

    @cached_property
    def waiting(self) -> Flags:
        """Which of the `present` jobs have not started."""
        return np.isinf(self.log.start_s[self.present])

    @cached_property
    def earliest_s(self) -> Floats:
        """For each of the `present` jobs, the moment or its begin time."""
        return np.fmax(self.log.jobs.begin_s[self.present], self.at_s)

    @cached_property
    def run_times(self) -> RunTimes:
        return RunTimes(self.log, self.at_s)

    def simulate(self, runs: int | None = None, seed: int = 0) -> Runs:
        """Return the times of the `present` jobs. By default there are up to 100 runs, and fewer for a long queue."""
        can_start = ~self._with_dependents(self.log.is_held[self.present])
        if not can_start.any():
            return Runs(*np.full((2, runs or 1, len(self.present)), np.nan))
        alone = self._run(can_start, NO_ARRIVALS, np.random.default_rng(seed)).start_s
        can_start = ~self._with_dependents(np.isnan(alone) & self.waiting)
        for_s = _HORIZONS * (np.nanmax(alone, initial=self.at_s) - self.at_s)
        most = max(_MOST_ARRIVALS, len(self.present) // 2)

        def one_run(number: int) -> Runs:
            random = np.random.default_rng([seed, 1, number])
            return self._run(can_start, draw_arrivals(self.log, self.at_s, for_s, most, random), random)

        repeats = 1
        if runs is None:
            coming = draw_arrivals(self.log, self.at_s, for_s, most, np.random.default_rng(seed))
            runs = min(max(_JOBS_IN_ALL_RUNS // (len(self.present) + len(coming.job)), _FEWEST_RUNS), _MOST_RUNS)
            repeats = math.ceil(_FEWEST_ROWS / runs)
        threads = -1 if len(self.present) > _LONG_QUEUE else 1
        results = Parallel(threads, prefer="threads")(map(delayed(one_run), range(runs)))
        return Runs(*np.stack(results * repeats, axis=1))

    def starts_by_limits(self) -> Floats:
        """Return the starts of the `present` jobs if each ran to its time limit, and no others came."""
        limit_s = np.where(self.log.jobs.limit_s > 0, self.log.jobs.limit_s, np.nan)
        to_the_limit = replace(self, log=replace(self.log, given_run_s=limit_s))
        return to_the_limit._run(~self.log.is_held[self.present], NO_ARRIVALS, np.random.default_rng(0)).start_s

    def _with_dependents(self, stuck: Flags) -> Flags:
        """Return which `present` jobs are stuck, or wait for one that is."""
        in_log = np.zeros(len(self.log), bool)
        in_log[self.present] = stuck
        job, awaited = self.log.jobs.depends_on.T
        is_waiting = np.isinf(self.log.start_s) & np.isinf(self.log.end_s)
        while (spreads := in_log[awaited] & ~in_log[job] & is_waiting[job]).any():
            in_log[job[spreads]] = True
        return in_log[self.present]

    def _run(self, chosen: Flags, arrivals: Arrivals, random: np.random.Generator) -> Runs:
        """Return one future of the `chosen` among the present jobs, as single rows."""
        start_s, end_s = np.full((2, len(self.present)), np.nan)
        present = self.present[chosen]
        if not len(present):
            return Runs(start_s, end_s)
        jobs = with_arrivals(self.log.jobs, present, arrivals)
        running = np.flatnonzero(~self.waiting[chosen])
        jobs = replace(
            jobs,
            run_s=self.run_times.draw(np.concatenate([present, arrivals.job]), random),
            depends_on=jobs.depends_on[~np.isin(jobs.depends_on[:, 0], running)],
        )
        placed = [RunningJob(job, *where) for job, where in zip(running.tolist(), self._placements, strict=True)]
        initial = InitialState(self.at_s, placed, self.usage)
        site = self.site.model_copy(update={"scheduler": self._scheduler, "downtime": self._downtime(random)})
        outcome = run_jobs(jobs, site, initial=initial)
        first_start_s = np.full(len(jobs), np.nan)
        np.fmin.at(first_start_s, outcome.attempt_log.job, outcome.attempt_log.start + jobs.submit_s.min())
        start_s[chosen] = np.where(self.waiting[chosen], first_start_s[: len(present)], self.log.start_s[present])
        end_s[chosen] = outcome.end_s[: len(present)]
        return Runs(start_s, end_s)

    @cached_property
    def _is_long_queue(self) -> bool:
        return bool(self.waiting.sum() > _LONG_QUEUE)

    @cached_property
    def _placements(self) -> list[tuple[float, tuple[str, ...]]]:
        """The start and the hosts of each running job."""
        running = self.present[~self.waiting]
        hosts = [
            () if self._is_long_queue else tuple(filter(None, each))
            for each in self.log.hosts.take(running).to_pylist()
        ]
        return list(zip(self.log.start_s[running].tolist(), hosts, strict=True))

    @cached_property
    def _scheduler(self) -> Scheduler:
        """The site's, or for a long queue a coarser one that is many times as fast.

        That has EASY in place of bookings, chooses no single nodes, and works out priorities less often.
        """
        scheduler = self.site.scheduler
        if not (self._is_long_queue and built_in(scheduler.policy)):
            return scheduler
        name = scheduler.policy.lower()
        order, _, backfill = BUILT_IN.get(name, name).partition("+")
        run_s = self.run_times.draw(self.present, np.random.default_rng(0))
        core_s = float(run_s @ self.log.jobs.cores[self.present])
        backlog_s = core_s / sum(nodes.count * nodes.cores for nodes in self.site.nodes)
        period_s = max(scheduler.weights.period_s, round(backlog_s / _PERIODS_IN_A_BACKLOG))
        coarser = {
            "policy": f"{order}+easy" if backfill.strip() in _SLOW_RULES else name,
            "by_node": False,
            "weights": scheduler.weights.model_copy(update={"period_s": period_s}),
        }
        return scheduler.model_copy(update=coarser)

    def _downtime(self, random: np.random.Generator) -> list[Downtime]:
        """Return the site's downtime that is not over, with an end drawn for each that has none yet."""
        downtime = []
        for span in self.site.downtime:
            start_s, end_s = (epoch_seconds(time, self.site.timezone) for time in (span.start, span.end))
            if end_s > self.at_s + _OPEN_END_S:
                downtime.append(span)
            elif end_s >= self.at_s - _OPEN_END_S and start_s <= self.at_s:
                end_s = self.at_s + 1 + float(time_to_come(self.at_s - start_s, random.random()))
                downtime.append(span.model_copy(update={"start": instant_at(start_s), "end": instant_at(end_s)}))
        return downtime
