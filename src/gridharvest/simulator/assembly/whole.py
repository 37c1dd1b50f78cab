"""Put the engine's state together."""

from collections.abc import Sequence

import numpy as np

from gridharvest.simulator import portable
from gridharvest.simulator.assembly import shielding
from gridharvest.simulator.assembly.machines import build_machine, pool_choices
from gridharvest.simulator.assembly.queues import build_queue
from gridharvest.simulator.assembly.timeline import Event, build_timeline
from gridharvest.simulator.demand_response.calendar import Calendar
from gridharvest.simulator.engine.state import CLOCK, HEAP_ENTRY, JOB, PLACEMENT, Heaps, State, Table
from gridharvest.simulator.jobs import Floats, Jobs
from gridharvest.simulator.long_arrays import in_parts, parts_of
from gridharvest.simulator.model.pools import Pool
from gridharvest.simulator.model.scheduler import Hold, Scheduler
from gridharvest.simulator.model.site import Site

_BACKFILLING = ("easy", "sjf", "multifactor")
# More than any node has, yet small enough that no product with a core count overflows.
_MOST_BYTES = 2.0**62


def build_state(
    jobs: Jobs, sites: Sequence[Site], pools: Sequence[Pool], scheduler: Scheduler, calendar: Calendar | None = None
) -> State:
    count, cores = len(jobs), sum(site.cores for site in sites)
    first, last = float(jobs.submit_s.min()), float(jobs.submit_s.max())
    choices, by_queue = pool_choices(pools, jobs)
    table = np.zeros(count, JOB)
    for part in parts_of(count):
        _fill(table[part], jobs.take(part), first, pools, scheduler, cores)
        table["choices"][part] = by_queue[jobs.queue.codes[part]]

    clock = np.zeros(1, CLOCK)
    clock["wake"], clock["shadow"], clock["dispatch_delay"] = np.inf, -np.inf, scheduler.dispatch_delay_s
    clock["backfills"] = scheduler.policy in _BACKFILLING
    machine, events, terms = build_machine(pools, choices, count), list[Event](), list[Table]()
    if calendar and len(calendar.spans):
        clock["stretches_limits"] = calendar.scenario.stretch_limits
        machine, events, terms = shielding.apply(calendar, machine, table, jobs, scheduler.dispatch_delay_s)
    held_until = _held_until(table["submit"], scheduler.holds)
    arrivals = np.argsort(held_until if scheduler.holds else table["submit"], kind="stable").astype(np.int32)
    return State(
        clock=clock,
        jobs=table,
        arrivals=arrivals,
        held_until=held_until,
        timeline=build_timeline(sites, pools, scheduler, (first, last), events),
        ended=np.zeros(0 if scheduler.policy in ("fcfs", *_BACKFILLING) else count, np.int32),
        placements=np.zeros(np.minimum(jobs.cores, len(pools) + 1).sum() if calendar else 0, PLACEMENT),
        machine=machine,
        queue=build_queue(jobs, table, scheduler, terms),
        heaps=Heaps(np.zeros((3, min(count, cores) + 2), HEAP_ENTRY), np.zeros((len(machine.pieces), 3), np.int32)),
    )


def _fill(table: Table, jobs: Jobs, origin: float, pools: Sequence[Pool], scheduler: Scheduler, cores: int) -> None:
    submit_s, limit_s = jobs.submit_s - origin, jobs.time_limits(scheduler.default_time_limit_s)
    table["submit"], table["cores"] = submit_s, np.minimum(jobs.cores, np.iinfo(np.int32).max)
    table["key"] = _keys(jobs, submit_s, limit_s, scheduler, cores)
    scaled = ~np.isnan(jobs.speed)
    speed = np.where(scaled, jobs.speed, 1.0)
    table["scaled"], table["run"], table["limit"] = scaled, jobs.run_s * speed, limit_s * speed
    if any(nodes.memory_gib for _, nodes in pools):
        widest = max(nodes.cores for _, nodes in pools)
        table["memory"] = np.clip(np.nan_to_num(jobs.memory_bytes) // jobs.cores, 0, _MOST_BYTES / (widest + 1))


def _keys(jobs: Jobs, submit_s: Floats, limit_s: Floats, scheduler: Scheduler, cores: int) -> Floats:
    """All waiting jobs age alike, so but for fair share their order is known from the outset."""
    if scheduler.policy == "sjf":
        return limit_s
    if scheduler.policy != "multifactor":
        return submit_s
    priority = scheduler.priority
    bonus = np.array([priority.queues.get(name, 0.0) for name in jobs.queue.categories] + [0.0])[jobs.queue.codes]
    keys: Floats = submit_s - bonus - priority.size_s / cores * jobs.cores + priority.length * limit_s
    return keys


def _held_until(submit_s: Floats, holds: Sequence[Hold]) -> Floats:
    times = in_parts(len(submit_s) if holds else 0, submit_s.__getitem__)
    for hold in holds:
        # Seeded by the mean, so that a greater share holds the same jobs and some more.
        random = np.random.default_rng(round(hold.mean_s))
        for part in parts_of(len(times)):
            chance, length = random.random((part.stop - part.start, 2)).T
            held = np.flatnonzero(chance < hold.share)
            times[part][held] -= np.round(hold.mean_s * portable.log(1 - length[held]))
    return times
