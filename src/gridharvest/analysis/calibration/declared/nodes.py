"""Group the nodes that a site has declared into node types."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import duckdb

from gridharvest.analysis.calibration.declared.history import Service, node_services
from gridharvest.analysis.calibration.declared.parts import declared_part
from gridharvest.analysis.calibration.declared.rules import DeclaredRules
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
    """The declared nodes as `types`. The nodes of a type are in the same partitions, which thus grow with it.

    A node that changed its size or its partitions is in one type for each span of service. The last has its name.
    """

    def __init__(self, rules: DeclaredRules, cpu_models: dict[str, str]) -> None:
        self._scheduler = rules.scheduler
        self._whole_queues = {each["queue"] for each in rules["partition"] if each["whole_nodes"]}
        services = node_services(rules)
        alike: dict[tuple[Any, ...], dict[str, Service]] = defaultdict(dict)
        for host in sorted(services, key=_natural_order):
            for service in services[host]:
                node = service.node
                hardware = [node.get(key) for key in ("cores", "memory_bytes", "gpus", "gpu_model", "weight")]
                is_last = service is services[host][-1]
                alike[*hardware, cpu_models.get(host), tuple(node["features"]), *service[1:], is_last][host] = service

        self.types: list[NodeType] = []
        self._types_in: dict[str, list[str]] = defaultdict(list)
        self._names_of: dict[str, list[str]] = defaultdict(list)
        stems: Counter[str] = Counter()
        for members in sorted(alike.values(), key=_retired_last):
            hosts = list(members)
            service = members[hosts[0]]
            stem = re.sub(r"[^\w+]+", "_", "+".join(service.queues[:3])) or ("other" if rules["partition"] else "pool")
            stems[stem] += 1
            # The suffix keeps a type's name from being a node's.
            name = f"{stem}_nodes" + (f"_{stems[stem]}" if stems[stem] > 1 else "")
            is_last = service is services[hosts[0]][-1]
            node_type = self._node_type(name, len(hosts), _host_list(hosts) if is_last else None, service)
            node_type.cpu_model = cpu_models.get(hosts[0])
            self.types.append(node_type)
            for queue in service.queues:
                self._types_in[queue].append(name)
            for number, host in enumerate(hosts, 1):
                self._names_of[host].append(host if is_last else f"{name}-{number}")

    def _node_type(self, name: str, count: int, names: str | None, service: Service) -> NodeType:
        node = service.node
        is_whole = self._scheduler["whole_nodes"] or (service.queues and self._whole_queues.issuperset(service.queues))
        counts_memory = self._scheduler["counts_memory"] and "memory_bytes" in node
        gpu_model = node.get("gpu_model")
        node_type = declared_part(
            NodeType,
            name=name,
            count=count,
            cores=node["cores"],
            memory_gib=node["memory_bytes"] / 2**30 if counts_memory else None,
            gpus=node["gpus"] or None,
            gpu_model=None if "," in (gpu_model or "") else gpu_model,
            features=node["features"] or None,
            names=names,
            weight=node["weight"],
            placement="whole" if is_whole else "shared",
            since=service.since,
            until=service.until,
        )
        del node_type.basis["name"]
        return node_type

    def __contains__(self, host: str) -> bool:
        return host in self._names_of

    def types_in(self, queue: str) -> list[str]:
        """Return the names of the partition's types, in the site file's order."""
        return self._types_in.get(queue, [])

    def listed(self, hosts: Iterable[str]) -> list[str]:
        """Return a node list of those of the hosts that the site has, which is empty if it has none."""
        known = [name for host in hosts for name in self._names_of.get(host, ())]
        return [_host_list(known)] if known else []


def _retired_last(members: dict[str, Service]) -> bool:
    return next(iter(members.values())).until is not None


def _host_list(hosts: list[str]) -> str:
    return node_list(hosts) or ",".join(hosts)
