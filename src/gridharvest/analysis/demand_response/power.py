"""The power of two runs side by side over time, the tariff and carbon intensity beside it, and what it adds up to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridharvest.common.errors import AnalysisError
from gridharvest.common.instants import epoch_seconds
from gridharvest.simulator.demand_response.calendar import Calendar
from gridharvest.simulator.demand_response.metering import Meter, Steps
from gridharvest.simulator.jobs import Floats
from gridharvest.simulator.model.scenario import Series

J_PER_KWH = 3.6e6
_STEPS_AT_A_TIME = 250_000

Spans = dict[str, NDArray[Any]]
"""Columns with a row for each span in which nothing changes: `start_s`, `seconds`, `power_w`, `baseline_w`,
`in_window`, `cap_w`, and `tariff` and `carbon` where the scenario has them."""


def power_spans(
    calendar: Calendar, watts: Mapping[str, Steps], series: Mapping[str, Steps], period: tuple[float, float]
) -> Iterator[Spans]:
    """Yield the spans of the period, a part at a time. `watts` has `power_w` and `baseline_w`."""
    windows = np.array([(each.start, each.end) for each in calendar.occurrences]).reshape(-1, 2)
    caps_w = np.array([each.cap_w for each in calendar.occurrences], float)
    borders = [time for steps in watts.values() for time in steps.times[::_STEPS_AT_A_TIME]]
    for first, last in pairwise(np.unique(np.clip([*period, *borders], *period))):
        near = {name: steps.between(first, last) for name, steps in (*watts.items(), *series.items())}
        changes = [np.array([first, last]), windows.ravel(), *(steps.times for steps in near.values())]
        edges = np.unique(np.concatenate(changes).clip(first, last))
        starts = edges[:-1]
        in_window = np.zeros(len(starts), bool)
        cap_w = np.full(len(starts), np.nan)
        rows = np.searchsorted(starts, windows)
        met = rows[:, 0] < rows[:, 1]
        for (begin, end), cap in zip(rows[met].tolist(), caps_w[met].tolist(), strict=True):
            in_window[begin:end] = True
            cap_w[begin:end] = np.fmin(cap_w[begin:end], cap)
        yield {
            "start_s": starts,
            "seconds": np.diff(edges),
            **{name: near[name].at(starts) for name in watts},
            "in_window": in_window,
            "cap_w": cap_w,
            **{name: near[name].at(starts) for name in series},
        }


@dataclass
class Totals:
    """Sums over spans. A peak is NaN until there has been one."""

    seconds: float = 0.0
    energy_j: float = 0.0
    baseline_j: float = 0.0
    peak_w: float = np.nan
    baseline_peak_w: float = np.nan
    above_cap_j: float = 0.0
    peak_above_cap_w: float = np.nan
    baseline_cost: float = 0.0
    money_saved: float = 0.0
    baseline_carbon: float = 0.0
    carbon_saved: float = 0.0
    """These four are joules times the tariff or the carbon intensity."""

    def add(self, spans: Spans) -> None:
        seconds = spans["seconds"]
        power_w = spans["power_w"]
        baseline_w = spans["baseline_w"]
        above_w = np.maximum(power_w - spans["cap_w"], 0)
        saved_j = (baseline_w - power_w) * seconds
        self.seconds += float(seconds.sum())
        self.energy_j += float((power_w * seconds).sum())
        self.baseline_j += float((baseline_w * seconds).sum())
        self.above_cap_j += float(np.nansum(above_w * seconds))
        self.peak_w = _highest(power_w, self.peak_w)
        self.baseline_peak_w = _highest(baseline_w, self.baseline_peak_w)
        self.peak_above_cap_w = _highest(above_w, self.peak_above_cap_w)
        self.baseline_cost += float((baseline_w * seconds * spans.get("tariff", 0)).sum())
        self.money_saved += float((saved_j * spans.get("tariff", 0)).sum())
        self.baseline_carbon += float((baseline_w * seconds * spans.get("carbon", 0)).sum())
        self.carbon_saved += float((saved_j * spans.get("carbon", 0)).sum())

    def saving(self) -> dict[str, Any]:
        """Return both runs' energy and peak, and what was saved of each. The peaks are None if no span was added."""
        peaks = {
            "peak_w": self.peak_w,
            "baseline_peak_w": self.baseline_peak_w,
            "peak_saved_w": self.baseline_peak_w - self.peak_w,
        }
        return {
            "energy_j": self.energy_j,
            "baseline_energy_j": self.baseline_j,
            "energy_saved_j": self.baseline_j - self.energy_j,
            **(peaks if self.seconds else dict.fromkeys(peaks)),
        }


def _highest(values: Floats, so_far: float) -> float:
    return float(np.fmax.reduce(values, initial=so_far))


def accumulated(steps: Steps, first: float, times: Floats) -> Floats:
    """Return the integral of the steps from `first` to each of the `times`, of which none is earlier."""
    near = steps.between(first, times.max(initial=first))
    edges = near.times.clip(first)
    sums = np.append(0, np.cumsum(near.values[:-1] * np.diff(edges)))
    rows = np.searchsorted(edges, times, "right") - 1
    return np.asarray(sums[rows] + near.values[rows] * (times - edges[rows]))


def added_by_jobs(meter: Meter, series: Steps, first: float, last: float) -> float:
    """Return the joules that jobs add to the nodes' idle draw between the two times, each times the series."""
    if last <= first:
        return 0.0

    def weighted(start: Floats, end: Floats, watts: Floats) -> float:
        before, after = (accumulated(series, first, times.clip(first, last)) for times in (start, end))
        return float((watts * (after - before)).sum())

    drawn = meter.watts.between(first, last)
    return weighted(drawn.times, np.append(drawn.times[1:], last), drawn.values) - weighted(*meter.idle)


def steps_of(series: Series, timezone: str, first: float, last: float) -> tuple[Steps, bool]:
    """Return a tariff or carbon intensity as steps in Unix seconds, and whether it covers `first` to `last`.

    The first value also holds before its time, and the last for ever.
    """
    if isinstance(series, Path):
        raise AnalysisError(f"{series} has not been read; load the scenario with read_demand_response")
    if isinstance(series, dict):
        times, values = np.array(sorted((epoch_seconds(time, timezone), value) for time, value in series.items())).T
        reach = times[-1] + np.diff(times).max() if len(times) > 1 else np.inf
        return Steps(np.append(-np.inf, times[1:]), values), bool(times[0] <= first and last <= reach)
    if isinstance(series, list):
        # Every zone's hours begin on a quarter of an hour.
        quarters = np.arange(first // 900, last // 900 + 1) * 900
        hours = pd.DatetimeIndex(quarters.astype("datetime64[s]"), tz="UTC").tz_convert(timezone).hour
        values = np.array(series)[hours]
        changes = np.diff(values, prepend=np.nan) != 0
        return Steps(np.append(-np.inf, quarters[changes][1:]), values[changes]), True
    return Steps(np.array([-np.inf]), np.array([series])), True
