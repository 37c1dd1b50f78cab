"""Simulate one site with different numbers of one node type, and remember what each gave."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from gridharvest.analysis.presenting.readable import counted, listed
from gridharvest.analysis.simulation.cases import Case, Progress
from gridharvest.analysis.simulation.changes import with_count
from gridharvest.analysis.simulation.differences import Scatter, labelled_progress, partitions_of
from gridharvest.analysis.simulation.replay import Replay
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.jobs import Flags, Floats, Integers
from gridharvest.simulator.model.node_names import MAX_NODES
from gridharvest.simulator.model.site import MAX_CORES, NodeType
from gridharvest.simulator.outcome import Outcome

_MOST_NAMED = 12


class _Trial(NamedTuple):
    p95_wait_s: float
    unfit_jobs: int
    busiest: int
    """The most nodes of the type that its jobs would take at once if none shared a node."""


class NodeCounts:
    """The 95th-percentile wait of the jobs of `partition`, or of all, by the number of `nodes` in the `case`."""

    def __init__(
        self,
        recorded: Replay,
        case: Case,
        nodes: NodeType,
        partition: str | None,
        reruns: int,
        progress: Progress | None,
    ) -> None:
        self.nodes = nodes
        self.partition = partition
        self.reruns = reruns
        self.replay = case.replay_of(recorded)
        self._recorded = recorded
        self._case = case
        self._progress = progress
        self._trials: dict[int, _Trial] = {}
        self._intervals: dict[int, tuple[float, float]] = {}
        site = case.sites[0]
        if not self.in_question(self.replay).any():
            used = partitions_of(self.replay.jobs, site).unique()
            raise AnalysisError(
                f"no job is in the partition {partition}; they are in {listed(sorted(used), _MOST_NAMED)}"
            )
        others = sum(each.count for each in site.nodes) - nodes.count
        self._needs = self._nodes_for_each_job()
        self.least = 0 if others else 1
        room = min(MAX_NODES - others, nodes.count + (MAX_CORES - site.cores) // nodes.cores)
        self.most = max(min(int(self._needs.sum()), room), nodes.count)
        """With this many, all jobs could run at once."""

    def _nodes_for_each_job(self) -> Integers:
        jobs = self.replay.jobs
        amounts = self.nodes.amounts
        asked = {"cores": jobs.cores, "gpus": jobs.gpus, "memory": np.nan_to_num(jobs.memory_bytes)}
        needs = [np.ceil(asked[name] / amounts[name]) for name in asked if name in amounts]
        return np.asarray(np.max([*needs, jobs.nodes], axis=0), np.int64)

    def case_with(self, count: int) -> Case:
        return replace(self._case.afresh(), sites=[with_count(self._case.sites[0], self.nodes.name, count)])

    def in_question(self, replay: Replay) -> Flags:
        """Return which jobs the bound is for. One that names several partitions counts in each."""
        if self.partition is None:
            return ~replay.carried_over
        queues = partitions_of(replay.jobs, self._case.sites[0])
        named = [queue for queue in queues.categories if self.partition in map(str.strip, queue.split(","))]
        return np.asarray(queues.isin(named) & ~replay.carried_over)

    def p95_of(self, replay: Replay, outcome: Outcome) -> float:
        """Return the 95th-percentile wait of the jobs in question. Those that never run wait for ever."""
        wait_s = np.nan_to_num(outcome.wait_s[self.in_question(replay)], nan=np.inf)
        if not len(wait_s) or np.quantile(wait_s, 0.95, method="higher") == np.inf:
            return np.inf
        return float(np.quantile(np.minimum(wait_s, np.finfo(float).max), 0.95))

    def p95_wait_s(self, count: int) -> float:
        """Return the wait with so many nodes, which is infinite if more jobs can never run than with today's."""
        trial = self._trial(count)
        return np.inf if trial.unfit_jobs > self._trial(self.nodes.count).unfit_jobs else trial.p95_wait_s

    def interval_s(self, count: int) -> tuple[float, float]:
        """Return the interval of that wait over the reruns. All numbers of nodes get the same perturbed jobs."""
        if count not in self._intervals:
            case = self.case_with(count)
            waits_s = [self.p95_wait_s(count)]
            for rerun in range(1, self.reruns + 1):
                replay = case.replay_of(self._recorded, rerun)
                outcome = case.afresh().run(replay, self._shown(count, f", rerun {rerun} of {self.reruns}"))
                waits_s.append(self.p95_of(replay, outcome))
            self._intervals[count] = _interval(*waits_s)
        return self._intervals[count]

    def is_plenty(self, count: int, fewer: int) -> bool:
        """Return whether more nodes could not help.

        Either any job always had room to spare, or the step up from `fewer` added room for any job and changed nothing.
        """
        if count >= self.most:
            return True
        if fewer not in self._trials or self._intervals.get(count) != self._intervals.get(fewer):
            return False
        widest = self._needs.max()
        trial = self._trial(count)
        return bool(trial.busiest + widest <= count or (count - fewer >= widest and trial == self._trials[fewer]))

    @property
    def most_tried(self) -> int:
        return max(self._trials)

    @property
    def ample(self) -> int:
        """So many nodes that every job could start when it is submitted."""
        jobs = self.replay.jobs
        return max(min(_peak(self._needs, jobs.submit_s, jobs.submit_s + jobs.run_s), self.most), self.most_tried)

    def table(self) -> pd.DataFrame:
        """Return a row for each number that was tried, in order."""
        rows = [
            (count, trial.p95_wait_s, *self._intervals.get(count, (np.nan, np.nan)), trial.unfit_jobs)
            for count, trial in sorted(self._trials.items())
        ]
        return pd.DataFrame(rows, columns=["nodes", "p95_wait_s", "low", "high", "unfit_jobs"]).replace(np.inf, np.nan)

    def _trial(self, count: int) -> _Trial:
        if count not in self._trials:
            outcome = self.case_with(count).run(self.replay, self._shown(count))
            unfit = int(np.isnan(outcome.wait_s[~self.replay.carried_over]).sum())
            self._trials[count] = _Trial(self.p95_of(self.replay, outcome), unfit, self._busiest(outcome))
        return self._trials[count]

    def _busiest(self, outcome: Outcome) -> int:
        log = outcome.attempt_log
        here = np.array([pool.nodes.name == self.nodes.name for pool in outcome.pools])[log.pool]
        return _peak(self._needs[log.job[here]], log.start[here], log.end[here])

    def _shown(self, count: int, more: str = "") -> Progress | None:
        return labelled_progress(self._progress, counted(count, "node") + more)


def _peak(amounts: Integers, start_s: Floats, end_s: Floats) -> int:
    by_time = np.argsort(np.concatenate([end_s, start_s]), kind="stable")
    return int(np.concatenate([-amounts, amounts])[by_time].cumsum().max(initial=0))


def _interval(first_s: float, *reruns_s: float) -> tuple[float, float]:
    if np.inf in (first_s, *reruns_s):
        return min(first_s, *reruns_s), np.inf
    scatter = Scatter(np.array(first_s))
    for wait_s in reruns_s:
        scatter.add(np.array(wait_s))
    low, high = scatter.interval()
    return max(float(low), 0), float(high)
