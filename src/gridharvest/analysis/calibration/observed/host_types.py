"""Node types for a site whose hosts are known, from the inventory or from the jobs that ran on them."""

import math
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from gridharvest.analysis.calibration.hardware import PEAK, node_list
from gridharvest.analysis.calibration.history import FEWEST_WAITERS
from gridharvest.analysis.calibration.observed.partitions import Queues
from gridharvest.simulator.model.site import NodeType

_LISTED = "measured: the inventory"
# A host is of a smaller kind if so many jobs never filled more than this share of the larger kind.
_FEWEST_STARTS = 100
_SMALLER = {"cores": 0.75, "gpus": 0.75, "memory": 0.5}
# Times in the records are not exact, so now and then two jobs seem to have shared a node.
_MOST_SHARED_STARTS = 0.01


class HostType(NamedTuple):
    """A node type, with the hosts that it stands for and the queues that may use them."""

    nodes: NodeType
    hosts: list[str]
    queues: Queues


def host_types(hosts: pd.DataFrame, queues: list[Queues]) -> list[HostType]:
    """Group the rows of `read_hosts` by their hardware and by their `queues`. The types' names may repeat."""
    hosts = hosts.assign(queues=pd.Series(queues, hosts.index, object), has_gpus=hosts["gpus"] > 0)
    hosts["listed_memory"] = (hosts["listed_memory"] / 2**30).round(1) * 2**30
    hosts["queue_set"] = pd.factorize(hosts["queues"])[0]
    traits = ["cpu_model", "gpu_model", "has_gpus", "queue_set"]
    # A host that was never seen full is taken to be like the fullest of its CPU model.
    hosts["cores"] = hosts.groupby("cpu_model")["cores"].transform("max").fillna(hosts["cores"])
    for amount in _SMALLER:
        listed = hosts[f"listed_{amount}"]
        hosts[f"is_listed_{amount}"] = listed.notna()
        unlisted = hosts[listed.isna()].groupby(traits, dropna=False)
        sizes = [_sizes(alike, amount) for _, alike in unlisted]
        hosts[f"node_{amount}"] = pd.concat([listed.dropna(), *sizes])
        traits.append(f"node_{amount}")
    cpu_node_cores = hosts.loc[hosts["node_gpus"] == 0, "node_cores"].mode().max()
    return [
        HostType(_node_type(alike, cpu_node_cores), alike.index.tolist(), alike["queues"].iloc[0])
        for _, alike in hosts.groupby(traits, dropna=False)
    ]


def _sizes(hosts: pd.DataFrame, amount: str) -> "pd.Series[float]":
    """Return how much of the amount each of these similar hosts has. A peak is only a lower bound for that."""
    sizes = pd.Series(0.0, hosts.index)
    left = hosts
    while len(left):
        is_near = left[amount] > _SMALLER[amount] * left[amount].max()
        is_smaller = ~is_near & (left["starts"] >= _FEWEST_STARTS) & (left[amount] > 0)
        # The very highest peak may be an error in the records, but no single job's size is.
        usual = np.quantile(left.loc[is_near, amount], 0.75, method="higher") if is_near.any() else 0
        sizes[left.index[~is_smaller]] = max(usual, left.loc[~is_smaller, f"widest_{amount}"].max())
        left = left[is_smaller]
    return sizes


def _node_type(hosts: pd.DataFrame, cpu_node_cores: float) -> NodeType:
    first = hosts.iloc[0]
    seen = PEAK if hosts["starts"].any() else "assumed: the largest job, as the records have no times"
    basis = {
        key: _LISTED if hosts[f"is_listed_{amount}"].all() else seen
        for key, amount in (("cores", "cores"), ("gpus", "gpus"), ("memory_gib", "memory"))
    }
    basis["count"] = basis["names"] = _LISTED if basis["cores"] == _LISTED else "measured: hosts that ran jobs"
    nodes = NodeType(
        name=_stem(first["queues"]),
        count=len(hosts),
        cores=max(int(first["node_cores"]), 1),
        memory_gib=math.ceil(round(first["node_memory"] / 2**30 * 10, 6)) / 10 or None,
        cpu_model=first["cpu_model"] if pd.notna(first["cpu_model"]) else None,
        names=node_list(hosts.index.tolist()),
        basis=basis | {"gpu_model": "measured"},
    )
    if first["node_gpus"]:
        nodes.gpus = int(first["node_gpus"])
        nodes.gpu_model = first["gpu_model"] if pd.notna(first["gpu_model"]) else None
        # Where GPUs ran out first, a node has more cores and memory than jobs took, and more GPUs would be of use.
        if basis["cores"] == PEAK and hosts["cores_ran_out"].mean() < 0.5 and cpu_node_cores > nodes.cores:
            nodes.cores = int(cpu_node_cores)
            nodes.basis["cores"] = "assumed: as many as most other nodes have, since jobs ran out of GPUs first"
        if basis["memory_gib"] == PEAK and hosts["memory_ran_out"].mean() < 0.5:
            nodes.memory_gib = None
    never_shared = hosts["shared_starts"].sum() <= _MOST_SHARED_STARTS * hosts["starts"].sum()
    if never_shared and hosts["narrow_waiters"].sum() >= FEWEST_WAITERS:
        nodes.placement = "whole"
        nodes.basis["placement"] = "measured: small jobs waited, and had a node to themselves"
    return nodes


def _stem(queues: Queues) -> str:
    """Return a name for the nodes of these queues, which no host is likely to have, or "" if there are none."""
    return re.sub(r"[^\w+]+", "_", "+".join(queues[:3])) + "_nodes" if queues else ""
