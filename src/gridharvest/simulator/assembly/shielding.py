"""Which jobs may meet a fallback window, and on what terms."""

from itertools import repeat

import numpy as np

from gridharvest.simulator.assembly.timeline import Event, closings
from gridharvest.simulator.demand_response.calendar import Calendar, NodeState
from gridharvest.simulator.engine.state import (
    BEFORE_STOP,
    NO_CURFEW,
    SET_CURFEW,
    SET_SAVING,
    SET_STOPPING,
    SET_YIELD,
    SHIELDED,
    STEERED,
    Machine,
    Table,
)
from gridharvest.simulator.jobs import Jobs
from gridharvest.simulator.long_arrays import parts_of
from gridharvest.simulator.model.spans import merged_spans


def apply(
    calendar: Calendar, machine: Machine, table: Table, jobs: Jobs, delay_s: float
) -> tuple[Machine, list[Event], list[Table]]:
    """Fills the job table's terms. Returns the machine, the timeline's events, and what must keep lanes apart."""
    windows, events, eased = _Windows(calendar), list[Event](), np.empty(len(table), np.int8)
    for part in parts_of(len(table)):
        eased[part], eased_at = windows.set_terms(machine, table[part], jobs.take(part))
        patient = np.flatnonzero(eased[part] >= 0)
        events += zip(eased_at[patient], eased[part][patient], repeat(SET_CURFEW), part.start + patient)
    choices = np.concatenate([machine.choices, _unaffected_first(machine)])
    savings = [nodes.power.saving.speed if nodes.power and nodes.power.saving else 1 for _, nodes in calendar.pools]
    paces = np.column_stack([np.where(calendar.states == NodeState.SAVING, savings, 1.0), calendar.edges[1:]])
    events += _window_events(calendar, delay_s)
    return machine._replace(choices=choices, paces=paces), events, [table["curfew"], jobs.declared, eased]


class _Windows:
    """A job is judged by the first window that it can meet."""

    def __init__(self, calendar: Calendar) -> None:
        self._calendar, spans = calendar, calendar.spans
        self._saves = (calendar.states == NodeState.SAVING).any()
        # Nodes out of service are as good as off.
        self._deepest = np.maximum.reduceat(calendar.states, calendar.period_at(spans[:, 0]))
        out_of_service = (spans[:, 1:] <= calendar.service[:, 0]) | (spans[:, :1] >= calendar.service[:, 1])
        self._deepest[out_of_service] = NodeState.OFF
        self._deepest_later = np.maximum.accumulate(self._deepest[::-1])[::-1]
        self._patience_ends = spans[:, 1] + calendar.scenario.shielding.patience_s
        gaps = np.append(spans[1:, 0] - spans[:-1, 1], np.inf)
        reach = np.searchsorted(spans[:, 1], self._patience_ends, "right")
        self._longest_gap = np.array([gaps[first:last].max() for first, last in enumerate(reach)])

    def set_terms(self, machine: Machine, table: Table, jobs: Jobs) -> tuple[Table, Table]:
        """Returns the curfew to which each job's is eased if it has to wait for long (or -1), and when."""
        spans, saves, slowable = self._calendar.spans, self._saves, self._calendar.slowable(jobs)
        table["sensitivity"] = np.nan_to_num(jobs.cpu_efficiency, nan=1).clip(0, 1) * (slowable & saves)
        window = np.minimum(np.searchsorted(spans[:, 1], table["submit"], "right"), len(spans) - 1)

        def strictest_bearable(states: Table) -> Table:
            """The strictest curfew under which each job still fits on the machine during such windows."""
            fits = [_fits(machine, table, states < state, window) for state in (NodeState.SAVING, NodeState.BOOTING)]
            return np.select(fits, [SHIELDED, BEFORE_STOP], NO_CURFEW)

        bearable = strictest_bearable(self._deepest)
        needs_stopped, shielded = bearable == NO_CURFEW, ~slowable & (bearable == SHIELDED)
        steered = jobs.declared & self._calendar.scenario.shielding.enabled & saves
        curfew = np.select([shielded, steered], [SHIELDED, STEERED], BEFORE_STOP)
        # A job that window after window would shut out is let through in the end; at once if waiting cannot help.
        longest_s = table["limit"] / np.where(table["scaled"], machine.totals["slowest"], 1)
        curfew[needs_stopped & (longest_s > self._longest_gap[window])] = NO_CURFEW
        table["curfew"] = curfew
        alike = (self._deepest_later == self._deepest).all()
        eased = bearable if alike else strictest_bearable(self._deepest_later)
        patient = np.where(shielded, eased < SHIELDED, eased == NO_CURFEW) & (curfew != NO_CURFEW)
        patient &= self._patience_ends[window] < spans[-1, 1]
        # Jobs that a curfew keeps out in time use the affected nodes first, which leaves the others to longer jobs.
        # A steered job that finds too few saving nodes avoids them, or it would hold normal ones at the saving pace.
        table["choices"] += (needs_stopped | (saves & ~shielded)) * len(machine.choices)
        return np.where(patient, eased, -1), self._patience_ends[window]


def _fits(machine: Machine, table: Table, usable: Table, window: Table) -> Table:
    """Whether each job would fit on one site's empty pools that are `usable` in its window."""
    room = np.zeros((machine.totals["sites"][0], len(table)), np.int64)
    memory = np.maximum(table["memory"], 1)
    for index, pool in enumerate(machine.pools):
        allowed = (machine.choices == index).any(axis=1)[table["choices"]] & usable[window, index]
        room[pool["site"]] += allowed * machine.empty[0, index] * np.minimum(pool["cores"], pool["memory"] // memory)
    return room.max(axis=0) >= table["cores"]


def _unaffected_first(machine: Machine) -> Table:
    """The choices with the pools of each node type in reverse."""
    kinds = machine.pools["kind"]
    mirrored = kinds + np.searchsorted(kinds, kinds, "right") - 1 - np.arange(len(kinds))
    return np.append(mirrored, -1).astype(np.int32)[machine.choices]


def _window_events(calendar: Calendar, delay_s: float) -> list[Event]:
    scenario, events = calendar.scenario, list[Event]()
    notice_s = np.inf if scenario.notice_s is None else scenario.notice_s
    for pool, states in enumerate(calendar.states.T):
        for kind, closed in ((SET_STOPPING, states >= NodeState.BOOTING), (SET_SAVING, states == NodeState.SAVING)):
            events += closings(kind, pool, calendar.spans_of(closed).tolist(), notice_s, delay_s, 0)
    if scenario.shielding.enabled:
        recovery_s = scenario.shielding.recovery_s
        for start, end in merged_spans([(start, end + recovery_s) for start, end in calendar.spans.tolist()]):
            events += [(start, scenario.shielding.yield_s, SET_YIELD, 0), (end, 0, SET_YIELD, 0)]
    return events
