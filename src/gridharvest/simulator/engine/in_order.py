"""The main pass: start jobs in order of priority, with preemption, until each line's first job finds no room."""

from gridharvest.simulator.engine.attempts import AS_VICTIMS, end_attempt, start_job
from gridharvest.simulator.engine.compiling import compiled
from gridharvest.simulator.engine.nodes import PLAN, is_overfull, shift
from gridharvest.simulator.engine.placement import has_open_nodes, place
from gridharvest.simulator.engine.promises import power_suffices, promise
from gridharvest.simulator.engine.queue import begin_pass, family_of, first_in_open_lines, refuse_for_want_of_room
from gridharvest.simulator.engine.state import FOREVER, GREEDY, NOW, SUSPENDED, Family, Machine, Run, State
from gridharvest.simulator.engine.tables import NONE
from gridharvest.simulator.engine.trees import first_above, neighbour


@compiled
def start_in_order(state: State, only_preemptors: bool) -> None:
    """Make the pass, over all jobs or only those that may preempt. Under the greedy rule no job stops its line."""
    clock = state.clock
    is_greedy = state.settings.backfill == GREEDY
    begin_pass(state.queue)
    while clock.waiting and (state.settings.preempts or state.machine.busy[NOW] < clock.usable):
        entry = first_in_open_lines(state, only_preemptors, FOREVER)
        if entry == NONE:
            break
        if place(state, NOW, entry, clock.start):
            start_job(state, entry, clock.start, 0.0)
        elif not (is_greedy or has_open_nodes(state, entry)):
            # Its nodes are closed, so it holds nobody up.
            refuse_for_want_of_room(state, entry)
        elif make_room(state, entry):
            start_job(state, entry, clock.start, 0.0)
            # What the victims leave over may suit a job that has been passed.
            begin_pass(state.queue)
        elif is_greedy:
            refuse_for_want_of_room(state, entry)
        else:
            _block_line(state, family_of(state, entry))
    # Its blocks end with it.
    begin_pass(state.queue)


@compiled
def _block_line(state: State, family: Family) -> None:
    """For this pass, start nothing more in the line, and no other job on its partition's nodes."""
    machine = state.machine
    line = state.queue.lines[family.line]
    line.headed_in = state.queue.passing.number
    if line.choice != NONE:
        for zone in range(len(machine.blocked_zones)):
            if machine.allowed_zones[line.choice, zone]:
                machine.blocked_zones[zone] = state.queue.passing.number


@compiled
def make_room(state: State, entry: int) -> bool:
    """Preempt jobs if that lets the entry's job start, and leave a plan for it. Return whether it does."""
    running = state.running
    family = family_of(state, entry)
    view = running.level_views[family.level]
    if view == NONE or not place(state, view, entry, state.clock.start):
        return False

    # Take candidates off their nodes, one after another, until the job has room.
    count = 0
    found = False
    node = first_above(running.orders, AS_VICTIMS, -1.0)
    while node and not found:
        index = running.orders.nodes[node].item
        if _is_candidate(state, family, running.runs[index]):
            running.victims[count] = index
            count += 1
            _shift_victim(state, family, index, -1)
            found = place(state, NOW, entry, state.clock.start)
        node = neighbour(running.orders, node, True)
    if found:
        count = _spare_victims(state, entry, count)
    for position in range(count):
        _shift_victim(state, family, running.victims[position], 1)
    for position in range(count if found else 0):
        index = running.victims[position]
        end_attempt(state, index, eviction_of(state, family, running.runs[index]))
    return found


@compiled
def _spare_victims(state: State, entry: int, count: int) -> int:
    """Put back, from the last, each candidate that has room beside the plan. Return how many remain as victims."""
    machine = state.machine
    victims = state.running.victims
    family = family_of(state, entry)
    limit = state.work.requests[state.work.entries[entry].job].limit
    shift(machine, NOW, PLAN, 1, 1)
    for position in range(count - 1, -1, -1):
        index = victims[position]
        _shift_victim(state, family, index, 1)
        lacks_power = state.settings.has_budget and not power_suffices(state, entry, PLAN, machine.search.speed, limit)
        if lacks_power or machine.busy[NOW] > state.clock.usable or is_overfull(state, state.running.runs[index].piece):
            _shift_victim(state, family, index, -1)
        else:
            victims[position] = NONE
    shift(machine, NOW, PLAN, -1, -1)
    remaining = 0
    for position in range(count):
        if victims[position] != NONE:
            victims[remaining] = victims[position]
            remaining += 1
    return remaining


@compiled
def _is_candidate(state: State, family: Family, run: Run) -> bool:
    """Return whether the family may preempt the run, which is on nodes that it can use and neither starts nor ends."""
    is_under_way = run.dispatched < state.clock.now < run.end
    return is_under_way and eviction_of(state, family, run) > 0 and is_in_the_way(state.machine, family, run)


@compiled
def is_in_the_way(machine: Machine, family: Family, run: Run) -> bool:
    """Return whether the run is on any node that the family may use."""
    piece = run.piece
    while piece != NONE and not machine.allowed_zones[family.choice, machine.pools[machine.pieces[piece].pool].zone]:
        piece = machine.pieces[piece].next
    return piece != NONE


@compiled
def eviction_of(state: State, family: Family, run: Run) -> int:
    """Return the stage in which the family may put the run, or 0."""
    return state.running.evicts[family.level, family_of(state, run.entry).level]


@compiled
def _shift_victim(state: State, family: Family, index: int, sign: int) -> None:
    run = state.running.runs[index]
    shift(state.machine, NOW, run.piece, sign, 0 if eviction_of(state, family, run) == SUSPENDED else sign)
    if state.settings.has_budget:
        promise(state, index, sign)
