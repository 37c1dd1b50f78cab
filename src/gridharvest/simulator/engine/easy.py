"""EASY backfill: in each line, the first job that finds no room gets a reservation, which no later job may delay."""

import numpy as np

from gridharvest.simulator.engine.attempts import BY_EXPECTED_END, start_job
from gridharvest.simulator.engine.claims import claim_power, powered_from
from gridharvest.simulator.engine.compiling import compiled
from gridharvest.simulator.engine.demand_response import time_lost
from gridharvest.simulator.engine.heaps import HeapRow, precedes
from gridharvest.simulator.engine.nodes import PLAN, shift, within_capacity
from gridharvest.simulator.engine.placement import family_number, has_open_nodes, place, place_request
from gridharvest.simulator.engine.promises import time_at_risk
from gridharvest.simulator.engine.queue import (
    bar,
    begin_pass,
    clear,
    copy,
    family_of,
    find_first,
    longest_with_more_nodes,
    may_come_first,
    refuse,
    refuse_for_want_of_room,
)
from gridharvest.simulator.engine.state import FOREVER, NOW, Family, Line, State
from gridharvest.simulator.engine.tables import NONE
from gridharvest.simulator.engine.trees import first_above, last_up_to, neighbour


@compiled
def start_with_easy_backfill(state: State) -> None:
    """Go once through the waiting jobs in order of priority, and start those that may."""
    clock = state.clock
    queue = state.queue
    begin_pass(queue)
    queue.last.rank = queue.last.item = NONE
    while _any_has_enough_cores(state):
        entry = _next_to_try(state)
        if entry == NONE:
            return
        line = queue.lines[family_of(state, entry).line]
        if state.machine.search.cleared == entry:
            start_job(state, entry, clock.start, 0.0)
        elif place(state, NOW, entry, clock.start):
            if queue.passing.heads and not _may_take_plan(state, entry, _was_passed(state, queue.best)):
                continue
            start_job(state, entry, clock.start, 0.0)
        elif _was_passed(state, queue.best):
            bar(state, entry, longest_with_more_nodes(state, entry))
            continue
        elif has_open_nodes(state, entry):
            line.head = entry
            line.headed_in = queue.passing.number
            queue.heads[queue.passing.heads] = family_of(state, entry).line
            queue.passing.heads += 1
            if state.settings.has_budget:
                _reserve_with_power(state, line)
        else:
            # Its nodes are closed, so it gets no reservation and holds nobody up.
            refuse_for_want_of_room(state, entry)
            continue
        state.machine.search.cleared = NONE
        copy(queue.best, queue.last)
        queue.passing.round += 1


@compiled
def _any_has_enough_cores(state: State) -> bool:
    queue = state.queue
    for position in range(queue.passing.active):
        if within_capacity(state, NOW, queue.families[queue.active[position]].cores):
            return True
    return False


@compiled
def _was_passed(state: State, row: HeapRow) -> bool:
    """Return whether the pass is already beyond this entry."""
    return precedes(row.rank, row.key, row.turn, state.queue.last) or row.item == state.queue.last.item


@compiled
def _next_to_try(state: State) -> int:
    """Return the first entry that either is in a line with no head or can start as a backfill; or NONE."""
    queue = state.queue
    clear(queue.best)
    for position in range(queue.passing.active):
        index = queue.active[position]
        family = queue.families[index]
        has_head = queue.lines[family.line].headed_in == queue.passing.number
        if has_head and not within_capacity(state, NOW, family.cores):
            continue
        longest = _longest_by_cores(state, family) if has_head else FOREVER
        while may_come_first(queue, index, longest) and find_first(state, index, longest):
            entry = queue.found.item
            if has_head and not place(state, NOW, entry, state.clock.start):
                refuse_for_want_of_room(state, entry)
            elif not has_head or _may_take_plan(state, entry, _was_passed(state, queue.found)):
                copy(queue.found, queue.best)
                break
    return queue.best.item


@compiled
def _longest_by_cores(state: State, family: Family) -> float:
    """Return a limit above which the family's jobs would leave their line's head too few cores."""
    line = state.queue.lines[family.line]
    if line.reserved_in != state.queue.passing.number:
        return FOREVER
    if family.cores <= _spare_cores(state, line):
        return FOREVER
    return min(line.window * state.settings.fastest, FOREVER)


@compiled
def _spare_cores(state: State, line: Line) -> int:
    """Return the cores that the line's head would leave free in the line's view."""
    usable = state.clock.usable
    return usable - state.machine.busy[line.future] - min(family_of(state, line.head).cores, usable)


@compiled
def _may_take_plan(state: State, entry: int, was_passed: bool) -> bool:
    """Return whether the entry may start on the plan just made for it. If not, bar it and those that wait behind it."""
    queue = state.queue
    search = state.machine.search
    request = state.work.requests[state.work.entries[entry].job]
    low_memory = search.low_memory
    high_memory = search.high_memory
    # Then all that have such memory and outlast the same heads would be placed alike, and do the same harm.
    speaks_for_others = not (search.timed or len(state.machine.paces) > 1 or state.settings.has_budget)
    low_limit = search.low_limit
    for position in range(queue.passing.heads):
        line = queue.lines[queue.heads[position]]
        if line.reserved_in != queue.passing.number:
            _reserve(state, line)
    is_harmful = _delays_a_head(state, entry)
    if not (is_harmful or was_passed):
        search.cleared = entry
        return True

    longest = max(low_limit, longest_with_more_nodes(state, entry))
    for position in range(queue.passing.heads):
        within = _longest_within(state, queue.lines[queue.heads[position]], entry)
        if within < request.limit:
            longest = max(longest, within)
    bar(state, entry, longest)
    if speaks_for_others and is_harmful:
        family = family_number(state, entry)
        least = max(low_memory + 1, queue.shelves.nodes[queue.shelves.roots[family]].least_memory)
        if least < request.memory:
            place_request(state, NOW, family, least, request.limit, state.clock.start)
            low_memory = low_memory if _delays_a_head(state, entry) else request.memory - 1
        refuse(queue, queue.families[family], low_memory, high_memory, longest, queue.passing.round)
    return False


@compiled
def _longest_within(state: State, line: Line, entry: int) -> float:
    """Return the longest limit that would end on the plan's nodes before the line's reservation."""
    request = state.work.requests[state.work.entries[entry].job]
    speed = state.machine.search.speed
    lost = 0.0
    if request.sensitivity:
        lost = time_lost(state.machine, PLAN, request.sensitivity, state.clock.start, request.limit / speed, np.inf)
    if state.settings.has_budget:
        lost += time_at_risk(state, entry, PLAN, state.clock.start, request.limit / speed)
    if not lost:
        return line.window * speed
    return line.window * speed / (1 + lost * speed / request.limit)


@compiled
def _delays_a_head(state: State, entry: int) -> bool:
    queue = state.queue
    limit = state.work.requests[state.work.entries[entry].job].limit
    for position in range(queue.passing.heads):
        line = queue.lines[queue.heads[position]]
        if limit > _longest_within(state, line, entry):
            shift(state.machine, line.future, PLAN, 1, 1)
            has_room = place(state, line.future, line.head, state.clock.start)
            shift(state.machine, line.future, PLAN, -1, -1)
            if not has_room:
                return True
    return False


@compiled
def _reserve(state: State, line: Line) -> None:
    """Move the line's view to its shadow time: the first expected end at which the head has room.

    The view stays where the last reservation left it, so it seldom has far to go.
    """
    orders = state.running.orders
    start = state.clock.start
    line.reserved_in = state.queue.passing.number
    may_be_earlier = True
    while not place(state, line.future, line.head, start):
        may_be_earlier = False
        node = first_above(orders, BY_EXPECTED_END, line.shadow)
        if not node:
            # Only suspended jobs are in its way, and nobody knows for how long.
            line.window = np.inf
            return
        line.shadow = orders.nodes[node].order
        _shift_ending_together(state, line, node, -1)

    node = last_up_to(orders, BY_EXPECTED_END, line.shadow) if may_be_earlier else 0
    while node:
        line.shadow = orders.nodes[node].order
        if family_of(state, state.running.runs[orders.nodes[node].item].entry).cores > _spare_cores(state, line):
            break
        earlier = _shift_ending_together(state, line, node, 1)
        if not place(state, line.future, line.head, start):
            _shift_ending_together(state, line, first_above(orders, BY_EXPECTED_END, _order_of(state, earlier)), -1)
            break
        node = earlier
        line.shadow = _order_of(state, earlier)
    line.window = line.shadow - start


@compiled
def _reserve_with_power(state: State, line: Line) -> None:
    """Reserve for the line's head from when it has both nodes and power, and claim that power."""
    orders = state.running.orders
    # The last reservation may have been from the end of a window, and not of a job.
    line.shadow = _order_of(state, last_up_to(orders, BY_EXPECTED_END, line.shadow))
    _reserve(state, line)
    if line.window == np.inf:
        return
    start = powered_from(state, line.head, max(line.shadow, state.clock.start))
    claim_power(state, line.head, start)
    node = first_above(orders, BY_EXPECTED_END, line.shadow)
    while node and orders.nodes[node].order <= start:
        line.shadow = orders.nodes[node].order
        node = _shift_ending_together(state, line, node, -1)
    line.shadow = start
    line.window = start - state.clock.start


@compiled
def _order_of(state: State, node: int) -> float:
    return state.running.orders.nodes[node].order if node else -np.inf


@compiled
def _shift_ending_together(state: State, line: Line, node: int, sign: int) -> int:
    """Take the jobs that are expected to end at the shadow time out of the view (-1), or put them in (1).

    `node` is the first of them on the way, which is forwards for taking out. Return the node beyond them.
    """
    orders = state.running.orders
    while node and orders.nodes[node].order == line.shadow:
        shift(state.machine, line.future, state.running.runs[orders.nodes[node].item].piece, sign, sign)
        node = neighbour(orders, node, sign < 0)
    return node
