"""Many sites keep long jobs for nights and weekends: there are hours in which they are submitted but do not start."""

from collections.abc import Iterator
from typing import Any, get_args

import numpy as np
import pandas as pd

from gridharvest.analysis.calibration.history import FEWEST_WAITERS, History
from gridharvest.analysis.calibration.settings import Knob
from gridharvest.simulator.jobs import Floats
from gridharvest.simulator.model.scheduler import Day, Limit

_WEEK = 168
_MOST_RULES = 4
# Hours count as closed when this many jobs are submitted in them for each one that starts.
_SUBMITTED_PER_START = 3
_LEAST_SHARE_DEFERRED = 0.003
_LENGTH_QUANTILES = (0.3, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.97, 0.98, 0.99)


def opening_hours(real: History, timezone: str) -> Iterator[Knob]:
    """The windows that best explain deferred starts, each one among the hours that those before it leave open."""
    length = real.length_s
    lengths = np.unique(np.quantile(length, _LENGTH_QUANTILES, method="lower"))
    bands = np.searchsorted(lengths, length)
    sent, begun = (
        np.bincount(bands * _WEEK + _hour_of_week(times, timezone), minlength=(len(lengths) + 1) * _WEEK)
        for times in (real.jobs.submit_s, real.start_s)
    )
    deferred = (sent - _SUBMITTED_PER_START * begun).reshape(-1, _WEEK)[1:]
    day_sets, hour_spans = _day_sets(), _hour_spans()
    for rule in range(_MOST_RULES):
        longer_than = np.cumsum(deferred[::-1], axis=0)[::-1]
        # Each day's hours run on into the next day, for windows that cross midnight.
        by_day = np.stack([np.roll(longer_than, -24 * day, axis=1)[:, :48] for day in range(7)], axis=1)
        running = np.cumsum(np.pad(by_day, ((0, 0), (0, 0), (1, 0))), axis=2)
        scores = day_sets @ (running[:, :, hour_spans[:, 1]] - running[:, :, hour_spans[:, 0]])
        if scores.max() < max(FEWEST_WAITERS, _LEAST_SHARE_DEFERRED * len(length)):
            return
        band, day_set, span = np.unravel_index(np.argmax(scores), scores.shape)
        days, (closes, opens) = np.flatnonzero(day_sets[day_set]), hour_spans[span]
        deferred[band:, (24 * days[:, None] + np.arange(closes, opens)).ravel() % _WEEK] = 0
        limit = Limit(
            longer_than_s=lengths[band],
            jobs=0,
            days=[get_args(Day)[day] for day in days] if len(days) < 7 else None,
            hours=(closes, opens - 24 * (opens > 24)),
        )
        yield Knob(f"opening hours {rule}", [{"limits": [limit]}], early=True)


def _day_sets() -> Any:
    runs = [np.roll(np.arange(7) < count, first) for count in range(1, 7) for first in range(7)]
    return np.array([*runs, np.ones(7)], np.int64)


def _hour_spans() -> Any:
    return np.array([(closes, closes + hours) for hours in range(1, 24) for closes in range(24)])


def _hour_of_week(times: Floats, timezone: str) -> Any:
    local = pd.DatetimeIndex(times.astype("datetime64[s]"), tz="UTC").tz_convert(timezone)
    return (local.day_of_week * 24 + local.hour).to_numpy()
