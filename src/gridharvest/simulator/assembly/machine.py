"""The tables of the nodes, and of what runs on them."""

from itertools import product
from typing import NamedTuple

import numpy as np

from gridharvest.simulator.assembly.alike import alike, constant
from gridharvest.simulator.assembly.entries import Entries
from gridharvest.simulator.assembly.layout import EVICTIONS, Layout
from gridharvest.simulator.assembly.priorities import qos_numbers
from gridharvest.simulator.engine.heaps import new_heap
from gridharvest.simulator.engine.state import (
    CORES,
    Closure,
    Group,
    Kind,
    Machine,
    Piece,
    Pool,
    Run,
    Running,
    Search,
)
from gridharvest.simulator.engine.tables import NONE, Array, lists_of, record_of, table_of
from gridharvest.simulator.engine.trees import new_forest
from gridharvest.simulator.model.rules import Partition, Qos


class Levels(NamedTuple):
    """Who may preempt whom. A level is a partition together with a QOS."""

    of_entry: Array
    evicts: Array
    victim_orders: Array
    preemptors: list[int]
    """The levels that may preempt any of the site's, whether or not a job has that."""


def plan_size(entries: Entries, layout: Layout) -> int:
    """Return the most pieces that one job can have."""
    return max(len(layout.pool_sizes) + len(layout.kinds), int(entries.nodes.max())) + 1


def build_machine(
    entries: Entries, layout: Layout, origin: float, views: int, most_pieces: int, paces: Array
) -> Machine:
    """Return an empty machine, in so many views."""
    kind_of_pool = layout.kind_of_pool
    kind_count = len(layout.kinds)
    pool_count = len(kind_of_pool)
    first_pools = np.searchsorted(kind_of_pool, np.arange(kind_count + 1))
    first_zones = np.searchsorted(layout.kind_of_zone, np.arange(kind_count + 1))
    node_counts = np.add.reduceat(layout.pool_sizes, first_pools[:-1])
    shared = np.array([nodes.placement != "whole" for _, nodes in layout.kinds]) & (layout.capacity[:, CORES] > 1)
    widths = np.array(
        [1 << (int(count) - 1).bit_length() for count in np.where(shared | layout.by_node, node_counts, 1)]
    )
    trees = 2 * (np.cumsum(widths) - widths)
    places = 2 * int(widths.sum())

    slots = np.full(pool_count, NONE)
    slot_pools = np.zeros(places, np.int32)
    if layout.by_node:
        slots = widths[kind_of_pool] + np.arange(pool_count) - first_pools[kind_of_pool]
        slot_pools[trees[kind_of_pool] + slots] = np.arange(pool_count)
    closed = [layout.pools_in(closing.nodes) for closing in layout.closings]
    closure_starts, pool_closures = lists_of(
        np.concatenate([np.arange(0), *closed]),
        np.repeat(np.arange(len(closed)), [len(pools) for pools in closed]),
        pool_count,
    )
    zone_changes = np.flatnonzero(np.diff(layout.zone_of_pool, prepend=NONE, append=NONE))
    size = plan_size(entries, layout)
    pieces = 2 * (size + most_pieces)
    resources = len(layout.resources)
    return Machine(
        kinds=table_of(
            Kind,
            kind_count,
            speed=layout.speeds,
            site=[site for site, _ in layout.kinds],
            shared=shared,
            first_pool=first_pools[:-1],
            end_pool=first_pools[1:],
            first_zone=first_zones[:-1],
            end_zone=first_zones[1:],
            tree=trees,
            width=widths,
        ),
        groups=table_of(
            Group,
            len(layout.groups),
            speed=layout.speeds[layout.kind_of_group],
            closes_at=np.inf,
            stops_at=np.inf,
            saves_at=np.inf,
            watts_per_core=[
                (nodes.power.busy_w - nodes.power.idle_w) / nodes.cores if nodes.power else np.nan
                for _, nodes in layout.groups
            ],
        ),
        pools=table_of(
            Pool,
            pool_count,
            kind=kind_of_pool,
            group=layout.group_of_pool,
            zone=layout.zone_of_pool,
            end_of_stretch=zone_changes[np.searchsorted(zone_changes, np.arange(pool_count), "right")],
            slot=slots,
            first_closure=closure_starts[:-1],
            end_closure=closure_starts[1:],
            booked_from=np.inf,
        ),
        capacity=layout.capacity,
        allowed_zones=entries.allowed_zones,
        blocked_zones=np.zeros(len(layout.kind_of_zone), np.int64),
        closures=table_of(
            Closure,
            len(closed),
            start=[closing.start - origin for closing in layout.closings],
            end=[closing.end - origin for closing in layout.closings],
            known_from=[closing.known_from - origin for closing in layout.closings],
            is_reservation=[closing.reservation is not None for closing in layout.closings],
        ),
        pool_closures=pool_closures,
        busy=np.zeros(views, np.int64),
        idle=np.tile(layout.pool_sizes.astype(np.int32), (views, 1)),
        idle_of_kind=np.tile(node_counts, (views, 1)),
        first_idle=np.tile(first_pools[:-1], (views, 1)),
        used=np.zeros((views, places, resources), np.int64),
        room=np.zeros((views, places, resources), np.int64),
        slot_pools=slot_pools,
        # The lowest slot is on top of each stack.
        spare_slots=np.concatenate([np.arange(2 * width, dtype=np.int32)[::-1] for width in widths]),
        spare_counts=widths.copy(),
        first_on_node=np.full(pool_count, NONE, np.int32),
        pieces=table_of(Piece, pieces),
        held=np.zeros((pieces, resources), np.int64),
        plan_size=size,
        paces=np.ascontiguousarray(paces[:, :-1]),
        pace_ends=paces[:, -1].copy(),
        search=record_of(Search, only_kind=NONE, cleared=NONE),
    )


def find_levels(entries: Entries, layout: Layout) -> Levels:
    """Return each entry's level, and the stage in which each level may put each other."""
    site = layout.rules
    if not site.preempt_modes:
        return Levels(constant(0, len(entries)), np.zeros((1, 1), np.int8), np.full(1, NONE), [])
    qos = qos_numbers(entries, site)
    levels = alike([entries.partition, qos], len(entries))
    all_qos = [*site.qos, Qos(name="")]
    rules = [(layout.partitions[entries.partition[sample]], all_qos[qos[sample]]) for sample in levels.samples]
    evicts = np.array([_eviction(*first, *second) for first, second in product(rules, rules)], np.int8)
    evicts = evicts.reshape(len(rules), len(rules))
    standings = [(partition.tier, own.priority) for partition, own in rules]
    places = {standing: place for place, standing in enumerate(sorted(set(standings)))}
    victim_orders = np.where(evicts.any(axis=0), [places[each] for each in standings], NONE)
    possible = list(product(layout.partitions, all_qos))
    preemptors = [level for level, own in enumerate(rules) if any(_eviction(*own, *other) for other in possible)]
    return Levels(levels.numbers, evicts, victim_orders, preemptors)


def _eviction(partition: Partition, qos: Qos, victims_partition: Partition, victims_qos: Qos) -> int:
    if victims_partition.preempt_mode and partition.tier > victims_partition.tier:
        return EVICTIONS[victims_partition.preempt_mode]
    if victims_qos.name in qos.preempts and partition.tier >= victims_partition.tier:
        return EVICTIONS[victims_qos.preempt_mode]
    return 0


def build_running(levels: Levels, first_view: int, most_runs: int) -> Running:
    """Return tables for so many runs. Levels that may preempt the same jobs share a view, from `first_view` on."""
    level_views = np.full(len(levels.evicts), NONE)
    view_levels: dict[bytes, int] = {}
    for level in levels.preemptors:
        view_levels.setdefault(bytes(levels.evicts[level]), level)
        level_views[level] = first_view + list(view_levels).index(bytes(levels.evicts[level]))
    return Running(
        runs=table_of(Run, most_runs),
        ends=new_heap(most_runs),
        orders=new_forest(2, 2 * most_runs, keeps_extremes=False),
        suspended=np.zeros(most_runs, np.int32),
        victims=np.zeros(most_runs, np.int32),
        evicts=levels.evicts,
        victim_orders=levels.victim_orders,
        level_views=level_views,
        view_levels=np.array(list(view_levels.values()), np.int64),
    )
