"""Write CGSim's site information, as revision 37f77ca reads it."""

import json
from pathlib import Path

from gridharvest.analysis.exports.nodes import (
    FLOPS_AT_SPEED_1,
    IN_PROPERTIES,
    node_properties,
    plain_name,
    present_nodes,
)
from gridharvest.simulator.model.site import Site

SITE_KEPT = ("speeds", *IN_PROPERTIES)

# CGSim requires these, and job records say nothing of them.
_ASSUMED_STORAGE_BYTES = 10**15
_ASSUMED_LINK = {"BW_CPU": "10GBps", "LAT_CPU": "100ns"}
_ASSUMED_DISK = {"read_bw": "1GBps", "write_bw": "1GBps"}


def write_cgsim(site: Site, folder: Path) -> None:
    """Write `site_info.json`, and `site_connections.json` with no connections."""
    name = plain_name(site.name)
    information = {
        "SITE_PROPERTIES": {
            "storage_capacity_bytes": str(_ASSUMED_STORAGE_BYTES),
            # Despite its name this is in flop/s, like `speed`.
            "GFLOPS": f"{FLOPS_AT_SPEED_1:.0f}",
            "assumed": "storage capacity, links, disks, and the flop/s of speed 1",
        },
        "CPUInfo": [
            {
                "units": kind.count,
                "cores": kind.cores,
                "speed": kind.speed * FLOPS_AT_SPEED_1,
                **_ASSUMED_LINK,
                "properties": [{key: value} for key, value in node_properties(kind).items()],
                "disks": [{"name": f"{name}_scratch", **_ASSUMED_DISK}],
            }
            for kind in present_nodes(site)
        ],
        "files": [],
    }
    (folder / "site_info.json").write_text(json.dumps({name: information}, indent=2) + "\n", encoding="utf-8")
    (folder / "site_connections.json").write_text("{}\n", encoding="utf-8")
