"""Tariffs and carbon intensities as steps in time."""

from pathlib import Path

import numpy as np
import pandas as pd

from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.demand_response.metering import Steps
from gridharvest.simulator.model.parts import epoch_seconds
from gridharvest.simulator.model.scenario import Series


def steps_of(series: Series, timezone: str, first: float, last: float) -> tuple[Steps, bool]:
    """The values by epoch seconds, and whether they cover the span.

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
