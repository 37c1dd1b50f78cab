"""The engine one step at a time, for policies written in Python."""

from gridharvest.simulator.engine.compiling import entry_point
from gridharvest.simulator.engine.events import advance, launch
from gridharvest.simulator.engine.lanes import held_for, set_waiting
from gridharvest.simulator.engine.machine import occupy, plan
from gridharvest.simulator.engine.state import EMPTY, NOW, State

ADVANCE, CHECK, START, CHECK_EMPTY = range(4)
DONE, NO_ROOM, HELD, OVER = range(4)


@entry_point
def step(state: State, action: int, index: int) -> int:
    """ADVANCE to the next instant at which jobs wait, or check or start the job `index`."""
    clock, queue = state.clock[0], state.queue
    if action == ADVANCE:
        while advance(state):
            if queue.round[0].active:
                return DONE
        return OVER
    job = state.jobs[index]
    free_at = job.submit + held_for(queue.charges, queue.counters, queue.in_force, queue.lanes[job.lane])
    if free_at > clock.now:
        clock.wake = min(clock.wake, free_at)
        return HELD
    speed = plan(state.machine, EMPTY if action == CHECK_EMPTY else NOW, job, clock.now + clock.dispatch_delay)
    if not speed:
        return NO_ROOM
    if action == START:
        occupy(state.machine, job)
        set_waiting(queue, state.jobs, job, False)
        launch(state, index, speed)
    return DONE
