"""Find the settings under which the simulation waits as the log did, one at a time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from gridharvest.analysis.calibration.fitting.knobs import Knob, Option, site_with
from gridharvest.analysis.calibration.fitting.loss import PERIOD_WEIGHTS, Loss, Misfit
from gridharvest.analysis.calibration.fitting.random_holds import fit_holds
from gridharvest.analysis.calibration.fitting.user_caps import user_caps_knob
from gridharvest.analysis.calibration.history import History
from gridharvest.simulator import portable
from gridharvest.simulator.jobs import Floats
from gridharvest.simulator.model.scheduler import Hold
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.running import run_jobs

_GOOD_ENOUGH = 0.005
_CLEAR_RISE = 1.03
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
    wall_s: Floats

    @property
    def job_loss(self) -> float:
        return portable.dot(self.misfit.of_jobs + self.misfit.of_days, PERIOD_WEIGHTS)

    @property
    def whole_loss(self) -> float:
        return self.job_loss + portable.dot(self.misfit.of_distribution, PERIOD_WEIGHTS)


class GreedySearch:
    """A greedy search, which sets one knob at a time and keeps the best trial so far in `best`."""

    def __init__(self, real: History, site: Site, count_run: Callable[[], None]) -> None:
        self._real = real
        self._site = site
        self._count_run = count_run
        self._loss = Loss(real)
        self._trials: dict[frozenset[int], _Trial] = {}
        self._promising: set[str] = set()
        self._distribution_weight = _DISTRIBUTION_WEIGHT_AT_FIRST
        self.best = self._run({})

    @property
    def site(self) -> Site:
        return site_with(self._site, self.best.choices.values())

    def turn(self, knobs: Iterable[Knob], match_distribution: bool = False) -> None:
        """Set each knob in order to its best option, for each job's own wait or also for the distribution."""
        if match_distribution:
            self._distribution_weight = 1
        for knob in knobs:
            self.best = self._best_of(knob)
        self._distribution_weight = _DISTRIBUTION_WEIGHT_AT_FIRST

    def turn_best_first(self, knobs: list[Knob]) -> None:
        """Turn the knobs that would gain anything alone, in order of how much."""
        alone = {knob.name: self._best_of(knob) for knob in knobs}
        gaining = [knob for knob in knobs if alone[knob.name] is not self.best]
        self.turn(sorted(gaining, key=lambda knob: self._losses(alone[knob.name]).sum()))

    def shows_promise(self, knob: Knob) -> bool:
        """Tell whether the knob is set, or has ever brought a trial clearly closer to the log's distribution."""
        return knob.name in self.best.choices or knob.name in self._promising

    def fit_user_caps(self) -> None:
        """Add caps on single users for the waits that the other rules leave."""
        if self._losses(self.best).sum() > _GOOD_ENOUGH:
            delay_s = self.site.scheduler.dispatch_delay_s
            self.turn([user_caps_knob(self._real, self._loss, self.best.wait_s, delay_s)])

    def best_holds(self) -> list[Hold]:
        """Return the holds for the waiting that the best trial leaves unexplained."""
        return fit_holds(self._real, self._loss, self.best.wait_s, self.best.wall_s)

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
            if trial.whole_loss < (1 - knob.needs_gain) * off.whole_loss:
                self._promising.add(knob.name)
            if loss < self._losses(best).sum() and self._convinces(trial, knob):
                best = trial
            rises = rises + 1 if loss > last else 0
            if knob.ordered and (rises == 2 or loss > _CLEAR_RISE * last):
                break
            last = loss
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
        of_jobs, of_days, of_distribution = trial.misfit
        losses: Floats = (of_jobs + of_days + self._distribution_weight * of_distribution) * PERIOD_WEIGHTS
        return losses

    def _without(self, name: str) -> _Trial:
        others = {other: option for other, option in self.best.choices.items() if other != name}
        return self._run(others) if name in self.best.choices else self.best

    def _run(self, choices: dict[str, Option]) -> _Trial:
        # A trial keeps its options alive, so their identities are not used again.
        key = frozenset(map(id, choices.values()))
        if key not in self._trials:
            self._count_run()
            outcome = run_jobs(self._real.jobs, site_with(self._site, choices.values()))
            misfit = self._loss(outcome.wait_s, outcome.wall_s)
            self._trials[key] = _Trial(choices, misfit, outcome.wait_s, outcome.wall_s)
        return self._trials[key]
