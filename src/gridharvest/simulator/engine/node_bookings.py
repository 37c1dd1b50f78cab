"""The bookings of one pass of Slurm's backfill, each of whole nodes.

A job's earliest start is found by going through the openings in order of time, and gathering the nodes that suit it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridharvest.simulator.engine.attempts import BY_EXPECTED_END
from gridharvest.simulator.engine.claims import claim_power, powered_from
from gridharvest.simulator.engine.compiling import compiled
from gridharvest.simulator.engine.heaps import Heap
from gridharvest.simulator.engine.in_order import eviction_of, is_in_the_way
from gridharvest.simulator.engine.placement import (
    admits,
    begin_search,
    cores_offered,
    family_number,
    offer,
    set_pace,
    withdraw_offers,
)
from gridharvest.simulator.engine.queue import family_of
from gridharvest.simulator.engine.state import CORES, MEMORY, NOW, SUSPENDED, Family, Machine, State
from gridharvest.simulator.engine.tables import NONE, Array, Index, Table
from gridharvest.simulator.engine.trees import first_above, last_up_to, neighbour

_FIRST_BATCH_S = 30.0
_USELESS_AT_A_TIME = 16
_TO_LOOK_AT = -1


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
    longest: float
    """No job with a longer limit could end before the node's next booking."""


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
    first_bookings: Array
    offers: Array
    """Both by node: its first booking, and the cores that it can give the job that is being booked."""
    candidates: Array
    """The nodes with such an offer, in order."""
    bookings: Table[NodeBooking]
    job_ends: Table[Opening]
    """The nodes that have room or may get it by preemption, then each running job's by its expected end, as needed."""
    other_ends: Table[Opening]
    """Of bookings, reservations, and jobs that this pass started, in order of time."""
    class_heads: Heap
    line_up: Array
    """Entries in order of priority."""


@compiled
def _list_first_openings(state: State, planner: Planner) -> None:
    machine = state.machine
    planner.tally.next_run = first_above(state.running.orders, BY_EXPECTED_END, -np.inf)
    planner.tally.has_openings = True
    for index in range(len(machine.pools)):
        pool = machine.pools[index]
        has_room = machine.idle[NOW, index] or machine.room[NOW, machine.kinds[pool.kind].tree + pool.slot, CORES]
        if has_room or _has_possible_victim(state, index):
            _add_job_end(state, planner, state.clock.start, index)
        for position in range(pool.first_closure, pool.end_closure):
            closure = machine.closures[machine.pool_closures[position]]
            ends_in_window = state.clock.start < closure.end <= state.clock.now + state.settings.backfill_window
            if ends_in_window and closure.is_reservation and closure.known_from <= state.clock.now:
                _add_other_end(state, planner, closure.end, index)


@compiled
def _has_possible_victim(state: State, pool: int) -> bool:
    piece = state.machine.first_on_node[pool] if state.settings.preempts else NONE
    while piece != NONE and not state.running.runs[state.machine.pieces[piece].run].victim_node:
        piece = state.machine.pieces[piece].next_on_node
    return piece != NONE


@compiled
def _add_job_end(state: State, planner: Planner, time: float, pool: int) -> None:
    opening = planner.job_ends[planner.tally.job_ends]
    planner.tally.job_ends += 1
    _fill(state.machine, opening, time, pool)


@compiled
def _fill(machine: Machine, opening: Opening, time: float, pool: int) -> None:
    opening.time = time
    opening.pool = pool
    opening.longest = np.inf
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
def forget_bookings(machine: Machine, planner: Planner) -> None:
    for index in range(planner.tally.bookings):
        pool = planner.bookings[index].pool
        planner.first_bookings[pool] = NONE
        machine.pools[pool].booked_from = np.inf
    tally = planner.tally
    tally.bookings = tally.job_ends = tally.other_ends = tally.first_job_end = tally.first_other_end = 0
    tally.has_openings = False


@compiled
def note_start(state: State, planner: Planner, index: int) -> None:
    """Tell the planner of a run that this pass has started."""
    run = state.running.runs[index]
    piece = run.piece if planner.tally.has_openings else NONE
    while piece != NONE:
        _add_other_end(state, planner, run.expected_end, state.machine.pieces[piece].pool)
        piece = state.machine.pieces[piece].next


@compiled
def book(state: State, planner: Planner, entry: int) -> None:
    """Book nodes for the entry's job from the first time in the window at which it is found to have room, if any."""
    machine = state.machine
    tally = planner.tally
    request = state.work.requests[state.work.entries[entry].job]
    family = family_of(state, entry)
    earliest = powered_from(state, entry, state.clock.start) if state.settings.has_budget else state.clock.start
    scratch_view = len(machine.busy) - 1
    begin_search(machine, scratch_view, family_number(state, entry), request.memory, request.limit, state.clock.start)
    set_pace(state, family)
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
    if state.clock.start < earliest <= horizon:
        machine.search.start = earliest
        job_end, other_end = _pass_openings(state, planner, family, job_end, other_end)
        is_chosen = _choose_anew(state, planner, family)
    while not is_chosen and earliest <= horizon:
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
        batch_end = _end_of_batch(state, family, time) if is_chosen else time
        if batch_end > horizon:
            is_chosen = False
            break
        if batch_end > time:
            machine.search.start = batch_end
            job_end, other_end = _pass_openings(state, planner, family, job_end, other_end)
            is_chosen = _choose_anew(state, planner, family)
    # Dropping takes a look at each opening, so it waits until some are useless.
    if tally.useless >= _USELESS_AT_A_TIME:
        tally.useless = 0
        tally.first_job_end = _drop_useless(planner.job_ends, tally.first_job_end, job_end)
        tally.first_other_end = _drop_useless(planner.other_ends, tally.first_other_end, other_end)
    if is_chosen:
        _book_chosen(state, planner)
        if state.settings.has_budget:
            claim_power(state, entry, machine.search.start)
    for position in range(tally.candidates):
        planner.offers[planner.candidates[position]] = 0
    tally.candidates = tally.offered = 0


@compiled
def _pass_openings(state: State, planner: Planner, family: Family, job_end: int, other_end: int) -> tuple[int, int]:
    """Mark the nodes of the openings up to the search's start for another look. Return the positions after those."""
    machine = state.machine
    while _job_end_at(state, planner, job_end) <= machine.search.start:
        if _may_suit(machine, family, planner.job_ends[job_end]):
            planner.offers[planner.job_ends[job_end].pool] = _TO_LOOK_AT
        job_end += 1
    while other_end < planner.tally.other_ends and planner.other_ends[other_end].time <= machine.search.start:
        if _may_suit(machine, family, planner.other_ends[other_end]):
            planner.offers[planner.other_ends[other_end].pool] = _TO_LOOK_AT
        other_end += 1
    return job_end, other_end


@compiled
def _choose_anew(state: State, planner: Planner, family: Family) -> bool:
    """Look at the candidates and the marked nodes in order, until they hold the job. Return whether they do."""
    planner.tally.candidates = planner.tally.offered = 0
    offers = planner.offers
    is_chosen = False
    for pool in range(len(offers)):
        if offers[pool]:
            offers[pool] = 0
            if not is_chosen and _is_open(state, planner, family, pool):
                _note_what_stays(state, family, pool)
                is_chosen = _add_offer(state, planner, family, pool) and _choose(state, planner, family)
    return is_chosen


@compiled
def _end_of_batch(state: State, family: Family, time: float) -> float:
    """Return the last end in the batch of a job that is expected to end at this time, or the time if there is none.

    Slurm takes the jobs that are in the way off their nodes in batches, each of which reaches twice as far.
    """
    if time == state.clock.start or _last_end_by(state, family, time) != time:
        return time
    orders = state.running.orders
    node = first_above(orders, BY_EXPECTED_END, -np.inf)
    while not _must_end(state, family, orders.nodes[node].item):
        node = neighbour(orders, node, True)
    origin = (np.floor(orders.nodes[node].order / _FIRST_BATCH_S) + 1) * _FIRST_BATCH_S
    reach = _FIRST_BATCH_S
    while origin + reach < time:
        reach *= 2
    return _last_end_by(state, family, origin + reach)


@compiled
def _last_end_by(state: State, family: Family, time: float) -> float:
    """Return the last expected end up to this time among the jobs that the family must wait for."""
    orders = state.running.orders
    node = last_up_to(orders, BY_EXPECTED_END, time)
    while node and not _must_end(state, family, orders.nodes[node].item):
        node = neighbour(orders, node, False)
    return orders.nodes[node].order if node else -np.inf


@compiled
def _must_end(state: State, family: Family, index: int) -> bool:
    run = state.running.runs[index]
    return is_in_the_way(state.machine, family, run) and not eviction_of(state, family, run)


@compiled
def _may_suit(machine: Machine, family: Family, opening: Opening) -> bool:
    """Return False if a glance shows that the opening is of no use to the searching job."""
    has_enough = (
        opening.free_cores >= family.least_offer and opening.free_memory >= family.least_offer * machine.search.memory
    )
    return has_enough and machine.search.limit <= opening.longest and machine.allowed_zones[family.choice, opening.zone]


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
    booked_from = _next_booking(planner, pool, opening.time)
    if booked_from <= opening.time:
        # It is of no use to any later job either.
        opening.free_cores = 0
        planner.tally.useless += 1
        return False
    kind = machine.pools[pool].kind
    # The extra second keeps rounding from deciding.
    opening.longest = (booked_from - opening.time + 1) * machine.kinds[kind].speed
    if booked_from < _end_on(state, pool) or not admits(state, family, pool):
        return False
    view = machine.search.in_view
    _note_what_stays(state, family, pool)
    # Where jobs may be preempted, another family could find more.
    if not _has_possible_victim(state, pool):
        opening.free_cores = machine.capacity[kind, CORES] - machine.used[view, 0, CORES]
        opening.free_memory = machine.capacity[kind, MEMORY] - machine.used[view, 0, MEMORY]
    return _add_offer(state, planner, family, pool)


@compiled
def _add_offer(state: State, planner: Planner, family: Family, pool: int) -> bool:
    """Note what the node can give beside what was last noted to stay. Return whether that is anything."""
    machine = state.machine
    cores = cores_offered(state, family, machine.pools[pool].kind, machine.search.in_view, 0)
    if not cores:
        return False
    tally = planner.tally
    if not planner.offers[pool]:
        position = tally.candidates
        tally.candidates += 1
        while position and planner.candidates[position - 1] > pool:
            planner.candidates[position] = planner.candidates[position - 1]
            position -= 1
        planner.candidates[position] = pool
    tally.offered += cores - planner.offers[pool]
    planner.offers[pool] = cores
    return True


@compiled
def _is_open(state: State, planner: Planner, family: Family, pool: int) -> bool:
    """Return whether the job may use the node, and would meet no booking there, from the search's start on."""
    booked_from = _next_booking(planner, pool, state.machine.search.start)
    return booked_from >= _end_on(state, pool) and admits(state, family, pool)


@compiled
def _next_booking(planner: Planner, pool: int, time: float) -> float:
    """Return the start of the node's first booking that ends after this time, or infinity."""
    first = np.inf
    index = planner.first_bookings[pool]
    while index != NONE:
        booking = planner.bookings[index]
        if time < booking.end:
            first = min(first, booking.start)
        index = booking.next
    return first


@compiled
def _end_on(state: State, pool: int) -> float:
    search = state.machine.search
    return search.start + search.limit / (search.pace or state.machine.kinds[state.machine.pools[pool].kind].speed)


@compiled
def _note_what_stays(state: State, family: Family, pool: int) -> None:
    """Write into place 0 of the scratch view what the family cannot have of the node at the search's start."""
    machine = state.machine
    used = machine.used
    view = machine.search.in_view
    for resource in range(used.shape[2]):
        used[view, 0, resource] = 0
    index = machine.first_on_node[pool]
    while index != NONE:
        run = state.running.runs[machine.pieces[index].run]
        is_suspended = not run.end_node
        eviction = eviction_of(state, family, run) if run.victim_node else 0
        if is_suspended or (run.expected_end > machine.search.start and (eviction == 0 or eviction == SUSPENDED)):
            for resource in range(CORES + 1 if is_suspended or eviction else CORES, used.shape[2]):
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
            tally.offered -= planner.offers[pool]
            planner.offers[pool] = 0
    tally.candidates = kept
    on_one_node = family.nodes == 1
    for site in range(1 if on_one_node else state.settings.sites):
        withdraw_offers(machine.search)
        for position in range(kept):
            pool = planner.candidates[position]
            is_there = on_one_node or machine.kinds[machine.pools[pool].kind].site == site
            if is_there and offer(machine, family, pool, NONE, planner.offers[pool]):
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
        booking.next = planner.first_bookings[pool]
        planner.first_bookings[pool] = planner.tally.bookings
        planner.tally.bookings += 1
        machine.pools[pool].booked_from = min(machine.pools[pool].booked_from, booking.start)
        if booking.end <= state.clock.now + state.settings.backfill_window:
            _add_other_end(state, planner, booking.end, pool)
