"""The tables by which the engine keeps to a power budget."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gridharvest.simulator.assembly.entries import Entries
from gridharvest.simulator.assembly.layout import Layout
from gridharvest.simulator.demand_response.calendar import Calendar
from gridharvest.simulator.demand_response.caps import Cap, Means, most_done_to
from gridharvest.simulator.draws import JobLoads, expected_loads, node_draw
from gridharvest.simulator.engine.budget_state import (
    LAST_OF_ALL,
    SLOWED,
    UNTOUCHED,
    Budget,
    CapWindow,
    Consent,
    Fallback,
    Governor,
    Saving,
    SharedNode,
)
from gridharvest.simulator.engine.heaps import new_heap
from gridharvest.simulator.engine.state import CORES, Machine, Queue, Running
from gridharvest.simulator.engine.tables import NONE, Array, Table, record_of, table_of
from gridharvest.simulator.jobs import Floats, Jobs
from gridharvest.simulator.model.power import Transition


class Demands(NamedTuple):
    """What each entry accepts under a cap, and is expected to draw."""

    consents: Table[Consent]
    loads: list[JobLoads]
    """By site."""
    gpus: Array

    def traits(self) -> list[Array]:
        """Return the columns in which the entries of a family must agree."""
        loads = [pd.factorize(column)[0] for site in self.loads for column in site if column.strides[0]]
        return [self.consents["measure"], self.consents["goes_last"], self.consents["overdraws"], self.gpus, *loads]


def demands_of(calendar: Calendar, entries: Entries, layout: Layout, submit_s: Floats, limit_s: Floats) -> Demands:
    """Return the entries' demands. `limit_s` is each one's time limit at speed 1."""
    asked = entries.asked
    scenario = calendar.scenario
    goes_last = ~asked.declared & scenario.shielding.enabled
    lead_s = layout.rules.scheduler.dispatch_delay_s + 2 * _lead_s(layout)
    consents = table_of(
        Consent,
        len(entries),
        measure=most_done_to(asked, scenario),
        goes_last=goes_last,
        overdraws=limit_s / layout.speeds.min() + lead_s > calendar.longest_gap(submit_s),
    )
    return Demands(consents, [expected_loads(asked, site) for site in layout.sites], asked.gpus)


def most_savings(caps: Sequence[Cap], layout: Layout, most_pieces: int) -> int:
    """Return a bound on the rows that one instant adds to the log of savings, with all edges of windows after it."""
    return 5 * most_pieces + 2 * (len(caps) + 1) * (3 * len(layout.kinds) + 2)


def build_budget(
    calendar: Calendar | None,
    demands: Demands | None,
    jobs: Jobs,
    layout: Layout,
    queue: Queue,
    family_samples: Array,
    machine: Machine,
    running: Running,
) -> Budget:
    """Return the tables for the calendar's caps. Without `demands` there are none, and the tables are empty."""
    caps = calendar.caps if calendar else []
    means = {each: index for index, each in enumerate(dict.fromkeys(cap.means for cap in caps))}
    kinds = len(layout.kinds)
    fallbacks = table_of(Fallback, len(means) * kinds)
    sums = np.zeros((len(means), 3))
    for each, index in means.items():
        sums[index] = _describe(each, layout, fallbacks[index * kinds : (index + 1) * kinds])
    own = np.array([means[cap.means] for cap in caps], int)
    idle_w, rest_w, nodes = sums[own].T
    start, end, known_from, cap_w = np.array([cap[:4] for cap in caps]).reshape(-1, 4).T
    windows = table_of(CapWindow, len(caps), start=start, end=end, known_from=known_from, cap_w=cap_w, idle_w=idle_w)
    windows["room_w"] = cap_w - idle_w + rest_w
    windows["nodes"] = nodes
    windows["first_fallback"] = own * kinds
    windows["claimed_in"] = NONE

    consents = table_of(Consent, 0)
    core_w = np.zeros((0, 0, 0))
    sensitivities = np.zeros(0)
    if demands:
        consents = table_of(Consent, len(family_samples))
        consents[:] = demands.consents[family_samples]
        core_w = _core_watts(demands, layout, family_samples, queue.families["cores"])
        sensitivities = np.nan_to_num(jobs.cpu_efficiency, nan=1).clip(0, 1)
    places = len(machine.slot_pools) if demands else 0
    most_runs = len(running.runs) if demands else 0
    return Budget(
        governor=record_of(Governor, next_edge=start[0] if caps else np.inf, lead_s=_lead_s(layout)),
        windows=windows,
        fallbacks=fallbacks,
        promised=np.zeros((len(caps), 2)),
        consents=consents,
        core_w=core_w,
        sensitivities=sensitivities,
        was_evicted=np.zeros(len(sensitivities), bool),
        shared=table_of(SharedNode, places, first_piece=NONE),
        last_runs=np.full((places, LAST_OF_ALL + 1), NONE, np.int32),
        resting=np.zeros(kinds, np.int64),
        booted_at=np.zeros(kinds),
        next_to_ease=new_heap(most_runs),
        next_to_restore=new_heap(most_runs),
        present=record_of(Saving),
        savings=table_of(Saving, 0),
    )


def _describe(means: Means, layout: Layout, fallbacks: Array) -> tuple[float, float, float]:
    """Fill in each kind's fallback. Return the site's idle draw, what it saves at rest, and the nodes that can."""
    idle_w = all_rest_w = all_nodes = 0.0
    for kind, (site, nodes) in enumerate(layout.kinds):
        power = nodes.power
        assert power
        draw = node_draw(layout.sites[site], nodes)
        count = sum(layout.groups[group].nodes.count for group in np.flatnonzero(layout.kind_of_group == kind).tolist())
        stops = means.stops[kind]
        saves = means.saves[kind]
        saving_w = max(draw.idle_w - draw.saving_idle_w, 0) * saves
        rest_w = max((draw.idle_w - draw.off_w) * stops, saving_w)
        size = layout.capacity[kind, CORES] / nodes.cores
        fallback = fallbacks[kind]
        fallback["size"] = size
        fallback["saves"] = saves
        fallback["pace"] = power.saving.speed if saves and power.saving else 1
        fallback["saving_w"] = size * saving_w
        fallback["rest_w"] = size * rest_w
        if stops:
            fallback["shutdown_s"] = _seconds(power.shutdown)
            fallback["shutdown_w"] = size * (draw.shutting_down_w - draw.idle_w)
            fallback["boot_s"] = _seconds(power.boot)
            fallback["boot_w"] = size * (draw.booting_w - draw.idle_w)
        idle_w += count * draw.idle_w * means.in_service[kind]
        all_rest_w += count * rest_w
        all_nodes += count * (stops or saves)
    return idle_w, all_rest_w, all_nodes


def _core_watts(demands: Demands, layout: Layout, samples: Array, cores: Array) -> Array:
    """Return by family, kind and speed what each core adds. A job's GPUs are spread evenly over its cores."""
    watts = np.zeros((len(samples), len(layout.kinds), 2))
    for kind, (site, nodes) in enumerate(layout.kinds):
        draw = node_draw(layout.sites[site], nodes)
        loads = demands.loads[site]
        gpus = loads.gpus[samples] * demands.gpus[samples] / cores
        watts[:, kind, UNTOUCHED] = loads.cores[samples] * draw.core_w + gpus * draw.gpu_w
        watts[:, kind, SLOWED] = loads.cores[samples] * draw.saving_core_w + gpus * draw.saving_gpu_w
    return watts


def _lead_s(layout: Layout) -> float:
    """Return the longest that a shutdown and a boot take together."""
    powers = [nodes.power for _, nodes in layout.kinds if nodes.power]
    return sum(max((_seconds(getattr(power, step)) for power in powers), default=0) for step in ("shutdown", "boot"))


def _seconds(step: Transition | None) -> float:
    return step.time_s if step else 0
