"""The moments at which the recorded queue is looked at, and the jobs that were there."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gridharvest.analysis.calibration.history import History
from gridharvest.simulator.jobs import Flags, Floats, Integers

_MOST_MOMENTS = 400
_FEWEST_MOMENTS = 100
# The jobs that run or wait, summed over all moments.
_MOST_SIGHTINGS = 10_000_000
_MOST_ASKED = 200


class Moment(NamedTuple):
    """Jobs are given by their positions."""

    at_s: float
    running: Integers
    waiting: Integers


def choose_moments(real: History, weight: Floats) -> Floats:
    """Return instants in order, which lie as densely as the sum of the `weight` of the jobs that were waiting."""
    weighed = weight > 0
    instants = np.concatenate([real.jobs.submit_s[weighed], real.start_s[weighed]])
    order = np.argsort(instants)
    instants = instants[order]
    level = np.cumsum(np.concatenate([weight[weighed], -weight[weighed]])[order]).clip(0)
    so_far = np.append(0, np.cumsum(level[:-1] * np.diff(instants)))

    def spread(count: int) -> Floats:
        # One from each equal part of the waiting, but not in step with jobs that come by the clock.
        parts = np.arange(count) + np.random.default_rng(0).random(count)
        moments_s: Floats = np.interp(parts / count * so_far[-1], so_far, instants)
        return moments_s

    moments_s = spread(_MOST_MOMENTS)
    sightings = int(_times_seen(real, moments_s).sum())
    if sightings <= _MOST_SIGHTINGS:
        return moments_s
    return spread(max(_MOST_MOMENTS * _MOST_SIGHTINGS // sightings, _FEWEST_MOMENTS))


def seen_at(real: History, moments_s: Floats) -> Flags:
    """Return which jobs were waiting or running at any of the moments."""
    return _times_seen(real, moments_s) > 0


def _times_seen(real: History, moments_s: Floats) -> Integers:
    return np.searchsorted(moments_s, real.end_s) - np.searchsorted(moments_s, real.jobs.submit_s)


def walk(real: History, moments_s: Floats) -> Iterator[Moment]:
    """Yield the running and the waiting jobs at each of these instants, which are in order."""
    start_s = real.start_s
    end_s = real.end_s
    present = np.zeros(0, np.int64)
    arrived = 0
    for at_s, submitted in zip(moments_s, np.searchsorted(real.jobs.submit_s, moments_s, "right"), strict=True):
        present = np.append(present, np.arange(arrived, submitted))
        present = present[end_s[present] > at_s]
        arrived = submitted
        has_started = start_s[present] <= at_s
        yield Moment(float(at_s), present[has_started], present[~has_started])


def stand_ins(waiting: Integers, group: Integers, cores: Integers) -> tuple[Integers, Integers]:
    """Return a few of the waiting jobs, and for how many of its own `group` each stands.

    Each group's widest job is among them, since it may keep all others waiting.
    """
    if len(waiting) <= _MOST_ASKED:
        return waiting, np.ones(len(waiting), np.int64)
    in_order = waiting[np.lexsort((cores[waiting], group[waiting]))]
    widest = np.flatnonzero(np.diff(group[in_order], append=-1))
    evenly = np.linspace(0, len(waiting) - 1, _MOST_ASKED).astype(np.int64)
    places = np.unique(np.concatenate([evenly, widest, np.maximum(widest - 1, 0)]))
    return in_order[places], np.diff(places, prepend=-1)


def members_of(starts: Integers, owners: Integers) -> tuple[Integers, Integers]:
    """Return for each member of these owners' lists its owner's place in `owners`, and its own among all members.

    The list of owner n lies from `starts[n]` to `starts[n + 1]`.
    """
    counts = starts[owners + 1] - starts[owners]
    place = np.repeat(np.arange(len(owners)), counts)
    return place, np.arange(len(place)) + (starts[owners] - np.cumsum(counts) + counts)[place]


def sums_by(owner: Integers, rows: Floats, count: int) -> Floats:
    """Return for each of `count` owners the sum of its rows."""
    return np.column_stack([np.bincount(owner, column, count) for column in rows.T]).astype(float, copy=False)
