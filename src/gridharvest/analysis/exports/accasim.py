"""Write an AccaSim system configuration and workload. AccaSim knows neither speed nor power."""

import json
from pathlib import Path

import duckdb

from gridharvest.analysis.exports.nodes import plain_name, present_nodes
from gridharvest.analysis.exports.swf import write_swf
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.simulator.model.site import NodeType, Site

# AccaSim needs a figure; this one never holds a job back.
_AMPLE_MEMORY_KB = 2**40

SITE_KEPT = ("memory", "GPUs", "other resources")
JOBS_KEPT = ("users and groups", "queues", "memory requests")


def write_accasim(connection: duckdb.DuckDBPyConnection, selection: Selection, site: Site, folder: Path) -> None:
    """Write `system.config` and `workload.swf`."""
    start_s = write_swf(connection, selection, folder / "workload.swf", for_replay=True)
    nodes = {f"{number}-{plain_name(kind.name)}": kind for number, kind in enumerate(present_nodes(site))}
    system = {
        "system_name": site.name,
        "start_time": start_s,
        "equivalence": {"processor": {"core": 1}},
        "groups": {name: _resources(kind) for name, kind in nodes.items()},
        "resources": {name: kind.count for name, kind in nodes.items()},
    }
    (folder / "system.config").write_text(json.dumps(system, indent=2) + "\n", encoding="utf-8")


def _resources(kind: NodeType) -> dict[str, int]:
    """Return what one node has. AccaSim counts any resource, but jobs in SWF ask only for cores and memory."""
    others = {name: amount for name, amount in {"gpu": kind.gpus, **kind.resources}.items() if amount}
    return others | {"core": kind.cores, "mem": round(kind.memory_gib * 2**20) if kind.memory_gib else _AMPLE_MEMORY_KB}
