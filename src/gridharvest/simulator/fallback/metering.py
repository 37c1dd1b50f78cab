"""Power over time, from where each job ran and the state of its nodes. Times are seconds from the first submission."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from gridharvest.simulator.engine.state import Table
from gridharvest.simulator.fallback.calendar import Calendar, NodeState
from gridharvest.simulator.jobs import Floats, Jobs
from gridharvest.simulator.power import Power, Transition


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
        start, end, watts = (np.concatenate(pair) for pair in zip(self.idle, self.work, strict=True))
        times, place = np.unique(np.concatenate([start, end]), return_inverse=True)
        # Rounding takes away what the running sum leaves of loads that have ended.
        return times, np.cumsum(np.bincount(place, np.concatenate([watts, -watts])), dtype=np.float64).round(6)

    def watts_at(self, times: Floats) -> Floats:
        edges, watts = self.steps
        return np.append(0.0, watts)[np.searchsorted(edges, times, "right")]


def meter(calendar: Calendar, jobs: Jobs, table: Table, placements: Table, service: Floats) -> Meter:
    """`service` has each pool's first and last time in service."""
    types = [nodes for _, nodes in calendar.pools]
    powers = [nodes.power for nodes in types if nodes.power]
    counts, cores = np.array([(nodes.count, nodes.cores) for nodes in types]).T
    idle_w = np.array([_idle_by_state(power) for power in powers])
    load_w = np.array([[draw.busy_w - draw.idle_w for draw in (power, power.saving or power)] for power in powers])

    # Each placement is cut at the edges that it crosses.
    start, end = table["start"][placements["job"]], table["end"][placements["job"]]
    first = calendar.period_at(start)
    crossed = np.maximum(np.searchsorted(calendar.edges, end) - first, 1)
    source = np.repeat(np.arange(len(placements)), crossed)
    period = np.arange(len(source)) + np.repeat(first - (np.cumsum(crossed) - crossed), crossed)
    start, end = np.maximum(start[source], calendar.edges[period]), np.minimum(end[source], calendar.edges[period + 1])
    job, pool = placements["job"][source], placements["pool"][source]
    state = calendar.states[period, pool]
    slowed = (state == NodeState.SAVING) & calendar.slowable(jobs)[job]
    watts = placements["cores"][source] * (load_w / cores[:, None])[pool, slowed.astype(int)]

    holding = np.flatnonzero((state >= NodeState.SAVING) & ~slowed)
    per_node = np.array([nodes.cores if nodes.placement == "pooled" else 1 for nodes in types])
    held, awake = _kept_awake(placements[source[holding]], start[holding], end[holding], per_node)
    held = holding[held]
    extra_w = awake.amount * (idle_w[pool[held], NodeState.NORMAL] - idle_w[pool[held], state[held]])
    work = Loads(np.append(start, awake.start), np.append(end, awake.end), np.append(watts, extra_w))
    job_energy_j = np.bincount(np.append(job, job[held]), work.amount * (work.end - work.start), len(jobs))

    since, until = service.T
    begins, ends = (edges[:, None].clip(since, until).ravel() for edges in (calendar.edges[:-1], calendar.edges[1:]))
    fallen_back = (NodeState.SAVING, NodeState.OFF)
    in_window = np.isin(state[held], fallen_back)
    return Meter(
        calendar,
        idle=Loads(begins, ends, (counts * idle_w[np.arange(len(types)), calendar.states]).ravel()),
        work=work,
        job_energy_j=np.where(np.isnan(table["start"]), np.nan, job_energy_j),
        awake=Loads(*(column[in_window] for column in awake)),
        planned=Loads(begins, ends, (counts * np.isin(calendar.states, fallen_back)).ravel()),
    )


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
