"""The waiting jobs: how they join and leave, and how the first one that is worth trying is found."""

import numpy as np

from gridharvest.simulator.engine.caps import holding_counter
from gridharvest.simulator.engine.compiling import compiled, inlined
from gridharvest.simulator.engine.heaps import HeapRow, discard, precedes, push
from gridharvest.simulator.engine.nodes import open_until
from gridharvest.simulator.engine.placement import family_number
from gridharvest.simulator.engine.priority import family_key, filing_key, key_of, refile
from gridharvest.simulator.engine.state import FOREVER, PLENTY, Family, Queue, RequestClass, State
from gridharvest.simulator.engine.tables import NONE
from gridharvest.simulator.engine.trees import NO_NODE, TreeNode, insert, neighbour, new_node, refresh, remove

_LAST_RANK = 2**31 - 1
_BAND_WIDTH = 2.0**36


@compiled
def class_by_now(state: State, index: int) -> int:
    """Return the entry's class, given the caps that have lapsed for it."""
    entry = state.work.entries[index]
    submit = state.work.requests[entry.job].submit
    request_class = entry.first_class
    while submit + state.queue.classes[request_class].next_lapse <= state.clock.now:
        request_class += 1
    return request_class


@compiled
def enter(state: State, index: int, own_key: float, turn: int) -> None:
    """Put an entry into the class that it belongs to by now. Of entries with equal keys, the lowest turn goes first."""
    queue = state.queue
    entry = state.work.entries[index]
    request = state.work.requests[entry.job]
    entry.request_class = class_by_now(state, index)
    request_class = queue.classes[entry.request_class]
    if request_class.next_lapse < np.inf:
        push(queue.lapses, index, 0, request.submit + request_class.next_lapse, index)

    entry.node = new_node(queue.members, index, own_key, turn)
    node = queue.members.nodes[entry.node]
    node.key = own_key
    node.limit = request.limit
    node.low_memory = node.high_memory = request.memory
    insert(queue.members, entry.request_class, entry.node)
    first = queue.members.nodes[request_class.first]
    if not request_class.first or own_key < first.key or (own_key == first.key and turn < first.turn):
        request_class.first = entry.node
    _shelve(state, entry.request_class)
    _count_waiting(state, request_class, 1)


@compiled
def enter_anew(state: State, index: int, eligible: float) -> None:
    """Put an entry into the queue, with its age counted from `eligible` where that counts."""
    state.clock.joined += 1
    if state.settings.ages:
        enter(state, index, eligible, state.clock.joined)
    else:
        enter(state, index, state.work.entries[index].key, index)


@compiled
def leave(state: State, index: int) -> None:
    """Take an entry out of the queue, if it is there."""
    queue = state.queue
    entry = state.work.entries[index]
    if not entry.node:
        return
    request_class = queue.classes[entry.request_class]
    if request_class.next_lapse < np.inf:
        discard(queue.lapses, index)
    if request_class.first == entry.node:
        request_class.first = neighbour(queue.members, entry.node, True)
    remove(queue.members, entry.request_class, entry.node)
    entry.node = NO_NODE
    _shelve(state, entry.request_class)
    _count_waiting(state, request_class, -1)


@compiled
def reclassify(state: State, index: int) -> None:
    """Move a waiting entry to the class that it now belongs to. It keeps its priority."""
    node = state.queue.members.nodes[state.work.entries[index].node]
    own_key = node.key
    turn = node.turn
    leave(state, index)
    enter(state, index, own_key, turn)


@compiled
def _shelve(state: State, class_index: int) -> None:
    """Make the class's node in its family's tree, and the list of active families, match its entries."""
    queue = state.queue
    shelves = queue.shelves
    request_class = queue.classes[class_index]
    family = request_class.family
    was_active = shelves.roots[family] != NO_NODE
    entries = queue.members.nodes[queue.members.roots[class_index]]
    order = request_class.band * _BAND_WIDTH + min(entries.least_limit, _BAND_WIDTH)
    if request_class.node and not (request_class.first and shelves.nodes[request_class.node].order == order):
        remove(shelves, family, request_class.node)
        request_class.node = NO_NODE
    if request_class.first:
        is_new = not request_class.node
        if is_new:
            request_class.node = new_node(shelves, class_index, order, 0)
        node = shelves.nodes[request_class.node]
        node.key = filing_key(state, request_class)
        node.turn = queue.members.nodes[request_class.first].turn
        node.limit = entries.least_limit
        node.low_memory = entries.least_memory
        node.high_memory = entries.most_memory
        if is_new:
            insert(shelves, family, request_class.node)
        else:
            refresh(shelves, request_class.node)

    if not was_active:
        queue.families[family].position = queue.passing.active
        queue.active[queue.passing.active] = family
        queue.passing.active += 1
    elif not shelves.roots[family]:
        queue.passing.active -= 1
        last = queue.active[queue.passing.active]
        queue.families[last].position = queue.families[family].position
        queue.active[queue.families[last].position] = last


@inlined
def _count_waiting(state: State, request_class: RequestClass, change: int) -> None:
    caps = state.caps
    owner = state.queue.owners[request_class.owner]
    for place in range(owner.first_counter, owner.end_counter):
        counter = caps.counters[caps.counted_by[place]]
        counter.waiting += change
        if counter.waiting > caps.caps[counter.cap].most_waiting:
            unpark(state, caps.counted_by[place])


@compiled
def unpark(state: State, counter_index: int) -> None:
    """Let searches see the classes again that this counter was found to hold."""
    counter = state.caps.counters[counter_index]
    while counter.first_parked != NONE:
        request_class = state.queue.classes[counter.first_parked]
        counter.first_parked = request_class.next_parked
        request_class.parked = False
        refile(state, request_class)


# A pass looks for entries to start. What it learns from one that cannot start spares it trying others.


@compiled
def begin_pass(queue: Queue) -> None:
    queue.passing.number += 1
    queue.passing.round += 1
    queue.passing.refusals = 0
    queue.passing.heads = 0


@compiled
def clear(row: HeapRow) -> None:
    """Make the row stand for no entry, so that every entry precedes it."""
    row.item = NONE
    row.rank = _LAST_RANK


@compiled
def copy(source: HeapRow, target: HeapRow) -> None:
    target.item = source.item
    target.rank = source.rank
    target.key = source.key
    target.turn = source.turn


@compiled
def refuse(queue: Queue, family: Family, low_memory: int, high_memory: int, longest: float, last_round: int) -> None:
    """Until `last_round` of this pass, try no entry with memory in this range and a limit above `longest`."""
    passing = queue.passing
    if family.refused_in != passing.number:
        family.refused_in = passing.number
        family.refusals = NONE
    while family.refusals != NONE and queue.refusals[family.refusals].last_round < passing.round:
        family.refusals = queue.refusals[family.refusals].next
    # Refusals only save time, so they can be forgotten when there is no room for more.
    if passing.refusals < len(queue.refusals):
        refusal = queue.refusals[passing.refusals]
        refusal.low_memory = low_memory
        refusal.high_memory = high_memory
        refusal.longest = longest
        refusal.last_round = last_round
        refusal.next = family.refusals
        family.refusals = passing.refusals
        passing.refusals += 1


@compiled
def bar(state: State, index: int, longest: float) -> None:
    """For this round, try no entry like this one that has a limit above `longest`."""
    queue = state.queue
    entry = state.work.entries[index]
    barred = queue.bars[entry.like]
    barred.longest = min(barred.longest, longest) if barred.round == queue.passing.round else longest
    barred.round = queue.passing.round
    family_of(state, index).barred_in = queue.passing.round


@compiled
def refuse_for_want_of_room(state: State, index: int) -> None:
    """After a failed search for this entry, refuse for the rest of the pass all that would fail as well."""
    search = state.machine.search
    refuse(state.queue, family_of(state, index), search.low_memory, PLENTY, search.low_limit, PLENTY)
    bar(state, index, search.low_limit)


@compiled
def longest_with_more_nodes(state: State, index: int) -> float:
    """Return the longest limit at which a like job could use nodes that close too soon for this one, or -1."""
    machine = state.machine
    family = family_of(state, index)
    limit = state.work.requests[state.work.entries[index].job].limit
    longest = -1.0
    for pool_index in range(len(machine.pools)):
        pool = machine.pools[pool_index]
        left = open_until(state, family, pool, state.clock.start) - state.clock.start
        # A job that spans node types is judged by the slowest.
        for speed in (machine.kinds[pool.kind].speed, state.settings.slowest):
            if left * speed < limit:
                longest = max(longest, left * speed)
    return longest


@compiled
def family_of(state: State, index: int) -> Family:
    return state.queue.families[family_number(state, index)]


@compiled
def is_held_as_a_whole(state: State, family_index: int) -> bool:
    """Return whether a cap holds all of the family's jobs. Within a pass, what is held stays held."""
    family = state.queue.families[family_index]
    if family.held_in == state.queue.passing.number:
        return True
    if holding_counter(state, family.first_counter, family.end_counter, family_index, 0, 0.0) == NONE:
        return False
    family.held_in = state.queue.passing.number
    return True


@compiled
def is_refused(state: State, index: int) -> bool:
    """Return whether this pass has found that the entry cannot start."""
    request = state.work.requests[state.work.entries[index].job]
    family = family_of(state, index)
    return request.limit > _longest_unrefused(state.queue, family, request.memory, request.memory, FOREVER)


@compiled
def may_come_first(queue: Queue, family_index: int, longest: float) -> bool:
    """Return False if a glance shows that `find_first` would find nothing."""
    family = queue.families[family_index]
    root = queue.shelves.nodes[queue.shelves.roots[family_index]]
    least_key = root.least_key + family_key(queue.passing, family)
    is_held = family.held_in == queue.passing.number or least_key == np.inf
    return root.least_limit <= longest and not is_held and precedes(family.rank, least_key, root.least_turn, queue.best)


@inlined
def find_first(state: State, family_index: int, longest: float) -> bool:
    """Look for the family's first entry that no cap holds, that is not refused or barred, and has at most this limit.

    Return whether there is one that precedes `Queue.best`. It is then in `Queue.found`.
    """
    queue = state.queue
    nodes = queue.shelves.nodes
    family = queue.families[family_index]
    shared_key = family_key(queue.passing, family)
    if family.first_counter < family.end_counter and is_held_as_a_whole(state, family_index):
        return False

    copy(queue.best, queue.found)
    queue.stack[0] = queue.shelves.roots[family_index]
    depth = 1
    while depth:
        depth -= 1
        node = nodes[queue.stack[depth]]
        if node.least_key == np.inf or not precedes(
            family.rank, node.least_key + shared_key, node.least_turn, queue.found
        ):
            continue
        if node.least_limit > _longest_unrefused(queue, family, node.least_memory, node.most_memory, longest):
            continue
        if node.key < np.inf and precedes(family.rank, node.key + shared_key, node.turn, queue.found):
            _look_in_class(state, family, node, longest, depth)
        # The more promising branch goes on top, so that what is found there rules out more of the other.
        left_first = nodes[node.left].least_key <= nodes[node.right].least_key
        for child in (node.right, node.left) if left_first else (node.left, node.right):
            if child:
                queue.stack[depth] = child
                depth += 1
    return queue.found.item != queue.best.item


@inlined
def _look_in_class(state: State, family: Family, node: TreeNode, longest: float, depth: int) -> None:
    """Put the class's first entry that is worth trying into `Queue.found`, if it precedes what is there."""
    queue = state.queue
    if node.limit > _longest_unrefused(queue, family, node.low_memory, node.high_memory, longest):
        return
    request_class = queue.classes[node.item]
    member = queue.members.nodes[request_class.first]
    if member.limit > _longest_worth_trying(state, family, member.item, member.low_memory, member.high_memory, longest):
        index = _first_member(state, family, node.item, longest, depth)
        if not index:
            return
        member = queue.members.nodes[index]
    key = key_of(state, request_class, member.key)
    if not precedes(family.rank, key, member.turn, queue.found):
        if node.key != filing_key(state, request_class):
            refile(state, request_class)
    elif not park_if_held(state, node.item, member.low_memory):
        queue.found.item = member.item
        queue.found.rank = family.rank
        queue.found.key = key
        queue.found.turn = member.turn


@compiled
def park_if_held(state: State, class_index: int, memory: int) -> bool:
    """Return whether one of the owner's own counters holds the class. Searches then pass it over until that changes."""
    request_class = state.queue.classes[class_index]
    owner = state.queue.owners[request_class.owner]
    family = state.queue.families[request_class.family]
    first = owner.first_counter + family.end_counter - family.first_counter
    if first == owner.end_holding:
        return False
    index = holding_counter(state, first, owner.end_holding, request_class.family, memory, request_class.waited)
    if index != NONE:
        counter = state.caps.counters[index]
        request_class.parked = True
        request_class.next_parked = counter.first_parked
        counter.first_parked = class_index
        refile(state, request_class)
    return index != NONE


@compiled
def _first_member(state: State, family: Family, class_index: int, longest: float, stack_in_use: int) -> int:
    """Return the node of the class's first entry that is worth trying, or NO_NODE."""
    nodes = state.queue.members.nodes
    stack = state.queue.stack
    index = state.queue.members.roots[class_index]
    depth = stack_in_use
    while True:
        while index:
            node = nodes[index]
            worth = _longest_worth_trying(state, family, node.item, node.least_memory, node.most_memory, longest)
            if node.least_limit > worth:
                break
            stack[depth] = index
            depth += 1
            index = node.left
        if depth == stack_in_use:
            return NO_NODE
        depth -= 1
        node = nodes[stack[depth]]
        if node.limit <= _longest_worth_trying(state, family, node.item, node.low_memory, node.high_memory, longest):
            return stack[depth]
        index = node.right


@inlined
def _longest_worth_trying(state: State, family: Family, entry: int, low: int, high: int, longest: float) -> float:
    """Return the longest limit that is neither refused nor barred for all of a class's entries with such memory."""
    queue = state.queue
    if low == high and family.barred_in == queue.passing.round:
        barred = queue.bars[state.work.entries[entry].like]
        if barred.round == queue.passing.round:
            longest = min(longest, barred.longest)
    return _longest_unrefused(queue, family, low, high, longest)


@compiled
def _longest_unrefused(queue: Queue, family: Family, low: int, high: int, longest: float) -> float:
    """Return a limit, at most `longest`, above which all entries with memory from `low` to `high` are refused."""
    if family.refused_in != queue.passing.number:
        return longest
    needed = -1.0
    while low <= high:
        # Of the refusals that cover the lowest memory still to be covered, the strictest is taken.
        strictest = longest
        covered = low - 1
        index = family.refusals
        while index != NONE:
            refusal = queue.refusals[index]
            covers = refusal.low_memory < low <= refusal.high_memory and refusal.last_round >= queue.passing.round
            if covers and (
                refusal.longest < strictest or (refusal.longest == strictest and refusal.high_memory > covered)
            ):
                strictest = refusal.longest
                covered = refusal.high_memory
            index = refusal.next
        if strictest == longest:
            return longest
        needed = max(needed, strictest)
        low = covered + 1
    return needed


@compiled
def first_in_open_lines(state: State, only_preemptors: bool, longest: float) -> int:
    """Return the first entry worth trying, with at most this limit, in a line with no head in this pass; or NONE."""
    queue = state.queue
    clear(queue.best)
    for position in range(queue.passing.active):
        index = queue.active[position]
        family = queue.families[index]
        if queue.lines[family.line].headed_in == queue.passing.number:
            continue
        if only_preemptors and state.running.level_views[family.level] == NONE:
            continue
        if may_come_first(queue, index, longest) and find_first(state, index, longest):
            copy(queue.found, queue.best)
    return queue.best.item
