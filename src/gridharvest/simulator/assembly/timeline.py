"""Everything that happens at a time known beforehand."""

from collections.abc import Iterator, Sequence
from typing import get_args

import numpy as np

from gridharvest.common.instants import epoch_seconds
from gridharvest.simulator.engine.state import CLOSED, EVENT, SET_CLOSING, SET_RULE, SET_USABLE, Table
from gridharvest.simulator.model.caps import Day
from gridharvest.simulator.model.pools import Pool
from gridharvest.simulator.model.scheduler import Scheduler
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.model.spans import RECURRING_FOR_S, Span, merged_spans, recurring, service_span

Event = tuple[float, float, int, int]


def build_timeline(
    sites: Sequence[Site], pools: Sequence[Pool], scheduler: Scheduler, submissions: Span, others: Sequence[Event] = ()
) -> Table:
    first, last = submissions
    zone, cores = sites[0].timezone, sum(site.cores for site in sites)
    downtime = [
        [(epoch_seconds(span.start, site.timezone), epoch_seconds(span.end, site.timezone)) for span in site.downtime]
        for site in sites
    ]
    events = list(others)
    for index, (site, nodes) in enumerate(pools):
        since, until = service_span(nodes, sites[site].timezone)
        closed = merged_spans([(-np.inf, since), *downtime[site], (until, np.inf)])
        events += closings(SET_CLOSING, index, closed, sites[site].scheduler.drain_s, scheduler.dispatch_delay_s, first)
    for rule, limit in enumerate(scheduler.limits):
        if limit.days or limit.hours:
            days, hours = tuple(limit.days or get_args(Day)), limit.hours or (0, 24)
            for start, end in recurring(days, hours, zone, (first, last + RECURRING_FOR_S)):
                events += [(start - first, 1, SET_RULE, rule), (end - first, 0, SET_RULE, rule)]
    for step in scheduler.capacity:
        time = epoch_seconds(step.since, zone) - first if step.since else -np.inf
        events.append((time, max(round(step.share * cores), 1), SET_USABLE, 0))
    timeline = np.array([*events, (np.inf, 0, 0, 0)], EVENT)
    timeline = timeline[np.argsort(timeline["time"], kind="stable")]
    timeline["time"] = np.maximum(timeline["time"], 0)
    return timeline


def closings(
    kind: int, pool: int, closed: list[Span], drain_s: float, delay_s: float, origin: float
) -> Iterator[Event]:
    opened = -np.inf
    for start, end in closed:
        start, end = start - origin, end - origin
        if drain_s > delay_s and start > -np.inf:
            yield max(start - drain_s, opened), start, kind, pool
        yield max(start - delay_s, opened), CLOSED, kind, pool
        yield end, np.inf, kind, pool
        opened = end
