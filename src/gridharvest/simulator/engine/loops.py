"""What Python calls: one loop for each backfill rule, and single steps for policies written in Python.

A loop simulates up to so many instants, and returns OVER, PAUSED or NEEDS_ROOM. Each is compiled when first used.
"""

from gridharvest.simulator.engine.attempts import end_attempt, start_job
from gridharvest.simulator.engine.caps import holds
from gridharvest.simulator.engine.compiling import entry_point
from gridharvest.simulator.engine.conservative import Profiles, note_news, start_with_bookings
from gridharvest.simulator.engine.easy import start_with_easy_backfill
from gridharvest.simulator.engine.events import NEEDS_ROOM, OVER, PAUSED, advance, needs_room
from gridharvest.simulator.engine.in_order import start_in_order
from gridharvest.simulator.engine.node_bookings import Planner
from gridharvest.simulator.engine.periodic import make_due_passes
from gridharvest.simulator.engine.placement import place
from gridharvest.simulator.engine.priority import key_of
from gridharvest.simulator.engine.references import by_reference, pinned_in
from gridharvest.simulator.engine.state import EASY, EMPTY, NOW, State
from gridharvest.simulator.engine.tables import NONE, Array

ADVANCE, CHECK, CHECK_EMPTY, START, KEY, EVICT = range(6)
"""What `step` can do."""
NO_ROOM, HELD = -1, -2


@entry_point
def run_easy(tables: State, instants: int) -> int:
    """Simulate under EASY backfill, or under a rule that books nothing."""
    state = by_reference(tables)
    backfills = state.settings.backfill == EASY
    for _ in range(instants):
        if needs_room(state):
            return NEEDS_ROOM
        if not advance(state):
            return OVER
        if state.clock.waiting and (state.settings.preempts or not backfills):
            start_in_order(state, backfills)
        if state.clock.waiting and backfills:
            start_with_easy_backfill(state)
    return PAUSED


@entry_point
def run_conservative(tables: State, instants: int, profile_tables: Profiles) -> int:
    state = by_reference(tables)
    profiles = by_reference(profile_tables)
    for _ in range(instants):
        if needs_room(state):
            return NEEDS_ROOM
        if not advance(state):
            return OVER
        if state.settings.preempts:
            start_in_order(state, True)
        start_with_bookings(state, profiles, note_news(state, profiles) | state.clock.timeline_moved)
    return PAUSED


@entry_point
def run_periodic(tables: State, instants: int, planner_tables: Planner) -> int:
    state = by_reference(tables)
    planner = by_reference(planner_tables)
    for _ in range(instants):
        if needs_room(state):
            return NEEDS_ROOM
        if not advance(state):
            return OVER
        make_due_passes(state, planner)
    return PAUSED


@entry_point
def pin(tables: State, space: Array) -> int:
    """Return an address that stands for the state in calls of `step`."""
    return pinned_in(tables, space)


@entry_point
def step(state: State, action: int, index: int, option: int) -> float:
    """Do one thing for a policy in Python.

    ADVANCE goes on until jobs wait, and returns as a loop does. EVICT puts the run `index` into the stage `option`.
    The others take an entry. KEY returns its key. CHECK, CHECK_EMPTY and START try it on the node type `option`, or on
    any for NONE, and return HELD, NO_ROOM or else a number that is not negative.
    """
    if action == ADVANCE:
        while not needs_room(state):
            if not advance(state):
                return OVER
            if state.clock.waiting:
                return PAUSED
        return NEEDS_ROOM
    if action == EVICT:
        end_attempt(state, index, option)
        return 0
    entry = state.work.entries[index]
    if not entry.node:
        return NO_ROOM
    if action == KEY:
        return key_of(state, state.queue.classes[entry.request_class], state.queue.members.nodes[entry.node].key)
    if holds(state, entry.request_class, state.work.requests[entry.job].memory) != NONE:
        return HELD
    state.machine.search.only_kind = option
    has_room = place(state, EMPTY if action == CHECK_EMPTY else NOW, index, state.clock.start)
    state.machine.search.only_kind = NONE
    if not has_room:
        return NO_ROOM
    return start_job(state, index, state.clock.start, 0.0) if action == START else 0
