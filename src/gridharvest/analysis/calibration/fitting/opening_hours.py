"""Many sites keep long jobs for nights and weekends: there are hours in which they are submitted but do not start."""

from collections.abc import Iterator
from typing import Any, get_args

import numpy as np
import pandas as pd

from gridharvest.analysis.calibration.fitting.knobs import Knob
from gridharvest.analysis.calibration.history import FEWEST_WAITERS, History
from gridharvest.simulator.jobs import Floats
from gridharvest.simulator.model.caps import Day, Limit

_WEEK_H = 168
_MOST_RULES = 4
# Hours count as closed when this many jobs are submitted in them for each one that starts.
_SUBMITTED_PER_START = 3
_LEAST_SHARE_DEFERRED = 0.003
_LENGTH_QUANTILES = (0.3, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.97, 0.98, 0.99)


def opening_hours_knobs(real: History, timezone: str) -> Iterator[Knob]:
    """Yield the closed hours that best explain deferred starts, each among the hours that those before leave open."""
    time_limit_s = real.time_limit_s
    band_edges_s = np.unique(np.quantile(time_limit_s, _LENGTH_QUANTILES, method="lower"))
    bands = np.searchsorted(band_edges_s, time_limit_s)

    def by_band_and_hour(times: Floats) -> Any:
        cells = bands * _WEEK_H + _hour_of_week(times, timezone)
        return np.bincount(cells, minlength=(len(band_edges_s) + 1) * _WEEK_H).reshape(-1, _WEEK_H)

    deferred = by_band_and_hour(real.jobs.submit_s) - _SUBMITTED_PER_START * by_band_and_hour(real.start_s)
    # A rule holds back the jobs above an edge, so never those of the lowest band.
    deferred = deferred[1:]
    day_sets = _day_sets()
    hour_spans = _hour_spans()
    for rule in range(_MOST_RULES):
        longer_than = np.cumsum(deferred[::-1], axis=0)[::-1]
        # Each day's hours run on into the next day, for windows that cross midnight.
        by_day = np.stack([np.roll(longer_than, -24 * day, axis=1)[:, :48] for day in range(7)], axis=1)
        running = np.cumsum(np.pad(by_day, ((0, 0), (0, 0), (1, 0))), axis=2)
        scores = day_sets @ (running[:, :, hour_spans[:, 1]] - running[:, :, hour_spans[:, 0]])
        if scores.max() < max(FEWEST_WAITERS, _LEAST_SHARE_DEFERRED * len(time_limit_s)):
            return
        band, day_set, span = np.unravel_index(np.argmax(scores), scores.shape)
        days = np.flatnonzero(day_sets[day_set])
        closes, opens = hour_spans[span]
        closed_hours = (24 * days[:, None] + np.arange(closes, opens)).ravel() % _WEEK_H
        deferred[band:, closed_hours] = 0
        limit = Limit(
            longer_than_s=band_edges_s[band],
            jobs=0,
            days=[get_args(Day)[day] for day in days] if len(days) < 7 else None,
            hours=(closes, opens - 24 if opens > 24 else opens),
        )
        yield Knob(f"opening hours {rule}", [{"limits": [limit]}], early=True)


def _day_sets() -> Any:
    """Return a row of seven 0s and 1s for each run of consecutive weekdays."""
    runs = [np.roll(np.arange(7) < count, first) for count in range(1, 7) for first in range(7)]
    return np.array([*runs, np.ones(7)], np.int64)


def _hour_spans() -> Any:
    """Return a row (closes, opens) for each span of 1 to 23 hours. An hour over 24 is on the next day."""
    return np.array([(closes, closes + hours) for hours in range(1, 24) for closes in range(24)])


def _hour_of_week(times: Floats, timezone: str) -> Any:
    local = pd.DatetimeIndex(times.astype("datetime64[s]"), tz="UTC").tz_convert(timezone)
    return (local.day_of_week * 24 + local.hour).to_numpy()
