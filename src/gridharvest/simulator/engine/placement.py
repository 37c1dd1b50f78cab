"""Find nodes for a job in one view of the machine.

A search in the view NOW leaves a plan, which `nodes.take_plan` carries out. Each search also notes for which other
memory and limits it would have gone the same way, so that one refusal can stand for many jobs.
"""

import numpy as np

from gridharvest.simulator.engine.compiling import compiled, inlined
from gridharvest.simulator.engine.demand_response import seeks_saving_nodes
from gridharvest.simulator.engine.nodes import PLAN, open_until, within_capacity
from gridharvest.simulator.engine.promises import power_suffices
from gridharvest.simulator.engine.state import (
    CORES,
    EMPTY,
    MEMORY,
    NOW,
    PACKED,
    PLENTY,
    Family,
    Kind,
    Machine,
    Search,
    State,
)
from gridharvest.simulator.engine.tables import NONE

_NEW_SLOT = -2


@compiled
def place(state: State, view: int, entry: int, start: float) -> bool:
    """Return whether the entry's job has room in the view, if it starts at `start`. In NOW it must have power too."""
    request = state.work.requests[state.work.entries[entry].job]
    found = place_request(state, view, family_number(state, entry), request.memory, request.limit, start)
    if found and state.settings.has_budget and view == NOW and start > -np.inf:
        return _place_within_budget(state, entry, start)
    return found


@compiled
def _place_within_budget(state: State, entry: int, start: float) -> bool:
    """Return whether there is power for the plan just made, or else for one on a single node type."""
    search = state.machine.search
    request = state.work.requests[state.work.entries[entry].job]
    found = power_suffices(state, entry, PLAN, search.speed, request.limit)
    if found or search.only_kind != NONE or len(state.machine.kinds) == 1:
        return found
    low_limit = search.low_limit
    low_memory = search.low_memory
    for kind in range(len(state.machine.kinds)):
        search.only_kind = kind
        has_nodes = place_request(state, NOW, family_number(state, entry), request.memory, request.limit, start)
        found = has_nodes and power_suffices(state, entry, PLAN, search.speed, request.limit)
        low_limit = search.low_limit = max(low_limit, search.low_limit)
        low_memory = search.low_memory = max(low_memory, search.low_memory)
        if found:
            break
    search.only_kind = NONE
    return found


@inlined
def family_number(state: State, entry: int) -> int:
    return state.queue.classes[state.work.entries[entry].first_class].family


@compiled
def has_open_nodes(state: State, entry: int) -> bool:
    """Return whether a waiting entry's job could start now if nothing were running."""
    # It was found to fit the empty machine when it joined, and nodes only close by the timeline.
    return len(state.timeline) == 1 or place(state, EMPTY, entry, state.clock.start)


@compiled
def place_request(state: State, view: int, family_index: int, memory: int, limit: float, start: float) -> bool:
    """Return whether a job of the family, with this memory per core and this limit, has room in the view."""
    family = state.queue.families[family_index]
    begin_search(state.machine, view, family_index, memory, limit, start)
    if not within_capacity(state, view, family.cores):
        return False
    found = _packed(state, family) if family.nodes == PACKED else _node_by_node(state, family)
    if found and view == NOW:
        _complete_plan(state, family)
    return found


@compiled
def begin_search(machine: Machine, view: int, family: int, memory: int, limit: float, start: float) -> None:
    search = machine.search
    search.in_view = view
    search.family = family
    search.memory = memory
    search.limit = limit
    search.start = start
    search.pace = 0.0
    search.seeks_saving = False
    search.first_piece = PLAN if view == NOW else machine.plan_size
    search.low_memory = -1
    search.high_memory = PLENTY
    search.low_limit = -1.0
    search.timed = False
    if view == NOW:
        search.cleared = NONE


# Jobs that ask only for cores and memory take whole nodes, and share one for what remains.


@compiled
def _packed(state: State, family: Family) -> bool:
    search = state.machine.search
    if search.in_view == NOW and seeks_saving_nodes(family):
        search.seeks_saving = search.timed = True
        if _on_one_type(state, family):
            return True
        search.seeks_saving = False
    return _on_one_type(state, family) or (len(state.machine.kinds) > 1 and _across_a_site(state, family))


@inlined
def _on_one_type(state: State, family: Family) -> bool:
    for kind in range(len(state.machine.kinds)):
        state.machine.search.pieces = 0
        if _may_use(state, family, kind) and _take_from_type(state, family, kind, family.cores) == 0:
            return True
    return False


@compiled
def _across_a_site(state: State, family: Family) -> bool:
    machine = state.machine
    machine.search.pace = state.settings.slowest
    for site in range(state.settings.sites):
        machine.search.pieces = 0
        missing = family.cores
        for kind in range(len(machine.kinds)):
            if machine.kinds[kind].site == site and _may_use(state, family, kind):
                missing = _take_from_type(state, family, kind, missing)
                if missing == 0:
                    return True
    return False


@inlined
def _take_from_type(state: State, family: Family, kind_index: int, missing: int) -> int:
    """Add as much of the missing cores to the plan as one node type can give. Return those still missing."""
    machine = state.machine
    search = machine.search
    kind = machine.kinds[kind_index]
    node_cores = machine.capacity[kind_index, CORES]
    each = _cores_within(search, machine.capacity[kind_index, MEMORY], min(node_cores, missing))
    if each == 0:
        return missing
    whole = missing - 1 if each == 1 else (missing - 1) // each
    rest = missing - whole * each
    if rest == node_cores or family.whole_nodes or not kind.shared:
        whole += 1
        rest = 0
    idle = machine.idle_of_kind[search.in_view, kind_index]
    slot = _next_with_room(state, family, kind, NONE, rest) if rest and whole <= idle else NONE
    opens_a_node = rest > 0 and slot == NONE

    first = _first_idle(machine, kind_index) if idle else kind.end_pool
    for step in range(kind.end_pool - first):
        if whole == 0 and not opens_a_node:
            break
        pool = kind.end_pool - 1 - step if family.avoids_windows else first + step
        available = machine.idle[search.in_view, pool]
        if available == 0 or not admits(state, family, pool):
            continue
        taken = min(available, whole)
        if taken:
            cores = min(taken * each, missing)
            _add_piece(machine, pool, taken, NONE, cores)
            missing -= cores
            whole -= taken
        if opens_a_node and available > taken:
            _add_piece(machine, pool, 0, _NEW_SLOT, rest)
            return 0
    if slot != NONE and whole == 0:
        _add_piece(machine, machine.slot_pools[kind.tree + slot], 0, slot, rest)
        return 0
    return missing


# All others are offered one node after another: of each type first those that are partly used, then the idle ones.


@compiled
def _node_by_node(state: State, family: Family) -> bool:
    machine = state.machine
    on_one_node = family.nodes == 1
    set_pace(state, family)
    for site in range(1 if on_one_node else state.settings.sites):
        withdraw_offers(machine.search)
        for kind in range(len(machine.kinds)):
            if not (on_one_node or machine.kinds[kind].site == site) or not _may_use(state, family, kind):
                continue
            if _offer_partly_used(state, family, kind) or _offer_idle(state, family, kind):
                return True
    return False


@inlined
def set_pace(state: State, family: Family) -> None:
    """Judge the limit of a job that may span nodes by the slowest of the site."""
    state.machine.search.pace = 0.0 if family.nodes == 1 else state.settings.slowest


@compiled
def _offer_partly_used(state: State, family: Family, kind_index: int) -> bool:
    machine = state.machine
    search = machine.search
    kind = machine.kinds[kind_index]
    if family.whole_nodes or not kind.shared:
        return False
    slot = _next_with_room(state, family, kind, NONE, family.least_offer)
    while slot != NONE:
        leaf = kind.tree + slot
        wanted = min(machine.room[search.in_view, leaf, CORES], family.most_offer)
        cores = _in_tasks(family, _cores_within(search, machine.room[search.in_view, leaf, MEMORY], wanted))
        if offer(machine, family, machine.slot_pools[leaf], slot, cores):
            return True
        slot = _next_with_room(state, family, kind, slot, family.least_offer)
    return False


@compiled
def _offer_idle(state: State, family: Family, kind_index: int) -> bool:
    machine = state.machine
    view = machine.search.in_view
    kind = machine.kinds[kind_index]
    unseen = machine.idle_of_kind[view, kind_index]
    idle = machine.idle
    first = _first_idle(machine, kind_index) if unseen else kind.end_pool
    step = 0
    while step < kind.end_pool - first and unseen:
        pool = kind.end_pool - 1 - step if family.avoids_windows else first + step
        step += 1
        if idle[view, pool] == 0:
            continue
        unseen -= idle[view, pool]
        if not (family.avoids_windows or _may_enter(state, family, machine.pools[pool].zone)):
            step = machine.pools[pool].end_of_stretch - first
        elif admits(state, family, pool):
            slot = machine.pools[pool].slot
            # A suspended job holds memory on a node that counts as idle. No slot has the number 0, so it holds none.
            cores = cores_offered(state, family, kind_index, view, kind.tree + max(slot, 0))
            for _ in range(min(idle[view, pool], family.cores) if cores else 0):
                if offer(machine, family, pool, _NEW_SLOT if slot == NONE else slot, cores):
                    return True
    return False


@compiled
def cores_offered(state: State, family: Family, kind: int, view: int, leaf: int) -> int:
    """Return the cores that a node of which `used[view, leaf]` is taken can give the searching job, or 0."""
    machine = state.machine
    used = machine.used
    if used[view, leaf, CORES] and (family.whole_nodes or not machine.kinds[kind].shared):
        return 0
    for resource in range(MEMORY + 1, used.shape[2]):
        free = machine.capacity[kind, resource] - used[view, leaf, resource]
        if free < state.queue.node_needs[machine.search.family, resource]:
            return 0
    wanted = min(machine.capacity[kind, CORES] - used[view, leaf, CORES], family.most_offer)
    if wanted < family.least_offer:
        return 0
    cores = _cores_within(machine.search, machine.capacity[kind, MEMORY] - used[view, leaf, MEMORY], wanted)
    return _in_tasks(family, cores) if cores >= family.least_offer else 0


@inlined
def _in_tasks(family: Family, cores: int) -> int:
    """Return how many of these cores make whole tasks."""
    return cores if family.task_cores == 1 else cores - cores % family.task_cores


@compiled
def withdraw_offers(search: Search) -> None:
    search.pieces = 0
    search.offered = 0
    search.smallest_offer = PLENTY


@compiled
def offer(machine: Machine, family: Family, pool: int, slot: int, cores: int) -> bool:
    """Add a node to the plan, in place of the smallest if the plan is full. Return whether it now holds the job."""
    search = machine.search
    if search.pieces == family.nodes:
        if cores <= search.smallest_offer:
            return False
        _drop_smallest_offer(machine)
    _add_piece(machine, pool, 0, slot, cores)
    search.offered += cores
    search.smallest_offer = min(search.smallest_offer, cores)
    return search.offered >= family.cores and search.pieces >= family.nodes


@compiled
def _drop_smallest_offer(machine: Machine) -> None:
    search = machine.search
    pieces = machine.pieces
    last = search.first_piece + search.pieces - 1
    dropped = last
    while pieces[dropped].cores > search.smallest_offer:
        dropped -= 1
    for index in range(dropped, last):
        pieces[index] = pieces[index + 1]
    search.pieces -= 1
    search.offered -= search.smallest_offer
    search.smallest_offer = PLENTY
    for index in range(search.first_piece, last):
        search.smallest_offer = min(search.smallest_offer, pieces[index].cores)


# What both ways have in common


@compiled
def _first_idle(machine: Machine, kind: int) -> int:
    """Return the first of the type's pools that has an idle node. There must be one."""
    view = machine.search.in_view
    pool = machine.first_idle[view, kind]
    while machine.idle[view, pool] == 0:
        pool += 1
    machine.first_idle[view, kind] = pool
    return pool


@inlined
def _may_use(state: State, family: Family, kind_index: int) -> bool:
    """Return whether the searching job may use any of the type's zones."""
    only_kind = state.machine.search.only_kind
    if only_kind >= 0 and only_kind != kind_index:
        return False
    kind = state.machine.kinds[kind_index]
    zone = kind.first_zone
    while zone < kind.end_zone and not _may_enter(state, family, zone):
        zone += 1
    return zone < kind.end_zone


@compiled
def _may_enter(state: State, family: Family, zone: int) -> bool:
    machine = state.machine
    is_blocked = machine.blocked_zones[zone] == state.queue.passing.number and machine.search.in_view == NOW
    return machine.allowed_zones[family.choice, zone] and not (is_blocked and family.reservation == NONE)


@inlined
def admits(state: State, family: Family, pool_index: int) -> bool:
    """Return whether the searching job may use the pool's nodes for as long as its limit."""
    machine = state.machine
    search = machine.search
    pool = machine.pools[pool_index]
    if not _may_enter(state, family, pool.zone) or pool.pinned_out:
        return False
    until = open_until(state, family, pool, search.start)
    # The last view is where bookings are made, which looks at each one itself.
    if search.in_view < len(machine.busy) - 1:
        until = min(until, pool.booked_from)
    pace = search.pace or machine.kinds[pool.kind].speed
    if until < np.inf:
        longest = (until - search.start) * pace
        if search.limit > longest:
            search.low_limit = max(search.low_limit, longest)
            return False
        search.timed = True
    return not search.seeks_saving or search.limit > (machine.groups[pool.group].saves_at - search.start) * pace


@inlined
def _cores_within(search: Search, memory: int, wanted: int) -> int:
    """Return how many of the wanted cores this much memory is enough for."""
    if search.memory == 0 and memory >= PLENTY:
        return wanted
    cores = wanted
    if search.memory * wanted > memory:
        cores = memory // search.memory
        search.low_memory = max(search.low_memory, memory // (cores + 1))
    if cores:
        search.high_memory = min(search.high_memory, memory // cores)
    return cores


@compiled
def _next_with_room(state: State, family: Family, kind: Kind, after: int, cores: int) -> int:
    """Return the first slot after this one, or of all, whose partly used node has room for so many cores; or NONE."""
    machine = state.machine
    search = machine.search
    room = machine.room
    view = search.in_view
    memory = cores * search.memory
    too_little = -1
    place = 1 if after == NONE else _skip(after)
    while place and view != EMPTY:
        index = kind.tree + place
        enough = room[view, index, CORES] >= cores
        for resource in range(MEMORY + 1, room.shape[2]):
            enough &= room[view, index, resource] >= state.queue.node_needs[search.family, resource]
        if enough and room[view, index, MEMORY] < memory:
            too_little = max(too_little, room[view, index, MEMORY])
        elif enough and place < kind.width:
            place *= 2
            continue
        elif enough and admits(state, family, machine.slot_pools[index]):
            search.high_memory = min(search.high_memory, room[view, index, MEMORY] // cores)
            break
        place = _skip(place)
    if too_little >= 0:
        search.low_memory = max(search.low_memory, too_little // cores)
    return place if place and view != EMPTY else NONE


@compiled
def _skip(place: int) -> int:
    """Return the next place in a tree that is not below this one, or 0."""
    while place & 1:
        place >>= 1
    return place + 1 if place else 0


@compiled
def _add_piece(machine: Machine, pool: int, nodes: int, slot: int, cores: int) -> None:
    piece = machine.pieces[machine.search.first_piece + machine.search.pieces]
    piece.pool = pool
    piece.nodes = nodes
    piece.slot = slot
    piece.cores = cores
    machine.search.pieces += 1


@compiled
def _complete_plan(state: State, family: Family) -> None:
    """Link the plan's pieces, deal out the cores, and work out the speed, the slots and what each piece holds."""
    machine = state.machine
    search = machine.search
    search.speed = np.inf
    missing = family.cores
    kind_index = NONE
    opened = 0
    for index in range(search.pieces):
        piece = machine.pieces[index]
        piece.next = index + 1 if index + 1 < search.pieces else NONE
        if machine.pools[piece.pool].kind != kind_index:
            kind_index = machine.pools[piece.pool].kind
            opened = 0
        kind = machine.kinds[kind_index]
        search.speed = min(search.speed, kind.speed)
        if family.nodes != PACKED:
            # Each node gives all that it can, and leaves enough for those after it.
            piece.cores = min(piece.cores, missing - family.fewest_cores * (search.pieces - index - 1))
            missing -= piece.cores
        node_cores = machine.capacity[kind_index, CORES]
        alone = family.whole_nodes or not kind.shared
        if piece.slot == _NEW_SLOT and (alone or piece.cores == node_cores):
            piece.nodes = 1
            piece.slot = NONE
        elif piece.slot == _NEW_SLOT:
            opened += 1
            piece.slot = machine.spare_slots[kind.tree + machine.spare_counts[kind_index] - opened]
            machine.slot_pools[kind.tree + piece.slot] = piece.pool
        if piece.slot != NONE:
            machine.held[index, CORES] = node_cores if alone else piece.cores
            machine.held[index, MEMORY] = piece.cores * search.memory
            for resource in range(MEMORY + 1, machine.held.shape[1]):
                total = state.queue.needs[search.family, resource]
                machine.held[index, resource] = (total + search.pieces - 1 - index) // search.pieces
