"""Power over time, from where each job ran and the state of its nodes. Times are seconds from the first submission."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from gridharvest.simulator.engine.state import Table
from gridharvest.simulator.fallback.calendar import Calendar, NodeState
from gridharvest.simulator.jobs import Floats, Jobs, parts_of
from gridharvest.simulator.model.power import Power, Transition


class Loads(NamedTuple):
    """Constant amounts, each from its start to its end."""

    start: Floats
    end: Floats
    amount: Floats

    def integral(self, first: float, last: float) -> float:
        return float((self.amount * (self.end.clip(first, last) - self.start.clip(first, last))).sum())


@dataclass(frozen=True)
class Meter:
    calendar: Calendar
    idle: Loads
    """Watts of the nodes with no jobs on them, in whatever state."""
    work: Loads
    """Watts that jobs add to that."""
    job_energy_j: Floats
    awake: Loads
    """Nodes that jobs kept from falling back."""
    planned: Loads
    """Nodes that were to fall back."""

    @cached_property
    def steps(self) -> tuple[Floats, Floats]:
        """The times at which the power changes, and the watts from each on."""
        idle, work = self.idle, self.work
        sides = [(idle.start, idle, 1), (work.start, work, 1), (idle.end, idle, -1), (work.end, work, -1)]
        times = np.unique(np.concatenate([np.unique(instants) for instants, _, _ in sides]))
        changes = np.zeros(len(times))
        for instants, loads, sign in sides:
            for part in parts_of(len(instants)):
                np.add.at(changes, np.searchsorted(times, instants[part]), sign * loads.amount[part])
        # Rounding takes away what the running sum leaves of loads that have ended.
        return times, np.cumsum(changes).round(6)

    def watts_at(self, times: Floats) -> Floats:
        edges, watts = self.steps
        return np.append(0.0, watts)[np.searchsorted(edges, times, "right")]


def meter(calendar: Calendar, jobs: Jobs, times: tuple[Floats, Floats], placements: Table, service: Floats) -> Meter:
    """`times` has the jobs' starts and ends, `service` each pool's first and last time in service."""
    types = [nodes for _, nodes in calendar.pools]
    powers = [nodes.power for nodes in types if nodes.power]
    counts, cores = np.array([(nodes.count, nodes.cores) for nodes in types]).T
    idle_w = np.array([_idle_by_state(power) for power in powers])
    load_w = np.array([[draw.busy_w - draw.idle_w for draw in (power, power.saving or power)] for power in powers])

    job, start, end, watts, holding, source, state = _cut(
        calendar, placements, times, calendar.slowable(jobs), load_w / cores[:, None]
    )
    per_node = np.array([nodes.cores if nodes.placement == "pooled" else 1 for nodes in types])
    held, awake = _kept_awake(placements[source], start[holding], end[holding], per_node)
    pool, state = placements["pool"][source[held]], state[held]
    extra_w = awake.amount * (idle_w[pool, NodeState.NORMAL] - idle_w[pool, state])
    start = np.append(start, awake.start)
    end = np.append(end, awake.end)
    watts = np.append(watts, extra_w)
    job_energy_j = np.bincount(np.append(job, job[holding][held]), watts * (end - start), len(jobs))

    since, until = service.T
    begins, ends = (edges[:, None].clip(since, until).ravel() for edges in (calendar.edges[:-1], calendar.edges[1:]))
    fallen_back = (NodeState.SAVING, NodeState.OFF)
    in_window = np.isin(state, fallen_back)
    return Meter(
        calendar,
        idle=Loads(begins, ends, (counts * idle_w[np.arange(len(types)), calendar.states]).ravel()),
        work=Loads(start, end, watts),
        job_energy_j=np.where(np.isnan(times[0]), np.nan, job_energy_j),
        awake=Loads(*(column[in_window] for column in awake)),
        planned=Loads(begins, ends, (counts * np.isin(calendar.states, fallen_back)).ravel()),
    )


def _cut(
    calendar: Calendar, placements: Table, times: tuple[Floats, Floats], slowable: Table, core_w: Floats
) -> list[Table]:
    """Cut each placement at the calendar's edges that it crosses.

    For each cut: its job, start, end and watts, and whether it keeps nodes awake. For those that do: the placement,
    and the state that the nodes were to be in.
    """
    columns: list[list[Table]] = [[] for _ in range(7)]
    for part in parts_of(max(len(placements), 1)):
        some = placements[part]
        start, end = (each[some["job"]] for each in times)
        first = calendar.period_at(start)
        crossed = np.maximum(np.searchsorted(calendar.edges, end) - first, 1)
        source = np.repeat(np.arange(len(some)), crossed)
        period = np.arange(len(source)) + np.repeat(first - (np.cumsum(crossed) - crossed), crossed)
        start = np.maximum(start[source], calendar.edges[period])
        end = np.minimum(end[source], calendar.edges[period + 1])
        job, pool = some["job"][source], some["pool"][source]
        state = calendar.states[period, pool]
        slowed = (state == NodeState.SAVING) & slowable[job]
        watts = some["cores"][source] * core_w[pool, slowed.astype(int)]
        holding = (state >= NodeState.SAVING) & ~slowed
        found = (job, start, end, watts, holding, part.start + source[holding], state[holding])
        for column, values in zip(columns, found, strict=True):
            column.append(values)
    return [np.concatenate(columns.pop(0)) for _ in range(len(columns))]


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


def _kept_awake(pieces: Table, start: Floats, end: Floats, per_node: Table) -> tuple[Table, Loads]:
    """The nodes that these pieces hold, with the piece behind each load. A shared node counts for one at a time."""
    shared = np.flatnonzero(pieces["rest"])
    shared = shared[np.argsort(start[shared], kind="stable")]
    node = pieces["pool"][shared].astype(np.int64) << 32 | pieces["node"][shared]
    covered = pd.Series(end[shared]).groupby(node).cummax().groupby(node).shift(fill_value=-np.inf).to_numpy()
    return np.append(np.arange(len(pieces)), shared), Loads(
        np.append(start, covered.clip(start[shared], end[shared])),
        np.append(end, end[shared]),
        np.append(pieces["nodes"] / per_node[pieces["pool"]], np.ones(len(shared))),
    )
