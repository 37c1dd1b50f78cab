"""Fit a scheduler to a log's waits: the plainest kind of model that does best on jobs that it was not fitted to."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from gridharvest.analysis.calibration.history import History, Mask
from gridharvest.analysis.calibration.loss import Loss
from gridharvest.analysis.calibration.model_kinds import PLAIN, Kind, fitted_models
from gridharvest.simulator import portable
from gridharvest.simulator.jobs import Floats
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.running import run_jobs

MOST_JOBS = 40_000
"""A model is fitted to at most so many jobs, the latest."""
FEWEST_JOBS = 100

_PERIODS = 3
# The share of the held-out error that a kind must remove to replace a plainer one.
_NEEDS_GAIN = 0.03
_NAMING_USERS_NEEDS_GAIN = 0.1
# Errors below this are no reason for a larger model.
_NEGLIGIBLE = 0.01


@dataclass(frozen=True)
class Fit:
    """A fitted site, and how its kind of model did on the held-out periods.

    Each array has an entry for every job. The simulated ones are NaN outside those periods.
    """

    site: Site
    held_out: Mask
    """The jobs of the held-out periods. There are none if the log is too short to fit."""
    held_out_wait_s: Floats
    """Simulated by the chosen kind of model, fitted only to the jobs before each period."""
    held_out_wall_s: Floats
    plain_wait_s: Floats
    """Simulated by plain EASY."""


class _Forecast(NamedTuple):
    """What one model simulated for the jobs of one held-out period."""

    wait_s: Floats
    wall_s: Floats
    error: float


def fit_rules(real: History, site: Site, progress: Callable[[str], None] | None = None) -> Site:
    """Return the site of `fit_model`."""
    return fit_model(real, site, progress).site


def fit_model(real: History, site: Site, progress: Callable[[str], None] | None = None) -> Fit:
    """Fit the site's scheduler and placement to the latest jobs. It stays as it is if too few have a known wait."""
    runs = count(1)

    def count_run() -> None:
        if progress:
            progress(f"simulation {next(runs)}")

    periods = _held_out_periods(real)
    forecasts = [_forecasts(real.take(slice(period.stop)), period, site, count_run) for period in periods]
    chosen = _best_kind(forecasts)
    fitted = next(model for kind, model in fitted_models(real.latest(MOST_JOBS), site, count_run) if kind == chosen)
    if periods:
        words = f"fitted: the kind of model that did best on {len(periods)} held-out period(s) was {chosen}"
        scheduler = fitted.scheduler.model_copy(update={"basis": fitted.scheduler.basis | {"policy": words}})
        fitted = fitted.model_copy(update={"scheduler": scheduler})

    held_out = np.zeros(len(real.jobs), bool)
    wait_s, wall_s, plain_wait_s = np.full((3, len(real.jobs)), np.nan)
    for period, by_kind in zip(periods, forecasts, strict=True):
        held_out[period] = True
        wait_s[period], wall_s[period], _ = by_kind[chosen]
        plain_wait_s[period] = by_kind[PLAIN].wait_s
    return Fit(fitted, held_out, wait_s, wall_s, plain_wait_s)


def _held_out_periods(real: History) -> list[slice]:
    """Return consecutive runs of jobs, in all at most the later half, that each have enough jobs before them to fit."""
    known = np.flatnonzero(~np.isnan(real.wait_s))
    length = min(len(known) // (2 * _PERIODS), MOST_JOBS // 2)
    firsts = [len(known) - back * length for back in range(_PERIODS, 0, -1)]
    usable = [first for first in firsts if first >= FEWEST_JOBS and np.nansum(real.wait_s[: known[first]]) > 0]
    return [slice(known[first], known[first + length - 1] + 1) for first in usable]


def _forecasts(real: History, period: slice, site: Site, count_run: Callable[[], None]) -> dict[Kind, _Forecast]:
    """Fit each kind to the jobs before the period, with which `real` ends, and simulate on through it."""
    length = period.stop - period.start
    earlier = real.take(slice(period.start)).latest(MOST_JOBS)
    simulated = real.latest(MOST_JOBS + length)
    known = np.flatnonzero(~np.isnan(simulated.wait_s))
    loss = Loss(simulated, [known[known >= len(simulated.jobs) - length]])
    by_settings: dict[str, _Forecast] = {}
    by_kind = {}
    for kind, model in fitted_models(earlier, site, count_run):
        settings = model.model_dump_json(include={"scheduler", "nodes"})
        if settings not in by_settings:
            count_run()
            outcome = run_jobs(simulated.jobs, model)
            error = float(np.sum(loss(outcome.wait_s, outcome.wall_s)))
            by_settings[settings] = _Forecast(outcome.wait_s[-length:].copy(), outcome.wall_s[-length:].copy(), error)
        by_kind[kind] = by_settings[settings]
    return by_kind


def _best_kind(forecasts: list[dict[Kind, _Forecast]]) -> Kind:
    """Go from the plainest kind on, and take each that clearly beats the best so far over all periods."""

    def typical_error(kind: Kind) -> float:
        # The geometric mean, so that one period in which all models fail does not decide.
        errors = np.array([by_kind[kind].error for by_kind in forecasts])
        return float(portable.exp2(portable.log2(errors + _NEGLIGIBLE).mean()))

    best = PLAIN
    for kind in forecasts[0] if forecasts else ():
        begins_to_name_users = kind.causes == "users" and best.causes != "users"
        gain = _NAMING_USERS_NEEDS_GAIN if begins_to_name_users else _NEEDS_GAIN
        if typical_error(kind) < (1 - gain) * typical_error(best):
            best = kind
    return best
