"""Which jobs may meet a demand-response window, and on what terms."""

from typing import NamedTuple

import numpy as np

from gridharvest.simulator.assembly.alike import alike, constant
from gridharvest.simulator.assembly.entries import Entries
from gridharvest.simulator.assembly.layout import Layout
from gridharvest.simulator.assembly.timeline import Planned, closings
from gridharvest.simulator.demand_response.calendar import Calendar, NodeState
from gridharvest.simulator.engine.state import (
    BEFORE_STOP,
    CORES,
    EASE_CURFEW,
    MEMORY,
    NO_CURFEW,
    SET_SAVING,
    SET_STOPPING,
    SET_YIELD,
    SHIELDED,
    STEERED,
)
from gridharvest.simulator.engine.tables import NONE, Array
from gridharvest.simulator.jobs import Floats
from gridharvest.simulator.model.spans import merged_spans

_YIELD_UNDER_A_CAP_S = 86_400
_YIELD_TO_FIXED_NODES_S = 7 * 86_400


class Terms(NamedTuple):
    """All that the engine is told of demand response. The first five columns are by entry."""

    declared: Array
    sensitivity: Array
    curfew: Array
    eased: Array
    """The curfew that it gets if it has to wait for long, or NONE."""
    avoids_windows: Array
    patient: Array
    """The entries that have an eased curfew."""
    paces: Array
    events: list[Planned]


def no_terms(entries: Entries, layout: Layout) -> Terms:
    """Return the terms of a run with no window."""
    zeros = constant(0, len(entries))
    paces = np.append(np.ones(len(layout.groups)), np.inf)[None]
    return Terms(zeros, zeros, zeros, constant(NONE, len(entries)), zeros, np.arange(0), paces, [])


def terms_of(calendar: Calendar, entries: Entries, layout: Layout, submit_s: Floats, limit_s: Floats) -> Terms:
    """Judge each entry by the first window that it can meet. `limit_s` is its limit at speed 1."""
    spans = calendar.spans
    shielding = calendar.scenario.shielding
    asked = entries.asked
    saves = (calendar.states == NodeState.SAVING).any()
    slowable = calendar.slowable(asked)
    window = calendar.first_span_after(submit_s)
    deepest = _deepest_states(calendar)
    bearable = _strictest_bearable(entries, layout, deepest, window)
    needs_stopped = bearable == NO_CURFEW
    shielded = ~slowable & (bearable == SHIELDED)
    steered = asked.declared & shielding.enabled & saves
    curfew = np.select([shielded, steered], [SHIELDED, STEERED], BEFORE_STOP).astype(np.int8)

    # A job that window after window would shut out is let through in the end; at once if waiting cannot help.
    patience_ends = spans[:, 1] + shielding.patience_s
    curfew[needs_stopped & (limit_s / layout.speeds.min() > calendar.longest_gap(submit_s))] = NO_CURFEW
    deepest_later = np.maximum.accumulate(deepest[::-1])[::-1]
    eased = (
        bearable if (deepest_later == deepest).all() else _strictest_bearable(entries, layout, deepest_later, window)
    )
    is_patient = np.where(shielded, eased < SHIELDED, eased == NO_CURFEW) & (curfew != NO_CURFEW)
    is_patient &= patience_ends[window] < spans[-1, 1]
    patient = np.flatnonzero(is_patient)
    easings = enumerate(zip(patience_ends[window[patient]].tolist(), patient.tolist(), strict=True))
    events = [Planned(time, EASE_CURFEW, entry, number) for number, (time, entry) in easings]

    savings = [nodes.power.saving.speed if nodes.power and nodes.power.saving else 1 for _, nodes in calendar.pools]
    return Terms(
        declared=asked.declared,
        sensitivity=np.nan_to_num(asked.cpu_efficiency, nan=1).clip(0, 1) * (slowable & saves),
        curfew=curfew,
        eased=np.where(is_patient, eased, NONE).astype(np.int8),
        # Jobs that a curfew keeps out in time use the affected nodes first, which leaves the others to longer jobs.
        # A steered job that finds too few saving nodes avoids them, or it would hold normal ones at the saving pace.
        # Where nodes are chosen one by one, another order would change the schedule far from any window too.
        avoids_windows=(needs_stopped | (saves & ~shielded)) & (not layout.by_node),
        patient=patient,
        paces=np.column_stack([np.where(calendar.states == NodeState.SAVING, savings, 1.0), calendar.edges[1:]]),
        events=events + _window_events(calendar, layout.rules.scheduler.dispatch_delay_s),
    )


def _deepest_states(calendar: Calendar) -> Array:
    """Return by window and group the deepest state that its nodes reach. Nodes out of service are as good as off."""
    spans = calendar.spans
    deepest: Array = np.maximum.reduceat(calendar.states, calendar.period_at(spans[:, 0]))
    deepest[(spans[:, 1:] <= calendar.service[:, 0]) | (spans[:, :1] >= calendar.service[:, 1])] = NodeState.OFF
    return deepest


def _strictest_bearable(entries: Entries, layout: Layout, states: Array, window: Array) -> Array:
    """Return the strictest curfew under which each entry still fits on the machine in its window, given `states`."""
    depths, depth_of_window = np.unique(states, axis=0, return_inverse=True)
    depth = depth_of_window.ravel()[window]
    cases = alike([entries.choice, entries.cores, entries.nodes, entries.memory, depth], len(entries))
    samples = cases.samples
    usable_nodes = [depths[depth[samples]] < state for state in (NodeState.SAVING, NodeState.BOOTING)]
    fits = [_fits(entries, layout, samples, usable) for usable in usable_nodes]
    return np.select(fits, [SHIELDED, BEFORE_STOP], NO_CURFEW).astype(np.int8)[cases.numbers]


def _fits(entries: Entries, layout: Layout, samples: Array, usable: Array) -> Array:
    """Return whether each of these entries would fit on the groups of one site that are `usable` for it."""
    cores = np.zeros((len(layout.sites), len(samples)), np.int64)
    nodes = np.zeros_like(cores)
    memory = np.maximum(entries.memory[samples], 1)
    for group, (site, _) in enumerate(layout.groups):
        pools = layout.group_of_pool == group
        by_choice = entries.allowed_zones[:, layout.zone_of_pool[pools]] @ layout.pool_sizes[pools]
        allowed = by_choice[entries.choice[samples]] * usable[:, group]
        capacity = layout.capacity[layout.kind_of_group[group]]
        nodes[site] += allowed
        cores[site] += allowed * np.minimum(capacity[CORES], capacity[MEMORY] // memory)
    return np.asarray(((cores >= entries.cores[samples]) & (nodes >= entries.nodes[samples])).any(axis=0))


def _window_events(calendar: Calendar, delay_s: float) -> list[Planned]:
    scenario = calendar.scenario
    events: list[Planned] = []
    notice_s = np.inf if scenario.notice_s is None else scenario.notice_s
    for group, states in enumerate(calendar.states.T):
        for kind, closed in ((SET_STOPPING, states >= NodeState.BOOTING), (SET_SAVING, states == NodeState.SAVING)):
            events += closings(kind, group, calendar.spans_of(closed).tolist(), notice_s, delay_s)
    if scenario.shielding.enabled:
        lead_s = min(scenario.shielding.lead_s, notice_s)
        draining = [(each.start - lead_s, each.start) for each in calendar.occurrences if each.affected.any()]
        recovering = [(start, end + scenario.shielding.recovery_s) for start, end in calendar.spans.tolist()]
        yield_s = scenario.shielding.yield_s
        if yield_s is None:
            yield_s = _YIELD_TO_FIXED_NODES_S if draining else _YIELD_UNDER_A_CAP_S
        for start, end in merged_spans(draining + recovering):
            events += [Planned(start, SET_YIELD, 0, yield_s), Planned(end, SET_YIELD, 0, 0)]
    return events
