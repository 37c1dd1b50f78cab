"""Everything that happens at a time known beforehand."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import get_args
from zoneinfo import ZoneInfo

import numpy as np

from gridharvest.simulator.assembly.pools import Pool
from gridharvest.simulator.engine.state import CLOSED, EVENT, SET_CLOSING, SET_RULE, SET_USABLE, Table
from gridharvest.simulator.parts import epoch_seconds
from gridharvest.simulator.scheduler import Day, Scheduler
from gridharvest.simulator.site import NodeType, Site

Span = tuple[float, float]
Event = tuple[float, float, int, int]

# Limits and windows with days or hours are laid out until this long after the last submission, and then lifted.
RECURRING_FOR_S = 366 * 86_400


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


def service_span(nodes: NodeType, timezone: str) -> Span:
    return (
        epoch_seconds(nodes.since, timezone) if nodes.since else -np.inf,
        epoch_seconds(nodes.until, timezone) if nodes.until else np.inf,
    )


@lru_cache(maxsize=32)
def recurring(
    days: tuple[Day, ...], hours: Span, timezone: str, period: Span, months: tuple[int, ...] = ()
) -> list[Span]:
    """The spans between two local hours on the given days, of any or the given months, that cover the period."""
    first, last = (datetime.fromtimestamp(time, ZoneInfo(timezone)) for time in period)
    first = first.replace(hour=0, minute=0, second=0, microsecond=0)
    begin, end = timedelta(hours=hours[0]), timedelta(hours=hours[1] + 24 * (hours[1] < hours[0]))
    midnights = (first + timedelta(days=day) for day in range(-1, (last - first).days + 1))
    weekdays = {get_args(Day).index(day) for day in days}
    chosen = (day for day in midnights if day.weekday() in weekdays and (not months or day.month in months))
    return merged_spans([((day + begin).timestamp(), (day + end).timestamp()) for day in chosen])


def merged_spans(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(span for span in spans if span[1] > span[0]):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged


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
