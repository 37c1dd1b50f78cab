"""Slurm's two passes: a main pass soon after each change, and now and then a backfill pass with bookings."""

import numpy as np

from gridharvest.simulator.engine.attempts import start_job
from gridharvest.simulator.engine.caps import holds
from gridharvest.simulator.engine.compiling import compiled
from gridharvest.simulator.engine.heaps import Heap, discard, pop, push
from gridharvest.simulator.engine.in_order import make_room, start_in_order
from gridharvest.simulator.engine.node_bookings import Planner, book, forget_bookings, note_start
from gridharvest.simulator.engine.nodes import PLAN
from gridharvest.simulator.engine.placement import place
from gridharvest.simulator.engine.priority import key_of
from gridharvest.simulator.engine.queue import (
    begin_pass,
    family_of,
    is_held_as_a_whole,
    is_refused,
    park_if_held,
    refuse_for_want_of_room,
)
from gridharvest.simulator.engine.state import NOW, WAITING, State
from gridharvest.simulator.engine.tables import NONE
from gridharvest.simulator.engine.trees import first_above, neighbour

_NO_ROOM, _ROOM_BY_PREEMPTION, _ROOM = range(3)


@compiled
def make_due_passes(state: State, planner: Planner) -> None:
    """Make the passes that are due. If anything has changed while jobs wait, see that one of each kind follows."""
    clock = state.clock
    settings = state.settings
    if clock.has_changed and clock.waiting and clock.main_pass_at == np.inf:
        clock.main_pass_at = max(clock.now + settings.main_pass_delay, clock.last_main_pass + settings.main_pass_gap)
    if clock.main_pass_at <= clock.now:
        clock.main_pass_at = np.inf
        clock.last_main_pass = clock.now
        start_in_order(state, False)
    if clock.has_changed and clock.waiting and clock.backfill_at == np.inf:
        interval = settings.backfill_interval
        clock.backfill_at = max(np.ceil(clock.now / interval) * interval, clock.now)
        if clock.backfill_at == clock.last_finish:
            clock.backfill_at += interval
    if clock.backfill_at <= clock.now:
        clock.backfill_at = np.inf
        is_over = False
        while not is_over:
            is_over = _backfill(state, planner)
            forget_bookings(state.machine, planner)


@compiled
def _backfill(state: State, planner: Planner) -> bool:
    """Start the jobs that meet no booking of an earlier one. Return False after a preemption, which voids the plans."""
    clock = state.clock
    begin_pass(state.queue)
    count = _line_up(state, planner) if state.settings.preempts or state.machine.busy[NOW] < clock.usable else 0
    unbooked = 0
    for position in range(count):
        entry = planner.line_up[position]
        # Bookings matter only to a later job that could start, so they are made as long as there is one.
        room = _room_for(state, entry) if _may_start(state, entry) else _NO_ROOM
        while room != _NO_ROOM and unbooked < position:
            earlier = planner.line_up[unbooked]
            unbooked += 1
            if _may_start(state, earlier):
                book(state, planner, earlier)
                if room == _ROOM_BY_PREEMPTION or state.settings.has_budget or _plan_meets_a_booking(state, entry):
                    room = _room_for(state, entry)
        if room == _ROOM:
            note_start(state, planner, start_job(state, entry, clock.start, 0.0))
            unbooked = position + 1
        elif room == _ROOM_BY_PREEMPTION and make_room(state, entry):
            start_job(state, entry, clock.start, 0.0)
            return False
    return True


@compiled
def _room_for(state: State, entry: int) -> int:
    """Return whether the entry's job could start now beside the bookings so far. With `_ROOM` it leaves a plan."""
    if is_refused(state, entry):
        return _NO_ROOM
    if place(state, NOW, entry, state.clock.start):
        return _ROOM
    without_victims = state.running.level_views[family_of(state, entry).level]
    if without_victims != NONE and place(state, without_victims, entry, state.clock.start):
        return _ROOM_BY_PREEMPTION
    refuse_for_want_of_room(state, entry)
    return _NO_ROOM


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
