"""The times in which a site is held to a power budget, and what may then be done to its nodes and jobs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridharvest.simulator.draws import node_draw
from gridharvest.simulator.engine.budget_state import EVICTED, PAUSED, SLOWED, UNTOUCHED
from gridharvest.simulator.engine.tables import Array
from gridharvest.simulator.jobs import Flags, Jobs
from gridharvest.simulator.model.pools import Pool
from gridharvest.simulator.model.scenario import DemandResponse, Window
from gridharvest.simulator.model.site import Site


class Means(NamedTuple):
    """What each node type, in the order of `pools_of`, does towards a cap."""

    in_service: tuple[bool, ...]
    stops: tuple[bool, ...]
    saves: tuple[bool, ...]


class Cap(NamedTuple):
    """A time in which the scheduler keeps to a power budget. Times are seconds from the first submission."""

    start: float
    end: float
    known_from: float
    cap_w: float
    means: Means


def most_done_to(jobs: Jobs, scenario: DemandResponse) -> Array:
    """Return for each job the most that a cap may do to it: UNTOUCHED, SLOWED, PAUSED or EVICTED."""
    shielding = scenario.shielding
    slows_all = not shielding.enabled or (shielding.slow_others and scenario.stretch_limits)
    measures = np.where(jobs.declared | slows_all, SLOWED, UNTOUCHED)
    if shielding.enabled and scenario.interrupt:
        measures[jobs.declared & _agree(jobs, scenario)] = PAUSED if scenario.interrupt.how == "suspend" else EVICTED
    return measures


def _agree(jobs: Jobs, scenario: DemandResponse) -> Flags:
    keys = ("user", "group", "queue", "workload")
    named = {key: names for key in keys if (names := getattr(scenario.interrupt, key + "s"))}
    matches = [getattr(jobs, key).isin(names) for key, names in named.items()]
    return np.asarray(np.any(matches, axis=0) if matches else np.ones(len(jobs), bool))


def means_of(window: Window, types: Sequence[Pool], in_service: tuple[bool, ...]) -> Means:
    """Return which of these types the window lets stop, and which save."""
    may = [
        serves and (window.nodes is None or nodes.name in window.nodes)
        for (_, nodes), serves in zip(types, in_service, strict=True)
    ]
    return Means(
        in_service,
        stops=tuple(each and window.method != "saving" for each in may),
        saves=tuple(each and window.method != "stop" for each in may),
    )


def shutdown_s(means: Means, types: Sequence[Pool]) -> float:
    """Return how long before a window its nodes must begin to stop."""
    steps = [
        nodes.power.shutdown for (_, nodes), stops in zip(types, means.stops, strict=True) if stops and nodes.power
    ]
    return max((step.time_s for step in steps if step), default=0)


def most_w(sites: Sequence[Site], types: Sequence[Pool]) -> float:
    """Return what the nodes are expected to draw when all run the hungriest workload. No higher cap can bind."""
    watts = 0.0
    for index, nodes in types:
        site = sites[index]
        draw = node_draw(site, nodes)
        loads = [*site.loads.values(), site.other_load]
        load = max(1.0, *(max(each.cores, each.gpus) for each in loads))
        watts += nodes.count * (draw.idle_w + load * (nodes.cores * draw.core_w + nodes.gpus * draw.gpu_w))
    return watts


def lowest_at_each_time(caps: Sequence[Cap]) -> list[Cap]:
    """Return caps that follow one another without overlap. Where the given ones overlap, the lowest holds."""
    edges = np.unique([time for cap in caps for time in (cap.start, cap.end)])
    holding = np.full(len(edges), -1)
    for index in sorted(range(len(caps)), key=lambda index: -caps[index].cap_w):
        holding[slice(*np.searchsorted(edges, (caps[index].start, caps[index].end)))] = index
    changes = np.flatnonzero(np.diff(holding, prepend=-1))
    spans = zip(holding[changes[:-1]].tolist(), edges[changes[:-1]].tolist(), edges[changes[1:]].tolist(), strict=True)
    return [caps[index]._replace(start=start, end=end) for index, start, end in spans if index >= 0]
