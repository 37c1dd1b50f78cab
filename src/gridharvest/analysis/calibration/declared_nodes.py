"""Group the nodes that a site has declared into node types."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

import duckdb

from gridharvest.analysis.calibration.declared_parts import declared_part
from gridharvest.analysis.calibration.declared_rules import DeclaredRules, Fields
from gridharvest.analysis.calibration.hardware import node_list
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.simulator.model.site import NodeType


def host_cpu_models(connection: duckdb.DuckDBPyConnection, selection: Selection, site: str) -> dict[str, str]:
    """Return each host's CPU model: that of its latest job, or else the inventory's."""
    query = f"""
        SELECT host, cpu_model FROM (
            SELECT host, arg_max(cpu_model, ended_at) AS cpu_model, 0 AS rank, NULL::TIMESTAMPTZ AS valid_from
            FROM {selection.jobs} GROUP BY host
            UNION ALL SELECT host, cpu_model, CASE source WHEN 'configuration' THEN 1 ELSE 2 END, valid_from
            FROM hosts WHERE (site IS NULL OR site = ?) AND valid_to IS NULL
        ) WHERE cpu_model IS NOT NULL
        QUALIFY row_number() OVER (PARTITION BY host ORDER BY rank, valid_from DESC NULLS LAST, cpu_model) = 1"""
    return dict(connection.execute(query, [site]).fetchall())


def _natural_order(host: str) -> list[tuple[str, int]]:
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", host)]


class DeclaredNodes:
    """The declared nodes as `types`. The nodes of a type are in the same partitions, which thus grow with it."""

    def __init__(self, rules: DeclaredRules, cpu_models: dict[str, str]) -> None:
        self._scheduler = rules.scheduler
        nodes = {node["host"]: node for node in rules["node"]}
        partitions = defaultdict(list)
        for partition in rules["partition"]:
            for host in partition.get("hosts", nodes):
                partitions[host].append(partition)
        alike = defaultdict(list)
        for host in sorted(nodes, key=_natural_order):
            hardware = [nodes[host].get(key) for key in ("cores", "memory_bytes", "gpus", "gpu_model", "weight")]
            queues = [partition["queue"] for partition in partitions[host]]
            alike[*hardware, cpu_models.get(host), tuple(nodes[host]["features"]), tuple(queues)].append(host)

        self.types: list[NodeType] = []
        self._type_of: dict[str, NodeType] = {}
        names: Counter[str] = Counter()
        for hosts in alike.values():
            its_partitions = partitions[hosts[0]]
            stem = re.sub(r"[^\w+]+", "_", "+".join(each["queue"] for each in its_partitions[:3])) or "other"
            names[stem] += 1
            # The suffix keeps a type's name from being a node's.
            name = f"{stem}_nodes" + (f"_{names[stem]}" if names[stem] > 1 else "")
            node_type = self._node_type(name, hosts, nodes[hosts[0]], its_partitions)
            node_type.cpu_model = cpu_models.get(hosts[0])
            self.types.append(node_type)
            self._type_of |= dict.fromkeys(hosts, node_type)

    def _node_type(self, name: str, hosts: list[str], node: Fields, partitions: list[Fields]) -> NodeType:
        is_whole = self._scheduler["whole_nodes"] or (partitions and all(p["whole_nodes"] for p in partitions))
        counts_memory = self._scheduler["counts_memory"] and "memory_bytes" in node
        gpu_model = node.get("gpu_model")
        node_type = declared_part(
            NodeType,
            name=name,
            count=len(hosts),
            cores=node["cores"],
            memory_gib=node["memory_bytes"] / 2**30 if counts_memory else None,
            gpus=node["gpus"] or None,
            gpu_model=None if "," in (gpu_model or "") else gpu_model,
            features=node["features"] or None,
            names=_host_list(hosts),
            weight=node["weight"],
            placement="whole" if is_whole else "shared",
        )
        del node_type.basis["name"]
        return node_type

    def __contains__(self, host: str) -> bool:
        return host in self._type_of

    def type_names(self, hosts: Iterable[str]) -> list[str]:
        """Return the types that have any of the hosts, in the site file's order."""
        names = {self._type_of[host].name for host in hosts if host in self}
        return [node_type.name for node_type in self.types if node_type.name in names]

    def listed(self, hosts: Iterable[str]) -> list[str]:
        """Return a node list of those of the hosts that the site has, which is empty if it has none."""
        known = [host for host in hosts if host in self]
        return [_host_list(known)] if known else []


def _host_list(hosts: list[str]) -> str:
    return node_list(hosts) or ",".join(hosts)
