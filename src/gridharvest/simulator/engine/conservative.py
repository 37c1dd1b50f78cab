"""Conservative backfill: every job gets a reservation, which only ever moves earlier.

Reservations count cores. One that placement or a limit cannot honour when it falls due is made anew.
"""

from typing import NamedTuple

import numpy as np

from gridharvest.simulator.engine.compiling import compiled, entry_point
from gridharvest.simulator.engine.easy import ANY_WIDTH
from gridharvest.simulator.engine.events import advance, launch
from gridharvest.simulator.engine.lanes import begin_pass, held_for, pick, rule_out, set_waiting
from gridharvest.simulator.engine.machine import occupy, plan
from gridharvest.simulator.engine.state import EMPTY, NOW, State, Table

# With more steps than this in the profile, a booking ends at the next existing step, which bounds the cost.
_EXACT_STEPS = 512


class Bookings(NamedTuple):
    counts: Table
    """Steps in the profile, and reserved jobs."""
    times: Table
    cores: Table
    """The profile: cores booked from each of `times` to the next."""
    reserved: Table
    spans: Table
    """By job, the start and end of its booking."""


def no_bookings(jobs: int, depth: int) -> Bookings:
    steps = 2 * jobs + 4
    return Bookings(
        np.array([1, 0]), np.zeros(steps), np.zeros(steps, np.int64), np.zeros(depth, np.int32), np.zeros((jobs, 2))
    )


@entry_point
def run_conservative(state: State, instants: int, bookings: Bookings) -> bool:
    """Simulate so many instants. False when the run is over."""
    clock, jobs, machine, queue, spans = state.clock[0], state.jobs, state.machine, state.queue, bookings.spans
    totals = machine.totals[0]
    for _ in range(instants):
        ended, events = clock.ended, clock.next_event
        if not advance(state):
            return False
        now, start = clock.now, clock.now + clock.dispatch_delay
        _forget_past(bookings, now)
        changed = clock.next_event > events
        for place in range(ended, clock.ended):
            index = state.ended[place]
            changed |= spans[index, 1] > now
            _book(bookings, now, spans[index, 1], -jobs[index].cores)

        begin_pass(queue.round[0], machine.pools, start)
        old, kept, place = bookings.counts[1], 0, 0
        while place < old or kept < len(bookings.reserved):
            is_new = place >= old
            index = pick(queue, jobs, clock, ANY_WIDTH, ANY_WIDTH, np.inf, 1.0) if is_new else bookings.reserved[place]
            if index < 0:
                break
            job = jobs[index]
            place += 1
            if is_new:
                set_waiting(queue, jobs, job, False)
            if is_new or changed or spans[index, 0] < now:
                _book(bookings, spans[index, 0], spans[index, 1], -job.cores)
                length = clock.dispatch_delay + job.limit / (totals.slowest if job.scaled else 1.0)
                spans[index, 0], spans[index, 1] = _earliest(bookings, max(totals.usable - job.cores, 0), length)
                _book(bookings, spans[index, 0], spans[index, 1], job.cores)
            if spans[index, 0] > now:
                clock.wake = min(clock.wake, spans[index, 0])
            else:
                held = held_for(queue.charges, queue.counters, queue.in_force, queue.lanes[job.lane])
                if job.submit + held > now or not plan(machine, EMPTY, job, start):
                    _book(bookings, now, spans[index, 1], -job.cores)
                    spans[index, 1] = 0.0
                    set_waiting(queue, jobs, job, True)
                    rule_out(queue, machine.pools, job, start, -1.0)
                    # Later reservations can move up, and the job's own lane needs another look.
                    if not is_new:
                        changed, clock.wake = True, now
                    continue
                speed = plan(machine, NOW, job, start)
                if speed:
                    occupy(machine, job)
                    launch(state, index, speed)
                    if job.sensitivity:
                        _book(bookings, spans[index, 1], job.expected_end, job.cores)
                        spans[index, 1] = max(spans[index, 1], job.expected_end)
                    continue
            bookings.reserved[kept] = index
            kept += 1
        bookings.counts[1] = kept
    return True


@compiled
def _earliest(bookings: Bookings, most: int, length: float) -> tuple[float, float]:
    """The first span of this length in which no more than `most` cores are booked."""
    times, steps = bookings.times, bookings.counts[0]
    begin = times[0]
    for step in range(steps - 1):
        if bookings.cores[step] > most:
            begin = times[step + 1]
        elif times[step + 1] >= begin + length:
            return begin, times[step + 1] if steps > _EXACT_STEPS else begin + length
    return begin, begin + length


@compiled
def _book(bookings: Bookings, begin: float, end: float, cores: int) -> None:
    begin = max(begin, bookings.times[0])
    if end <= begin:
        return
    first, last = _step_at(bookings, begin), _step_at(bookings, end)
    for step in range(first, last):
        bookings.cores[step] += cores
    for step in (last, first):
        if step and bookings.cores[step] == bookings.cores[step - 1]:
            _drop(bookings, step, 1)


@compiled
def _step_at(bookings: Bookings, time: float) -> int:
    """The step that begins at this time, which is made if there is none."""
    times, cores, steps = bookings.times, bookings.cores, bookings.counts[0]
    place = 0
    while place < steps and times[place] < time:
        place += 1
    if place == steps or times[place] > time:
        for step in range(steps, place - 1, -1):
            times[step], cores[step] = times[step - 1], cores[step - 1]
        times[place] = time
        bookings.counts[0] += 1
    return place


@compiled
def _forget_past(bookings: Bookings, now: float) -> None:
    _drop(bookings, 0, _step_at(bookings, now))


@compiled
def _drop(bookings: Bookings, first: int, count: int) -> None:
    bookings.counts[0] -= count
    for step in range(first, bookings.counts[0]):
        bookings.times[step], bookings.cores[step] = bookings.times[step + count], bookings.cores[step + count]
