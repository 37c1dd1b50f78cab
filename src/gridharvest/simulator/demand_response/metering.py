"""Power over time, from where each job ran and the state of its nodes. Times are seconds from the first submission."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from gridharvest.simulator.demand_response.calendar import Calendar, NodeState
from gridharvest.simulator.draws import JobLoads, NodeDraw, actual_loads, expected_loads, node_draw
from gridharvest.simulator.engine.tables import NONE, Array
from gridharvest.simulator.jobs import AttemptLog, Floats, Jobs
from gridharvest.simulator.model.site import Site

_PLACEMENTS_AT_A_TIME = 250_000


class Loads(NamedTuple):
    """Constant amounts, each from its start to its end."""

    start: Floats
    end: Floats
    amount: Floats

    def integral(self, first: float, last: float) -> float:
        """Return the sum of each amount times the part of its span that lies between the two times."""
        return float((self.amount * (self.end.clip(first, last) - self.start.clip(first, last))).sum())


class Steps(NamedTuple):
    """A value that holds from each time to the next. The first time is minus infinity."""

    times: Floats
    values: Floats

    def at(self, times: Floats) -> Floats:
        return self.values[np.searchsorted(self.times, times, "right") - 1]

    def between(self, first: float, last: float) -> "Steps":
        """Return the steps that are in force from `first` to `last`."""
        begin, end = np.searchsorted(self.times, [first, last], "right")
        return Steps(self.times[begin - 1 : end], self.values[begin - 1 : end])


@dataclass(frozen=True)
class Meter:
    """The power that a run drew."""

    calendar: Calendar
    idle: Loads
    """Watts of the nodes with no jobs on them, in whatever state."""
    watts: Steps
    """The whole site's watts: those of `idle`, and what jobs add."""
    job_energy_j: Floats
    awake: Loads
    """Nodes that jobs kept from falling back."""
    planned: Loads
    """Nodes that were to fall back."""
    missed: Loads
    """In windows with no cap, the watts that nodes which were kept from falling back drew above their plan."""


class _Cuts(NamedTuple):
    """Placements, cut at the calendar's edges that they cross."""

    pieces: Array
    start: Floats
    end: Floats
    state: Array
    """The state that the nodes were to be in."""


class _JobWatts:
    """What each of a job's cores adds on a pool's nodes, with its even part of the job's GPUs."""

    def __init__(
        self, calendar: Calendar, sites: Sequence[Site], jobs: Jobs, loads_of: Callable[[Jobs, Site], JobLoads]
    ) -> None:
        draws = [node_draw(sites[site], nodes) for site, nodes in calendar.pools]
        self._core_w = np.array([(draw.core_w, draw.saving_core_w) for draw in draws])
        self._gpu_w = np.array([(draw.gpu_w, draw.saving_gpu_w) for draw in draws])
        self._site_of_pool = np.array([site for site, _ in calendar.pools])
        self._loads = [loads_of(jobs, site) for site in sites]
        self._jobs = jobs

    def per_core(self, job: Array, pool: Array, slowed: Array | int = 0) -> Floats:
        watts: Floats = self._core_w[pool, slowed]
        gpu_w = self._gpu_w[pool, slowed] * self._jobs.gpus[job] / self._jobs.cores[job]
        for site, loads in enumerate(self._loads):
            here = self._site_of_pool[pool] == site if len(self._loads) > 1 else slice(None)
            watts[here] = watts[here] * loads.cores[job[here]] + gpu_w[here] * loads.gpus[job[here]]
        return watts


def meter(
    calendar: Calendar,
    sites: Sequence[Site],
    jobs: Jobs,
    log: AttemptLog,
    placements: Array,
    savings: Array,
    service: Floats,
) -> Meter:
    """Return the site's power over time and each job's energy.

    `placements` and `savings` are the engine's logs. `service` has each pool's first and last time in service.
    """
    types = [nodes for _, nodes in calendar.pools]
    counts = np.array([nodes.count for nodes in types])
    idle_w = np.array([_idle_by_state(node_draw(sites[site], nodes)) for site, nodes in calendar.pools])
    actual = _JobWatts(calendar, sites, jobs, actual_loads)
    slowable = calendar.slowable(jobs)
    by_nodes = savings[savings["job"] == NONE]
    by_jobs = savings[savings["job"] != NONE]

    since, until = service.T
    begins, ends = (edges[:, None].clip(since, until).ravel() for edges in (calendar.edges[:-1], calendar.edges[1:]))
    idle = _joined(
        Loads(begins, ends, (counts * idle_w[np.arange(len(types)), calendar.states]).ravel()),
        _logged(by_nodes, -by_nodes["watts"]),
    )
    # NaN stays for a job that never started.
    job_energy_j = np.full(len(jobs), np.nan)
    job_energy_j[log.job] = 0
    changes = [_changes(idle)]
    holding = []

    def add(job: Array, work: Loads) -> None:
        np.add.at(job_energy_j, job, work.amount * (work.end - work.start))
        changes.append(_changes(work))

    for first in range(0, max(len(placements), 1), _PLACEMENTS_AT_A_TIME):
        cuts = _cut(calendar, placements[first : first + _PLACEMENTS_AT_A_TIME], log)
        job = log.job[cuts.pieces["attempt"]]
        slowed = (cuts.state == NodeState.SAVING) & slowable[job]
        watts = cuts.pieces["cores"] * actual.per_core(job, cuts.pieces["group"], slowed.astype(int))
        add(job, Loads(cuts.start, cuts.end, watts))
        holds = (cuts.state >= NodeState.SAVING) & ~slowed
        holding.append([column[holds] for column in cuts])
    if len(by_jobs):
        surprises = _surprises(by_jobs["job"], log, actual, _JobWatts(calendar, sites, jobs, expected_loads))
        add(by_jobs["job"], _logged(by_jobs, -by_jobs["watts"] * surprises))

    pieces, start, end, kept_state = map(np.concatenate, zip(*holding, strict=True))
    per_node = np.array([nodes.cores if nodes.placement == "pooled" else 1 for nodes in types])
    held, awake = _kept_awake(pieces, start, end, per_node)
    pool = pieces["group"][held]
    state = kept_state[held]
    extra_w = awake.amount * (idle_w[pool, NodeState.NORMAL] - idle_w[pool, state])
    add(log.job[pieces["attempt"][held]], awake._replace(amount=extra_w))
    job = log.job[pieces["attempt"]]
    # On a node that was to save, the job would have drawn something too.
    planned_w = actual.per_core(job, pieces["group"], 1) * (kept_state == NodeState.SAVING)
    missed_w = pieces["cores"] * (actual.per_core(job, pieces["group"]) - planned_w)
    missed = _joined(Loads(start, end, missed_w), awake._replace(amount=extra_w))
    fallen_back = (NodeState.SAVING, NodeState.OFF)
    in_window = np.isin(state, fallen_back)
    return Meter(
        calendar,
        idle=idle,
        watts=_running_total(changes),
        job_energy_j=job_energy_j,
        awake=_joined(Loads(*(column[in_window] for column in awake)), _logged(by_nodes, by_nodes["kept"])),
        planned=_joined(
            Loads(begins, ends, (counts * np.isin(calendar.states, fallen_back)).ravel()),
            _logged(by_nodes, by_nodes["fallen_back"] + by_nodes["kept"]),
        ),
        missed=missed._replace(amount=missed.amount * calendar.is_uncapped_window(missed.start)),
    )


def _surprises(job: Array, log: AttemptLog, actual: _JobWatts, expected: _JobWatts) -> Floats:
    """Return these jobs' real draws as multiples of the expected ones, by which the engine logged their savings."""
    pools = np.zeros(log.job.max() + 1, int)
    pools[log.job] = log.pool
    expected_w = expected.per_core(job, pools[job])
    factors: Floats = np.divide(actual.per_core(job, pools[job]), expected_w, np.ones(len(job)), where=expected_w > 0)
    return factors


def _logged(rows: Array, amount: Floats) -> Loads:
    return Loads(rows["start"], rows["end"], amount)


def _joined(first: Loads, second: Loads) -> Loads:
    return Loads(*map(np.append, first, second))


def _cut(calendar: Calendar, placements: Array, log: AttemptLog) -> _Cuts:
    start = log.start[placements["attempt"]]
    end = log.end[placements["attempt"]]
    first = calendar.period_at(start)
    crossed = np.maximum(np.searchsorted(calendar.edges, end) - first, 1)
    source = np.repeat(np.arange(len(placements)), crossed)
    period = np.arange(len(source)) + np.repeat(first - (np.cumsum(crossed) - crossed), crossed)
    pieces = placements.take(source)
    return _Cuts(
        pieces,
        np.maximum(start[source], calendar.edges[period]),
        np.minimum(end[source], calendar.edges[period + 1]),
        calendar.states[period, pieces["group"]],
    )


def _changes(loads: Loads) -> tuple[Floats, Array]:
    """Return the times at which the loads' sum changes, in order, and by how much."""
    times, place = np.unique(np.append(loads.start, loads.end), return_inverse=True)
    return times, np.bincount(place, np.append(loads.amount, -loads.amount), len(times))


def _running_total(changes: list[tuple[Floats, Floats]]) -> Steps:
    """Return the sum of these changes over time. Each pair has times in order, and the amounts added then."""
    times, amounts = map(np.concatenate, zip((np.array([-np.inf]), np.zeros(1)), *changes, strict=True))
    # A stable sort is quick on runs that are in order already.
    order = np.argsort(times, kind="stable")
    times = times[order]
    totals = np.cumsum(amounts[order])
    is_last = np.append(times[1:] > times[:-1], True)
    # Rounding takes away what the running sum leaves of loads that have ended.
    return Steps(times[is_last], totals[is_last].round(6))


def _idle_by_state(draw: NodeDraw) -> list[float]:
    watts = {
        NodeState.NORMAL: draw.idle_w,
        NodeState.SWITCHING: draw.switching_w,
        NodeState.SAVING: draw.saving_idle_w,
        NodeState.BOOTING: draw.booting_w,
        NodeState.SHUTTING_DOWN: draw.shutting_down_w,
        NodeState.OFF: draw.off_w,
    }
    return [watts[state] for state in NodeState]


def _kept_awake(pieces: Array, start: Floats, end: Floats, per_node: Array) -> tuple[Array, Loads]:
    """Return the piece behind each load, and the loads of nodes that they hold. A shared node counts only once."""
    shared = np.flatnonzero(pieces["slot"] != NONE)
    shared = shared[np.argsort(start[shared], kind="stable")]
    node = pieces["group"][shared].astype(np.int64) << 32 | pieces["slot"][shared]
    covered = pd.Series(end[shared]).groupby(node).cummax().groupby(node).shift(fill_value=-np.inf).to_numpy()
    return np.append(np.arange(len(pieces)), shared), Loads(
        np.append(start, covered.clip(start[shared], end[shared])),
        np.append(end, end[shared]),
        np.append(pieces["nodes"] / per_node[pieces["group"]], np.ones(len(shared))),
    )
