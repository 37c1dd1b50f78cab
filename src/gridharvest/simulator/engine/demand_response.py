"""All that the engine knows of demand response: which nodes a job may use, which it seeks, and at what pace it runs."""

import numpy as np

from gridharvest.simulator.engine.compiling import compiled
from gridharvest.simulator.engine.state import NO_CURFEW, SHIELDED, STEERED, Family, Group, Machine
from gridharvest.simulator.engine.tables import NONE


@compiled
def may_use_until(family: Family, group: Group) -> float:
    """Return the time by which the family's jobs must be expected to have left the group's nodes."""
    if family.curfew == NO_CURFEW:
        return np.inf
    return min(group.stops_at, group.saves_at) if family.curfew == SHIELDED else group.stops_at


@compiled
def seeks_saving_nodes(family: Family) -> bool:
    """Return whether the family's jobs first try nodes on which they would still be running at `Group.saves_at`."""
    return family.curfew == STEERED


@compiled
def time_lost(machine: Machine, piece: int, sensitivity: float, start: float, work: float, until: float) -> float:
    """Return the seconds that saving nodes add to `work` seconds of running on these pieces, from `start` to `until`.

    The slowest node sets the pace, and `sensitivity` is the share of the job's time that depends on it.
    """
    paces = machine.paces
    ends = machine.pace_ends
    span = _span_at(machine, start)
    lost = 0.0
    while True:
        pace = 1.0
        index = piece
        while index != NONE:
            pace = min(pace, paces[span, machine.pools[machine.pieces[index].pool].group])
            index = machine.pieces[index].next
        stretch = sensitivity * (1 / pace - 1)
        length = min(ends[span], until) - start
        done = length / (1 + stretch)
        if work <= done:
            return lost + work * stretch
        lost += length - done
        work -= done
        start = ends[span]
        if start >= until:
            return lost
        span += 1


@compiled
def _span_at(machine: Machine, time: float) -> int:
    first = 0
    last = len(machine.paces) - 1
    while first < last:
        middle = (first + last) >> 1
        if machine.pace_ends[middle] <= time:
            first = middle + 1
        else:
            last = middle
    return first
