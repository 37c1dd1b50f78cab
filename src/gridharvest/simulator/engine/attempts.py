"""A job's life: it joins the queue, starts, and ends or is evicted. Every policy works through these."""

import numpy as np

from gridharvest.simulator.engine.budget_state import PAUSED, UNTOUCHED
from gridharvest.simulator.engine.caps import count_running
from gridharvest.simulator.engine.compiling import compiled, inlined
from gridharvest.simulator.engine.demand_response import time_lost
from gridharvest.simulator.engine.heaps import discard, push
from gridharvest.simulator.engine.nodes import discard_pieces, is_overfull, shift, take_plan, within_capacity
from gridharvest.simulator.engine.placement import place
from gridharvest.simulator.engine.priority import change_rate, charge_finished_work, make_known
from gridharvest.simulator.engine.promises import most_done_to, power_suffices, promise, time_at_risk
from gridharvest.simulator.engine.queue import enter_anew, family_of, leave, unpark
from gridharvest.simulator.engine.state import (
    DEPENDENT,
    EASY,
    EMPTY,
    MULTIFACTOR,
    NOW,
    PERIODIC,
    REQUEUED,
    RUNNING,
    SUSPENDED,
    UNFIT,
    WAITING,
    WEIGHTED,
    Machine,
    Run,
    State,
)
from gridharvest.simulator.engine.tables import NONE
from gridharvest.simulator.engine.trees import NO_NODE, insert, new_node, remove
from gridharvest.simulator.engine.window_draw import count_draw, leave_line, line_up, log_measure, ready_at

BY_EXPECTED_END, AS_VICTIMS = range(2)
"""The trees of `Running.orders`."""
_MOST_NODES = 2.0**32


@compiled
def join_queue(state: State, job: int, eligible: float) -> None:
    """Put the job into the queue of each partition that could ever hold it. If none could, it is unfit."""
    work = state.work
    queue = state.queue
    request = work.requests[job]
    fits = False
    for index in range(request.first_entry, request.first_entry + request.entries):
        entry = work.entries[index]
        # A start in the endless past comes before any node's closing.
        if queue.fitting[entry.like] or place(state, EMPTY, index, -np.inf):
            queue.fitting[entry.like] = fits = True
            enter_anew(state, index, eligible)
            make_known(state.shares, _association_of(state, index), state.clock.now)
    if fits:
        state.clock.waiting += 1
        _set_stage(state, job, WAITING, NONE)
    else:
        _settle(state, job, UNFIT, NONE)


@compiled
def leave_queue(state: State, job: int) -> None:
    """Take a waiting job's entries out of the queue."""
    request = state.work.requests[job]
    for index in range(request.first_entry, request.first_entry + request.entries):
        leave(state, index)
    state.clock.waiting -= 1


@compiled
def start_job(state: State, entry: int, start: float, done: float) -> int:
    """Start an entry's job on the nodes of the plan, with `done` of its work behind it. Return its run."""
    clock = state.clock
    job = state.work.entries[entry].job
    request = state.work.requests[job]
    if state.work.progress[job].stage == WAITING:
        leave_queue(state, job)
    index = clock.free_run
    run = state.running.runs[index]
    # A run that was never used holds 0, and is followed by more of its kind.
    clock.free_run = run.next_free - 1 if run.next_free else index + 1
    run.entry = entry
    run.speed = state.machine.search.speed
    run.work_left = (request.work - done) / run.speed
    run.limit_left = (request.limit - done) / run.speed
    run.resumed = False
    run.piece = take_plan(state, index)
    count_running(state, state.work.entries[entry].first_class, request.memory, 1)
    _begin_attempt(state, index, start)
    return index


@compiled
def _begin_attempt(state: State, index: int, start: float) -> None:
    """Set a run going that holds its nodes in the view NOW, and in no other."""
    running = state.running
    settings = state.settings
    run = running.runs[index]
    job = state.work.entries[run.entry].job
    family = family_of(state, run.entry)
    if settings.has_budget:
        start = ready_at(state, run, start)
    run.dispatched = state.clock.now
    run.start = run.counted_to = start
    run.expected_end = start + run.limit_left
    sensitivity = state.work.requests[job].sensitivity
    if sensitivity and settings.stretches_limits:
        run.expected_end += time_lost(state.machine, run.piece, sensitivity, start, run.limit_left, np.inf)
    if settings.has_budget:
        _join_budget(state, index)
    schedule_end(state, index)
    if settings.backfill == EASY or settings.backfill == PERIODIC or settings.has_budget:
        run.end_node = new_node(running.orders, index, run.expected_end, 0)
        insert(running.orders, BY_EXPECTED_END, run.end_node)
    pieces = _count_as_busy(state.machine, run)
    if running.victim_orders[family.level] != NONE:
        order = running.victim_orders[family.level] * _MOST_NODES + pieces
        run.victim_node = new_node(running.orders, index, order, job)
        insert(running.orders, AS_VICTIMS, run.victim_node)
    _shift_in_other_views(state, run, 1)
    _accrue(state, run, 1)
    _set_stage(state, job, RUNNING, index)


@inlined
def schedule_end(state: State, index: int) -> None:
    """Work out when a run ends if it goes on as it does now, and put it among the ends."""
    run = state.running.runs[index]
    sensitivity = state.work.requests[state.work.entries[run.entry].job].sensitivity
    run.end = run.counted_to + run.work_left
    if run.stretch:
        run.end += run.work_left * run.stretch
    elif sensitivity:
        run.end += time_lost(state.machine, run.piece, sensitivity, run.counted_to, run.work_left, np.inf)
    limit_ends = run.counted_to + run.limit_left
    run.times_out = not state.settings.stretches_limits and run.measure != PAUSED and run.end > limit_ends
    if run.times_out:
        run.end = limit_ends
    push(state.running.ends, index, 0, run.end, 0)


@compiled
def count_progress(state: State, run: Run) -> None:
    """Take the time up to now off what is left of the run's work and limit."""
    elapsed = max(state.clock.now - run.counted_to, 0.0)
    sensitivity = state.work.requests[state.work.entries[run.entry].job].sensitivity
    done = elapsed / (1 + run.stretch)
    if sensitivity and elapsed and not run.stretch:
        done -= time_lost(state.machine, run.piece, sensitivity, run.counted_to, np.inf, state.clock.now)
    run.work_left = max(run.work_left - done, 0.0)
    run.limit_left -= done if state.settings.stretches_limits or run.measure == PAUSED else elapsed
    run.counted_to = max(state.clock.now, run.counted_to)


@compiled
def _join_budget(state: State, index: int) -> None:
    run = state.running.runs[index]
    run.most_done = most_done_to(state, run.entry)
    run.expected_end += time_at_risk(state, run.entry, run.piece, run.start, run.limit_left)
    promise(state, index, 1)
    if state.budget.governor.is_open:
        count_draw(state, run, UNTOUCHED, 1)
        line_up(state, index)


@compiled
def _leave_budget(state: State, index: int) -> None:
    run = state.running.runs[index]
    promise(state, index, -1)
    if state.budget.governor.is_open:
        log_measure(state, run)
        count_progress(state, run)
        count_draw(state, run, run.measure, -1)
        leave_line(state, index)
        run.measure = UNTOUCHED
        run.stretch = 0.0


@compiled
def end_attempt(state: State, index: int, stage: int) -> None:
    """Stop a running job, log its attempt, and leave the job in this stage: SUSPENDED, REQUEUED or one for good."""
    running = state.running
    run = running.runs[index]
    _log_attempt(state, run, stage)
    discard(running.ends, index)
    if state.settings.has_budget:
        _leave_budget(state, index)
    if run.end_node:
        remove(running.orders, BY_EXPECTED_END, run.end_node)
    if run.victim_node:
        remove(running.orders, AS_VICTIMS, run.victim_node)
    run.end_node = run.victim_node = NO_NODE
    _shift_in_other_views(state, run, -1)
    shift(state.machine, NOW, run.piece, -1, -1)
    _accrue(state, run, -1)
    if stage == SUSPENDED:
        _suspend(state, index)
    else:
        _release(state, index, stage)


@compiled
def _release(state: State, index: int, stage: int) -> None:
    """Take back the pieces and the share of the caps of a run that has left every view."""
    run = state.running.runs[index]
    entry = state.work.entries[run.entry]
    discard_pieces(state, run.piece)
    count_running(state, entry.first_class, state.work.requests[entry.job].memory, -1)
    owner = state.queue.owners[state.queue.classes[entry.first_class].owner]
    for position in range(owner.first_counter, owner.end_counter):
        unpark(state, state.caps.counted_by[position])
    run.next_free = state.clock.free_run + 1
    state.clock.free_run = index
    if stage == REQUEUED:
        _set_stage(state, entry.job, REQUEUED, index)
        push(state.work.releases, entry.job, 0, state.clock.now + state.settings.requeue_delay, entry.job)
    else:
        _settle(state, entry.job, stage, index)


@compiled
def _settle(state: State, job: int, stage: int, run: int) -> None:
    """Note that the job will never run again, and release those that waited only for it."""
    work = state.work
    _set_stage(state, job, stage, run)
    state.clock.settled += 1
    if len(work.successors):
        for position in range(work.successor_starts[job], work.successor_starts[job + 1]):
            successor = work.successors[position]
            progress = work.progress[successor]
            progress.unmet -= 1
            if progress.unmet == 0 and progress.stage == DEPENDENT:
                push(work.releases, successor, 0, state.clock.now, successor)


# A suspended job gives up its cores, and keeps all else that it holds.


@compiled
def _suspend(state: State, index: int) -> None:
    run = state.running.runs[index]
    job = state.work.entries[run.entry].job
    count_progress(state, run)
    _shift_suspended(state, run, 1)
    state.running.suspended[state.clock.suspended] = index
    state.clock.suspended += 1
    _set_stage(state, job, SUSPENDED, index)


@compiled
def resume_jobs(state: State) -> None:
    """Resume each suspended job whose cores and power are free again, in the order in which they were suspended."""
    position = 0
    while position < state.clock.suspended:
        index = state.running.suspended[position]
        run = state.running.runs[index]
        allowed = within_capacity(state, NOW, family_of(state, run.entry).cores)
        shift(state.machine, NOW, run.piece, 1, 0)
        has_room = allowed and not is_overfull(state, run.piece)
        shift(state.machine, NOW, run.piece, -1, 0)
        if has_room and state.settings.has_budget:
            has_room = power_suffices(state, run.entry, run.piece, run.speed, run.limit_left * run.speed)
        if has_room:
            _end_suspension(state, position)
            shift(state.machine, NOW, run.piece, 1, 1)
            run.resumed = True
            _begin_attempt(state, index, state.clock.now)
        else:
            position += 1


@compiled
def evict_suspended(state: State, position: int, stage: int) -> None:
    """Requeue or cancel the job at this position among the suspended ones."""
    index = state.running.suspended[position]
    _end_suspension(state, position)
    _release(state, index, stage)


@compiled
def _end_suspension(state: State, position: int) -> None:
    suspended = state.running.suspended
    _shift_suspended(state, state.running.runs[suspended[position]], -1)
    state.clock.suspended -= 1
    for later in range(position, state.clock.suspended):
        suspended[later] = suspended[later + 1]


@compiled
def _shift_suspended(state: State, run: Run, sign: int) -> None:
    for view in range(len(state.machine.busy) - 1):
        if view != EMPTY:
            shift(state.machine, view, run.piece, 0, sign)


# Bookkeeping


@inlined
def _shift_in_other_views(state: State, run: Run, sign: int) -> None:
    """Count the run into or out of the views of the future in which it still runs, and those of preemptors."""
    running = state.running
    if state.settings.backfill == EASY:
        for index in range(len(state.queue.lines)):
            line = state.queue.lines[index]
            if run.expected_end > line.shadow:
                shift(state.machine, line.future, run.piece, sign, sign)
    for position in range(len(running.view_levels)):
        preemptor = running.view_levels[position]
        eviction = running.evicts[preemptor, family_of(state, run.entry).level]
        if eviction == 0 or eviction == SUSPENDED:
            shift(state.machine, running.level_views[preemptor], run.piece, 0 if eviction else sign, sign)


@inlined
def _accrue(state: State, run: Run, sign: int) -> None:
    """Tell fair share that the run starts (1) or stops (-1)."""
    if not state.shares.sharing.is_on:
        return
    family = family_of(state, run.entry)
    association = _association_of(state, run.entry)
    if state.settings.order == WEIGHTED:
        memory = state.work.requests[state.work.entries[run.entry].job].memory * family.cores
        billing = family.billing + family.billing_per_byte * memory
        make_known(state.shares, association, state.clock.now)
        change_rate(state.shares.associations[association], state.clock.now, billing, sign)
    elif state.settings.order == MULTIFACTOR and sign < 0:
        charge_finished_work(state, association, family.cores * max(state.clock.now - run.start, 0.0))


@compiled
def _association_of(state: State, entry: int) -> int:
    return state.queue.owners[state.queue.classes[state.work.entries[entry].first_class].owner].association


@compiled
def _count_as_busy(machine: Machine, run: Run) -> int:
    """Add the run's cores to those that are busy in each group. Return the number of its pieces."""
    count = 0
    index = run.piece
    while index != NONE:
        piece = machine.pieces[index]
        machine.groups[machine.pools[piece.pool].group].busy += piece.cores
        count += 1
        index = piece.next
    return count


@compiled
def _log_attempt(state: State, run: Run, stage: int) -> None:
    clock = state.clock
    machine = state.machine
    attempt = state.logs.attempts[clock.attempts]
    attempt.entry = run.entry
    attempt.group = machine.pools[machine.pieces[run.piece].pool].group
    attempt.start = min(run.start, clock.now)
    attempt.end = clock.now
    attempt.outcome = stage
    attempt.resumed = run.resumed
    index = run.piece
    while index != NONE:
        piece = machine.pieces[index]
        group = machine.groups[machine.pools[piece.pool].group]
        group.busy -= piece.cores
        group.core_seconds += piece.cores * (attempt.end - attempt.start)
        attempt.watts += piece.cores * group.watts_per_core
        if state.settings.logs_placements:
            placement = state.logs.placements[clock.placements]
            placement.attempt = clock.attempts
            placement.group = machine.pools[piece.pool].group
            placement.nodes = piece.nodes
            placement.slot = piece.slot
            placement.cores = piece.cores
            clock.placements += 1
        index = piece.next
    clock.attempts += 1


@compiled
def _set_stage(state: State, job: int, stage: int, run: int) -> None:
    state.work.progress[job].stage = stage
    if state.settings.keeps_news:
        news = state.logs.news[state.clock.news]
        news.job = job
        news.stage = stage
        news.run = run
        state.clock.news += 1
