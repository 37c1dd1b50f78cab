"""Write a Batsim platform and workload."""

from pathlib import Path

import duckdb
import msgspec
import numpy as np

from gridharvest.analysis.exports.simgrid import FLOPS_AT_SPEED_1, present_nodes, write_platform
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.simulation.replay import read_replay
from gridharvest.analysis.simulation.speeds import on_one_scale
from gridharvest.simulator.model.site import Site

_PROFILE_TYPES = {4: "parallel_homogeneous", 5: "ParallelTaskHomogeneousProfile"}


def write_batsim(
    connection: duckdb.DuckDBPyConnection, selection: Selection, site: Site, folder: Path, version: int
) -> None:
    """Batsim hands out whole machines. Where jobs share nodes, each core therefore becomes a machine."""
    nodes = present_nodes(site)
    whole = all(kind.placement == "whole" and kind.cores == nodes[0].cores for kind in nodes)
    machine_cores = nodes[0].cores if whole else 1
    write_platform(site, folder / "platform.xml", master=True, host_per_core=not whole)

    replay = read_replay(connection, selection)
    jobs = replay.at_speeds(on_one_scale(connection, selection, [site], replay.cpu_model.categories)[1])
    cores = [kind.count * kind.cores for kind in nodes]
    typical_speed = np.average([kind.speed for kind in nodes], weights=cores)
    work_s = jobs.run_s * np.nan_to_num(jobs.speed, nan=typical_speed)
    # Batsim kills at the limit, and no job that really finished may be lost on a slower node.
    limits = np.fmax(jobs.limit_s, work_s / min(kind.speed for kind in nodes) + 1)
    machines = -(-jobs.cores // machine_cores)
    flops, profile_of = np.unique(np.round(work_s * FLOPS_AT_SPEED_1), return_inverse=True)
    columns = (jobs.submit_s - jobs.submit_s[0], machines, limits, profile_of)
    workload = {
        "nb_res": sum(cores) // machine_cores,
        "jobs": [
            {"id": str(number), "subtime": submit, "res": size, "walltime": limit, "profile": str(profile)}
            for number, (submit, size, limit, profile) in enumerate(
                zip(*(column.tolist() for column in columns), strict=True), 1
            )
        ],
        "profiles": {
            str(number): {"type": _PROFILE_TYPES[version], "cpu": cpu, "com": 0}
            for number, cpu in enumerate(flops.tolist())
        },
    }
    (folder / "workload.json").write_bytes(msgspec.json.encode(workload))
