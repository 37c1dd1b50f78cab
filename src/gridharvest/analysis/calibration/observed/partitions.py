"""Which hosts each queue may use, from where its jobs ran."""

from collections import Counter, defaultdict

import duckdb
import pandas as pd

from gridharvest.analysis.calibration.observed.host_use import placements
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.simulator.model.rules import Partition

Queues = tuple[str, ...]

NO_QUEUE = "unnamed"
"""The partition of the jobs that name none."""

# A queue that has used more of its hosts than this only once is still finding new ones.
_MOST_USED_ONCE = 0.1
_WHERE_JOBS_RAN = "measured: the nodes are those on which its jobs ran, and any like them"
_MOST_SETS_OF_QUEUES = 60
_MOST_PARTITIONS = 200


def queues_of_hosts(connection: duckdb.DuckDBPyConnection, selection: Selection, hosts: pd.DataFrame) -> list[Queues]:
    """Return for each row of `read_hosts` the queues that may use it, the busiest first.

    They are all empty if the queues do not divide the site. A queue with too few jobs to have met all of its hosts
    also gets those that are like the ones it met.
    """
    use = connection.execute(f"""
        SELECT coalesce(queue, '{NO_QUEUE}') AS queue, place, count(*) AS jobs FROM {placements(selection)}
        WHERE NOT contains(coalesce(queue, ''), ',') GROUP BY ALL""").df()
    use["once"] = use["jobs"] == 1
    queues = use.groupby("queue").agg(jobs=("jobs", "sum"), once=("once", "mean"), hosts=("place", set))
    queues = queues.sort_values("jobs", ascending=False, kind="stable")
    if not 1 < len(queues) <= _MOST_PARTITIONS:
        return [()] * len(hosts)

    hardware = hosts[["cpu_model", "gpu_model", "listed_cores"]].assign(has_gpus=hosts["gpus"] > 0)
    hardware_of = hardware.groupby(list(hardware), dropna=False).ngroup().to_dict()
    # Hosts are alike if they have the same hardware, and the same queues among those whose hosts are all known.
    likeness: dict[object, tuple[object, ...]] = {host: (kind,) for host, kind in hardware_of.items()}
    for queue, its_hosts in queues.loc[queues["once"] <= _MOST_USED_ONCE, "hosts"].items():
        divided = likeness | {host: (*likeness[host], queue) for host in its_hosts}
        if len({kind[1:] for kind in divided.values()}) <= _MOST_SETS_OF_QUEUES:
            likeness = divided
    queues_of_kind = defaultdict(list)
    for queue, its_hosts in queues["hosts"].items():
        for kind in {likeness[host] for host in its_hosts}:
            queues_of_kind[kind].append(str(queue))
    found = {host: tuple(queues_of_kind[kind]) for host, kind in likeness.items()}

    # A listed host that ran nothing is taken to be like most others with its hardware.
    usual: dict[int, Counter[Queues]] = defaultdict(Counter)
    for host, its_queues in found.items():
        if its_queues:
            usual[hardware_of[host]][its_queues] += 1
    commonest = {kind: counts.most_common(1)[0][0] for kind, counts in usual.items()}
    complete = [found[host] or commonest.get(hardware_of[host], tuple(queues.index)) for host in hosts.index]
    return complete if len(set(complete)) > 1 else [()] * len(hosts)


def partitions_of(
    connection: duckdb.DuckDBPyConnection, selection: Selection, queues_of_type: dict[str, Queues]
) -> list[Partition]:
    """Return a partition for each queue of the site, given the queues of each node type by its name.

    A queue that ran nothing in the selected period gets all nodes, since the jobs of one that is left out could
    never run.
    """
    types_of_queue = defaultdict(list)
    for node_type, queues in queues_of_type.items():
        for queue in queues:
            types_of_queue[queue].append(node_type)
    if not types_of_queue:
        return []
    named = connection.execute(f"""
        SELECT trim(unnest(string_split(coalesce(queue, '{NO_QUEUE}'), ','))) AS name
        FROM (SELECT DISTINCT queue FROM {selection.whole_sites.jobs} WHERE wall_s > 0)""").df()["name"]
    partitions = []
    for queue in sorted({*named, *types_of_queue} - {""}):
        if queue in types_of_queue:
            partition = Partition(name=queue, nodes=types_of_queue[queue], basis={"name": _WHERE_JOBS_RAN})
        else:
            partition = Partition(name=queue, basis={"name": "assumed: all nodes, as nothing shows where it runs"})
        if queue == NO_QUEUE:
            partition.default = True
        partitions.append(partition)
    return partitions
