"""Move the clock to the next instant at which something happens, and apply all that happens then."""

import numpy as np

from gridharvest.simulator.engine.attempts import end_attempt, evict_suspended, join_queue, resume_jobs, start_job
from gridharvest.simulator.engine.compiling import compiled
from gridharvest.simulator.engine.governor import keep_to_cap, pass_edges, see_out_windows
from gridharvest.simulator.engine.heaps import least_key, pop
from gridharvest.simulator.engine.placement import place
from gridharvest.simulator.engine.priority import change_priorities, end_periods, rank_associations
from gridharvest.simulator.engine.queue import reclassify, unpark
from gridharvest.simulator.engine.state import (
    CONSERVATIVE,
    DEPENDENT,
    EASE_CURFEW,
    EVICT,
    FINISHED,
    NOW,
    SET_CAP,
    SET_CLOSING,
    SET_SAVING,
    SET_STOPPING,
    SET_USABLE,
    SET_YIELD,
    TIMED_OUT,
    UNSUBMITTED,
    WAKE,
    Event,
    InitialRun,
    State,
)
from gridharvest.simulator.engine.tables import NONE

OVER, PAUSED, NEEDS_ROOM = range(3)
"""Why an entry point returns: the run is over, it has done its share, or a table must be enlarged first."""


@compiled
def needs_room(state: State) -> bool:
    """Return whether one more instant could overflow a table whose size is not known beforehand."""
    clock = state.clock
    settings = state.settings
    return (
        clock.attempts + 2 * settings.most_running > len(state.logs.attempts)
        or 2 * state.machine.plan_size + clock.pieces_in_use + settings.most_pieces > len(state.machine.pieces)
        or (settings.logs_placements and clock.placements + 2 * settings.most_pieces > len(state.logs.placements))
        or state.budget.governor.savings + settings.most_savings > len(state.budget.savings)
    )


@compiled
def advance(state: State) -> bool:
    """Go to the next instant and apply its events. Return False if there is none."""
    clock = state.clock
    if state.settings.has_budget:
        # The jobs of the last instant have all started by now, and the claims of its pass are void.
        keep_to_cap(state)
        state.queue.passing.number += 1
    next_change = _next_change(state)
    next_pass = min(clock.backfill_at, clock.main_pass_at)
    now = min(next_change, next_pass)
    if now == np.inf or clock.settled == len(state.work.requests):
        see_out_windows(state)
        return False
    clock.has_changed = next_change == now
    clock.now = now
    clock.start = now + state.settings.dispatch_delay
    if clock.wake <= now:
        clock.wake = np.inf
    if state.shares.sharing.next_tick <= now:
        end_periods(state, now)
    # A pass that was due finds the jobs that end at its instant still on their nodes. They leave in a second round.
    if now != next_pass:
        _finish_jobs(state)
    _apply_timeline(state)
    if state.budget.governor.next_edge <= now:
        clock.timeline_moved = True
        pass_edges(state)
    if not clock.begun:
        clock.begun = True
        for index in range(len(state.work.initial_runs)):
            _carry_over(state, state.work.initial_runs[index])
    if clock.suspended:
        resume_jobs(state)
    _admit_arrivals(state)
    while least_key(state.queue.lapses) <= now:
        reclassify(state, state.queue.lapses.rows[1].item)
    if not state.shares.sharing.ranked and (clock.waiting or state.settings.backfill == CONSERVATIVE):
        rank_associations(state)
    return True


@compiled
def _next_change(state: State) -> float:
    clock = state.clock
    if not clock.begun:
        return state.settings.begins_at
    time = min(
        clock.next_ready,
        least_key(state.work.releases),
        least_key(state.running.ends),
        least_key(state.queue.lapses),
        state.timeline[clock.next_event].time,
        clock.wake,
        state.budget.governor.next_edge,
    )
    if state.budget.governor.settled_at > clock.now:
        time = min(time, state.budget.governor.settled_at)
    # A job that could not start on the idle machine cannot do so with a new priority either.
    if clock.waiting and state.machine.busy[NOW]:
        return min(time, state.shares.sharing.next_tick)
    return time


@compiled
def _finish_jobs(state: State) -> None:
    ends = state.running.ends
    while least_key(ends) <= state.clock.now:
        index = ends.rows[1].item
        state.clock.last_finish = state.clock.now
        end_attempt(state, index, TIMED_OUT if state.running.runs[index].times_out else FINISHED)


@compiled
def _apply_timeline(state: State) -> None:
    clock = state.clock
    clock.timeline_moved = False
    while state.timeline[clock.next_event].time <= clock.now:
        event = state.timeline[clock.next_event]
        clock.next_event += 1
        clock.timeline_moved = True
        if event.kind == SET_CLOSING:
            state.machine.groups[event.target].closes_at = event.value
        elif event.kind == SET_USABLE:
            clock.usable = int(event.value)
        elif event.kind == SET_CAP:
            _switch_cap(state, event)
        elif event.kind == EVICT:
            _clear_nodes(state, event.target, int(event.value))
        elif event.kind == SET_STOPPING:
            state.machine.groups[event.target].stops_at = event.value
        elif event.kind == SET_SAVING:
            state.machine.groups[event.target].saves_at = event.value
        elif event.kind == SET_YIELD:
            state.queue.passing.yield_s = event.value
        elif event.kind == EASE_CURFEW:
            _ease_curfew(state, event)
        elif event.kind != WAKE:
            change_priorities(state, event)


@compiled
def _switch_cap(state: State, event: Event) -> None:
    cap = state.caps.caps[event.target]
    cap.in_force = event.value > 0
    for counter in range(cap.first_counter, cap.end_counter):
        unpark(state, counter)


@compiled
def _ease_curfew(state: State, event: Event) -> None:
    entry = state.work.entries[event.target]
    easing = state.queue.easings[int(event.value)]
    entry.first_class = easing.first_class
    entry.like = easing.like
    if entry.node:
        reclassify(state, event.target)


@compiled
def _clear_nodes(state: State, closure: int, stage: int) -> None:
    """Requeue or cancel every job that is on the closure's nodes and is not done."""
    running = state.running
    count = 0
    for row in range(1, running.ends.rows[0].turn + 1):
        if running.ends.rows[row].key > state.clock.now and _is_on(state, running.ends.rows[row].item, closure):
            running.victims[count] = running.ends.rows[row].item
            count += 1
    for position in range(count):
        end_attempt(state, running.victims[position], stage)
    for position in range(state.clock.suspended - 1, -1, -1):
        if _is_on(state, running.suspended[position], closure):
            evict_suspended(state, position, stage)


@compiled
def _is_on(state: State, run: int, closure: int) -> bool:
    machine = state.machine
    piece = state.running.runs[run].piece
    while piece != NONE:
        pool = machine.pools[machine.pieces[piece].pool]
        for position in range(pool.first_closure, pool.end_closure):
            if machine.pool_closures[position] == closure:
                return True
        piece = machine.pieces[piece].next
    return False


@compiled
def _carry_over(state: State, initial: InitialRun) -> None:
    """Put a job that was already running on its own nodes, or else on any. If none have room, it will wait."""
    pools = state.machine.pools
    request = state.work.requests[initial.job]
    found = False
    if initial.first_host < initial.end_host:
        for index in range(len(pools)):
            pools[index].pinned_out = True
        for position in range(initial.first_host, initial.end_host):
            pools[state.work.initial_hosts[position]].pinned_out = False
        found = place(state, NOW, request.first_entry, -np.inf)
        for index in range(len(pools)):
            pools[index].pinned_out = False
    if found or place(state, NOW, request.first_entry, -np.inf):
        start_job(state, request.first_entry, state.clock.now, initial.done)


@compiled
def _admit_arrivals(state: State) -> None:
    """Let the jobs that have become eligible join the queue, by that time and then in the order given."""
    work = state.work
    clock = state.clock
    while True:
        arrival = clock.next_ready
        release = least_key(work.releases)
        if min(arrival, release) > clock.now:
            return
        if release < arrival or (release == arrival and work.releases.rows[1].item < work.arrivals[clock.next_arrival]):
            join_queue(state, pop(work.releases), release)
            continue
        job = work.arrivals[clock.next_arrival]
        clock.next_arrival += 1
        is_last = clock.next_arrival == len(work.arrivals)
        clock.next_ready = np.inf if is_last else work.requests[work.arrivals[clock.next_arrival]].ready
        progress = work.progress[job]
        if progress.stage == UNSUBMITTED and progress.unmet:
            progress.stage = DEPENDENT
        elif progress.stage == UNSUBMITTED:
            join_queue(state, job, arrival)
