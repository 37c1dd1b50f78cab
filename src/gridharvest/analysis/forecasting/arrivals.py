"""The jobs that usually come: a stretch of the site's own recent submissions, played again."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gridharvest.analysis.forecasting.job_log import JobLog
from gridharvest.simulator.jobs import Floats, Integers, Jobs, labelled

_DAY_S = 86_400
_MOST_DAYS = 14
# With fewer finished jobs, the log says nothing of what is usual.
_FEWEST_FINISHED = 20


class Arrivals(NamedTuple):
    """Copies of jobs of a log, in order of time."""

    job: Integers
    later_by_s: Floats
    """How much later than its original each is submitted."""


NO_ARRIVALS = Arrivals(np.zeros(0, np.int64), np.zeros(0))


def draw_arrivals(log: JobLog, at_s: float, for_s: float, most: int, random: np.random.Generator) -> Arrivals:
    """Return at `most` so many jobs that come in the `for_s` seconds after the moment, at which the log ends.

    A random number of the last days repeats, so the hours of the day are kept. A log of under two days repeats as a
    whole, from a random point on. No log says anything about a future longer than itself, so the arrivals stop at a
    random time within that length.
    """
    submit_s = log.jobs.submit_s
    finished = np.flatnonzero(np.isfinite(log.end_s))
    if len(finished) < _FEWEST_FINISHED:
        return NO_ARRIVALS
    span_s = max(at_s - submit_s[finished[0]], 1)
    for_s = min(for_s, random.uniform(0, span_s))
    if span_s >= 2 * _DAY_S:
        period_s = float(_DAY_S * random.integers(1, min(span_s // _DAY_S, _MOST_DAYS), endpoint=True))
        offset_s = 0.0
    else:
        period_s, offset_s = span_s, random.uniform(0, span_s)
    is_withdrawn = np.isinf(log.start_s) & np.isfinite(log.end_s)
    is_work = ~(log.was_interrupted | log.is_held | is_withdrawn)
    originals = np.flatnonzero(is_work & (submit_s >= at_s - period_s) & (submit_s < at_s))
    laps = 2 + int(min(for_s // period_s, most // max(len(originals), 1)))
    job = np.tile(originals, laps)
    later_by_s = np.repeat(period_s * np.arange(1, laps + 1) - offset_s, len(originals))
    comes_in_s = submit_s[job] + later_by_s - at_s
    kept = np.flatnonzero((comes_in_s > 0) & (comes_in_s <= for_s))[:most]
    return Arrivals(job[kept], later_by_s[kept])


def with_arrivals(jobs: Jobs, present: Integers, arrivals: Arrivals) -> Jobs:
    """Return the `present` jobs and then the arrivals. Dependencies and arrays hold among copies of one lap."""
    job = np.concatenate([present, arrivals.job])
    later_by_s = np.concatenate([np.zeros(len(present)), arrivals.later_by_s])
    lap = np.unique(later_by_s, return_inverse=True)[1]
    together = replace(jobs, depends_on=jobs.depends_on[:0]).take(job)
    links = [jobs.depends_on[:0]]
    for number in range(lap.max() + 1 if len(jobs.depends_on) else 0):
        position = np.full(len(jobs), -1)
        position[job[lap == number]] = np.flatnonzero(lap == number)
        moved = position[jobs.depends_on]
        links.append(moved[(moved >= 0).all(axis=1)])
    array = together.array
    if len(array.categories):
        names = [f"{name}/{number}" for number in range(lap.max() + 1) for name in array.categories]
        array = labelled(np.where(array.codes < 0, -1, array.codes + lap * len(array.categories)), names)
    return replace(
        together,
        submit_s=together.submit_s + later_by_s,
        begin_s=together.begin_s + later_by_s,
        depends_on=np.concatenate(links),
        array=array,
    )
