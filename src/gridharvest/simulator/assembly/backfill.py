"""The tables that only conservative or periodic backfill needs."""

import numpy as np

from gridharvest.simulator.assembly.layout import Layout
from gridharvest.simulator.engine.conservative import Area, Booking, Profiles, Standing
from gridharvest.simulator.engine.heaps import new_heap
from gridharvest.simulator.engine.node_bookings import NodeBooking, Opening, Planner, Tally
from gridharvest.simulator.engine.state import MEMORY, SCATTERED, State
from gridharvest.simulator.engine.tables import NONE, lists_of, record_of, table_of


def build_profiles(state: State, layout: Layout) -> Profiles:
    """Return an empty profile for each area: the nodes of a partition, or those that it has of a reservation."""
    partitions = layout.partition_zones[:, layout.zone_of_pool]
    numbers = {bytes(pools): 0 for pools in partitions}
    whole_partitions = len(numbers)
    line_pools = partitions[state.queue.lines["partition"]]
    for pools, reservation in zip(line_pools, state.queue.lines["reservation"], strict=True):
        if reservation != NONE:
            pools &= np.isin(np.arange(len(pools)), layout.pools_in(layout.closings[reservation].nodes))
    numbers = {key: number for number, key in enumerate(numbers | dict.fromkeys(map(bytes, line_pools), 0))}
    area_pools = np.array([list(key) for key in numbers], bool)
    areas = len(area_pools)
    is_within = ~(area_pools @ ~area_pools.T)
    is_within[:, whole_partitions:] = np.eye(areas, dtype=bool)[:, whole_partitions:]
    inner, outer = np.nonzero(is_within)
    around_starts, around = lists_of(inner, outer, areas)
    capacity = layout.capacity.copy()
    capacity[:, MEMORY] = 0
    totals = (area_pools * layout.pool_sizes) @ capacity[layout.kind_of_pool]
    jobs = len(state.work.requests)
    booked_jobs = min(areas * state.settings.backfill_depth, jobs)
    steps = 2 * (2 * state.settings.most_running + booked_jobs) + 4
    return Profiles(
        areas=table_of(Area, areas, steps=1, first_around=around_starts[:-1], end_around=around_starts[1:]),
        around=around,
        line_areas=np.array([numbers[bytes(pools)] for pools in line_pools]),
        totals=totals,
        times=np.zeros((areas, steps)),
        booked=np.zeros((areas, capacity.shape[1], steps), np.int64),
        bookings=table_of(Booking, jobs, sent_back_at=-np.inf),
        standings=table_of(Standing, len(state.work.entries)),
        line_up=np.zeros(booked_jobs + 2, np.int32),
    )


def build_planner(state: State, layout: Layout) -> Planner:
    """Return room for the bookings of one pass."""
    nodes = layout.node_count
    families = state.queue.families
    widest = min(np.where(families["nodes"] == SCATTERED, families["cores"], families["nodes"]).max(), nodes)
    depth = min(state.settings.backfill_depth, len(state.work.entries))
    return Planner(
        tally=record_of(Tally),
        first_bookings=np.full(nodes, NONE, np.int32),
        offers=np.zeros(nodes, np.int32),
        candidates=np.zeros(nodes, np.int32),
        bookings=table_of(NodeBooking, depth * widest),
        job_ends=table_of(Opening, 1 + nodes + state.settings.most_pieces),
        other_ends=table_of(Opening, depth * widest + len(state.machine.pool_closures)),
        class_heads=new_heap(len(state.queue.classes)),
        line_up=np.zeros(depth, np.int32),
    )
