"""The power that is promised to running jobs in each capped window, and whether what is left suffices for another.

A job is promised its floor in every window that its time limit reaches into, so the cap holds however long it runs.
"""

import numpy as np

from gridharvest.simulator.engine.budget_state import (
    EVICTED,
    LAST_OF_ALL,
    LAST_STAYING,
    LAST_UNTOUCHED,
    LEAST,
    PAUSED,
    SLOWED,
    TOLERANCE_W,
    UNINTERRUPTED,
    UNTOUCHED,
    CapWindow,
    Fallback,
)
from gridharvest.simulator.engine.compiling import compiled
from gridharvest.simulator.engine.demand_response import time_lost
from gridharvest.simulator.engine.state import FOREVER, Piece, State
from gridharvest.simulator.engine.tables import NONE

_JUST_BELOW = 1 - 1e-9


@compiled
def family_index(state: State, entry: int) -> int:
    return state.queue.classes[state.work.entries[entry].first_class].family


@compiled
def kind_of(state: State, piece: Piece) -> int:
    return state.machine.pools[piece.pool].kind


@compiled
def place_of(state: State, piece: Piece) -> int:
    """Return the place in its kind's tree of the node that a piece shares."""
    return state.machine.kinds[kind_of(state, piece)].tree + piece.slot


@compiled
def fallback_of(state: State, window: CapWindow, piece: Piece) -> Fallback:
    return state.budget.fallbacks[window.first_fallback + kind_of(state, piece)]


@compiled
def most_done_to(state: State, entry: int) -> int:
    """Return the most that a cap may do to the entry's job."""
    measure = state.budget.consents[family_index(state, entry)].measure
    return SLOWED if measure == EVICTED and state.budget.was_evicted[state.work.entries[entry].job] else measure


@compiled
def pace_on(state: State, window: CapWindow, first_piece: int) -> float:
    """Return the share of its speed that a job keeps if it is slowed on these pieces."""
    pace = 1.0
    index = first_piece
    while index != NONE:
        pace = min(pace, fallback_of(state, window, state.machine.pieces[index]).pace)
        index = state.machine.pieces[index].next
    return pace


@compiled
def stretch_under(state: State, window: CapWindow, entry: int, first_piece: int, measure: int) -> float:
    """Return the seconds that a measure adds to each second of the job's work."""
    if measure == UNTOUCHED:
        return 0.0
    if measure == PAUSED:
        return FOREVER
    sensitivity: float = state.budget.sensitivities[state.work.entries[entry].job]
    return sensitivity * (1 / pace_on(state, window, first_piece) - 1)


@compiled
def time_at_risk(state: State, entry: int, first_piece: int, start: float, limit_s: float) -> float:
    """Return the most by which caps can put off the end of a time limit of so many seconds from `start`."""
    windows = state.budget.windows
    measure = most_done_to(state, entry)
    if measure == UNTOUCHED or not (state.settings.stretches_limits or measure == PAUSED):
        return 0.0
    lost = 0.0
    for position in range(state.budget.governor.window, len(windows)):
        window = windows[position]
        since = max(window.start, start)
        left = start + limit_s + lost - since
        if left <= 0:
            break
        stretch = stretch_under(state, window, entry, first_piece, measure)
        length = max(window.end - since, 0.0)
        lost += min(left * stretch, length - length / (1 + stretch))
    return lost


@compiled
def latest_end(state: State, entry: int, first_piece: int, start: float, limit_s: float) -> float:
    """Return the time by which a job that is dispatched for `start` is over, whatever windows do to it."""
    sensitivity = state.work.requests[state.work.entries[entry].job].sensitivity
    lost = time_lost(state.machine, first_piece, sensitivity, start, limit_s, np.inf) if sensitivity else 0.0
    return start + limit_s + lost + time_at_risk(state, entry, first_piece, start, limit_s)


@compiled
def piece_w(state: State, window: CapWindow, entry: int, piece: Piece, measure: int) -> float:
    """Return what a job's piece is expected to add to its nodes' idle draw under a measure."""
    if measure >= PAUSED:
        return 0.0
    speed = SLOWED if measure == SLOWED and fallback_of(state, window, piece).saves else UNTOUCHED
    watts: float = piece.cores * state.budget.core_w[family_index(state, entry), kind_of(state, piece), speed]
    return watts


@compiled
def _node_w(fallback: Fallback, is_untouched: bool, is_occupied: bool) -> float:
    """Return what an idle node draws above its rest, if a job keeps it at full speed, or at least keeps it on."""
    return is_untouched * fallback.saving_w + is_occupied * (fallback.rest_w - fallback.saving_w)


@compiled
def _outlasts(state: State, place: int, role: int, time: float) -> bool:
    run = state.budget.last_runs[place, role]
    return bool(run != NONE and state.running.runs[run].expected_end > time)


@compiled
def _keeper(basis: int) -> int:
    """Return the role of the run that keeps a shared node on."""
    return LAST_STAYING if basis == LEAST else LAST_OF_ALL


@compiled
def floor_w(state: State, window: CapWindow, basis: int, entry: int, first_piece: int, run: int) -> float:
    """Return a job's floor on these pieces. `basis` is LEAST or UNINTERRUPTED.

    A shared node counts for the running job that leaves it last. For a job that has no `run` yet, it counts if no
    other job is promised it.
    """
    measure = most_done_to(state, entry) if basis == LEAST else min(most_done_to(state, entry), SLOWED)
    last_runs = state.budget.last_runs
    watts = 0.0
    index = first_piece
    while index != NONE:
        piece = state.machine.pieces[index]
        fallback = fallback_of(state, window, piece)
        watts += piece_w(state, window, entry, piece, measure)
        is_untouched = measure == UNTOUCHED
        stays = measure != EVICTED
        place = place_of(state, piece)
        if piece.slot == NONE:
            watts += piece.nodes * _node_w(fallback, is_untouched, stays)
        elif run == NONE:
            is_untouched &= not _outlasts(state, place, LAST_UNTOUCHED, window.start)
            stays &= not _outlasts(state, place, _keeper(basis), window.start)
            watts += _node_w(fallback, is_untouched, stays)
        else:
            watts += _node_w(fallback, last_runs[place, LAST_UNTOUCHED] == run, last_runs[place, _keeper(basis)] == run)
        index = piece.next
    return watts


@compiled
def has_room(state: State, window: CapWindow, entry: int, promised_w: float, wanted_w: float) -> bool:
    """Return whether the window has so many watts left for the entry's job."""
    if wanted_w <= TOLERANCE_W or promised_w + wanted_w <= window.room_w + TOLERANCE_W:
        return True
    is_alone = promised_w <= TOLERANCE_W
    return is_alone and state.budget.consents[family_index(state, entry)].overdraws


@compiled
def basis_for(window: CapWindow, start: float) -> int:
    """Return the floors by which a start is judged for a job that may be interrupted: none starts just to stop."""
    return UNINTERRUPTED if start >= window.start else LEAST


@compiled
def power_suffices(state: State, entry: int, first_piece: int, speed: float, limit: float) -> bool:
    """Return whether each known window that the job may reach has power for it, if it is dispatched now.

    `limit` is at speed 1. If not, `Search.low_limit` is raised to the longest limit that might do better.
    """
    budget = state.budget
    governor = budget.governor
    clock = state.clock
    start = clock.start + (governor.lead_s if governor.is_open or clock.now < governor.awake_at else 0.0)
    end = latest_end(state, entry, first_piece, start, limit / speed)
    may_be_interrupted = most_done_to(state, entry) >= PAUSED
    for position in range(governor.window, len(budget.windows)):
        window = budget.windows[position]
        if window.start >= end or window.known_from > clock.now:
            break
        basis = basis_for(window, clock.now) if may_be_interrupted else LEAST
        wanted_w = floor_w(state, window, basis, entry, first_piece, NONE)
        lacking_from = np.inf
        if not has_room(state, window, entry, budget.promised[position, basis], wanted_w):
            lacking_from = window.start
        elif window.claimed_in == state.queue.passing.number and end > window.claimed_from:
            wanted_w = floor_w(state, window, LEAST, entry, first_piece, NONE)
            if not has_room(state, window, entry, budget.promised[position, LEAST] + window.claimed_w, wanted_w):
                lacking_from = window.claimed_from
        if lacking_from < np.inf:
            search = state.machine.search
            search.low_limit = max(search.low_limit, min((lacking_from - start) * speed, limit * _JUST_BELOW))
            return False
    return True


@compiled
def promise(state: State, index: int, sign: int) -> None:
    """Count a run's floor into the windows that it may reach (1), or out of them (-1)."""
    budget = state.budget
    run = state.running.runs[index]
    # The run comes and goes as one that holds no shared node, and those change hands apart from it.
    if sign < 0:
        _change_hands(state, index, sign)
    for position in range(budget.governor.window, len(budget.windows)):
        window = budget.windows[position]
        if window.start >= run.expected_end:
            break
        for basis in (LEAST, UNINTERRUPTED):
            watts = floor_w(state, window, basis, run.entry, run.piece, index)
            _add_promise(state, position, basis, run.expected_end, sign * watts)
    if sign > 0:
        _change_hands(state, index, sign)


@compiled
def _add_promise(state: State, position: int, basis: int, until: float, watts: float) -> None:
    window = state.budget.windows[position]
    state.budget.promised[position, basis] += watts
    if basis == LEAST and until <= window.claimed_from:
        window.claimed_w -= watts


@compiled
def _change_hands(state: State, index: int, sign: int) -> None:
    """Add the run's pieces to the lists of their shared nodes (1) or take them off (-1), and find the last runs."""
    pieces = state.machine.pieces
    own = state.running.runs[index].piece
    while own != NONE:
        piece = pieces[own]
        if piece.slot != NONE:
            place = place_of(state, piece)
            node = state.budget.shared[place]
            _promise_node(state, piece, -1)
            if sign > 0:
                piece.next_sharing = node.first_piece
                node.first_piece = own
                _offer_roles(state, place, index)
            else:
                _leave_node(state, place, own)
            _promise_node(state, piece, 1)
        own = piece.next


@compiled
def _leave_node(state: State, place: int, own: int) -> None:
    pieces = state.machine.pieces
    node = state.budget.shared[place]
    if node.first_piece == own:
        node.first_piece = pieces[own].next_sharing
    for role in range(LAST_OF_ALL + 1):
        state.budget.last_runs[place, role] = NONE
    other = node.first_piece
    while other != NONE:
        if pieces[other].next_sharing == own:
            pieces[other].next_sharing = pieces[own].next_sharing
        _offer_roles(state, place, pieces[other].run)
        other = pieces[other].next_sharing


@compiled
def _offer_roles(state: State, place: int, index: int) -> None:
    """Make the run a shared node's last one in each role that it has, if it ends later than the present one."""
    run = state.running.runs[index]
    first_role = LAST_STAYING
    if run.most_done == UNTOUCHED:
        first_role = LAST_UNTOUCHED
    elif run.most_done == EVICTED:
        first_role = LAST_OF_ALL
    for role in range(first_role, LAST_OF_ALL + 1):
        if not _outlasts(state, place, role, run.expected_end):
            state.budget.last_runs[place, role] = index


@compiled
def _promise_node(state: State, piece: Piece, sign: int) -> None:
    """Count the idle draw of the piece's shared node into the windows that its last runs may reach, or out."""
    budget = state.budget
    place = place_of(state, piece)
    for role in range(LAST_OF_ALL + 1):
        run = budget.last_runs[place, role]
        until = -np.inf if run == NONE else state.running.runs[run].expected_end
        for position in range(budget.governor.window, len(budget.windows)):
            window = budget.windows[position]
            if window.start >= until:
                break
            for basis in (LEAST, UNINTERRUPTED):
                watts = _node_w(fallback_of(state, window, piece), role == LAST_UNTOUCHED, role == _keeper(basis))
                _add_promise(state, position, basis, until, sign * watts)
