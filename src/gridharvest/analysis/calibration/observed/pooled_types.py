"""Node types for a site whose records name no hosts: pools of the size that is stated, or that was seen in use."""

import math

import duckdb

from gridharvest.analysis.calibration.hardware import PEAK
from gridharvest.analysis.jobs.outcomes import REPLAYABLE, REPLAYED_CORES
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.jobs.times import dated_jobs, peak_use
from gridharvest.common.quoting import literal
from gridharvest.simulator.model.site import NodeType

_ON_GPUS = "coalesce(gpus, 0) > 0"


def pooled_types(connection: duckdb.DuckDBPyConnection, selection: Selection, site: str | None) -> list[NodeType]:
    """Return unnamed node types: one for each GPU model that jobs had, and a pool of cores for all other jobs."""
    gpu_types = _gpu_types(connection, selection)
    jobs = f"(FROM {dated_jobs(selection)} WHERE NOT {_ON_GPUS})" if gpu_types else dated_jobs(selection)
    if gpu_types and not connection.execute(f"FROM {jobs} WHERE {REPLAYABLE} LIMIT 1").fetchall():
        return gpu_types
    stated = connection.execute(
        """SELECT cores, nodes FROM sites WHERE site IS NOT DISTINCT FROM ? AND cores > 0
        ORDER BY coalesce(valid_from >= ?::TIMESTAMPTZ, false), valid_from DESC NULLS LAST LIMIT 1""",
        [site, selection.until],
    ).fetchone()
    peak = _peak(connection, jobs, REPLAYED_CORES)
    if stated and gpu_types:
        stated = max(stated[0] - sum(nodes.count * nodes.cores for nodes in gpu_types), peak or 1), None
    return _core_pools(connection, jobs, stated, peak) + gpu_types


def _peak(connection: duckdb.DuckDBPyConnection, jobs: str, amount: str) -> int | None:
    """Return the most of an amount that the jobs had at once, or None if they have no times."""
    spans = f"""
        SELECT 1 AS place, {amount} AS cores, start_s AS start, start_s + wall_s AS finish FROM {jobs}
        WHERE {REPLAYABLE} AND start_s IS NOT NULL"""
    found = connection.execute(peak_use(spans)).fetchone()
    return int(found[1]) if found else None


def _core_pools(
    connection: duckdb.DuckDBPyConnection, jobs: str, stated: tuple[int, int | None] | None, peak: int | None
) -> list[NodeType]:
    """Return a pool of cores, split between CPU models by the core time that each gave."""
    models = connection.execute(f"""
        SELECT cpu_model, sum(coalesce({REPLAYED_CORES} * wall_s, 0)) + 1, greatest(max({REPLAYED_CORES}), 1)
        FROM {jobs} GROUP BY ALL ORDER BY ALL""").fetchall()
    node_cores = 1
    cores_basis = "assumed: a pool of single cores, as the records name no hosts"
    if stated:
        cores, node_count = stated
        count_basis = "measured: the site's stated size"
        if node_count and cores % node_count == 0:
            node_cores = cores // node_count
            cores_basis = count_basis
    elif peak:
        cores = peak
        count_basis = PEAK
        if not connection.execute(f"FROM {jobs} WHERE cores > 0 LIMIT 1").fetchall():
            cores_basis = "assumed: the records count only nodes, so one core stands for a whole node"
    else:
        node_cores = max(widest for _, _, widest in models)
        cores_basis = "assumed: the widest job"
        cores = node_cores * len(models)
        count_basis = "assumed: the records have no hosts or times to count by"
    if len(models) > 1 and (stated or peak):
        count_basis = "fitted: the site's size times this model's share of core time"
    total_core_s = sum(core_s for _, core_s, _ in models)
    return [
        NodeType(
            name="",
            count=math.ceil(cores // node_cores * (core_s / total_core_s)),
            cores=node_cores,
            cpu_model=cpu_model,
            basis={"count": count_basis, "cores": cores_basis},
        )
        for cpu_model, core_s, _ in models
    ]


def _gpu_types(connection: duckdb.DuckDBPyConnection, selection: Selection) -> list[NodeType]:
    """Return for each GPU model nodes as large as any job had, and enough of them for the most GPUs in use at once."""
    gpu_jobs = f"(FROM {dated_jobs(selection)} WHERE {_ON_GPUS} AND {REPLAYABLE} AND start_s IS NOT NULL)"
    models = connection.execute(f"""
        SELECT gpu_model, max(ceil(gpus / greatest(nodes, 1))), max(ceil({REPLAYED_CORES} / greatest(nodes, 1)))
        FROM {gpu_jobs} GROUP BY ALL ORDER BY ALL""").fetchall()
    if not models:
        return []
    # Queues of other periods count too, or their jobs could never run.
    queues = f"SELECT DISTINCT queue FROM {selection.whole_sites.jobs} WHERE {_ON_GPUS} ORDER BY ALL"
    names = [queue for (queue,) in connection.execute(queues).fetchall()]
    largest = "assumed: the most that a job had on one node"
    types = []
    for gpu_model, node_gpus, widest in models:
        own = f"(FROM {gpu_jobs} WHERE gpu_model IS NOT DISTINCT FROM {literal(gpu_model) if gpu_model else 'NULL'})"
        count = math.ceil((_peak(connection, own, "gpus") or 1) / node_gpus)
        cores = max(widest, math.ceil((_peak(connection, own, REPLAYED_CORES) or 1) / count))
        types.append(
            NodeType(
                name="",
                count=count,
                cores=cores,
                gpus=node_gpus,
                gpu_model=gpu_model,
                queues=None if None in names else names,
                basis={"count": PEAK, "gpus": largest, "cores": largest, "queues": "measured: those of jobs with GPUs"},
            )
        )
    return types
