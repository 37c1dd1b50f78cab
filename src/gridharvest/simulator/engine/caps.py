"""Count running and waiting jobs against the caps, and tell which cap holds a job."""

from gridharvest.simulator.engine.compiling import compiled, inlined
from gridharvest.simulator.engine.state import MEMORY, State
from gridharvest.simulator.engine.tables import NONE


@compiled
def holding_counter(state: State, first: int, end: int, family: int, memory: int, waited: float) -> int:
    """Return the first counter in this stretch of `counted_by` that holds such a job, or NONE.

    `memory` is per core, and `waited` says which caps have lapsed.
    """
    caps = state.caps
    for place in range(first, end):
        index = caps.counted_by[place]
        counter = caps.counters[index]
        cap = caps.caps[counter.cap]
        if not cap.in_force or waited >= cap.lapse or counter.waiting > cap.most_waiting:
            continue
        for resource in range(cap.first_resource, cap.end_resource):
            most = caps.most[counter.cap, resource]
            need = _need(state, family, memory, resource)
            # A job that needs more than a cap allows is not refused: it runs when none of that is in use.
            if need and caps.in_use[index, resource] + need > most and (caps.in_use[index, resource] or most == 0):
                return index
    return NONE


@compiled
def holds(state: State, class_index: int, memory: int) -> int:
    """Return a counter that holds a job of this class and memory, or NONE."""
    request_class = state.queue.classes[class_index]
    owner = state.queue.owners[request_class.owner]
    return holding_counter(
        state, owner.first_counter, owner.end_holding, request_class.family, memory, request_class.waited
    )


@inlined
def count_running(state: State, class_index: int, memory: int, change: int) -> None:
    """Count a job of this class and memory in (1) or out (-1)."""
    caps = state.caps
    request_class = state.queue.classes[class_index]
    owner = state.queue.owners[request_class.owner]
    for place in range(owner.first_counter, owner.end_counter):
        index = caps.counted_by[place]
        cap = caps.caps[caps.counters[index].cap]
        for resource in range(cap.first_resource, cap.end_resource):
            caps.in_use[index, resource] += change * _need(state, request_class.family, memory, resource)


@compiled
def _need(state: State, family: int, memory: int, resource: int) -> int:
    return memory * state.queue.families[family].cores if resource == MEMORY else state.queue.needs[family, resource]
