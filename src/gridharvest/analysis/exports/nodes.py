"""What the formats of other simulators share: a site's nodes at one moment, and their properties as text."""

import re

from gridharvest.simulator.model.site import NodeType, Site

# Speeds are relative, and these simulators want flop/s. Run times depend only on ratios, so any value serves.
FLOPS_AT_SPEED_1 = 1e10
IN_PROPERTIES = ("memory", "GPUs", "GPU models", "other resources", "node features")
"""The facts of a site file that `node_properties` carries."""


def plain_name(name: str) -> str:
    """Return the name with only the characters that every format takes."""
    return re.sub(r"[^A-Za-z0-9_.]+", "-", name).strip("-") or "unnamed"


def present_nodes(site: Site) -> list[NodeType]:
    """Return the node types that have not been retired, or all if every one has."""
    nodes = [kind for kind in site.nodes if kind.count]
    return [kind for kind in nodes if kind.until is None] or nodes


def node_properties(kind: NodeType) -> dict[str, str]:
    """Return what one node has besides cores, for the formats in which a host takes any keys and values."""
    properties = {
        "ram": f"{kind.memory_gib:g}GB" if kind.memory_gib else None,
        "gpus": kind.gpus,
        "gpu_model": kind.gpu_model,
        "features": ",".join(kind.features),
        **{f"resource.{name}": amount for name, amount in kind.resources.items()},
    }
    return {key: str(value) for key, value in properties.items() if value}
