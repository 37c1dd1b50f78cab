"""Everything that happens at a time known beforehand. Times are seconds from the first submission."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args

import numpy as np

from gridharvest.common.instants import epoch_seconds
from gridharvest.simulator.assembly.layout import Layout
from gridharvest.simulator.engine.state import CLOSED, EVICT, SET_CAP, SET_CLOSING, SET_USABLE, WAKE, Event
from gridharvest.simulator.engine.tables import Table, table_of
from gridharvest.simulator.model.caps import Day, Limit
from gridharvest.simulator.model.spans import RECURRING_FOR_S, Span, merged_spans, recurring, service_span


class Planned(NamedTuple):
    time: float
    kind: int
    target: int = 0
    value: float = 0


def build_timeline(layout: Layout, submissions: Span, others: Sequence[Planned]) -> Table[Event]:
    """Return the site's events and these others, in order. `submissions` has the first and the last, since 1970."""
    origin = submissions[0]
    events = [*others, *_closing_events(layout, origin), *_rule_events(layout, submissions), Planned(np.inf, WAKE)]
    events.sort(key=lambda event: event.time)
    time, kind, target, value = zip(*events, strict=True)
    return table_of(Event, len(events), time=np.maximum(time, 0), kind=kind, target=target, value=value)


def _closing_events(layout: Layout, origin: float) -> Iterator[Planned]:
    delay_s = layout.rules.scheduler.dispatch_delay_s
    downtime = [
        [
            (epoch_seconds(span.start, site.timezone) - origin, epoch_seconds(span.end, site.timezone) - origin)
            for span in site.downtime
            if not span.nodes
        ]
        for site in layout.sites
    ]
    for group, (site, nodes) in enumerate(layout.groups):
        since, until = service_span(nodes, layout.sites[site].timezone)
        closed = merged_spans([(-np.inf, since - origin), *downtime[site], (until - origin, np.inf)])
        yield from closings(SET_CLOSING, group, closed, layout.sites[site].scheduler.drain_s, delay_s)
    for index, closing in enumerate(layout.closings):
        for time in (closing.known_from, closing.start - delay_s, closing.end):
            yield Planned(time - origin, WAKE)
        if closing.eviction:
            yield Planned(closing.start - origin, EVICT, index, closing.eviction)


def _rule_events(layout: Layout, submissions: Span) -> Iterator[Planned]:
    first, last = submissions
    zone = layout.rules.timezone
    for index, cap in enumerate(layout.rules.caps):
        for start, end in _spans_in_force(cap, zone, (first, last + RECURRING_FOR_S)):
            yield Planned(start - first, SET_CAP, index, 1)
            yield Planned(end - first, SET_CAP, index, 0)
    for step in layout.rules.scheduler.capacity:
        time = epoch_seconds(step.since, zone) - first if step.since else -np.inf
        yield Planned(time, SET_USABLE, 0, max(round(step.share * layout.cores), 1))


def _spans_in_force(cap: Limit, zone: str, period: Span) -> list[Span]:
    """Return when the cap is in force, or nothing if it always is."""
    since, until = service_span(cap, zone)
    if cap.days or cap.hours:
        spans = recurring(tuple(cap.days or get_args(Day)), cap.hours or (0, 24), zone, period)
        return merged_spans([(max(start, since), min(end, until)) for start, end in spans])
    return [(since, until)] if cap.since or cap.until else []


def closings(kind: int, group: int, closed: list[Span], notice_s: float, delay_s: float) -> Iterator[Planned]:
    """Yield the events that set a group's deadline of this kind: from `notice_s` before each span, and during it."""
    opened = -np.inf
    for start, end in closed:
        if notice_s > delay_s and start > -np.inf:
            yield Planned(max(start - notice_s, opened), kind, group, start)
        yield Planned(max(start - delay_s, opened), kind, group, CLOSED)
        yield Planned(end, kind, group, np.inf)
        opened = end
