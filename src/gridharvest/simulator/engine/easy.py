"""Start jobs in order of priority; then, under EASY, those that do not delay the first one left waiting."""

import numpy as np

from gridharvest.simulator.engine.compiling import compiled, entry_point
from gridharvest.simulator.engine.events import advance, launch
from gridharvest.simulator.engine.heaps import least, push, remove
from gridharvest.simulator.engine.lanes import begin_pass, pick, rule_out, set_waiting
from gridharvest.simulator.engine.machine import occupy, plan, shift, time_lost, vacate
from gridharvest.simulator.engine.state import AFTER, BEFORE, EMPTY, NOW, THEN, Heaps, Machine, Queue, Row, State, Table

ANY_WIDTH = 2**62
_MISFITS_TO_A_SIFTING = 4


@entry_point
def run_easy(state: State, instants: int) -> bool:
    """Simulate so many instants. False when the run is over."""
    clock, jobs, machine, queue = state.clock[0], state.jobs, state.machine, state.queue
    totals = machine.totals[0]
    for _ in range(instants):
        if not advance(state):
            return False
        if not queue.round[0].active:
            continue
        start = clock.now + clock.dispatch_delay
        begin_pass(queue.round[0], machine.pools, start)
        head, reserved, misfits = -1, False, 0
        free, spare, window = ANY_WIDTH, ANY_WIDTH, np.inf
        while queue.round[0].live and machine.empty[NOW, -1] < totals.usable:
            if head >= 0:
                free = totals.usable - machine.empty[NOW, -1]
            if reserved:
                spare = totals.usable - machine.empty[THEN, -1] - min(jobs[head].cores, totals.usable)
            index = pick(queue, jobs, clock, free, spare, window, totals.fastest)
            if index < 0:
                break
            job = jobs[index]
            speed = plan(machine, NOW, job, start)
            if not speed:
                # A job that even the empty machine cannot take now gets no reservation and holds nobody up.
                if head < 0 and plan(machine, EMPTY, job, start):
                    head = index
                    if not clock.backfills:
                        break
                rule_out(queue, machine.pools, job, start, -1.0)
                misfits += 1
                if head >= 0 and misfits >= _MISFITS_TO_A_SIFTING:
                    misfits = 0
                    _sift(machine, queue, jobs, start)
                continue
            if head >= 0 and not reserved:
                _reserve(machine, state.heaps, jobs, clock, jobs[head], start)
                reserved, window = True, clock.shadow - start
            occupy(machine, job)
            # The longest limit that ends within the window, if it stretches as this job's does.
            longest = window * speed / (1 + time_lost(machine, job, start, job.limit / speed) * speed / job.limit)
            if job.limit > longest:
                shift(machine, THEN, job, True)
                harmless = plan(machine, THEN, jobs[head], start)
                shift(machine, THEN, job, False)
                if not harmless:
                    vacate(machine, job, 0.0)
                    rule_out(queue, machine.pools, job, start, longest)
                    continue
            set_waiting(queue, jobs, job, False)
            launch(state, index, speed)
    return True


@compiled
def _sift(machine: Machine, queue: Queue, jobs: Table, start: float) -> None:
    """Rule out every lane that has no room. Finding them in order of priority would take a look at all for each."""
    for position in range(queue.round[0].live):
        lane = queue.lanes[queue.active[position]]
        if lane.stamp != queue.round[0].stamp and not plan(machine, NOW, jobs[lane.head], start):
            rule_out(queue, machine.pools, jobs[lane.head], start, -1.0)


@compiled
def _reserve(machine: Machine, heaps: Heaps, jobs: Table, clock: Row, head: Row, start: float) -> None:
    """Move the view THEN to `clock.shadow`, the first expected end at which `head` fits.

    The view stays where the last reservation left it, so it seldom has far to go.
    """
    usable, may_be_earlier = machine.totals[0].usable, True
    while True:
        if not plan(machine, THEN, head, start):
            source, may_be_earlier = AFTER, False
        elif not may_be_earlier:
            break
        else:
            source = BEFORE
            without_latest = usable - machine.empty[THEN, -1] - clock.tied_cores
            if -least(heaps, BEFORE) == clock.tied_at and without_latest < min(head.cores, usable):
                break
        # Jobs that are expected to end together cross together.
        key = least(heaps, source)
        clock.tied_at, clock.tied_cores = abs(key), 0
        while least(heaps, source) == key:
            index = heaps.entries[source, 1].job
            remove(heaps, source, jobs[index].piece)
            push(heaps, BEFORE + AFTER - source, index, jobs[index].piece, -key)
            shift(machine, THEN, jobs[index], source == BEFORE)
            clock.tied_cores += jobs[index].cores
    clock.shadow = -least(heaps, BEFORE)
