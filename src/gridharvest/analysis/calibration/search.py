"""Find the rules under which the simulation waits as the log did."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from gridharvest.analysis.calibration.candidate_rules import cause_knobs, hold_knobs
from gridharvest.analysis.calibration.history import History
from gridharvest.analysis.calibration.knobs import Knob, Option, site_with
from gridharvest.analysis.calibration.loss import PERIOD_WEIGHTS, Loss, Misfit
from gridharvest.analysis.calibration.user_caps import USER_CAPS, user_caps_knob
from gridharvest.simulator import portable
from gridharvest.simulator.jobs import Floats
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.running import run_jobs

MOST_JOBS = 60_000
FEWEST_JOBS = 100

_GOOD_ENOUGH = 0.005
_TOLERATED_HARM = 1.04
# As a share of all that a setting changes.
_BETTER_THAN_CHANCE = 0.3
_STANDARD_ERRORS = 3
# While causes are sought, the distribution of waits counts for little.
_DISTRIBUTION_WEIGHT_AT_FIRST = 0.15


@dataclass(frozen=True)
class _Trial:
    """One simulation, with the option that it took for each knob."""

    choices: dict[str, Option]
    misfit: Misfit
    wait_s: Floats

    @property
    def job_loss(self) -> float:
        return portable.dot(self.misfit.of_jobs, PERIOD_WEIGHTS)


def fit_rules(real: History, site: Site, progress: Callable[[str], None] | None = None) -> Site:
    """Return the site with its scheduler fitted to the latest jobs, or as it was if too few have a known wait."""
    real = real.take(slice(-MOST_JOBS, None))
    if np.count_nonzero(~np.isnan(real.wait_s)) < FEWEST_JOBS or not np.nansum(real.wait_s):
        return site
    search = _Search(real, site, progress)
    causes = cause_knobs(real, site)
    search.turn(knob for knob in causes if knob.early)
    search.fit_user_caps()
    search.turn_best_first([knob for knob in causes if knob.name not in search.best.choices])
    search.fit_user_caps()
    search.distribution_weight = 1
    # A cause that helps only now, and at a second try, needs twice the gain.
    search.turn(replace(knob, needs_gain=2 * knob.needs_gain) for knob in causes if knob.name != "policy")
    if not real.knows_eligibility:
        search.turn(hold_knobs(real))
    return search.site


class _Search:
    """A greedy search, which sets one knob at a time and keeps the best trial so far in `best`."""

    def __init__(self, real: History, site: Site, progress: Callable[[str], None] | None) -> None:
        self._real = real
        self._site = site
        self._progress = progress
        self._loss = Loss(real)
        self._runs = 0
        self.distribution_weight = _DISTRIBUTION_WEIGHT_AT_FIRST
        self.best = self._run({})

    @property
    def site(self) -> Site:
        return site_with(self._site, self.best.choices.values())

    def turn(self, knobs: Iterable[Knob]) -> None:
        """Set each knob in order to its best option."""
        for knob in knobs:
            self.best = self._best_of(knob)

    def turn_best_first(self, knobs: list[Knob]) -> None:
        """Turn the knobs in order of what each would gain alone."""
        self.turn(sorted(knobs, key=lambda knob: self._losses(self._best_of(knob)).sum()))

    def fit_user_caps(self) -> None:
        """Drop the caps on single users, and find them anew for the waits that the other rules leave."""
        self.best = self._without(USER_CAPS)
        if self._losses(self.best).sum() > _GOOD_ENOUGH:
            delay_s = self.site.scheduler.dispatch_delay_s
            self.turn([user_caps_knob(self._real, self._loss, self.best.wait_s, delay_s)])

    def _best_of(self, knob: Knob) -> _Trial:
        """Return the trial of the knob's best option, with all other knobs as they are."""
        off = self._without(knob.name)
        last = self._losses(off).sum()
        best = off if last <= self._losses(self.best).sum() and off.job_loss <= self.best.job_loss else self.best
        if not self._losses(best).sum() > _GOOD_ENOUGH:
            return best
        rises = 0
        for option in knob.options:
            is_current = option is self.best.choices.get(knob.name)
            trial = self.best if is_current else self._run({**off.choices, knob.name: option})
            loss = self._losses(trial).sum()
            if loss < self._losses(best).sum() and self._convinces(trial, knob):
                best = trial
            rises = rises + 1 if loss > last else 0
            last = loss
            if rises == 2 and knob.ordered:
                break
        return best

    def _convinces(self, trial: _Trial, knob: Knob) -> bool:
        """Guard against overfitting: ask for a clear gain, and no loss with the period that gained most left out."""
        gains = self._losses(self.best) - self._losses(trial)
        return bool(
            gains.sum() > knob.needs_gain * self._losses(self.best).sum()
            and gains.sum() >= gains.max()
            and (not knob.is_cause or self._hits_the_right_jobs(trial))
        )

    def _hits_the_right_jobs(self, trial: _Trial) -> bool:
        """Tell whether the trial beats the same delays given to other jobs.

        Any delay helps a model that waits too little, so a gain alone does not show a cause.
        """
        change_s = trial.wait_s - self.best.wait_s
        misplaced_s = np.maximum(self.best.wait_s + np.roll(change_s, len(change_s) // 7), 0)
        before = self._loss.by_job(self.best.wait_s)
        after = self._loss.by_job(trial.wait_s)
        by_chance = self._loss.by_job(misplaced_s)
        lead = by_chance - after
        standard_error = np.sqrt(portable.dot(lead, lead))
        least = max(_BETTER_THAN_CHANCE * np.abs(after - before).sum(), _STANDARD_ERRORS * standard_error)
        return bool(lead.sum() > least and trial.job_loss <= _TOLERATED_HARM * self.best.job_loss)

    def _losses(self, trial: _Trial) -> Floats:
        of_jobs, of_distribution = trial.misfit
        losses: Floats = (of_jobs + self.distribution_weight * of_distribution) * PERIOD_WEIGHTS
        return losses

    def _without(self, name: str) -> _Trial:
        others = {other: option for other, option in self.best.choices.items() if other != name}
        return self._run(others) if name in self.best.choices else self.best

    def _run(self, choices: dict[str, Option]) -> _Trial:
        self._runs += 1
        if self._progress:
            self._progress(f"simulation {self._runs}")
        outcome = run_jobs(self._real.jobs, site_with(self._site, choices.values()))
        return _Trial(choices, self._loss(outcome.wait_s, outcome.wall_s), outcome.wait_s)
