"""Sampled starts and ends, and the intervals that follow from them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gridharvest.simulator.jobs import Floats

LEVELS = (0.1, 0.5, 0.9)
"""The quantiles of a forecast: the middle one, within an 80% interval."""
# The standard deviation of the log of a delay. Even a job that should start at once may take a moment.
_MODEL_ERROR = 0.2
_TURNAROUND_S = 30
_MOST_LOG_S = 20


@dataclass(frozen=True)
class Futures:
    """Times are Unix seconds, with a row for each run and a column for each row of `queue`. NaN is no forecast."""

    queue: pd.DataFrame
    at_s: float
    start_s: Floats
    """A running job has its real start in every run."""
    end_s: Floats
    reason: list[str | None]
    """Why each job waits, or why it has no forecast. It is None for a running one."""


def interval(samples: Floats) -> Floats:
    """Return three rows: the low end, the middle and the high end of each column's 80% interval."""
    # With few samples, the usual quantiles would lie too close together.
    return np.quantile(samples, LEVELS, axis=0, method="weibull")


def interval_columns(event: str, samples: Floats) -> dict[str, pd.DatetimeIndex]:
    """Return the `interval` of Unix seconds as instants, under names such as `end_at`, `end_low` and `end_high`."""
    low, middle, high = (pd.to_datetime(row.round(), unit="s", utc=True) for row in interval(samples))
    return {f"{event}_at": middle, f"{event}_low": low, f"{event}_high": high}


def with_model_error(delay_s: Floats, random: np.random.Generator) -> Floats:
    """Return the delays, all of a run stretched alike, for what no model of a scheduler foresees."""
    # Even steps in a random order, since a few random factors would move every job's median.
    levels = (random.permutation(len(delay_s)) + 1) / (len(delay_s) + 1)
    factor: Floats = np.exp(_MODEL_ERROR * ndtri(levels))[:, None]
    return np.maximum((delay_s + _TURNAROUND_S) * factor - _TURNAROUND_S, 0)


def widened(delay_s: Floats, factor: float) -> Floats:
    """Return the delays with each column's logarithms so many times as far from their median."""
    logs = np.log1p(delay_s)
    middle = np.median(logs, axis=0)
    stretched: Floats = np.expm1(np.clip(middle + factor * (logs - middle), 0, _MOST_LOG_S))
    return stretched
