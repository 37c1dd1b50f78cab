"""The state of every node at every time. Times are seconds from the first submission."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import compress, pairwise
from typing import NamedTuple, get_args

import numpy as np

from gridharvest.common.errors import SimulationError
from gridharvest.common.instants import epoch_seconds
from gridharvest.simulator.demand_response.caps import Cap, Means, lowest_at_each_time, means_of, most_w, shutdown_s
from gridharvest.simulator.demand_response.depth import affected_nodes
from gridharvest.simulator.engine.tables import Array
from gridharvest.simulator.jobs import Floats, Jobs
from gridharvest.simulator.model.caps import Day
from gridharvest.simulator.model.pools import Pool, pools_of
from gridharvest.simulator.model.power import Power, assumed_power, assumed_saving
from gridharvest.simulator.model.scenario import DemandResponse, Window
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.model.spans import RECURRING_FOR_S, Span, merged_spans, recurring, service_span

MAX_OCCURRENCES = 100_000
MAX_STATES = 50_000_000


class NodeState(IntEnum):
    """The power state of a node. Where two apply, the later one holds."""

    NORMAL, SWITCHING, SAVING, BOOTING, SHUTTING_DOWN, OFF = range(6)


class Occurrence(NamedTuple):
    """One time that a window is in force."""

    start: float
    end: float
    cap_w: float | None
    affected: Array
    """How many nodes of each type fall back throughout."""
    stopped: Array
    """How many of those stop."""
    means: Means | None = None
    """What the scheduler may do instead, if it chooses the nodes as it goes."""


@dataclass(frozen=True)
class Calendar:
    """The state that a scenario puts each pool in, period by period, and the caps that it leaves to the scheduler."""

    scenario: DemandResponse
    pools: list[Pool]
    """Node types split into the nodes that change state together, those most often affected first."""
    occurrences: list[Occurrence]
    spans: Floats
    """Rows of start and end: the windows, merged where they touch."""
    edges: Floats
    """The bounds of the periods in which no node changes state, from minus to plus infinity."""
    states: Array
    """The `NodeState`, by period and pool."""
    service: Floats
    """By pool, when it enters and leaves service."""
    caps: list[Cap]
    """The power budgets, in order. No node changes state by the calendar in those."""

    def period_at(self, times: Floats | float) -> Array:
        """Return the number of the period in which each time lies."""
        return np.searchsorted(self.edges, times, "right") - 1

    def spans_of(self, periods: Array) -> Floats:
        """Return rows of start and end for the runs of periods that are marked."""
        return self.edges[np.flatnonzero(np.diff(periods, prepend=False, append=False))].reshape(-1, 2)

    def is_uncapped_window(self, times: Floats) -> Array:
        """Return whether each time lies in a window, and in none that has a cap."""
        capped = _merged(np.array([each[:2] for each in self.occurrences if each.cap_w is not None]))
        in_any, in_capped = (np.searchsorted(spans.ravel(), times, "right") % 2 for spans in (self.spans, capped))
        return np.asarray(in_any > in_capped)

    def first_span_after(self, times: Floats) -> Array:
        """Return the first of the `spans` that ends after each time, or else the last."""
        return np.minimum(np.searchsorted(self.spans[:, 1], times, "right"), len(self.spans) - 1)

    def longest_gap(self, times: Floats) -> Floats:
        """Return for each time the longest gap that begins within the scenario's patience of the next window's end."""
        ends = self.spans[:, 1]
        gaps = np.append(self.spans[1:, 0] - ends[:-1], np.inf)
        reach = np.searchsorted(ends, ends + self.scenario.shielding.patience_s, "right")
        longest: Floats = np.array([gaps[first:last].max() for first, last in enumerate(reach)])
        return longest[self.first_span_after(times)]

    def slowable(self, jobs: Jobs) -> Array:
        """Return which jobs a fixed saving node may slow."""
        return jobs.declared | (not self.scenario.shielding.enabled)


def with_power(site: Site, scenario: DemandResponse) -> tuple[Site, list[str]]:
    """Return the site with assumed power figures where the scenario needs some that it lacks, and notes on them."""
    types = []
    notes = []
    for nodes in site.nodes:
        power = nodes.power or assumed_power(nodes.cores)
        windows = [window for window in scenario.windows if window.nodes is None or nodes.name in window.nodes]
        if not power.saving and any(window.method != "stop" for window in windows):
            saving = assumed_saving(power)
            power = power.model_copy(update={"saving": saving})
            notes = [f"Where the site file has no saving state, one at {saving.speed:.0%} of the speed is assumed."]
        types.append(nodes.model_copy(update={"power": power}))
    return site.model_copy(update={"nodes": types}), notes


def lay_out(scenario: DemandResponse, sites: Sequence[Site], submissions: Span) -> Calendar:
    """Return the calendar for jobs submitted in this span. The sites must have power figures: see `with_power`."""
    types = pools_of(sites)
    occurrences = _occurrences(scenario, sites, types, submissions)
    times = np.array([(each.start, each.end) for each in occurrences]).reshape(-1, 2)
    affected = np.array([each.affected for each in occurrences], int).reshape(-1, len(types))
    stopped = np.array([each.stopped for each in occurrences], int).reshape(-1, len(types))
    pools = []
    changes = []
    for index, (site, nodes) in enumerate(types):
        assert nodes.power
        depths = np.unique([0, nodes.count, *affected[:, index], *stopped[:, index]])
        for low, high in pairwise(depths.tolist()):
            pools.append(Pool(site, nodes.model_copy(update={"count": high - low})))
            stops = stopped[:, index] >= high
            saves = (affected[:, index] >= high) & ~stops
            changes.append(_changes(nodes.power, times[saves], times[stops]))

    edges = np.unique(np.concatenate([[-np.inf, np.inf], *(s.ravel() for own in changes for s in own.values())]))
    if len(edges) * len(pools) > MAX_STATES:
        raise SimulationError("the windows have too many different depths for this site; round their shares or caps")
    states = np.zeros((len(edges) - 1, len(pools)), np.int8)
    for pool, own in enumerate(changes):
        for state, spans in own.items():
            begun, ended = (np.searchsorted(column, edges[:-1], "right") for column in spans.T)
            states[begun > ended, pool] = state
    service = np.array([service_span(nodes, sites[site].timezone) for site, nodes in pools]) - submissions[0]
    binding_below_w = most_w(sites, types)
    binds = np.array([bool(each.means) and (each.cap_w or 0) < binding_below_w for each in occurrences], bool)
    caps = _caps(list(compress(occurrences, binds)), types, scenario.notice_s)
    return Calendar(
        scenario, pools, occurrences, _merged(times[affected.any(axis=1) | binds]), edges, states, service, caps
    )


def _caps(occurrences: Sequence[Occurrence], types: Sequence[Pool], notice_s: float | None) -> list[Cap]:
    caps = []
    for start, end, cap_w, _, _, means in occurrences:
        assert means
        assert cap_w is not None
        known_from = -np.inf if notice_s is None else start - notice_s
        caps.append(Cap(max(start - shutdown_s(means, types), known_from), end, known_from, cap_w, means))
    return lowest_at_each_time(caps)


def _merged(spans: Floats) -> Floats:
    return np.array(merged_spans(list(map(tuple, spans.tolist())))).reshape(-1, 2)


def _changes(power: Power, saving: Floats, stopped: Floats) -> dict[NodeState, Floats]:
    """Return the spans that a node spends in each state, given the windows in which it saves and those it stops in."""
    switch, shutdown, boot = (
        step.time_s if step else 0 for step in (power.saving and power.saving.switch, power.shutdown, power.boot)
    )
    saving = _merged(saving)
    stopped = _merged(stopped)
    return {
        NodeState.SWITCHING: saving + np.array([-switch, switch]),
        NodeState.SAVING: saving,
        NodeState.BOOTING: stopped + np.array([0, boot]),
        NodeState.SHUTTING_DOWN: stopped - np.array([shutdown, 0]),
        NodeState.OFF: stopped,
    }


def _occurrences(
    scenario: DemandResponse, sites: Sequence[Site], types: Sequence[Pool], submissions: Span
) -> list[Occurrence]:
    names = [nodes.name for site in sites for nodes in site.nodes]
    service = [service_span(nodes, sites[site].timezone) for site, nodes in types]
    first = submissions[0]
    found = []
    for window in scenario.windows:
        if unknown := [name for name in window.nodes or () if name not in names]:
            raise SimulationError(f"a window names the node type {unknown[0]!r}; the site has {', '.join(names)}")
        cases = {}
        for start, end in _spans(window, sites[0].timezone, submissions):
            in_service = tuple(since < end and start < until for since, until in service)
            if in_service not in cases:
                means = None if window.cap_w is None or window.fixed_nodes else means_of(window, types, in_service)
                cases[in_service] = *affected_nodes(window, sites, types, in_service), means
            found.append(Occurrence(start - first, end - first, window.cap_w, *cases[in_service]))
        if len(found) > MAX_OCCURRENCES:
            raise SimulationError(f"the windows occur more than {MAX_OCCURRENCES:,} times")
    return _with_one_way_at_a_time(sorted(found, key=lambda each: each.start), len(types))


def _with_one_way_at_a_time(occurrences: list[Occurrence], types: int) -> list[Occurrence]:
    """Return them with either fixed nodes or means. A cap takes fixed nodes if it overlaps windows that have those."""
    runs: list[list[Occurrence]] = []
    reach = -np.inf
    for each in occurrences:
        if each.start >= reach:
            runs.append([])
        runs[-1].append(each)
        reach = max(reach, each.end)
    none = np.zeros(types, int)
    settled = []
    for run in runs:
        is_budget = all(each.means for each in run)
        settled += [
            each._replace(affected=none, stopped=none) if is_budget else each._replace(means=None) for each in run
        ]
    return settled


def _spans(window: Window, timezone: str, submissions: Span) -> list[Span]:
    """Return the spans in which the window is in force, of those that end after the first submission."""
    first, last = submissions
    since = epoch_seconds(window.start, timezone) if window.start else -np.inf
    until = epoch_seconds(window.end, timezone) if window.end else np.inf
    spans = [(since, until)]
    if window.recurs:
        days = tuple(window.days or get_args(Day))
        period = first, last + RECURRING_FOR_S
        spans = recurring(days, window.hours or (0, 24), timezone, period, tuple(window.months or ()))
    return [(max(start, since), min(end, until)) for start, end in spans if min(end, until) > max(start, since, first)]
