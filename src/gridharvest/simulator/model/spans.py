"""Spans of time, in seconds since 1970 UTC."""

from datetime import datetime, timedelta
from functools import lru_cache
from typing import get_args
from zoneinfo import ZoneInfo

import numpy as np

from gridharvest.common.instants import epoch_seconds
from gridharvest.simulator.model.caps import Day, Limit
from gridharvest.simulator.model.site import NodeType

Span = tuple[float, float]
# Caps and windows with days or hours are laid out until this long after the last submission, and then lifted.
RECURRING_FOR_S = 366 * 86_400


def service_span(part: NodeType | Limit, timezone: str) -> Span:
    """Return from when and until when nodes take jobs, or a cap holds them. An open end is infinite."""
    return (
        epoch_seconds(part.since, timezone) if part.since else -np.inf,
        epoch_seconds(part.until, timezone) if part.until else np.inf,
    )


@lru_cache(maxsize=32)
def recurring(
    days: tuple[Day, ...], hours: Span, timezone: str, period: Span, months: tuple[int, ...] = ()
) -> list[Span]:
    """Return the spans between two local hours that cover the period, on the given days of any or the given months."""
    first, last = (datetime.fromtimestamp(time, ZoneInfo(timezone)) for time in period)
    first = first.replace(hour=0, minute=0, second=0, microsecond=0)
    ends_next_day = hours[1] < hours[0]
    begin = timedelta(hours=hours[0])
    end = timedelta(days=ends_next_day, hours=hours[1])
    midnights = (first + timedelta(days=day) for day in range(-1, (last - first).days + 1))
    weekdays = {get_args(Day).index(day) for day in days}
    chosen = (day for day in midnights if day.weekday() in weekdays and (not months or day.month in months))
    return merged_spans([((day + begin).timestamp(), (day + end).timestamp()) for day in chosen])


def merged_spans(spans: list[Span]) -> list[Span]:
    """Return the spans in order, with those that touch or overlap joined and the empty ones left out."""
    merged: list[Span] = []
    for start, end in sorted(span for span in spans if span[1] > span[0]):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged
