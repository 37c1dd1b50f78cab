"""Write a Batsim platform and workload."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import duckdb
import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridharvest.analysis.exports import simgrid
from gridharvest.analysis.exports.nodes import FLOPS_AT_SPEED_1, present_nodes
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.simulation.replay import read_replay
from gridharvest.analysis.simulation.speeds import on_one_scale
from gridharvest.simulator.jobs import Flags, Jobs
from gridharvest.simulator.model.site import Site

JOBS_KEPT = (
    *("queues", "memory requests", "GPUs", "GPU models", "QOS", "node features", "reservations", "begin times"),
    *("dependencies", "all dependencies but the last to end", "array limits", "the link between a job's attempts"),
)
_PROFILE_TYPES = {4: "parallel_homogeneous", 5: "ParallelTaskHomogeneousProfile"}
_AT_A_TIME = 100_000


def site_kept(site: Site) -> tuple[str, ...]:
    """Return the facts of this site file that a Batsim platform carries."""
    return (*simgrid.SITE_KEPT, "placement") if _has_like_whole_nodes(site) else simgrid.SITE_KEPT


def _has_like_whole_nodes(site: Site) -> bool:
    nodes = present_nodes(site)
    return all(kind.placement == "whole" and kind.cores == nodes[0].cores for kind in nodes)


def write_batsim(
    connection: duckdb.DuckDBPyConnection, selection: Selection, site: Site, folder: Path, version: int
) -> None:
    """Write `platform.xml` and `workload.json` for Batsim 4 or 5.

    Batsim hands out whole machines. Where jobs share nodes, each core therefore becomes a machine.
    """
    nodes = present_nodes(site)
    whole = _has_like_whole_nodes(site)
    machine_cores = nodes[0].cores if whole else 1
    simgrid.write_platform(site, folder / "platform.xml", batsim_unit="node" if whole else "core")

    replay = read_replay(connection, selection)
    _, speeds = on_one_scale(connection, selection.whole_load, [site], replay.cpu_model.categories)
    jobs = replay.at_speeds(speeds).jobs
    work_s = jobs.run_s * np.nan_to_num(jobs.speed, nan=site.unknown_cpu_speed)
    flops, profile_of = np.unique(np.round(work_s * FLOPS_AT_SPEED_1), return_inverse=True)
    slowest = min(kind.speed for kind in nodes)

    def some_jobs(part: slice) -> list[dict[str, Any]]:
        submit_s = jobs.submit_s[part] - jobs.submit_s[0]
        machines = -(-jobs.cores[part] // machine_cores)
        # Batsim kills at the limit, and no job that really finished may be lost on a slower node.
        limits = np.fmax(jobs.limit_s[part], work_s[part] / slowest + 1)
        rows = zip(submit_s.tolist(), machines.tolist(), limits.tolist(), profile_of[part].tolist(), strict=True)
        written = [
            {"id": str(number), "subtime": submit, "res": size, "walltime": limit, "profile": str(profile)}
            for number, (submit, size, limit, profile) in enumerate(rows, part.start + 1)
        ]
        for job, requests in zip(written, _requests(jobs, part), strict=True):
            if requests:
                job |= requests if version == 4 else {"extra_data": msgspec.json.encode(requests).decode()}
        return written

    def some_profiles(part: slice) -> dict[str, object]:
        numbered = enumerate(flops[part].tolist(), part.start)
        return {str(number): {"type": _PROFILE_TYPES[version], "cpu": cpu, "com": 0} for number, cpu in numbered}

    with (folder / "workload.json").open("wb") as file:
        file.write(b'{"nb_res":%d,"jobs":[' % (sum(kind.count * kind.cores for kind in nodes) // machine_cores))
        file.writelines(_members(len(jobs), some_jobs))
        file.write(b'],"profiles":{')
        file.writelines(_members(len(flops), some_profiles))
        file.write(b"}}")


def _requests(jobs: Jobs, part: slice) -> list[dict[str, Any]]:
    """Return what each of these jobs asks for beyond machines and time. Batsim passes it on to the scheduler."""

    def only_where(chosen: Flags, counts: NDArray[Any]) -> Any:
        return pd.arrays.IntegerArray(counts[part].astype(np.int64), ~chosen)

    in_array = jobs.array_limit[part] > 0
    columns = {
        **{name: getattr(jobs, name)[part] for name in ("queue", "qos", "gpu_model", "features", "reservation")},
        "memory_bytes": jobs.memory_bytes[part],
        "gpus": only_where(jobs.gpus[part] > 0, jobs.gpus),
        "begin_time": jobs.begin_s[part] - jobs.submit_s[0],
        # An array's label names its user.
        "array": only_where(in_array, jobs.array.codes),
        "array_limit": only_where(in_array, jobs.array_limit),
    }
    requests: list[dict[str, Any]] = [{} for _ in in_array]
    for name, values in columns.items():
        known = np.flatnonzero(pd.notna(values))
        for row, value in zip(known.tolist(), np.asarray(values[known]).tolist(), strict=True):
            requests[row][name] = value
    waiters = jobs.depends_on[:, 0]
    for job, awaited in jobs.depends_on[(waiters >= part.start) & (waiters < part.stop)].tolist():
        requests[job - part.start].setdefault("dependencies", []).append(str(awaited + 1))
    return requests


def _members(count: int, some: Callable[[slice], object]) -> Iterator[bytes]:
    """Yield the inside of a long JSON list or object, of which `some` gives each part."""
    for first in range(0, count, _AT_A_TIME):
        without_brackets = msgspec.json.encode(some(slice(first, first + _AT_A_TIME)))[1:-1]
        yield b"," + without_brackets if first else without_brackets
