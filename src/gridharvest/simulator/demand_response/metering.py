"""Power over time, from where each job ran and the state of its nodes. Times are seconds from the first submission."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from gridharvest.simulator.demand_response.calendar import Calendar, NodeState
from gridharvest.simulator.engine.tables import NONE, Array
from gridharvest.simulator.jobs import AttemptLog, Floats, Jobs
from gridharvest.simulator.model.power import Power, Transition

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


class _Cuts(NamedTuple):
    """Placements, cut at the calendar's edges that they cross."""

    pieces: Array
    start: Floats
    end: Floats
    state: Array
    """The state that the nodes were to be in."""


def meter(calendar: Calendar, jobs: Jobs, log: AttemptLog, placements: Array, service: Floats) -> Meter:
    """Return the site's power over time and each job's energy. `service` has each pool's first and last time in it."""
    types = [nodes for _, nodes in calendar.pools]
    powers = [nodes.power for nodes in types if nodes.power]
    counts, cores = np.array([(nodes.count, nodes.cores) for nodes in types]).T
    idle_w = np.array([_idle_by_state(power) for power in powers])
    load_w = np.array([[draw.busy_w - draw.idle_w for draw in (power, power.saving or power)] for power in powers])
    core_w = load_w / cores[:, None]
    slowable = calendar.slowable(jobs)

    since, until = service.T
    begins, ends = (edges[:, None].clip(since, until).ravel() for edges in (calendar.edges[:-1], calendar.edges[1:]))
    idle = Loads(begins, ends, (counts * idle_w[np.arange(len(types)), calendar.states]).ravel())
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
        pool = cuts.pieces["group"]
        slowed = (cuts.state == NodeState.SAVING) & slowable[job]
        add(job, Loads(cuts.start, cuts.end, cuts.pieces["cores"] * core_w[pool, slowed.astype(int)]))
        holds = (cuts.state >= NodeState.SAVING) & ~slowed
        holding.append([column[holds] for column in cuts])

    pieces, start, end, state = map(np.concatenate, zip(*holding, strict=True))
    per_node = np.array([nodes.cores if nodes.placement == "pooled" else 1 for nodes in types])
    held, awake = _kept_awake(pieces, start, end, per_node)
    pool = pieces["group"][held]
    state = state[held]
    extra_w = awake.amount * (idle_w[pool, NodeState.NORMAL] - idle_w[pool, state])
    add(log.job[pieces["attempt"][held]], awake._replace(amount=extra_w))
    fallen_back = (NodeState.SAVING, NodeState.OFF)
    in_window = np.isin(state, fallen_back)
    return Meter(
        calendar,
        idle=idle,
        watts=_running_total(changes),
        job_energy_j=job_energy_j,
        awake=Loads(*(column[in_window] for column in awake)),
        planned=Loads(begins, ends, (counts * np.isin(calendar.states, fallen_back)).ravel()),
    )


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


def _idle_by_state(power: Power) -> list[float]:
    def during(step: Transition | None) -> float:
        return power.idle_w if step is None or step.energy_j is None else step.energy_j / step.time_s

    watts = {
        NodeState.NORMAL: power.idle_w,
        NodeState.SWITCHING: during(power.saving.switch if power.saving else None),
        NodeState.SAVING: (power.saving or power).idle_w,
        NodeState.BOOTING: during(power.boot),
        NodeState.SHUTTING_DOWN: during(power.shutdown),
        NodeState.OFF: power.off_w,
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
