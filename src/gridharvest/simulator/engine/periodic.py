"""Slurm's backfill: now and then, book whole nodes for the first waiting jobs, and start those that fit around that."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridharvest.simulator.engine.attempts import BY_EXPECTED_END, start_job
from gridharvest.simulator.engine.caps import holds
from gridharvest.simulator.engine.compiling import compiled
from gridharvest.simulator.engine.heaps import Heap, discard, pop, push
from gridharvest.simulator.engine.nodes import PLAN
from gridharvest.simulator.engine.placement import (
    admits,
    begin_search,
    cores_offered,
    family_number,
    offer,
    place,
    withdraw_offers,
)
from gridharvest.simulator.engine.priority import key_of
from gridharvest.simulator.engine.queue import (
    begin_pass,
    family_of,
    is_held_as_a_whole,
    is_refused,
    park_if_held,
    refuse_for_want_of_room,
)
from gridharvest.simulator.engine.state import CORES, MEMORY, NOW, WAITING, Family, Machine, State
from gridharvest.simulator.engine.tables import NONE, Array, Index, Table
from gridharvest.simulator.engine.trees import first_above, neighbour

_USELESS_AT_A_TIME = 16


@dataclass
class NodePlan:
    """What a pass knows of one node."""

    first_booking: Index
    offer: Index
    """The cores that it can give the job that is being booked, if it is among the candidates."""


@dataclass
class NodeBooking:
    pool: Index
    start: float
    end: float
    next: Index


@dataclass
class Opening:
    """A time at which a node has more to offer than before."""

    time: float
    pool: Index
    zone: Index
    free_cores: Index
    free_memory: int
    """No more than this is free then."""


@dataclass
class Tally:
    """The rows in use in the planner's tables of the same names."""

    bookings: int
    job_ends: int
    other_ends: int
    candidates: int
    has_openings: bool
    """Whether the lists of openings have been begun in this pass."""
    first_job_end: int
    first_other_end: int
    """The rows before these are of no more use."""
    useless: int
    """Openings that were found to be of no more use since those were last dropped."""
    offered: int
    """The sum of the candidates' offers."""
    next_run: int
    """The node of the next running job whose end is not yet among the `job_ends`."""


class Planner(NamedTuple):
    tally: Tally
    nodes: Table[NodePlan]
    bookings: Table[NodeBooking]
    job_ends: Table[Opening]
    """The nodes with free cores, and then those of each running job by its expected end, as far as was needed."""
    other_ends: Table[Opening]
    """Of bookings, reservations, and jobs that this pass started, in order of time."""
    candidates: Array
    """Pools, in order."""
    class_heads: Heap
    line_up: Array
    """Entries in order of priority."""


@compiled
def backfill_periodically(state: State, planner: Planner) -> None:
    """Make a pass if one is due. Otherwise see that one follows, since something has happened."""
    clock = state.clock
    interval = state.settings.backfill_interval
    if clock.backfill_at == np.inf and clock.waiting:
        clock.backfill_at = max(np.ceil(clock.now / interval) * interval, clock.now)
        if clock.backfill_at == clock.last_finish:
            clock.backfill_at += interval
    if clock.backfill_at <= clock.now:
        clock.backfill_at = np.inf
        _backfill(state, planner)


@compiled
def _backfill(state: State, planner: Planner) -> None:
    clock = state.clock
    begin_pass(state.queue)
    count = _line_up(state, planner) if state.machine.busy[NOW] < clock.usable else 0
    unbooked = 0
    for position in range(count):
        entry = planner.line_up[position]
        # Bookings matter only to a later job that could start, so they are made as long as there is one.
        has_room = _may_start(state, entry) and _has_room(state, entry)
        while has_room and unbooked < position:
            earlier = planner.line_up[unbooked]
            unbooked += 1
            if _may_start(state, earlier):
                _book(state, planner, earlier)
                has_room = not _plan_meets_a_booking(state, entry) or _has_room(state, entry)
        if has_room:
            _note_start(state, planner, start_job(state, entry, clock.start, 0.0))
            unbooked = position + 1
    for index in range(planner.tally.bookings):
        pool = planner.bookings[index].pool
        planner.nodes[pool].first_booking = NONE
        state.machine.pools[pool].booked_from = np.inf
    tally = planner.tally
    tally.bookings = tally.job_ends = tally.other_ends = tally.first_job_end = tally.first_other_end = 0
    tally.has_openings = False


@compiled
def _has_room(state: State, entry: int) -> bool:
    """Return whether the entry's job could start now beside the bookings so far, and leave a plan for it if so."""
    if is_refused(state, entry):
        return False
    if place(state, NOW, entry, state.clock.start):
        return True
    refuse_for_want_of_room(state, entry)
    return False


@compiled
def _plan_meets_a_booking(state: State, entry: int) -> bool:
    """Return whether a node of the plan for this entry is now booked from before the job might end."""
    machine = state.machine
    latest_end = state.clock.start + state.work.requests[state.work.entries[entry].job].limit / state.settings.slowest
    piece = PLAN
    while piece != NONE and machine.pools[machine.pieces[piece].pool].booked_from > latest_end:
        piece = machine.pieces[piece].next
    return piece != NONE


@compiled
def _may_start(state: State, index: int) -> bool:
    """Return whether the entry still waits, and no cap holds it."""
    entry = state.work.entries[index]
    if state.work.progress[entry.job].stage != WAITING:
        return False
    return holds(state, entry.request_class, state.work.requests[entry.job].memory) == NONE


@compiled
def _line_up(state: State, planner: Planner) -> int:
    """List the first entries that no cap holds, as many as the depth allows. Return how many there are."""
    queue = state.queue
    heads = planner.class_heads
    for position in range(queue.passing.active):
        family = queue.active[position]
        node = 0 if is_held_as_a_whole(state, family) else first_above(queue.shelves, family, -1.0)
        while node:
            shelved = queue.shelves.nodes[node]
            if shelved.key < np.inf and not park_if_held(state, shelved.item, shelved.low_memory):
                _offer_member(state, heads, shelved.item, queue.classes[shelved.item].first)
            node = neighbour(queue.shelves, node, True)
    count = 0
    while heads.rows[0].turn and count < state.settings.backfill_depth:
        class_index = pop(heads)
        node = queue.classes[class_index].cursor
        planner.line_up[count] = queue.members.nodes[node].item
        count += 1
        _offer_member(state, heads, class_index, neighbour(queue.members, node, True))
    while heads.rows[0].turn:
        discard(heads, heads.rows[heads.rows[0].turn].item)
    return count


@compiled
def _offer_member(state: State, heads: Heap, class_index: int, node: int) -> None:
    if node:
        request_class = state.queue.classes[class_index]
        member = state.queue.members.nodes[node]
        request_class.cursor = node
        rank = state.queue.families[request_class.family].rank
        push(heads, class_index, rank, key_of(state, request_class, member.key), member.turn)


# A job's earliest start is found by going through the openings in order of time, and gathering the nodes that suit it.


@compiled
def _list_first_openings(state: State, planner: Planner) -> None:
    machine = state.machine
    planner.tally.next_run = first_above(state.running.orders, BY_EXPECTED_END, -np.inf)
    planner.tally.has_openings = True
    for index in range(len(machine.pools)):
        pool = machine.pools[index]
        if machine.idle[NOW, index] or machine.room[NOW, machine.kinds[pool.kind].tree + pool.slot, CORES]:
            _add_job_end(state, planner, state.clock.start, index)
        for position in range(pool.first_closure, pool.end_closure):
            closure = machine.closures[machine.pool_closures[position]]
            ends_in_window = state.clock.start < closure.end <= state.clock.now + state.settings.backfill_window
            if ends_in_window and closure.is_reservation and closure.known_from <= state.clock.now:
                _add_other_end(state, planner, closure.end, index)


@compiled
def _add_job_end(state: State, planner: Planner, time: float, pool: int) -> None:
    opening = planner.job_ends[planner.tally.job_ends]
    planner.tally.job_ends += 1
    _fill(state.machine, opening, time, pool)


@compiled
def _fill(machine: Machine, opening: Opening, time: float, pool: int) -> None:
    opening.time = time
    opening.pool = pool
    opening.zone = machine.pools[pool].zone
    opening.free_cores = machine.capacity[machine.pools[pool].kind, CORES]
    opening.free_memory = machine.capacity[machine.pools[pool].kind, MEMORY]


@compiled
def _job_end_at(state: State, planner: Planner, position: int) -> float:
    """Return the time of this one of the `job_ends`, which is listed now if need be, or infinity."""
    tally = planner.tally
    if position == tally.job_ends:
        if not tally.next_run:
            return np.inf
        run = state.running.runs[state.running.orders.nodes[tally.next_run].item]
        tally.next_run = neighbour(state.running.orders, tally.next_run, True)
        piece = run.piece
        while piece != NONE:
            _add_job_end(state, planner, max(run.expected_end, state.clock.start), state.machine.pieces[piece].pool)
            piece = state.machine.pieces[piece].next
    return planner.job_ends[position].time


@compiled
def _add_other_end(state: State, planner: Planner, time: float, pool: int) -> None:
    ends = planner.other_ends
    position = planner.tally.other_ends
    planner.tally.other_ends += 1
    while position > planner.tally.first_other_end and ends[position - 1].time > time:
        ends[position] = ends[position - 1]
        position -= 1
    _fill(state.machine, ends[position], time, pool)


@compiled
def _note_start(state: State, planner: Planner, index: int) -> None:
    run = state.running.runs[index]
    piece = run.piece if planner.tally.has_openings else NONE
    while piece != NONE:
        _add_other_end(state, planner, run.expected_end, state.machine.pieces[piece].pool)
        piece = state.machine.pieces[piece].next


@compiled
def _book(state: State, planner: Planner, entry: int) -> None:
    """Book nodes for the entry's job from the earliest time in the window at which it has room, if there is one."""
    machine = state.machine
    tally = planner.tally
    request = state.work.requests[state.work.entries[entry].job]
    family = family_of(state, entry)
    family_index = family_number(state, entry)
    begin_search(machine, len(machine.busy) - 1, family_index, request.memory, request.limit, state.clock.start)
    machine.search.pace = 0.0 if family.nodes == 1 else state.settings.slowest
    horizon = max(state.clock.now + state.settings.backfill_window, state.clock.start)
    if family.reservation != NONE and state.clock.start < machine.closures[family.reservation].end:
        # A job gets no booking before its reservation begins, and none beyond it.
        if state.clock.start < machine.closures[family.reservation].start:
            return
        horizon = min(horizon, np.nextafter(machine.closures[family.reservation].end, -np.inf))
    if not tally.has_openings:
        _list_first_openings(state, planner)
    job_end = tally.first_job_end
    other_end = tally.first_other_end
    is_chosen = False
    while not is_chosen:
        job_end = _next_that_may_suit(machine, family, planner.job_ends, job_end, tally.job_ends)
        other_end = _next_that_may_suit(machine, family, planner.other_ends, other_end, tally.other_ends)
        time = _job_end_at(state, planner, job_end)
        if other_end < tally.other_ends:
            time = min(time, planner.other_ends[other_end].time)
        if time > horizon:
            break
        machine.search.start = time
        has_more = False
        while _job_end_at(state, planner, job_end) == time:
            has_more |= _consider(state, planner, family, planner.job_ends[job_end])
            job_end += 1
        while other_end < tally.other_ends and planner.other_ends[other_end].time == time:
            has_more |= _consider(state, planner, family, planner.other_ends[other_end])
            other_end += 1
        is_chosen = has_more and _choose(state, planner, family)
    # Dropping takes a look at each opening, so it waits until some are useless.
    if tally.useless >= _USELESS_AT_A_TIME:
        tally.useless = 0
        tally.first_job_end = _drop_useless(planner.job_ends, tally.first_job_end, job_end)
        tally.first_other_end = _drop_useless(planner.other_ends, tally.first_other_end, other_end)
    if is_chosen:
        _book_chosen(state, planner)
    for position in range(tally.candidates):
        planner.nodes[planner.candidates[position]].offer = 0
    tally.candidates = tally.offered = 0


@compiled
def _may_suit(machine: Machine, family: Family, opening: Opening) -> bool:
    """Return False if a glance shows that the opening is of no use to the searching job."""
    has_enough = (
        opening.free_cores >= family.least_offer and opening.free_memory >= family.least_offer * machine.search.memory
    )
    return has_enough and machine.allowed_zones[family.choice, opening.zone]


@compiled
def _next_that_may_suit(machine: Machine, family: Family, openings: Table[Opening], position: int, end: int) -> int:
    while position < end and not _may_suit(machine, family, openings[position]):
        position += 1
    return position


@compiled
def _drop_useless(openings: Table[Opening], first: int, end: int) -> int:
    """Move the openings of this stretch that are still of use to its end. Return where they begin."""
    kept = end
    for position in range(end - 1, first - 1, -1):
        if openings[position].free_cores:
            kept -= 1
            openings[kept] = openings[position]
    return kept


@compiled
def _consider(state: State, planner: Planner, family: Family, opening: Opening) -> bool:
    """Make the opening's node a candidate, or raise its offer, if it suits the job then. Return whether so."""
    machine = state.machine
    pool = opening.pool
    if not _may_suit(machine, family, opening):
        return False
    if _is_booked(planner, pool, opening.time, opening.time):
        # It is of no use to any later job either.
        opening.free_cores = 0
        planner.tally.useless += 1
        return False
    if not _is_open(state, planner, family, pool):
        return False
    view = machine.search.in_view
    kind = machine.pools[pool].kind
    _note_what_stays(state, pool)
    opening.free_cores = machine.capacity[kind, CORES] - machine.used[view, 0, CORES]
    opening.free_memory = machine.capacity[kind, MEMORY] - machine.used[view, 0, MEMORY]
    cores = cores_offered(state, family, kind, view, 0)
    node = planner.nodes[pool]
    if not cores:
        return False
    tally = planner.tally
    if not node.offer:
        position = tally.candidates
        tally.candidates += 1
        while position and planner.candidates[position - 1] > pool:
            planner.candidates[position] = planner.candidates[position - 1]
            position -= 1
        planner.candidates[position] = pool
    tally.offered += cores - node.offer
    node.offer = cores
    return True


@compiled
def _is_open(state: State, planner: Planner, family: Family, pool: int) -> bool:
    """Return whether the job may use the node, and would meet no booking there, from the search's start on."""
    return admits(state, family, pool) and not _is_booked(
        planner, pool, state.machine.search.start, _end_on(state, pool)
    )


@compiled
def _is_booked(planner: Planner, pool: int, start: float, end: float) -> bool:
    """Return whether a booking of the node holds at `start`, or begins between then and `end`."""
    index = planner.nodes[pool].first_booking
    while index != NONE:
        booking = planner.bookings[index]
        if start < booking.end and (booking.start <= start or booking.start < end):
            return True
        index = booking.next
    return False


@compiled
def _end_on(state: State, pool: int) -> float:
    search = state.machine.search
    return search.start + search.limit / (search.pace or state.machine.kinds[state.machine.pools[pool].kind].speed)


@compiled
def _note_what_stays(state: State, pool: int) -> None:
    """Write into place 0 of the scratch view what jobs are expected to hold of the node at the search's start."""
    machine = state.machine
    used = machine.used
    view = machine.search.in_view
    for resource in range(used.shape[2]):
        used[view, 0, resource] = 0
    index = machine.first_on_node[pool]
    while index != NONE:
        run = state.running.runs[machine.pieces[index].run]
        is_suspended = not run.end_node
        if is_suspended or run.expected_end > machine.search.start:
            for resource in range(CORES + 1 if is_suspended else CORES, used.shape[2]):
                used[view, 0, resource] += machine.held[index, resource]
        index = machine.pieces[index].next_on_node


@compiled
def _choose(state: State, planner: Planner, family: Family) -> bool:
    """Plan the job on the candidates that are still open, in their order. Return whether they hold it."""
    machine = state.machine
    tally = planner.tally
    if tally.candidates < family.nodes or tally.offered < family.cores:
        return False
    kept = 0
    for position in range(tally.candidates):
        pool = planner.candidates[position]
        if _is_open(state, planner, family, pool):
            planner.candidates[kept] = pool
            kept += 1
        else:
            tally.offered -= planner.nodes[pool].offer
            planner.nodes[pool].offer = 0
    tally.candidates = kept
    on_one_node = family.nodes == 1
    for site in range(1 if on_one_node else state.settings.sites):
        withdraw_offers(machine.search)
        for position in range(kept):
            pool = planner.candidates[position]
            is_there = on_one_node or machine.kinds[machine.pools[pool].kind].site == site
            if is_there and offer(machine, family, pool, NONE, planner.nodes[pool].offer):
                return True
    return False


@compiled
def _book_chosen(state: State, planner: Planner) -> None:
    machine = state.machine
    search = machine.search
    resolution = state.settings.backfill_resolution
    for index in range(search.first_piece, search.first_piece + search.pieces):
        pool = machine.pieces[index].pool
        booking = planner.bookings[planner.tally.bookings]
        booking.pool = pool
        booking.start = np.floor(search.start / resolution) * resolution
        booking.end = np.ceil(_end_on(state, pool) / resolution) * resolution
        booking.next = planner.nodes[pool].first_booking
        planner.nodes[pool].first_booking = planner.tally.bookings
        planner.tally.bookings += 1
        machine.pools[pool].booked_from = min(machine.pools[pool].booked_from, booking.start)
        if booking.end <= state.clock.now + state.settings.backfill_window:
            _add_other_end(state, planner, booking.end, pool)
