"""Write a Batsim platform and workload."""

from collections.abc import Callable, Iterator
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
    write_platform(site, folder / "platform.xml", batsim_unit="node" if whole else "core")

    replay = read_replay(connection, selection)
    jobs = replay.at_speeds(on_one_scale(connection, selection.whole_load, [site], replay.cpu_model.categories)[1]).jobs
    cores = [kind.count * kind.cores for kind in nodes]
    typical_speed = np.average([kind.speed for kind in nodes], weights=cores)
    work_s = jobs.run_s * np.nan_to_num(jobs.speed, nan=typical_speed)
    flops, profile_of = np.unique(np.round(work_s * FLOPS_AT_SPEED_1), return_inverse=True)

    def some_jobs(part: slice) -> list[dict[str, object]]:
        # Batsim kills at the limit, and no job that really finished may be lost on a slower node.
        limits = np.fmax(jobs.limit_s[part], work_s[part] / min(kind.speed for kind in nodes) + 1)
        columns = (jobs.submit_s[part] - jobs.submit_s[0], -(-jobs.cores[part] // machine_cores), limits)
        rows = zip(*(column.tolist() for column in (*columns, profile_of[part])), strict=True)
        return [
            {"id": str(number), "subtime": submit, "res": size, "walltime": limit, "profile": str(profile)}
            for number, (submit, size, limit, profile) in enumerate(rows, part.start + 1)
        ]

    def some_profiles(part: slice) -> dict[str, object]:
        numbered = enumerate(flops[part].tolist(), part.start)
        return {str(number): {"type": _PROFILE_TYPES[version], "cpu": cpu, "com": 0} for number, cpu in numbered}

    with (folder / "workload.json").open("wb") as file:
        file.write(b'{"nb_res":%d,"jobs":[' % (sum(cores) // machine_cores))
        file.writelines(_members(len(jobs), some_jobs))
        file.write(b'],"profiles":{')
        file.writelines(_members(len(flops), some_profiles))
        file.write(b"}}")


def _members(count: int, some: Callable[[slice], object]) -> Iterator[bytes]:
    """The inside of a long JSON list or object."""
    for first in range(0, count, 250_000):
        part = slice(first, first + 250_000)
        yield b"," * bool(part.start) + msgspec.json.encode(some(part))[1:-1]
