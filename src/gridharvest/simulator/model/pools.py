"""Like nodes, in the order in which jobs try them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridharvest.simulator.model.site import NodeType, Site


class Pool(NamedTuple):
    """Nodes that are alike and change state together. `site` is the position of their site among those of the run."""

    site: int
    nodes: NodeType


def pools_of(sites: Sequence[Site]) -> list[Pool]:
    """Return a pool for each node type, in the order in which jobs try them: by weight, by speed, then as written."""
    pools = [Pool(index, nodes) for index, site in enumerate(sites) for nodes in site.nodes if nodes.count]
    return sorted(pools, key=lambda pool: (pool.nodes.weight, -pool.nodes.speed))


def kinds_of(pools: Sequence[Pool]) -> NDArray[np.intp]:
    """Return for each pool the position of the first pool of its node type."""
    first: dict[tuple[int, str], int] = {}
    return np.array([first.setdefault((site, nodes.name), index) for index, (site, nodes) in enumerate(pools)])
