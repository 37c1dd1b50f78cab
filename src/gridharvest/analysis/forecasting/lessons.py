"""Correct simulated waits by how earlier forecasts erred, where the model lacks the site's holds and caps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from gridharvest.analysis.forecasting.hindcasts import MOST_JOBS, MOST_MOMENTS, Hindcast, hindcast, past_moments
from gridharvest.analysis.forecasting.job_log import JobLog
from gridharvest.analysis.forecasting.signs import SIMULATED, WAITED, log_wait, seconds_of, signs_of
from gridharvest.analysis.forecasting.simulations import Situation
from gridharvest.simulator.jobs import Flags, Floats, Integers
from gridharvest.simulator.model.site import Site

# Of each moment, so many of the jobs that had waited a while, and so many of the new ones.
_EXAMPLES = {False: 30, True: 3}
_FEWEST_WAITERS = 100
_SHORTEST_LOG_S = 86_400
_FEWEST_NEW = 30
_ROUNDS = 8
_SMALL_ERROR = 0.3
# A line errs less on the examples that it was fitted to than on later jobs.
_WIDENING = 1.1


class _Examples(NamedTuple):
    signs: Floats
    wait: Floats
    """On the scale of `log_wait`. For a job that had not started, it is only the least that it could be."""
    has_started: Flags
    weight: Floats

    def only(self, chosen: Flags) -> "_Examples":
        return _Examples(self.signs[chosen], self.wait[chosen], self.has_started[chosen], self.weight[chosen])


class _Correction:
    """A line from a job's signs to its wait, and how far off that line its nearest `neighbours` were.

    The `pull` keeps the line close to the simulation while there are few examples.
    """

    def __init__(self, examples: _Examples, neighbours: int = 200, pull: float = 3) -> None:
        self._examples = examples
        self._neighbours = min(neighbours, len(examples.wait))
        self._line = _median_line(examples, pull)
        expected = _with_ones(examples.signs) @ self._line
        self._errors = examples.wait - expected
        self._likeness = KDTree(_placed(expected, examples.signs))

    def delays_s(self, signs: Floats, levels: Floats) -> Floats:
        expected = _with_ones(signs) @ self._line
        like = np.asarray(self._likeness.query(_placed(expected, signs), self._neighbours)[1])
        like = np.take_along_axis(like, np.argsort(self._errors[like], axis=1, kind="stable"), axis=1)
        started = _share_started(self._examples.has_started[like], self._examples.weight[like])

        def error_at(level: Floats) -> Floats:
            place = np.minimum((started < level[:, None]).sum(axis=1), like.shape[1] - 1)
            errors: Floats = self._errors[like[np.arange(len(like)), place]]
            return errors

        middle = error_at(np.full(len(signs), 0.5))
        return seconds_of(expected + middle + _WIDENING * (np.array([error_at(row) for row in levels]) - middle))


class Lessons:
    """What earlier forecasts teach. New jobs have their own, since many start at once and those never wait."""

    def __init__(self, examples: _Examples) -> None:
        is_new = examples.signs[:, WAITED] == 0
        self._of_waiting = _Correction(examples.only(~is_new))
        if is_new.sum() >= _FEWEST_NEW:
            self._of_new = _Correction(examples.only(is_new), neighbours=30, pull=30)
        else:
            self._of_new = _Correction(examples)

    def delays_s(self, signs: Floats, levels: Floats) -> Floats:
        """Return quantiles of each job's time until its start. `levels` and the result have a column for each job."""
        delay_s = np.empty(levels.shape)
        is_new = signs[:, WAITED] == 0
        for correction, jobs in ((self._of_new, is_new), (self._of_waiting, ~is_new)):
            if jobs.any():
                delay_s[:, jobs] = correction.delays_s(signs[jobs], levels[:, jobs])
        return delay_s

    def corrected_delays_s(self, situation: Situation, start_s: Floats) -> Floats:
        """Return for simulated starts the corrected time from each job's earliest start. Its late runs stay late."""
        known = situation.waiting & ~np.isnan(start_s).any(axis=0)
        delay_s = np.full(start_s.shape, np.nan)
        if known.any():
            ranks = start_s[:, known].argsort(axis=0, kind="stable").argsort(axis=0)
            delay_s[:, known] = self.delays_s(signs_of(situation, start_s)[known], (ranks + 1) / (len(start_s) + 1))
        return delay_s


def learn(site: Site, log: JobLog, at_s: float) -> Lessons | None:
    """Forecast again from earlier moments of a log that ends at `at_s`, and return what the outcomes teach."""
    unheld = log.take(np.flatnonzero(~log.is_held))
    submit_s = unheld.jobs.submit_s[-MOST_JOBS:]
    if np.count_nonzero(np.isfinite(log.start_s) & (log.start_s > log.jobs.submit_s)) < _FEWEST_WAITERS:
        return None
    if at_s - log.jobs.submit_s[0] < _SHORTEST_LOG_S:
        return None
    moments_s = past_moments(unheld, submit_s, MOST_MOMENTS)
    return lessons_of([hindcast(Situation(site, unheld.as_known_at(each), each)) for each in moments_s], log, at_s)


def lessons_of(hindcasts: Sequence[Hindcast], log: JobLog, at_s: float) -> Lessons | None:
    """Return what the hindcasts teach, by what had become of their jobs at `at_s`. None if too few jobs waited."""
    parts = []
    waiters = 0
    for past in hindcasts[-MOST_MOMENTS:]:
        for is_new, most in _EXAMPLES.items():
            rows = _evenly(np.flatnonzero(past.is_new == is_new), most)
            job = past.job[rows]
            until_s = np.minimum(np.minimum(log.start_s[job], log.end_s[job]), at_s)
            # The jobs of one moment share much of their luck.
            weight = np.full(len(rows), max(len(rows), 1) ** -0.5)
            parts.append((past.signs[rows], log_wait(until_s - past.at_s), log.start_s[job] <= at_s, weight))
            waiters += 0 if is_new else len(rows)
    if waiters < _FEWEST_WAITERS or at_s - log.jobs.submit_s[0] < _SHORTEST_LOG_S:
        return None
    return Lessons(_Examples(*map(np.concatenate, zip(*parts, strict=True))))


def _evenly(rows: Integers, most: int) -> Integers:
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(np.int64)]


def _with_ones(signs: Floats) -> Floats:
    return np.column_stack([signs, np.ones(len(signs))])


def _placed(expected: Floats, signs: Floats) -> Floats:
    """Return points that lie close together for jobs whose forecasts should err alike."""
    return np.column_stack([2 * expected, signs[:, SIMULATED], signs[:, WAITED]])


def _median_line(examples: _Examples, pull: float) -> Floats:
    """Return the factors with the least absolute error, by reweighted least squares."""
    signs = _with_ones(examples.signs)
    pulls = pull * np.eye(signs.shape[1])
    weight = examples.weight
    for _ in range(_ROUNDS):
        weighted = signs.T * weight
        line = np.linalg.solve(weighted @ signs + pulls, weighted @ examples.wait + pulls[SIMULATED])
        error = examples.wait - signs @ line
        # A job that still waits says nothing against a line that has it wait longer.
        weight = examples.weight / np.maximum(np.abs(error), _SMALL_ERROR) * (examples.has_started | (error > 0))
    return np.asarray(line, np.float64)


def _share_started(has_started: Flags, weight: Floats) -> Floats:
    """Return Kaplan and Meier's estimate along each row, whose jobs are in the order of their waits."""
    still_there = np.cumsum(weight[:, ::-1], axis=1)[:, ::-1]
    return 1 - np.cumprod(1 - has_started * weight / still_there, axis=1)
