"""Move the clock, and start and finish jobs. Every policy works through these."""

import numpy as np

from gridharvest.simulator.engine.compiling import compiled
from gridharvest.simulator.engine.heaps import least, push, remove
from gridharvest.simulator.engine.lanes import charge, set_waiting
from gridharvest.simulator.engine.machine import plan, shift, time_lost, vacate
from gridharvest.simulator.engine.state import (
    AFTER,
    BEFORE,
    EMPTY,
    ENDS,
    SET_CLOSING,
    SET_CURFEW,
    SET_RULE,
    SET_SAVING,
    SET_STOPPING,
    SET_YIELD,
    THEN,
    State,
)


@compiled
def advance(state: State) -> bool:
    """Go to the next instant at which something happens and apply all of it. False when nothing is left."""
    clock, jobs, heaps, machine = state.clock[0], state.jobs, state.heaps, state.machine
    now = min(_next_arrival(state), least(heaps, ENDS), clock.wake)
    if clock.ended < len(jobs):
        now = min(now, state.timeline[clock.next_event].time)
    if now == np.inf:
        return False
    clock.now = now
    if clock.wake <= now:
        clock.wake = np.inf

    while least(heaps, ENDS) <= now:
        index = heaps.entries[ENDS, 1].job
        job = jobs[index]
        remove(heaps, ENDS, job.piece)
        if heaps.places[job.piece, AFTER]:
            remove(heaps, AFTER, job.piece)
            shift(machine, THEN, job, False)
        elif heaps.places[job.piece, BEFORE]:
            remove(heaps, BEFORE, job.piece)
            if job.expected_end == clock.tied_at:
                clock.tied_cores -= job.cores
        part = job.piece if len(state.placements) else -1
        while part >= 0:
            piece, entry = machine.pieces[part], state.placements[clock.logged]
            entry.job, entry.pool, entry.cores = index, piece.pool, piece.cores
            entry.nodes, entry.node, entry.rest = piece.nodes, piece.node, piece.rest
            part, clock.logged = piece.next, clock.logged + 1
        vacate(machine, job, job.end - job.start)
        charge(state.queue, job, False)
        if len(state.ended):
            state.ended[clock.ended] = index
        clock.ended += 1

    while state.timeline[clock.next_event].time <= now:
        event = state.timeline[clock.next_event]
        clock.next_event += 1
        if event.kind == SET_CLOSING:
            machine.pools[event.target].closes_at = event.value
        elif event.kind == SET_RULE:
            state.queue.in_force[event.target] = event.value > 0
        elif event.kind == SET_STOPPING:
            machine.pools[event.target].stops_at = event.value
        elif event.kind == SET_SAVING:
            machine.pools[event.target].saves_at = event.value
        elif event.kind == SET_YIELD:
            state.queue.round[0].yield_s = event.value
        elif event.kind == SET_CURFEW:
            jobs[event.target].curfew = event.value
        else:
            machine.totals[0].usable = event.value

    while _next_arrival(state) <= now:
        job = jobs[state.arrivals[clock.next_arrival]]
        clock.next_arrival += 1
        # A start in the endless past comes before any pool's closing.
        if plan(machine, EMPTY, job, -np.inf):
            set_waiting(state.queue, jobs, job, True)
        else:
            job.lane = -1
    return True


@compiled
def _next_arrival(state: State) -> float:
    place = state.clock[0].next_arrival
    if place == len(state.arrivals):
        return np.inf
    index = state.arrivals[place]
    return state.held_until[index] if len(state.held_until) else state.jobs[index].submit  # type: ignore[no-any-return]


@compiled
def launch(state: State, index: int, speed: float) -> None:
    """Start a job that has left its lane and occupies its cores."""
    clock, job = state.clock[0], state.jobs[index]
    run, limit = job.run / speed, job.limit / speed
    job.launched, job.start, job.watts = True, clock.now + clock.dispatch_delay, 0.0
    job.end, job.expected_end = job.start + run, job.start + limit
    if job.sensitivity:
        job.end += time_lost(state.machine, job, job.start, run)
        if clock.stretches_limits:
            job.expected_end += time_lost(state.machine, job, job.start, limit)
        elif job.end > job.expected_end:
            job.end, job.killed = job.expected_end, True
    charge(state.queue, job, True)
    push(state.heaps, ENDS, index, job.piece, job.end)
    if not clock.backfills:
        return
    if job.expected_end <= clock.shadow:
        push(state.heaps, BEFORE, index, job.piece, -job.expected_end)
    else:
        push(state.heaps, AFTER, index, job.piece, job.expected_end)
        shift(state.machine, THEN, job, True)
