"""Execution hosts as nodes. What a node hands out is its slots, which need not be its processors."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from gridharvest.adapters.backends.sge.records import GPU_REQUESTS, MEMORY_REQUESTS
from gridharvest.adapters.backends.sge.rules.objects import Cell, Object, size_bytes
from gridharvest.adapters.backends.sge.rules.queues import Slots, subordinate_queues
from gridharvest.adapters.backends.sge.rules.quotas import slots_of_each_host
from gridharvest.adapters.contract import Host
from gridharvest.adapters.rules import Limit, Listing, Node, Rule, Unmodelled
from gridharvest.common.errors import InputError

_MODELLED = {"slots", "cpu_model", "gpu_model", *GPU_REQUESTS, *MEMORY_REQUESTS}
_ACCESS_KEYS = ("user_lists", "xuser_lists", "projects", "xprojects")


def node_listing(origin: str, cell: Cell, reported: Sequence[Host], slots: Slots) -> Listing:
    """Return the hosts that have slots. Those that qhost has `reported` need no configuration of their own."""
    configured = {name: host for name, host in cell.named("host").items() if name != "global"}
    inventory = {host.host: host for host in reported} | {name: _hardware(host) for name, host in configured.items()}
    in_queues = _slots_in_queues(cell, slots)
    by_quota = slots_of_each_host(cell, {name: host.cores for name, host in inventory.items()})
    rules: list[Rule] = []
    for name, host in inventory.items():
        node = Node(host=name, cores=in_queues[name] if slots else host.cores or 0)
        if name in configured:
            node = _with_consumables(cell, node, configured[name], has_queues=bool(slots))
        if cores := min(node.cores, by_quota.get(name, node.cores)):
            rules.append(replace(node, cores=cores, gpu_model=host.gpu_model))
    if not rules:
        raise InputError(f"{origin}: no host has slots")
    rules += dict.fromkeys(rule for host in cell.named("host").values() for rule in _other_rules(host))
    if in_queues.keys() - inventory.keys():
        rules.append(Unmodelled(setting="hosts of a queue that were not listed themselves"))
    if inventory.keys() - configured.keys():
        rules.append(Unmodelled(setting="complex_values of the hosts that only qhost listed"))
    return Listing("nodes", origin, rules, list(inventory.values()))


def cores_by_host(nodes: Listing) -> dict[str, int]:
    return {node.host: node.cores for node in nodes.rules if isinstance(node, Node)}


def _hardware(host: Object) -> Host:
    values = host.pairs("load_values") | host.pairs("complex_values")
    return Host(
        host.name,
        cpu_model=values.get("cpu_model"),
        cores=int(host.number("processors")) or None,
        memory_bytes=size_bytes(values.get("mem_total", "")) or None,
        gpu_model=values.get("gpu_model"),
    )


def _slots_in_queues(cell: Cell, slots: Slots) -> Counter[str]:
    """Return each host's slots. Queues add up, but for subordinate ones, whose jobs give way."""
    subordinate = subordinate_queues(cell)
    ordinary: Counter[str] = Counter()
    giving_way: Counter[str] = Counter()
    for queue, counts in slots.items():
        (giving_way if queue in subordinate else ordinary).update(counts)
    return ordinary | giving_way


def _with_consumables(cell: Cell, node: Node, host: Object, *, has_queues: bool) -> Node:
    values = host.pairs("complex_values")
    counted = {name: text for name, text in values.items() if cell.is_counted(name)}
    cores = node.cores
    if "slots" in values:
        most = int(host.number("complex_values", values["slots"]))
        cores = min(cores, most) if has_queues else most
    memory = next((counted[name] for name in MEMORY_REQUESTS if name in counted), "")
    # A count may be followed by the devices' ids.
    gpus = next((re.sub(r"\(.*", "", counted[name]) for name in GPU_REQUESTS if name in counted), "")
    return replace(
        node, cores=cores, memory_bytes=size_bytes(memory) or None, gpus=int(gpus[:9]) if gpus.isdecimal() else 0
    )


def _other_rules(host: Object) -> Iterator[Rule]:
    values = host.pairs("complex_values")
    is_global = host.name == "global"
    if is_global and "slots" in values:
        yield Limit(resource="cores", most=int(host.number("complex_values", values.pop("slots"))))
    for name, text in values.items():
        if is_global:
            yield Unmodelled(setting="complex_values of the whole cell", value=f"{name}={text}"[:100])
        elif name not in _MODELLED:
            yield Unmodelled(setting="complex_values of hosts", value=name)
    yield from (Unmodelled(setting=f"{key} of hosts") for key in (*_ACCESS_KEYS, "usage_scaling") if host.words(key))
