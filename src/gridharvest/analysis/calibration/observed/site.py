"""A site model for a site that states no rules, from what its records show."""

import re

import duckdb
from pydantic import ValidationError

from gridharvest.analysis.calibration.hardware import add_speeds
from gridharvest.analysis.calibration.observed.host_types import HostType, host_types
from gridharvest.analysis.calibration.observed.host_use import read_hosts
from gridharvest.analysis.calibration.observed.idle_hosts import idle_host_outages
from gridharvest.analysis.calibration.observed.partitions import partitions_of, queues_of_hosts
from gridharvest.analysis.calibration.observed.pooled_types import pooled_types
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.model.scheduler import Scheduler
from gridharvest.simulator.model.site import NodeType, Site


def observed_site(connection: duckdb.DuckDBPyConnection, selection: Selection, name: str | None) -> Site:
    """Return the nodes, partitions and outages that the selected records show, under plain EASY.

    Raises `AnalysisError` if the site is too large.
    """
    try:
        types = _types_of_hosts(connection, selection, name)
        nodes = [each.nodes for each in types] or pooled_types(connection, selection, name)
        _give_names(nodes)
        add_speeds(nodes, connection, selection)
        # Jobs try equally fast types in this order, and so leave GPUs and large memory to those that need them.
        nodes.sort(key=lambda kind: (-kind.speed, kind.gpus, kind.memory_gib or 0, kind.name))
        found = {
            "name": name or "unnamed",
            "nodes": nodes,
            "partitions": partitions_of(connection, selection, {each.nodes.name: each.queues for each in types}),
            "downtime": idle_host_outages(connection, selection, types),
            "scheduler": Scheduler(policy="easy", basis={"policy": "assumed: not fitted to any waits"}),
        }
        return Site.model_validate({key: value for key, value in found.items() if value})
    except ValidationError as error:
        raise AnalysisError(_too_large_message(connection, selection, error)) from error


def _types_of_hosts(connection: duckdb.DuckDBPyConnection, selection: Selection, site: str | None) -> list[HostType]:
    """Return the types of the hosts in the inventory and in the jobs, or none if too few jobs name a host."""
    hosts = read_hosts(connection, selection, site)
    ((located, total),) = connection.execute(
        f"SELECT count(host), count(*) FROM {selection.jobs} WHERE wall_s > 0"
    ).fetchall()
    # A few named hosts among many unnamed ones would give far too small a site.
    if hosts.empty or (hosts["listed_cores"].isna().all() and 2 * located < total):
        return []
    return host_types(hosts, queues_of_hosts(connection, selection, hosts))


def _give_names(nodes: list[NodeType]) -> None:
    """Give each node type a name of its own. One that has none yet is called after its GPU or CPU model."""
    stems = [kind.name or _model_name(kind) for kind in nodes]
    taken: set[str] = set()
    for kind, stem in zip(nodes, stems, strict=True):
        kind.name = stem if stems.count(stem) == 1 else f"{stem}-{_size_name(kind)}"
        if kind.name in taken:
            kind.name += f"-{len(taken)}"
        taken.add(kind.name)


def _model_name(nodes: NodeType) -> str:
    model = f"{nodes.gpu_model or 'gpu'} nodes" if nodes.gpus else nodes.cpu_model or "standard"
    return re.sub(r"\W+", "-", model).strip("-").lower()


def _size_name(nodes: NodeType) -> str:
    return re.sub(r"\W+", "-", nodes.gpu_model).lower() if nodes.gpu_model else f"{nodes.cores}c"


def _too_large_message(connection: duckdb.DuckDBPyConnection, selection: Selection, error: ValidationError) -> str:
    """Say why the site cannot be modelled, and name its widest job: one wrong size is the usual cause."""
    fault = error.errors()[0]
    words = f"the simulator cannot model a site of this size ({' '.join(map(str, fault['loc']))}: {fault['msg']})"
    widest = connection.execute(
        f"SELECT job_id, cores FROM {selection.jobs} WHERE cores > 0 ORDER BY cores DESC, job_id LIMIT 1"
    ).fetchone()
    return f"{words}; the widest job, {widest[0]}, has {widest[1]:,} cores" if widest else words
