"""How close forecasts came. All times are waits in seconds, counted from each forecast's moment."""

from dataclasses import dataclass

import numpy as np

from gridharvest.simulator.jobs import Floats

PROMISED_COVERAGE = 0.8
# Beyond this an interval says nothing, and the model needs mending instead.
_MOST_WIDENING = 3
# Waits are compared with a minute added, so that 2 s for 20 s is no tenfold error.
_NEGLIGIBLE_S = 60
# Schedulers record whole seconds.
ROUNDING_S = 1


@dataclass(frozen=True)
class Accuracy:
    """The shares of jobs that started `early`, within their interval (`coverage`) and `late`, and the errors."""

    coverage: float
    early: float
    late: float
    median_error_s: float
    log_error: float
    """The mean distance between the natural logarithms of the forecast wait and the real one."""
    within_two: float
    """The share of forecast waits that were between half and twice the real one."""


def accuracy(
    low_s: Floats, middle_s: Floats, high_s: Floats, real_s: Floats, weights: Floats | None = None
) -> Accuracy:
    """Return the accuracy of one or more forecasts, given their intervals and the real waits."""
    early = real_s < low_s - ROUNDING_S
    late = real_s > high_s + ROUNDING_S
    log_error = np.abs(np.log((middle_s + _NEGLIGIBLE_S) / (real_s + _NEGLIGIBLE_S)))
    return Accuracy(
        coverage=float(np.average(~early & ~late, weights=weights)),
        early=float(np.average(early, weights=weights)),
        late=float(np.average(late, weights=weights)),
        median_error_s=_quantile(np.abs(middle_s - real_s), 0.5, weights),
        log_error=float(np.average(log_error, weights=weights)),
        within_two=float(np.average(log_error <= np.log(2), weights=weights)),
    )


def needed_widening(
    low_s: Floats, middle_s: Floats, high_s: Floats, real_s: Floats, weights: Floats | None = None
) -> float:
    """Return the least factor for `futures.widened` with which these unwidened intervals would have kept their promise.

    It is never below 1.
    """
    nearest_s = np.clip(middle_s, real_s - ROUNDING_S, real_s + ROUNDING_S)
    end_s = np.where(nearest_s < middle_s, low_s, high_s)
    miss, reach = (np.abs(np.log1p(wait_s) - np.log1p(middle_s)) for wait_s in (nearest_s, end_s))
    factors = miss / np.maximum(reach, np.finfo(float).eps)
    return float(np.clip(_quantile(factors, PROMISED_COVERAGE, weights), 1, _MOST_WIDENING))


def _quantile(values: Floats, level: float, weights: Floats | None) -> float:
    return float(np.quantile(values, level, method="inverted_cdf", weights=weights))
