"""Divide the nodes into pools and zones, and find the partitions and closures that each belongs to."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gridharvest.common.instants import epoch_seconds
from gridharvest.simulator.engine.state import CANCELLED, CORES, MEMORY, PLENTY, REQUEUED, SUSPENDED
from gridharvest.simulator.engine.tables import Array
from gridharvest.simulator.model.node_names import NodeNames
from gridharvest.simulator.model.pools import Pool, kinds_of
from gridharvest.simulator.model.rules import Partition
from gridharvest.simulator.model.site import Site

EVICTIONS = {"requeue": REQUEUED, "cancel": CANCELLED, "suspend": SUSPENDED}
"""The stage in which each way of stopping a job leaves it."""
Ranges = list[tuple[int, int]]
"""Nodes by their number among all, each pair from the first to one past the last."""


class Closing(NamedTuple):
    """A reservation, or the downtime of some nodes. Times are seconds since 1970."""

    reservation: str | None
    start: float
    end: float
    known_from: float
    eviction: int
    """The stage in which it leaves running jobs, or 0."""
    nodes: Ranges


class Layout:
    """The nodes of one or several sites, numbered in the order in which jobs try them.

    `rules` is the site whose partitions and reservations hold. With `by_node`, each node is a pool of its own.
    """

    def __init__(self, sites: Sequence[Site], rules: Site, groups: Sequence[Pool], by_node: bool) -> None:
        self.sites = sites
        self.rules = rules
        self.groups = groups
        self.by_node = by_node
        firsts, self.kind_of_group = np.unique(kinds_of(groups), return_inverse=True)
        self.kinds = [groups[first] for first in firsts]
        # A pooled type counts as one-core nodes.
        self._splits = [nodes.cores if nodes.placement == "pooled" and not by_node else 1 for _, nodes in self.kinds]
        sizes = [nodes.count * self._splits[kind] for (_, nodes), kind in zip(groups, self.kind_of_group, strict=True)]
        group_edges = np.cumsum([0, *sizes])
        self._kind_edges = np.append(group_edges[firsts], group_edges[-1])
        self._kind_by_name = {(site, nodes.name): kind for kind, (site, nodes) in enumerate(self.kinds)}
        self._names: dict[int, NodeNames] = {}
        self._list_resources()

        self.partitions = rules.partitions or self._implied_partitions()
        partition_nodes = [self._nodes_of(partition) for partition in self.partitions]
        self.closings = self._closings()
        named = [edge for ranges in (*partition_nodes, *(each.nodes for each in self.closings)) for edge in ranges]
        self._edges = np.arange(group_edges[-1] + 1) if by_node else np.union1d(group_edges, named).astype(np.int64)
        self.pool_sizes = np.diff(self._edges)
        self.group_of_pool = np.searchsorted(group_edges, self._edges[:-1], "right") - 1
        self.kind_of_pool = self.kind_of_group[self.group_of_pool]
        self._find_zones(partition_nodes)

    def _list_resources(self) -> None:
        """A resource that no node type states is not counted on nodes, even where jobs ask for it."""
        stated = {name: 0 for site in self.sites for nodes in site.nodes for name in nodes.amounts}
        self.counts_memory = "memory" in stated
        self.resources = list({"cores": 0, "memory": 0} | stated)
        self.capacity = np.array([[nodes.amounts.get(name, 0) for name in self.resources] for _, nodes in self.kinds])
        pooled = [nodes.placement == "pooled" for _, nodes in self.kinds]
        self.capacity[(self.capacity[:, MEMORY] == 0) | pooled, MEMORY] = PLENTY
        self.capacity[:, CORES] //= self._splits

    def _implied_partitions(self) -> list[Partition]:
        """Return a partition for each queue that a node type names, and one with no name for all other jobs."""
        queues = {queue: 0 for _, nodes in self.kinds for queue in nodes.queues or ()}
        return [Partition(name=name) for name in ("", *queues)]

    def _nodes_of(self, partition: Partition) -> Ranges:
        listed = self.ranges(0, partition.nodes) if partition.nodes else self._whole_kinds()
        queues = [self.kinds[np.searchsorted(self._kind_edges, first, "right") - 1].nodes.queues for first, _ in listed]
        return [each for each, only in zip(listed, queues, strict=True) if only is None or partition.name in only]

    def _whole_kinds(self) -> Ranges:
        return list(zip(self._kind_edges[:-1].tolist(), self._kind_edges[1:].tolist(), strict=True))

    def ranges(self, site: int, entries: Sequence[str] | None) -> Ranges:
        """Return the nodes of a site that these node types and node lists stand for, or all its nodes for None."""
        found = []
        for node_type, first, end in self.names(site).ranges(entries):
            if first < end:
                kind = self._kind_by_name[site, node_type]
                offset = int(self._kind_edges[kind])
                found.append((offset + first * self._splits[kind], offset + end * self._splits[kind]))
        return found

    def nodes_called(self, hosts: Sequence[str]) -> list[int]:
        """Return the numbers of these nodes of the first site, or none if it lacks one of them."""
        if not all(host in self.names(0) for host in hosts):
            return []
        return [node for first, end in self.ranges(0, hosts) for node in range(first, end)]

    def names(self, site: int) -> NodeNames:
        if site not in self._names:
            self._names[site] = NodeNames(self.sites[site].nodes)
        return self._names[site]

    def pools_in(self, ranges: Ranges) -> Array:
        """Return the pools that make up these nodes, in order."""
        bounds = np.searchsorted(self._edges, np.array(ranges, np.int64).reshape(-1, 2))
        is_in = np.zeros(len(self.pool_sizes), bool)
        for first, end in bounds.tolist():
            is_in[first:end] = True
        return np.flatnonzero(is_in)

    def _closings(self) -> list[Closing]:
        closings = []
        for index, site in enumerate(self.sites):
            for span in site.downtime:
                # Downtime of a whole site closes its groups, and needs a closure only to evict jobs.
                if span.nodes or span.running_jobs != "finish":
                    start, end = (epoch_seconds(time, site.timezone) for time in (span.start, span.end))
                    known_from = start - self.rules.scheduler.dispatch_delay_s
                    eviction = EVICTIONS.get(span.running_jobs, 0)
                    closings.append(Closing(None, start, end, known_from, eviction, self.ranges(index, span.nodes)))
        zone = self.rules.timezone
        for each in self.rules.reservations:
            start, end = (epoch_seconds(time, zone) for time in (each.start, each.end))
            known_from = min(epoch_seconds(each.known_from, zone), start) if each.known_from else -np.inf
            closings.append(Closing(each.name, start, end, known_from, 0, self.ranges(0, each.nodes)))
        return sorted(closings, key=lambda closing: closing.start)

    def _find_zones(self, partition_nodes: list[Ranges]) -> None:
        member = np.zeros((len(self.pool_sizes), len(partition_nodes)), bool)
        for partition, ranges in enumerate(partition_nodes):
            member[self.pools_in(ranges), partition] = True
        zones: dict[tuple[int, bytes], int] = {}
        pools = zip(self.kind_of_pool.tolist(), map(bytes, member), strict=True)
        self.zone_of_pool = np.array([zones.setdefault(pool, len(zones)) for pool in pools])
        samples = np.unique(self.zone_of_pool, return_index=True)[1]
        self.kind_of_zone = self.kind_of_pool[samples]
        self.partition_zones = member[samples].T
        """By partition and zone, whether the one has the other."""

    @cached_property
    def cores(self) -> int:
        return int(self.pool_sizes @ self.capacity[self.kind_of_pool, CORES])

    @cached_property
    def node_count(self) -> int:
        return int(self._edges[-1])

    @cached_property
    def speeds(self) -> Array:
        """By kind."""
        return np.array([nodes.speed for _, nodes in self.kinds])
