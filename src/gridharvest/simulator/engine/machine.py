"""Placement: find cores and memory for a job, take them and give them back."""

from gridharvest.simulator.engine.compiling import compiled
from gridharvest.simulator.engine.state import (
    EMPTY,
    NEW_NODE,
    NO_CURFEW,
    NO_NODE,
    NOW,
    SHIELDED,
    STEERED,
    Machine,
    Row,
)

_SAVING_NODES, _ONE_TYPE = -2, -1


@compiled
def plan(machine: Machine, view: int, job: Row, start: float) -> float:
    """The speed at which the job would run in this view, or 0 if it does not fit. `occupy` takes the plan.

    One node type is preferred. Failing that the job spans types of one site, at the speed of the slowest.
    """
    totals, pools = machine.totals[0], machine.pools
    if min(job.cores, totals.usable) > totals.usable - machine.empty[view, -1]:
        return 0.0
    # The rounds try each type's saving nodes, then each type alone; each later one gathers the pools of a site.
    first = _SAVING_NODES if job.curfew == STEERED and view == NOW else _ONE_TYPE
    for site in range(first, totals.sites if len(pools) > 1 else 0):
        missing, speed, scratch, kind = job.cores, totals.fastest, view * (len(pools) + 1), -1
        for rank in range(len(pools)):
            index = machine.choices[job.choices, rank]
            if index < 0:
                break
            pool = pools[index]
            if site < 0 and pool.kind != kind:
                missing, speed, scratch, kind = job.cores, totals.fastest, view * (len(pools) + 1), pool.kind
            pace = 1.0 if not job.scaled else pool.speed if site < 0 else totals.slowest
            each = pool.cores if job.memory * pool.cores <= pool.memory else pool.memory // job.memory
            if each == 0 or not _admits(pool, job, start, pace, site):
                continue
            empty = machine.empty[view, index]
            nodes = missing - 1 if each == 1 else (missing - 1) // each
            rest, node = missing - nodes * each, NO_NODE
            if rest == pool.cores or not pool.shared:
                nodes, rest = nodes + 1, 0
            elif nodes <= empty:
                node = _node_with_room(machine, view, pool, job, rest, start, pace, site)
            piece = machine.pieces[scratch]
            piece.pool = index
            if nodes + (node == NEW_NODE) <= empty:
                if node >= 0 and machine.nodes[NOW, pool.tree + node].pool != index:
                    if nodes:
                        piece.nodes, piece.cores, piece.node, piece.rest = nodes, missing - rest, NO_NODE, 0
                        piece.next = scratch + 1
                        piece, nodes, missing = machine.pieces[scratch + 1], 0, rest
                    piece.pool = machine.nodes[NOW, pool.tree + node].pool
                piece.nodes, piece.cores, piece.node, piece.rest, piece.next = nodes, missing, node, rest, -1
                return min(speed, pool.speed) if job.scaled else 1.0
            if empty > 0:
                scratch += 1
                piece.nodes, piece.cores, piece.node, piece.rest, piece.next = empty, empty * each, NO_NODE, 0, scratch
                missing -= empty * each
                speed = min(speed, pool.speed)
    return 0.0


@compiled
def deadline(pool: Row, job: Row) -> float:
    """When the job must be expected to have left the pool."""
    time: float = pool.closes_at
    if job.curfew != NO_CURFEW:
        time = min(time, pool.stops_at)
    return min(time, pool.saves_at) if job.curfew == SHIELDED else time


@compiled
def _admits(pool: Row, job: Row, start: float, pace: float, site: int) -> bool:
    if job.limit > (deadline(pool, job) - start) * pace:
        return False
    if site == _SAVING_NODES:
        return bool(job.limit > (pool.saves_at - start) * pace)
    return bool(site < 0 or pool.site == site)


@compiled
def _node_with_room(
    machine: Machine, view: int, pool: Row, job: Row, cores: int, start: float, pace: float, site: int
) -> int:
    """The first partly used node of the pool's type that has room and admits the job, else NEW_NODE."""
    place = 0 if view == EMPTY else 1
    while place:
        entry = machine.nodes[view, pool.tree + place]
        if entry.free_cores >= cores and entry.free_memory >= cores * job.memory:
            if place < pool.width:
                place *= 2
                continue
            if _admits(machine.pools[machine.nodes[NOW, pool.tree + place].pool], job, start, pace, site):
                return place
        while place & 1:
            place >>= 1
        if place:
            place += 1
    return NEW_NODE


@compiled
def time_lost(machine: Machine, job: Row, start: float, seconds: float) -> float:
    """What saving nodes add to so many seconds of a placed job's work. Its slowest node sets its pace."""
    if not job.sensitivity:
        return 0.0
    paces, span, last = machine.paces, 0, len(machine.paces) - 1
    while span < last:
        middle = (span + last) >> 1
        span, last = (middle + 1, last) if paces[middle, -1] <= start else (span, middle)
    lost = 0.0
    while True:
        pace, index = 1.0, job.piece
        while index >= 0:
            pace, index = min(pace, paces[span, machine.pieces[index].pool]), machine.pieces[index].next
        stretch, length = job.sensitivity * (1 / pace - 1), paces[span, -1] - start
        done = length / (1 + stretch)
        if seconds <= done:
            return lost + seconds * stretch  # type: ignore[no-any-return]
        lost, seconds, start, span = lost + (length - done), seconds - done, paces[span, -1], span + 1


@compiled
def occupy(machine: Machine, job: Row) -> None:
    """Give the job what the last plan in the view NOW found."""
    totals, planned = machine.totals[0], NOW * (len(machine.pools) + 1)
    job.piece, job.pool = -1, machine.pieces[planned].pool
    while planned >= 0:
        index = totals.free_piece
        # Never-used entries hold 0 and are followed by more of their kind.
        totals.free_piece = machine.pieces[index].next or index + 1
        machine.pieces[index] = machine.pieces[planned]
        piece = machine.pieces[index]
        planned, piece.next, job.piece = piece.next, job.piece, index
        if piece.node == NEW_NODE:
            kind = machine.pools[machine.pools[piece.pool].kind]
            kind.spares -= 1
            piece.node = machine.spare[kind.tree + kind.spares]
            machine.nodes[NOW, kind.tree + piece.node].pool = piece.pool
    shift(machine, NOW, job, True)


@compiled
def vacate(machine: Machine, job: Row, seconds: float) -> None:
    """Take back what the job has held for so long. It must have left the view THEN."""
    shift(machine, NOW, job, False)
    totals = machine.totals[0]
    while job.piece >= 0:
        index = job.piece
        piece = machine.pieces[index]
        pool = machine.pools[piece.pool]
        pool.core_seconds += piece.cores * seconds
        job.watts += piece.cores * pool.watts_per_core if seconds else 0.0
        if piece.rest and machine.nodes[NOW, pool.tree + piece.node].used_cores == 0:
            kind = machine.pools[pool.kind]
            machine.spare[kind.tree + kind.spares] = piece.node
            kind.spares += 1
        job.piece, piece.next, totals.free_piece = piece.next, totals.free_piece, index


@compiled
def shift(machine: Machine, view: int, job: Row, enters: bool) -> None:
    """Count the job's pieces into one view, or out of it."""
    sign = 1 if enters else -1
    machine.empty[view, -1] += sign * job.cores
    index = job.piece
    while index >= 0:
        piece = machine.pieces[index]
        pool, index = machine.pools[piece.pool], piece.next
        machine.empty[view, piece.pool] -= sign * piece.nodes
        if view == NOW:
            pool.busy += sign * piece.cores
        if piece.rest == 0:
            continue
        node = machine.nodes[view, pool.tree + piece.node]
        was_empty = node.used_cores == 0
        node.used_cores += sign * piece.rest
        node.used_memory += sign * piece.rest * job.memory
        if was_empty or node.used_cores == 0:
            machine.empty[view, piece.pool] -= sign
        cores = pool.cores - node.used_cores if node.used_cores else 0
        memory = pool.memory - node.used_memory if cores else 0
        place = piece.node
        while place and (node.free_cores != cores or node.free_memory != memory):
            node.free_cores, node.free_memory = cores, memory
            sibling = machine.nodes[view, pool.tree + (place ^ 1)]
            cores, memory = max(cores, sibling.free_cores), max(memory, sibling.free_memory)
            place >>= 1
            node = machine.nodes[view, pool.tree + place]
