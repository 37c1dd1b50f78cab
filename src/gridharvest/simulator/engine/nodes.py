"""Keep count of what is free on the nodes, in each view of the machine, and of when they are closed."""

import numpy as np

from gridharvest.simulator.engine.compiling import compiled, inlined
from gridharvest.simulator.engine.demand_response import may_use_until
from gridharvest.simulator.engine.state import CLOSED, CORES, NOW, Family, Machine, Piece, Pool, State
from gridharvest.simulator.engine.tables import NONE

PLAN = 0
"""The first piece of the plan that the last search in the view NOW made."""


@compiled
def shift(machine: Machine, view: int, first_piece: int, cores: int, others: int) -> None:
    """Count a job's pieces into a view (1) or out of it (-1). A 0 leaves its cores, or its other resources, alone."""
    index = first_piece
    while index != NONE:
        piece = machine.pieces[index]
        machine.busy[view] += cores * piece.cores
        if piece.slot == NONE:
            _count_idle(machine, view, piece.pool, -cores * piece.nodes)
        else:
            _shift_on_node(machine, view, index, cores, others)
        index = piece.next


@compiled
def _count_idle(machine: Machine, view: int, pool: int, change: int) -> None:
    kind = machine.pools[pool].kind
    machine.idle[view, pool] += change
    machine.idle_of_kind[view, kind] += change
    machine.first_idle[view, kind] = min(machine.first_idle[view, kind], pool)


@compiled
def _shift_on_node(machine: Machine, view: int, index: int, cores: int, others: int) -> None:
    piece = machine.pieces[index]
    kind = machine.pools[piece.pool].kind
    tree = machine.kinds[kind].tree
    used = machine.used
    room = machine.room
    leaf = tree + piece.slot
    was_idle = used[view, leaf, CORES] == 0
    used[view, leaf, CORES] += cores * machine.held[index, CORES]
    is_idle = used[view, leaf, CORES] == 0
    if was_idle != is_idle:
        _count_idle(machine, view, piece.pool, -cores)
    partly_used = not is_idle and used[view, leaf, CORES] < machine.capacity[kind, CORES]
    for resource in range(used.shape[2]):
        if resource != CORES:
            used[view, leaf, resource] += others * machine.held[index, resource]
        free = machine.capacity[kind, resource] - used[view, leaf, resource] if partly_used else 0
        place = piece.slot
        while place and room[view, tree + place, resource] != free:
            room[view, tree + place, resource] = free
            free = max(free, room[view, tree + (place ^ 1), resource])
            place >>= 1


@compiled
def is_overfull(state: State, first_piece: int) -> bool:
    """Return whether the node of one of these pieces now holds more than it has. Each node must be a pool."""
    machine = state.machine
    index = first_piece
    while index != NONE:
        piece = machine.pieces[index]
        kind = machine.pools[piece.pool].kind
        leaf = machine.kinds[kind].tree + piece.slot
        for resource in range(machine.used.shape[2]):
            if machine.used[NOW, leaf, resource] > machine.capacity[kind, resource]:
                return True
        index = piece.next
    return False


@compiled
def within_capacity(state: State, view: int, cores: int) -> bool:
    """Return whether so many more cores may be busy. A job that is wider than the usable share runs alone."""
    return min(cores, state.clock.usable) <= state.clock.usable - state.machine.busy[view]


@compiled
def take_plan(state: State, run: int) -> int:
    """Give the run what the plan found, and return the first of its pieces."""
    machine = state.machine
    clock = state.clock
    first = clock.free_piece
    planned = PLAN
    while planned != NONE:
        index = clock.free_piece
        # A piece that was never used holds 0, and is followed by more of its kind.
        clock.free_piece = machine.pieces[index].next or index + 1
        clock.pieces_in_use += 1
        machine.pieces[index] = machine.pieces[planned]
        piece = machine.pieces[index]
        piece.run = run
        if piece.slot != NONE:
            for resource in range(machine.held.shape[1]):
                machine.held[index, resource] = machine.held[planned, resource]
            if state.settings.by_node:
                piece.next_on_node = machine.first_on_node[piece.pool]
                machine.first_on_node[piece.pool] = index
            elif _is_idle(machine, piece):
                machine.spare_counts[machine.pools[piece.pool].kind] -= 1
        planned = piece.next
        if planned != NONE:
            piece.next = clock.free_piece
    shift(machine, NOW, first, 1, 1)
    return first


@compiled
def discard_pieces(state: State, first_piece: int) -> None:
    """Return pieces that have left every view to the stock, and with them the slots of nodes that are now idle."""
    machine = state.machine
    index = first_piece
    while index != NONE:
        piece = machine.pieces[index]
        if state.settings.by_node:
            _unlink_from_node(machine, index)
        elif piece.slot != NONE and _is_idle(machine, piece):
            kind = machine.pools[piece.pool].kind
            machine.spare_slots[machine.kinds[kind].tree + machine.spare_counts[kind]] = piece.slot
            machine.spare_counts[kind] += 1
        following = piece.next
        piece.next = state.clock.free_piece
        state.clock.free_piece = index
        state.clock.pieces_in_use -= 1
        index = following


@compiled
def _is_idle(machine: Machine, piece: Piece) -> bool:
    return machine.used[NOW, machine.kinds[machine.pools[piece.pool].kind].tree + piece.slot, CORES] == 0


@compiled
def _unlink_from_node(machine: Machine, index: int) -> None:
    piece = machine.pieces[index]
    before = machine.first_on_node[piece.pool]
    if before == index:
        machine.first_on_node[piece.pool] = piece.next_on_node
        return
    while machine.pieces[before].next_on_node != index:
        before = machine.pieces[before].next_on_node
    machine.pieces[before].next_on_node = piece.next_on_node


@inlined
def open_until(state: State, family: Family, pool: Pool, start: float) -> float:
    """Return the time by which a job that starts at `start` must be expected to have left the pool."""
    group = state.machine.groups[pool.group]
    until = min(group.closes_at, may_use_until(family, group))
    if pool.first_closure < pool.end_closure or family.reservation != NONE:
        until = min(until, _next_closure(state, family, pool, start))
    return until


@compiled
def _next_closure(state: State, family: Family, pool: Pool, start: float) -> float:
    machine = state.machine
    clock = state.clock
    while pool.first_closure < pool.end_closure:
        if machine.closures[machine.pool_closures[pool.first_closure]].end > clock.now:
            break
        pool.first_closure += 1
    # A job keeps to its reservation until that is over, and is then like any other.
    reserved = family.reservation != NONE and start < machine.closures[family.reservation].end
    admitted = not reserved
    until = np.inf
    for place in range(pool.first_closure, pool.end_closure):
        index = machine.pool_closures[place]
        closure = machine.closures[index]
        if reserved and closure.is_reservation:
            admitted |= index == family.reservation and start >= closure.start
        # Nobody foresees the end of downtime.
        elif closure.known_from <= clock.now and closure.end > (start if closure.is_reservation else clock.start):
            until = min(until, closure.start)
    return until if admitted else CLOSED
