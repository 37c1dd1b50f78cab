"""A record's columns hold what a job got. Its `extra` may say that it asked for less, and a scheduler goes by that."""

import re
from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from gridharvest.simulator.jobs import Integers, Jobs
from gridharvest.simulator.model.node_names import NodeNames
from gridharvest.simulator.model.site import Site

_TYPES = {
    "any_gpu_model": "BOOLEAN",
    "whole_nodes": "BOOLEAN",
    "even_nodes": "BOOLEAN",
    "requested_cores": "UINTEGER",
    "least_nodes": "UINTEGER",
    "task_cores": "UINTEGER",
    "requested_queues": "VARCHAR",
    "licences": "VARCHAR",
}
REQUESTS = {
    key: f"""CASE WHEN contains(extra::VARCHAR, '"{key}"') THEN try_cast(extra ->> '{key}' AS {kind}) END"""
    for key, kind in _TYPES.items()
}
"""The SQL of each such key, which is NULL for a job that lacks it."""
_LICENCE = re.compile(r"([^,:]+)(?::(\d{1,9}))?")


def requests_of(table: pa.Table) -> pd.DataFrame | None:
    """Return the table's columns that are in `REQUESTS`, or None if it has none. A missing number or flag is 0."""
    columns = {}
    for key in REQUESTS.keys() & table.column_names:
        values = table[key]
        is_text = _TYPES[key] == "VARCHAR"
        columns[key] = values.dictionary_encode() if is_text else values.fill_null(pa.scalar(0).cast(values.type))
    return pa.table(columns).to_pandas() if columns else None


def as_requested(jobs: Jobs, requests: pd.DataFrame | None, sites: Sequence[Site]) -> Jobs:
    """Return the jobs with what they asked for in place of what they got, as far as these sites can follow it."""
    if requests is None:
        return jobs

    def column(key: str) -> Integers:
        return requests[key].to_numpy(np.int64) if key in requests else np.broadcast_to(0, len(jobs))

    if "any_gpu_model" in requests:
        jobs = replace(jobs, gpu_model=pd.Categorical(pd.Series(jobs.gpu_model).mask(column("any_gpu_model") > 0)))
    if "licences" in requests:
        names = {name for site in sites for name in site.licences}
        jobs = replace(jobs, resources={**jobs.resources, **_licences(pd.Categorical(requests["licences"]), names)})
    if not all(site.partitions for site in sites):
        return jobs
    if "requested_queues" in requests:
        jobs = replace(jobs, queue=_with_queues(jobs.queue, pd.Categorical(requests["requested_queues"])))

    spreads = column("least_nodes") > 0
    # Cores that a job got beyond its request belong to no task.
    task_cores = np.where(column("requested_cores") > 0, 0, column("task_cores"))
    jobs = replace(jobs, whole_nodes=jobs.whole_nodes | (column("whole_nodes") > 0))
    if "requested_cores" in requests and len(sites) == 1:
        jobs = replace(jobs, cores=_cores_on_smallest_nodes(jobs, column("requested_cores"), sites[0]))
    return replace(
        jobs,
        nodes=np.where(spreads, 0, jobs.nodes),
        task_cores=np.where(spreads, np.maximum(task_cores, 1), task_cores),
        asked_cores=column("requested_cores"),
        asked_nodes=column("least_nodes"),
        even=jobs.even | (column("even_nodes") > 0),
    )


def _cores_on_smallest_nodes(jobs: Jobs, requested: Integers, site: Site) -> Integers:
    """Return the jobs' cores, with those of whole nodes lowered to what its partition's smallest would have given.

    A job that happened to get a large node would otherwise need one. One that asks for GPUs or features may need it.
    """
    names = NodeNames(site.nodes)
    cores_of = {nodes.name: nodes.cores for nodes in site.nodes}
    whole_types = {nodes.name for nodes in site.nodes if nodes.placement == "whole"}
    smallest = np.zeros(len(jobs.queue.categories) + 1, np.int64)
    is_whole = np.zeros(len(smallest), np.bool_)
    for partition in site.partitions:
        types = {each.node_type for each in names.ranges(partition.nodes or None)}
        if types and partition.name in jobs.queue.categories:
            code = jobs.queue.categories.get_loc(partition.name)
            smallest[code] = min(cores_of[name] for name in types)
            is_whole[code] = partition.whole_nodes or types <= whole_types
    least = smallest[jobs.queue.codes] * jobs.nodes
    takes_any = (requested > 0) & (least > 0) & (jobs.gpus == 0) & (jobs.features.codes < 0)
    takes_any &= jobs.whole_nodes | is_whole[jobs.queue.codes]
    return np.where(takes_any, np.clip(least, requested, jobs.cores), jobs.cores)


def _licences(lists: pd.Categorical, names: Set[str]) -> dict[str, Integers]:
    """Return how many each job takes of each of the named licences, from lists such as 'ansys:2,matlab'."""
    by_list: dict[str, Integers] = defaultdict(lambda: np.zeros(len(lists.categories) + 1, np.int64))
    for code, text in enumerate(lists.categories):
        for name, count in _LICENCE.findall(text):
            if name in names:
                by_list[name][code] += int(count or 1)
    return {name: counts[lists.codes] for name, counts in by_list.items()}


def _with_queues(given: pd.Categorical, requested: pd.Categorical) -> pd.Categorical:
    """Return each job's `requested` queues where it has any, and else the one that it was `given`."""
    names = given.categories.union(requested.categories)
    return requested.set_categories(names).fillna(given.set_categories(names))
