"""How many nodes of each type fall back in a window."""

import math
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from gridharvest.common.errors import SimulationError
from gridharvest.simulator.draws import node_draw
from gridharvest.simulator.engine.tables import Array
from gridharvest.simulator.model.pools import Pool
from gridharvest.simulator.model.scenario import Window
from gridharvest.simulator.model.site import NodeType, Site


def affected_nodes(
    window: Window, sites: Sequence[Site], types: Sequence[Pool], in_service: Sequence[bool]
) -> tuple[Array, Array]:
    """Return by type how many nodes fall back, and how many of those stop. Types give in proportion to their size."""
    counts = np.array([nodes.count for _, nodes in types]) * np.array(in_service)
    eligible = counts * np.array([window.nodes is None or nodes.name in window.nodes for _, nodes in types])
    total = int(eligible.sum())
    stop_share = {"stop": 1, "saving": 0, "both": window.stop_share}[window.method]

    def split(step: int) -> tuple[Array, Array]:
        """Each step takes one more node; once all are taken, the method both stops one more."""
        affected = _apportioned(min(step, total), eligible)
        return affected, _apportioned(min(_rounded_up(step * stop_share), total), affected)

    if window.cap_w is None:
        return split(_rounded_up(total * (1 if window.share is None else window.share)))
    cap_w = window.cap_w
    busy_w, saving_w, off_w = np.array([_full_and_off_w(sites[site], nodes) for site, nodes in types]).T
    if np.isnan(busy_w).any():
        raise SimulationError("a power cap needs power figures for every node type")

    def meets_cap(step: int) -> bool:
        affected, stopped = split(step)
        by_type_w = (counts - affected) * busy_w + (affected - stopped) * saving_w + stopped * off_w
        return bool(by_type_w.sum() <= cap_w + 1e-6)

    return split(bisect_left(range(math.ceil(total / max(stop_share, 1e-6))), True, key=meets_cap))


def _full_and_off_w(site: Site, nodes: NodeType) -> tuple[float, float, float]:
    """Return what a node draws with all its cores and GPUs busy, the same when it saves, and when it is off."""
    draw = node_draw(site, nodes)
    return (
        draw.idle_w + nodes.cores * draw.core_w + nodes.gpus * draw.gpu_w,
        draw.saving_idle_w + nodes.cores * draw.saving_core_w + nodes.gpus * draw.saving_gpu_w,
        draw.off_w,
    )


def _rounded_up(nodes: float) -> int:
    # 0.07 * 100 is a little over 7.
    return math.ceil(round(nodes, 6))


def _apportioned(nodes: int, among: Array) -> Array:
    """Return so many nodes shared out in proportion to `among`."""
    so_far = -(-np.cumsum(among) * nodes // max(int(among.sum()), 1))
    return np.asarray(np.diff(so_far, prepend=0))
