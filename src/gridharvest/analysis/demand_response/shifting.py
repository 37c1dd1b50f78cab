"""Hold declared jobs back until electricity is cleaner or cheaper, by what is known when they are submitted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gridharvest.analysis.demand_response.power import accumulated, steps_of
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.demand_response.calendar import lay_out, with_power
from gridharvest.simulator.engine.compiling import compiled, entry_point
from gridharvest.simulator.jobs import Flags, Floats, Integers, Jobs
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.model.site import Site

# Tariffs, carbon intensities and time zones change on quarters of an hour, so jobs are released on them.
_SLOT_S = 900
_RECENT_JOBS = 10
_UNKNOWN_RUN_S = 3600
_RUN_RANGE_S = (60, 7 * 86_400)
_ROUNDING = 1e-6


class _Candidates(NamedTuple):
    """The jobs that may be shifted, in order of submission. Times are in slots."""

    ready: Floats
    length: Floats
    cores: Integers


class _Slots(NamedTuple):
    """Columns with a row for each quarter of an hour."""

    series: Floats
    in_window: Floats
    """Both are sums over all earlier slots."""
    free_cores: Floats
    """What shifted jobs may still book."""


def followed_series(scenario: DemandResponse) -> str | None:
    """Return `carbon` or `tariff` if the scenario shifts jobs, else None. Raises `AnalysisError` if it lacks that."""
    if not scenario.shifting.max_delay_s:
        return None
    name = scenario.shifting.by or ("tariff" if scenario.carbon is None else "carbon")
    if getattr(scenario, name) is None:
        raise AnalysisError(f"shifting needs {scenario.shifting.by or 'carbon or tariff'} in the demand-response file")
    return name


def holds(jobs: Jobs, sites: Sequence[Site], scenario: DemandResponse, end_s: Floats, carried_over: Flags) -> Floats:
    """Return the instant until which each job is held, or NaN. `end_s` is when each job ends with none held.

    Each declared job in turn takes the best start at which shifted jobs have room left, and at which it meets no more
    of the windows than it would at once. Jobs that are linked by dependencies stay, lest others wait for them.
    """
    until_s = np.full(len(jobs), np.nan)
    shifting = scenario.shifting
    movable = jobs.declared & ~carried_over
    movable[jobs.depends_on.ravel()] = False
    if not (name := followed_series(scenario)) or not movable.any():
        return until_s
    order = np.flatnonzero(movable)
    order = order[np.argsort(jobs.submit_s[order], kind="stable")]
    ready_s = np.fmax(jobs.submit_s, jobs.begin_s)[order]
    # A declared job may have been held itself, and its run time is not known before it ends.
    run_s = expected_run_s(jobs, order, end_s + shifting.max_delay_s * jobs.declared).clip(*_RUN_RANGE_S)

    first_slot = ready_s.min() // _SLOT_S
    edges = np.arange(first_slot, ((ready_s + run_s).max() + shifting.max_delay_s) // _SLOT_S + 3) * _SLOT_S
    steps, _ = steps_of(getattr(scenario, name), sites[0].timezone, edges[0], edges[-1])
    largest = np.abs(steps.between(edges[0], edges[-1]).values).max() or 1
    slots = _Slots(
        series=accumulated(steps, edges[0], edges) / _SLOT_S / largest,
        in_window=_window_seconds(jobs, sites, scenario, edges) / _SLOT_S,
        free_cores=np.full(len(edges), shifting.core_share * sum(site.cores for site in sites)),
    )
    candidates = _Candidates(ready_s / _SLOT_S - first_slot, run_s / _SLOT_S, jobs.cores[order])
    chosen = np.full(len(order), -1)
    _book(candidates, slots, shifting.max_delay_s / _SLOT_S, float(shifting.least_gain), chosen)
    until_s[order[chosen >= 0]] = edges[chosen[chosen >= 0]]
    return until_s


def expected_run_s(jobs: Jobs, wanted: Integers, known_s: Floats) -> Floats:
    """Return the run times to expect of the `wanted` jobs, which are in order of submission.

    That is the mean of the last few of the same user and workload whose run times were known, by `known_s`, at its
    submission, but no more than its time limit. With no such job it is the limit, and with no limit an hour.
    """
    kind = jobs.workload.codes.astype(np.int64) * (len(jobs.user.categories) + 1) + jobs.user.codes
    ended = np.flatnonzero(~np.isnan(known_s))
    ended = ended[np.argsort(known_s[ended], kind="stable")]
    past = pd.DataFrame({"kind": kind[ended], "time": known_s[ended], "run_s": jobs.run_s[ended]})
    past["run_s"] = past.groupby("kind")["run_s"].rolling(_RECENT_JOBS, min_periods=1).mean().droplevel("kind")
    asked = pd.DataFrame({"kind": kind[wanted], "time": jobs.submit_s[wanted]})
    usual_s = pd.merge_asof(asked, past, on="time", by="kind")["run_s"].to_numpy()
    limit_s = np.where(jobs.limit_s[wanted] > 0, jobs.limit_s[wanted], np.nan)
    return np.asarray(np.nan_to_num(np.fmin(usual_s, limit_s), nan=_UNKNOWN_RUN_S))


def _window_seconds(jobs: Jobs, sites: Sequence[Site], scenario: DemandResponse, times: Floats) -> Floats:
    """Return how many seconds of windows lie before each time. Where windows overlap, each counts."""
    if not scenario.windows:
        return np.zeros(len(times))
    first = float(jobs.submit_s.min())
    calendar = lay_out(scenario, [with_power(site, scenario)[0] for site in sites], (first, float(jobs.submit_s.max())))

    def seconds_since(instants: list[float]) -> Floats:
        ordered = np.sort(instants)
        passed = np.searchsorted(ordered, times - first)
        return np.asarray(passed * (times - first) - np.append(0, np.cumsum(ordered))[passed])

    windows = calendar.occurrences
    return seconds_since([each.start for each in windows]) - seconds_since([each.end for each in windows])


@compiled
def _sum_until(sums: Floats, time: float) -> float:
    slot = int(time)
    return float(sums[slot] + (sums[slot + 1] - sums[slot]) * (time - slot))


@compiled
def _mean_over(sums: Floats, start: float, length: float) -> float:
    return (_sum_until(sums, start + length) - _sum_until(sums, start)) / length


@compiled
def _has_room(free_cores: Floats, first: int, count: int, cores: int) -> bool:
    slot = first
    while slot < first + count and free_cores[slot] >= cores:
        slot += 1
    return slot == first + count


@entry_point
def _book(jobs: _Candidates, slots: _Slots, max_delay: float, least_gain: float, chosen: Integers) -> None:
    """Write into `chosen` the slot at which each shifted job is released, and take its cores from the free ones."""
    for job in range(len(chosen)):
        ready = jobs.ready[job]
        length = jobs.length[job]
        slot_count = int(np.ceil(length))
        at_once = _mean_over(slots.series, ready, length)
        to_beat = at_once - least_gain * abs(at_once)
        most_in_window = _mean_over(slots.in_window, ready, length) + _ROUNDING
        for slot in range(int(ready) + 1, int(ready + max_delay) + 1):
            mean = _mean_over(slots.series, float(slot), length)
            if (
                mean < to_beat - _ROUNDING
                and _mean_over(slots.in_window, float(slot), length) <= most_in_window
                and _has_room(slots.free_cores, slot, slot_count, jobs.cores[job])
            ):
                to_beat = mean
                chosen[job] = slot
        if chosen[job] >= 0:
            for slot in range(chosen[job], chosen[job] + slot_count):
                slots.free_cores[slot] -= jobs.cores[job]
