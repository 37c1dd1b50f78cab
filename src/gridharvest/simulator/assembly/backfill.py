"""The tables that only conservative or periodic backfill needs."""

import numpy as np

from gridharvest.simulator.assembly.layout import Layout
from gridharvest.simulator.engine.conservative import Area, Booking, Profiles, Standing
from gridharvest.simulator.engine.heaps import new_heap
from gridharvest.simulator.engine.periodic import NodeBooking, NodePlan, Opening, Planner, Tally
from gridharvest.simulator.engine.state import MEMORY, SCATTERED, State
from gridharvest.simulator.engine.tables import NONE, record_of, table_of


def build_profiles(state: State, layout: Layout) -> Profiles:
    """Return an empty profile for each area."""
    areas = int(layout.area_of_partition.max()) + 1
    capacity = layout.capacity.copy()
    capacity[:, MEMORY] = 0
    totals = np.zeros((areas, capacity.shape[1]), np.int64)
    for area in range(areas):
        pools = layout.partition_zones[layout.area_of_partition == area].any(axis=0)[layout.zone_of_pool]
        totals[area] = layout.pool_sizes[pools] @ capacity[layout.kind_of_pool[pools]]
    jobs = len(state.work.requests)
    booked_jobs = min(areas * state.settings.backfill_depth, jobs)
    steps = 2 * (2 * state.settings.most_running + booked_jobs) + 4
    return Profiles(
        areas=table_of(Area, areas, steps=1),
        totals=totals,
        times=np.zeros((areas, steps)),
        booked=np.zeros((areas, steps, capacity.shape[1]), np.int64),
        bookings=table_of(Booking, jobs),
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
        nodes=table_of(NodePlan, nodes, first_booking=NONE),
        bookings=table_of(NodeBooking, depth * widest),
        job_ends=table_of(Opening, 1 + nodes + state.settings.most_pieces),
        other_ends=table_of(Opening, depth * widest + len(state.machine.pool_closures)),
        candidates=np.zeros(nodes, np.int32),
        class_heads=new_heap(len(state.queue.classes)),
        line_up=np.zeros(depth, np.int32),
    )
