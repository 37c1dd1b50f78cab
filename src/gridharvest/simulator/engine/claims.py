"""When a waiting job will have power, and its claim on that power, which is to watts what a reservation is to nodes."""

import numpy as np

from gridharvest.simulator.engine.attempts import BY_EXPECTED_END
from gridharvest.simulator.engine.budget_state import LEAST, PAUSED
from gridharvest.simulator.engine.compiling import compiled
from gridharvest.simulator.engine.placement import place
from gridharvest.simulator.engine.promises import basis_for, floor_w, has_room, kind_of, latest_end, most_done_to
from gridharvest.simulator.engine.queue import family_of
from gridharvest.simulator.engine.state import EMPTY, State
from gridharvest.simulator.engine.tables import NONE
from gridharvest.simulator.engine.trees import first_above, neighbour


@compiled
def powered_from(state: State, entry: int, earliest: float) -> float:
    """Return the first time from `earliest` on at which the promises and claims leave power for the entry's job."""
    budget = state.budget
    limit_s = _lay_out(state, entry)
    start = earliest
    for position in range(budget.governor.window, len(budget.windows) if limit_s else 0):
        window = budget.windows[position]
        if window.end <= start:
            continue
        if window.known_from > state.clock.now or _end_from(state, entry, start, limit_s) <= window.start:
            break
        room_from = _room_from(state, position, entry, start)
        if room_from > window.start:
            start = max(start, room_from)
    return start


@compiled
def claim_power(state: State, entry: int, start: float) -> None:
    """For this pass, keep power for the entry's job from `start` on, in the windows in which no job has a claim yet."""
    budget = state.budget
    limit_s = _lay_out(state, entry)
    end = _end_from(state, entry, start, limit_s) if limit_s else -np.inf
    for position in range(budget.governor.window, len(budget.windows)):
        window = budget.windows[position]
        if window.start >= end:
            break
        if window.end <= start or window.claimed_in == state.queue.passing.number:
            continue
        window.claimed_in = state.queue.passing.number
        window.claimed_from = max(start, window.start)
        window.claimed_w = floor_w(state, window, LEAST, entry, state.machine.plan_size, NONE)
        node = first_above(state.running.orders, BY_EXPECTED_END, window.start)
        while node and state.running.orders.nodes[node].order <= start:
            window.claimed_w -= _freed_w(state, position, LEAST, node)
            node = neighbour(state.running.orders, node, True)


@compiled
def _lay_out(state: State, entry: int) -> float:
    """Link the pieces that the job would take of the empty machine, from `Machine.plan_size` on.

    Return its time limit in seconds on those, or 0 if there are none.
    """
    machine = state.machine
    if not place(state, EMPTY, entry, -np.inf):
        return 0.0
    missing = family_of(state, entry).cores
    speed = np.inf
    end = machine.plan_size + machine.search.pieces
    for index in range(machine.plan_size, end):
        piece = machine.pieces[index]
        piece.next = index + 1 if index + 1 < end else NONE
        piece.nodes = max(piece.nodes, 1)
        piece.slot = NONE
        piece.cores = min(piece.cores, missing)
        missing -= piece.cores
        speed = min(speed, machine.kinds[kind_of(state, piece)].speed)
    return state.work.requests[state.work.entries[entry].job].limit / speed


@compiled
def _end_from(state: State, entry: int, start: float, limit_s: float) -> float:
    return latest_end(state, entry, state.machine.plan_size, start + state.budget.governor.lead_s, limit_s)


@compiled
def _room_from(state: State, position: int, entry: int, start: float) -> float:
    """Return the first time in the window at which enough jobs are expected to have ended, or else its end."""
    window = state.budget.windows[position]
    orders = state.running.orders
    basis = basis_for(window, start) if most_done_to(state, entry) >= PAUSED else LEAST
    wanted_w = floor_w(state, window, basis, entry, state.machine.plan_size, NONE)
    promised_w = state.budget.promised[position, basis]
    if window.claimed_in == state.queue.passing.number:
        promised_w += max(window.claimed_w, 0.0)
    time = window.start
    node = first_above(orders, BY_EXPECTED_END, time)
    while not has_room(state, window, entry, promised_w, wanted_w):
        if not node or orders.nodes[node].order >= window.end:
            return window.end
        time = orders.nodes[node].order
        promised_w -= _freed_w(state, position, basis, node)
        node = neighbour(orders, node, True)
    return time


@compiled
def _freed_w(state: State, position: int, basis: int, node: int) -> float:
    """Return the floor of the run that has this node in the tree of expected ends."""
    index = state.running.orders.nodes[node].item
    run = state.running.runs[index]
    return floor_w(state, state.budget.windows[position], basis, run.entry, run.piece, index)
