"""Fit a scheduler to a log's waits: the plainest kind of model that does best on jobs that it was not fitted to."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from gridharvest.analysis.calibration.fitting.loss import Loss
from gridharvest.analysis.calibration.fitting.model_kinds import PLAIN, Causes, Kind, fitted_models
from gridharvest.analysis.calibration.history import History, Mask
from gridharvest.simulator.jobs import Floats
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.running import run_jobs

FEWEST_JOBS = 100
"""No model is fitted to fewer jobs with a known wait."""

# A model's held-out error counts so many times, so that it must clearly beat a plainer one.
_HANDICAPS = {Causes.NONE: 1, Causes.MACHINE: 1.03, Causes.RULES: 1.06, Causes.USERS: 1.12}
_HANDICAP_OF_HOLDS = 1.03
# Holds always add to the error in single jobs, so it counts for less here than where causes are sought.
_WEIGHT_OF_JOBS = 0.5
# Errors below this are no reason for a larger model.
_NEGLIGIBLE = 0.01


class _Effort(NamedTuple):
    jobs: int
    """A model is fitted to at most so many jobs, the latest."""
    periods: int


_USUAL = _Effort(jobs=60_000, periods=3)
# To place jobs on so many named nodes takes several times as long.
_MANY_NODES = 1000
_ON_MANY_NODES = _Effort(jobs=25_000, periods=2)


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


def fit_model(real: History, site: Site, progress: Callable[[str], None] | None = None) -> Fit:
    """Fit the site's scheduler and placement to the latest jobs. It stays as it is if too few have a known wait."""
    runs = count(1)

    def count_run() -> None:
        if progress:
            progress(f"simulation {next(runs)}")

    effort = _ON_MANY_NODES if sum(nodes.count for nodes in site.nodes if nodes.names) > _MANY_NODES else _USUAL
    periods = _held_out_periods(real, effort)
    forecasts = [_forecasts(real, period, site, effort.jobs, count_run) for period in periods]
    chosen = _best_kind(forecasts)
    fitted = site
    if periods:
        models = fitted_models(real.latest(effort.jobs), site, count_run)
        fitted = next(model for kind, model in models if kind == chosen)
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


def _held_out_periods(real: History, effort: _Effort) -> list[slice]:
    """Return consecutive runs of jobs, in all at most the later half, that each have enough jobs before them to fit."""
    known = np.flatnonzero(~np.isnan(real.wait_s))
    length = min(len(known) // (2 * effort.periods), effort.jobs // 2)
    firsts = [len(known) - back * length for back in range(effort.periods, 0, -1)]
    usable = [first for first in firsts if first >= FEWEST_JOBS and np.nansum(real.wait_s[: known[first]]) > 0]
    return [slice(known[first], known[first + length - 1] + 1) for first in usable]


def _forecasts(
    real: History, period: slice, site: Site, most_jobs: int, count_run: Callable[[], None]
) -> dict[Kind, _Forecast]:
    """Fit each kind to the jobs before the period, and simulate on through it."""
    length = period.stop - period.start
    earlier = real.take(slice(period.start)).latest(most_jobs)
    simulated = real.take(slice(period.stop)).latest(most_jobs + length)
    known = np.flatnonzero(~np.isnan(simulated.wait_s))
    loss = Loss(simulated, [known[known >= len(simulated.jobs) - length]])
    by_settings: dict[str, _Forecast] = {}
    by_kind = {}
    for kind, model in fitted_models(earlier, site, count_run):
        settings = model.model_dump_json(include={"scheduler", "nodes"})
        if settings not in by_settings:
            count_run()
            outcome = run_jobs(simulated.jobs, model)
            of_jobs, of_days, of_distribution = loss(outcome.wait_s, outcome.wall_s)
            error = float(np.sum(_WEIGHT_OF_JOBS * of_jobs + of_days + of_distribution))
            by_settings[settings] = _Forecast(outcome.wait_s[-length:].copy(), outcome.wall_s[-length:].copy(), error)
        by_kind[kind] = by_settings[settings]
    return by_kind


def _best_kind(forecasts: list[dict[Kind, _Forecast]]) -> Kind:
    """Return the kind with the least error after its handicap. Each period weighs twice the one before."""

    def handicapped_error(kind: Kind) -> float:
        errors = [by_kind[kind].error for by_kind in forecasts]
        error = float(np.average(errors, weights=2 ** np.arange(len(errors)))) + _NEGLIGIBLE
        return error * _HANDICAPS[kind.causes] * (_HANDICAP_OF_HOLDS if kind.has_holds else 1)

    return min(forecasts[0], key=handicapped_error) if forecasts else PLAIN
