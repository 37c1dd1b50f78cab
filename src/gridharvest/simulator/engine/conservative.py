"""Conservative backfill: each of the first jobs gets a booking, which only ever moves earlier.

Bookings count cores, GPUs and the nodes' other resources but memory, summed over an area: the nodes of a partition, or
its part of a reservation. A booking counts in its own area, and in each partition that has all of those nodes. One that
placement or a cap cannot honour when it falls due is made anew.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridharvest.simulator.engine.attempts import leave_queue, start_job
from gridharvest.simulator.engine.caps import holds
from gridharvest.simulator.engine.claims import claim_power, powered_from
from gridharvest.simulator.engine.compiling import compiled
from gridharvest.simulator.engine.placement import family_number, has_open_nodes, place
from gridharvest.simulator.engine.queue import (
    bar,
    begin_pass,
    class_by_now,
    enter,
    family_of,
    first_in_open_lines,
    longest_with_more_nodes,
    refuse_for_want_of_room,
)
from gridharvest.simulator.engine.state import BOOKED, CORES, MEMORY, NOW, RUNNING, WAITING, State
from gridharvest.simulator.engine.tables import NONE, Array, Index, Table

# With more steps than this in a profile, a booking ends at the next existing step, which bounds the cost.
_EXACT_STEPS = 512


@dataclass
class Area:
    steps: int
    """In its profile."""
    waiting: int
    """Jobs that have a booking here and have not started."""
    first_around: int
    end_around: int
    """Its stretch of `Profiles.around`."""


@dataclass
class Booking:
    sent_back_at: float
    """When the job last lost a booking that it had held from an earlier round."""
    entry: Index
    start: float
    end: float


@dataclass
class Standing:
    """What an entry needs to go back to its place in the queue."""

    queued: bool
    key: float
    turn: int


class Profiles(NamedTuple):
    areas: Table[Area]
    around: Array
    """For each area, those in which its bookings count."""
    line_areas: Array
    totals: Array
    """By area and resource, what its nodes have."""
    times: Array
    booked: Array
    """By area, resource and step, what is booked from that step's time to the next."""
    bookings: Table[Booking]
    """By job."""
    standings: Table[Standing]
    """By entry."""
    line_up: Array
    """The waiting jobs that have a booking, in the order in which they got it."""


@compiled
def note_news(state: State, profiles: Profiles) -> bool:
    """Book jobs that started without a booking, and free the bookings of those that stopped.

    Return whether any stopped sooner than expected.
    """
    now = state.clock.now
    for area in range(len(profiles.areas)):
        _drop(profiles, area, 0, _step_at(profiles, area, now))
    sooner = False
    for index in range(state.clock.news):
        news = state.logs.news[index]
        booking = profiles.bookings[news.job]
        if news.stage == RUNNING:
            booking.entry = state.running.runs[news.run].entry
            booking.start = now
            booking.end = state.running.runs[news.run].expected_end
            _book(state, profiles, booking.entry, booking.start, booking.end, 1)
        elif news.run != NONE:
            sooner |= booking.end > now
            _cancel(state, profiles, booking)
    state.clock.news = 0
    return sooner


@compiled
def start_with_bookings(state: State, profiles: Profiles, changed: bool) -> None:
    """Go through the booked jobs and then book more. If something has `changed`, each booking may move up."""
    clock = state.clock
    line_up = profiles.line_up
    begin_pass(state.queue)
    old = 0
    for area in range(len(profiles.areas)):
        old += profiles.areas[area].waiting
    kept = 0
    position = 0
    while True:
        is_new = position >= old
        job = _take_from_queue(state, profiles) if is_new else line_up[position]
        if job == NONE:
            break
        position += 1
        booking = profiles.bookings[job]
        if is_new or changed or booking.start < clock.now:
            if not is_new:
                _area_of(state, profiles, booking.entry).waiting -= 1
            _book_earliest(state, profiles, job)
            _area_of(state, profiles, booking.entry).waiting += 1
        if booking.start > clock.now:
            clock.wake = min(clock.wake, booking.start)
        else:
            _fall_due(state, profiles, job)
        stage = state.work.progress[job].stage
        if stage == BOOKED:
            if state.settings.has_budget and kept == 0:
                claim_power(state, booking.entry, booking.start)
            line_up[kept] = job
            kept += 1
            continue
        _area_of(state, profiles, booking.entry).waiting -= 1
        if stage == WAITING and not is_new:
            # Later bookings can move up, and the job's own class needs another look.
            changed = True
            # Jobs that a cap holds only while they are booked could otherwise take turns for ever.
            if booking.sent_back_at < clock.now:
                clock.wake = clock.now
            booking.sent_back_at = clock.now
    clock.news = 0


@compiled
def _take_from_queue(state: State, profiles: Profiles) -> int:
    """Return the first job with open nodes in an area that has room for more bookings, or NONE. It leaves the queue."""
    queue = state.queue
    for index in range(len(queue.lines)):
        is_full = profiles.areas[profiles.line_areas[index]].waiting >= state.settings.backfill_depth
        queue.lines[index].headed_in = queue.passing.number if is_full else 0
    longest = _longest_before_closing(state)
    entry = first_in_open_lines(state, False, longest)
    while entry != NONE and not has_open_nodes(state, entry):
        refuse_for_want_of_room(state, entry)
        entry = first_in_open_lines(state, False, longest)
    if entry == NONE:
        return NONE
    job = state.work.entries[entry].job
    request = state.work.requests[job]
    for index in range(request.first_entry, request.first_entry + request.entries):
        node = queue.members.nodes[state.work.entries[index].node]
        profiles.standings[index].queued = state.work.entries[index].node != 0
        profiles.standings[index].key = node.key
        profiles.standings[index].turn = node.turn
    leave_queue(state, job)
    state.work.progress[job].stage = BOOKED
    profiles.bookings[job].entry = entry
    return job


@compiled
def _longest_before_closing(state: State) -> float:
    """Return the longest limit that would end on some node before the site's downtime, or its end of service."""
    longest = -1.0
    for index in range(len(state.machine.groups)):
        group = state.machine.groups[index]
        longest = max(longest, (group.closes_at - state.clock.start) * group.speed)
    return longest


@compiled
def _fall_due(state: State, profiles: Profiles, job: int) -> None:
    """Start the job if it has room, or send it back to the queue if a cap holds it or its nodes are closed."""
    clock = state.clock
    booking = profiles.bookings[job]
    request = state.work.requests[job]
    is_held = holds(state, class_by_now(state, booking.entry), request.memory) != NONE
    if is_held or not has_open_nodes(state, booking.entry):
        _cancel(state, profiles, booking)
        state.work.progress[job].stage = WAITING
        clock.waiting += 1
        for index in range(request.first_entry, request.first_entry + request.entries):
            standing = profiles.standings[index]
            if standing.queued:
                enter(state, index, standing.key, standing.turn)
                bar(state, index, longest_with_more_nodes(state, index))
    elif place(state, NOW, booking.entry, clock.start):
        run = state.running.runs[start_job(state, booking.entry, clock.start, 0.0)]
        if request.sensitivity or state.settings.has_budget:
            _book(state, profiles, booking.entry, booking.end, run.expected_end, 1)
            booking.end = max(booking.end, run.expected_end)


@compiled
def _book_earliest(state: State, profiles: Profiles, job: int) -> None:
    """Give the job the earliest booking that any of its partitions offers, in place of the one that it has."""
    booking = profiles.bookings[job]
    request = state.work.requests[job]
    _cancel(state, profiles, booking)
    length = state.settings.dispatch_delay + request.limit / state.settings.slowest
    booking.start, booking.end = _earliest(state, profiles, booking.entry, length)
    for entry in range(request.first_entry, request.first_entry + request.entries):
        if entry != booking.entry and profiles.standings[entry].queued and has_open_nodes(state, entry):
            start, end = _earliest(state, profiles, entry, length)
            if start < booking.start:
                booking.entry = entry
                booking.start = start
                booking.end = end
    _book(state, profiles, booking.entry, booking.start, booking.end, 1)


@compiled
def _earliest(state: State, profiles: Profiles, entry: int, length: float) -> tuple[float, float]:
    """Return the first span of this length in which the bookings leave enough for the entry, in all its areas."""
    family = family_number(state, entry)
    own = _area_of(state, profiles, entry)
    start = powered_from(state, entry, state.clock.now) if state.settings.has_budget else state.clock.now
    end = start + length
    position = own.first_around
    agreed = 0
    while agreed < own.end_around - own.first_around:
        later, end = _earliest_in(state, profiles, profiles.around[position], family, start, length)
        agreed = agreed + 1 if later == start else 1
        start = later
        position = position + 1 if position + 1 < own.end_around else own.first_around
    return start, end


@compiled
def _earliest_in(
    state: State, profiles: Profiles, area: int, family: int, start: float, length: float
) -> tuple[float, float]:
    needs = state.queue.needs
    times = profiles.times
    booked = profiles.booked
    steps = profiles.areas[area].steps
    most_cores = max(min(profiles.totals[area, CORES], state.clock.usable) - needs[family, CORES], 0)
    for step in range(steps - 1):
        is_full = booked[area, CORES, step] > most_cores
        for resource in range(MEMORY + 1, booked.shape[1]):
            most = max(profiles.totals[area, resource] - needs[family, resource], 0)
            is_full |= needs[family, resource] > 0 and booked[area, resource, step] > most
        if is_full:
            start = max(start, times[area, step + 1])
        elif times[area, step + 1] >= start + length:
            return start, times[area, step + 1] if steps > _EXACT_STEPS else start + length
    return start, start + length


@compiled
def _area_of(state: State, profiles: Profiles, entry: int) -> Area:
    return profiles.areas[profiles.line_areas[family_of(state, entry).line]]


@compiled
def _cancel(state: State, profiles: Profiles, booking: Booking) -> None:
    _book(state, profiles, booking.entry, booking.start, booking.end, -1)
    booking.end = -np.inf


@compiled
def _book(state: State, profiles: Profiles, entry: int, start: float, end: float, sign: int) -> None:
    """Add what the entry needs to the profiles of its areas (1), or take it away (-1), from `start` to `end`."""
    family = family_number(state, entry)
    own = _area_of(state, profiles, entry)
    for position in range(own.first_around, own.end_around):
        _book_in(state, profiles, profiles.around[position], family, start, end, sign)


@compiled
def _book_in(state: State, profiles: Profiles, area: int, family: int, start: float, end: float, sign: int) -> None:
    booked = profiles.booked
    start = max(start, profiles.times[area, 0])
    if end <= start:
        return
    first = _step_at(profiles, area, start)
    last = _step_at(profiles, area, end)
    for resource in range(booked.shape[1]):
        change = sign * state.queue.needs[family, resource]
        for step in range(first, last if change else first):
            booked[area, resource, step] += change
    for step in (last, first):
        is_needless = step > 0
        for resource in range(booked.shape[1] if step else 0):
            is_needless &= booked[area, resource, step] == booked[area, resource, step - 1]
        if is_needless:
            _drop(profiles, area, step, 1)


@compiled
def _step_at(profiles: Profiles, area: int, time: float) -> int:
    """Return the step that begins at this time, which is made if there is none."""
    steps = profiles.areas[area].steps
    step = 0
    end = steps
    while step < end:
        middle = (step + end) >> 1
        if profiles.times[area, middle] < time:
            step = middle + 1
        else:
            end = middle
    if step == steps or profiles.times[area, step] > time:
        for later in range(steps, step, -1):
            profiles.times[area, later] = profiles.times[area, later - 1]
        for resource in range(profiles.booked.shape[1]):
            for later in range(steps, step - 1, -1):
                profiles.booked[area, resource, later] = profiles.booked[area, resource, later - 1]
        profiles.times[area, step] = time
        profiles.areas[area].steps += 1
    return step


@compiled
def _drop(profiles: Profiles, area: int, first: int, count: int) -> None:
    profiles.areas[area].steps -= count
    steps = profiles.areas[area].steps if count else 0
    for step in range(first, steps):
        profiles.times[area, step] = profiles.times[area, step + count]
    for resource in range(profiles.booked.shape[1]):
        for step in range(first, steps):
            profiles.booked[area, resource, step] = profiles.booked[area, resource, step + count]
