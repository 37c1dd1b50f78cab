"""Say what a site file or the jobs have that an export format cannot hold."""

from collections.abc import Collection

import duckdb

from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.presenting.readable import counted, listed
from gridharvest.simulator.model.power import Power
from gridharvest.simulator.model.scheduler import Scheduler
from gridharvest.simulator.model.site import Site

# Each fact about a job that bears on its scheduling, and the SQL condition under which a job has it.
_JOB_FACTS = {
    "users and groups": "user_name IS NOT NULL OR group_name IS NOT NULL",
    "queues": "queue IS NOT NULL",
    "memory requests": "requested_memory_bytes > 0",
    "node counts": "nodes > 1 AND nodes < cores",
    "GPUs": "gpus > 0",
    "GPU models": "gpus > 0 AND gpu_model IS NOT NULL",
    "QOS": "qos IS NOT NULL",
    "node features": "constraints IS NOT NULL",
    "reservations": "reservation IS NOT NULL",
    "dependencies": "depends_on IS NOT NULL",
    "all dependencies but the last to end": "len(depends_on) > 1",
    "begin times": "eligible_at > submitted_at AND depends_on IS NULL AND array_limit IS NULL AND attempt = 1",
    "array limits": "array_limit > 0",
    "the link between a job's attempts": "attempt > 1",
}


def dropped_of_jobs(connection: duckdb.DuckDBPyConnection, selection: Selection, kept: Collection[str]) -> list[str]:
    """Return a note on what the selected jobs have besides the facts that are `kept`, or none if that is nothing."""
    facts = {name: condition for name, condition in _JOB_FACTS.items() if name not in kept}
    if "dependencies" in facts:
        del facts["all dependencies but the last to end"]
    tallies = ", ".join(f"count_if({condition})" for condition in facts.values())
    (counts,) = connection.execute(f"SELECT {tallies} FROM {selection.jobs}").fetchall()
    dropped = [f"{name} ({counted(count, 'job')})" for name, count in zip(facts, counts, strict=True) if count]
    return [f"Of the jobs, this format drops {listed(dropped, len(dropped))}."] if dropped else []


def dropped_of_site(site: Site, kept: Collection[str]) -> list[str]:
    """Return a note on what the site file has besides the facts that are `kept`, or none if that is nothing."""
    dropped = [name for name, is_present in _site_facts(site).items() if is_present and name not in kept]
    return [f"Of the site file, this format drops {listed(dropped, len(dropped))}."] if dropped else []


def _has_gpu_power(power: Power | None) -> bool:
    return bool(power and (power.gpu_w or (power.saving and power.saving.gpu_w)))


def _site_facts(site: Site) -> dict[str, bool]:
    nodes = site.nodes
    settings = site.scheduler.model_dump(exclude={"limits"})
    return {
        "node names": any(kind.names for kind in nodes),
        "speeds": any(kind.speed != site.unknown_cpu_speed for kind in nodes),
        "power": any(kind.power for kind in nodes),
        "the power of GPUs": any(kind.gpus and _has_gpu_power(kind.power) for kind in nodes),
        "the workloads' loads": any(
            (load.cores, load.gpus) != (1, 1) for load in (site.other_load, *site.loads.values())
        ),
        "the PUE": site.pue != 1,
        "memory": any(kind.memory_gib for kind in nodes),
        "GPUs": any(kind.gpus for kind in nodes),
        "GPU models": any(kind.gpu_model for kind in nodes),
        "other resources": any(kind.resources for kind in nodes),
        "node features": any(kind.features for kind in nodes),
        "node weights": len({kind.weight for kind in nodes}) > 1,
        "placement": any(kind.placement != "shared" for kind in nodes),
        "the queues of node types": any(kind.queues for kind in nodes),
        "dates of service": any(kind.since or kind.until for kind in nodes),
        "licences": bool(site.licences),
        "partitions": bool(site.partitions),
        "the partitions' settings": any(
            each.model_fields_set & {"tier", "priority", "billing"} for each in site.partitions
        ),
        "QOS": bool(site.qos),
        "accounts": bool(site.accounts),
        "caps": bool(site.caps),
        "preemption": bool(site.preempt_modes),
        "reservations": bool(site.reservations),
        "downtime": bool(site.downtime),
        "the scheduler's settings": settings != Scheduler().model_dump(exclude={"limits"}),
    }
