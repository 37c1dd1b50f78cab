"""Hosts, each of one or more vnodes, and the queues that may use them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from gridharvest.adapters.backends.pbs.rules.objects import Attributes
from gridharvest.adapters.contract import Host
from gridharvest.adapters.rules import Listing, Node, Outage, Rule, Unmodelled
from gridharvest.common.errors import InputError

# What pbsnodes -a prints where a host's vnodes differ.
_VARIOUS = "<various>"
_DOWN = {"down", "state-unknown", "stale", "unresolvable"}
_DRAINED = {"offline", "maintenance"}
_UNMODELLED = ("max_running", "max_user_run", "max_group_run", "no_multinode_jobs", "provision_enable", "partition")
# A value such as '1', '4gb' or '1:ppn=8' asks for an amount, not for a kind of node.
_AMOUNT = re.compile(r"\d+(?:[kmgtp]?[bw])?(?::.*)?", re.IGNORECASE)


@dataclass(frozen=True)
class Machine:
    """A host with its vnodes. In Torque, and in the output of pbsnodes -a, it has just one."""

    host: str
    vnodes: list[Attributes]

    def words(self, name: str) -> set[str]:
        return {word for vnode in self.vnodes for word in vnode.words(name)} - {_VARIOUS}

    def total(self, *names: str) -> int:
        """Return the sum of an attribute under any of its `names`. A value such as @vnode only points to another."""
        stated = [(vnode, name) for vnode in self.vnodes for name in names]
        return sum(vnode.amount(name) for vnode, name in stated if not vnode.text(name).startswith("@"))

    @property
    def cores(self) -> int:
        return self.total("resources_available.ncpus", "np")

    @property
    def is_exclusive(self) -> bool:
        return any("excl" in word and not word.startswith("ignore") for word in self.words("sharing"))

    @property
    def priority(self) -> int:
        return max(
            (vnode.integer("priority") for vnode in self.vnodes if vnode.text("priority") != _VARIOUS), default=0
        )

    def inventory(self) -> Host:
        # Torque tells the memory only in its node's report.
        reported = [word.partition("=")[2] for word in self.words("status") if word.startswith("physmem=")]
        memory_bytes = self.total("resources_available.mem") + sum(self.vnodes[0].amount("status", m) for m in reported)
        flags = {
            name for vnode in self.vnodes for name, key in vnode.under("resources_available") if _is_true(vnode, key)
        }
        gpus = self.total("resources_available.ngpus", "gpus")
        return Host(
            self.host,
            cores=self.cores,
            memory_bytes=memory_bytes or None,
            gpus=gpus,
            gpu_model=(gpus and ",".join(sorted(self.words("resources_available.gpu_type")))) or None,
            features=tuple(sorted(flags | self.words("properties"))) or None,
        )


def _is_true(vnode: Attributes, name: str) -> bool:
    return vnode.text(name).lower() == "true"


def machines_of(vnodes: Sequence[Attributes]) -> list[Machine]:
    """Return the hosts that have cores. One whose daemon has never reported has none."""
    by_host = defaultdict(list)
    for vnode in vnodes:
        host = vnode.text("resources_available.host")
        by_host[host if host not in ("", _VARIOUS) else vnode.name].append(vnode)
    machines = [machine for host, own in by_host.items() if (machine := Machine(host, own)).cores]
    if vnodes and not machines:
        raise InputError(f"{vnodes[0].place}: no node has resources_available.ncpus or np; was the output cut short?")
    return machines


def node_listing(origin: str, machines: Sequence[Machine], *, by_priority: bool, names_outages: bool) -> Listing:
    """Return the nodes. With `by_priority`, those of a higher priority are used first."""
    priorities = sorted({machine.priority if by_priority else 0 for machine in machines}, reverse=True)
    hosts = [machine.inventory() for machine in machines]
    rules: list[Rule] = [
        Node(
            host=machine.host,
            cores=machine.cores,
            memory_bytes=host.memory_bytes,
            gpus=host.gpus or 0,
            gpu_model=host.gpu_model,
            features=host.features or (),
            weight=1 + priorities.index(machine.priority if by_priority else 0),
        )
        for machine, host in zip(machines, hosts, strict=True)
    ]
    vnodes = [vnode for machine in machines for vnode in machine.vnodes]
    settings = [name for name in _UNMODELLED if any(vnode.text(name) not in ("", "False") for vnode in vnodes)]
    gaps = [f"a node's {name}" for name in settings]
    if len(vnodes) > len(machines):
        gaps.append("the vnodes within a host")
    if any(text == _VARIOUS for vnode in vnodes for text, _ in vnode.values.values()):
        gaps.append("what differs among a host's vnodes, which only pbsnodes -av shows")
    if names_outages and any(machine.words("state") & (_DOWN | _DRAINED) for machine in machines):
        gaps.append("that some of the listed nodes were down or offline")
    return Listing("nodes", origin, [*rules, *(Unmodelled(setting=gap) for gap in gaps)], hosts)


def outage_listing(origin: str, machines: Sequence[Machine], now: datetime) -> Listing:
    """Return an outage from `now` for each host of which no vnode takes jobs."""
    rules: list[Rule] = [Unmodelled(setting="outages that no harvest saw, since PBS shows only a node's present state")]
    for machine in machines:
        if all(set(vnode.words("state")) & (_DOWN | _DRAINED) for vnode in machine.vnodes):
            is_down = machine.words("state") & _DOWN
            rules.append(Outage(host=machine.host, starts_at=now, state="down" if is_down else "drained"))
    return Listing("outages", origin, rules, seen_at=now)


def machines_for(queue: Attributes, server: Attributes, machines: Sequence[Machine]) -> list[Machine]:
    """Return the hosts on which a job of the queue runs, unless it asks for others than its defaults do."""
    own = [machine for machine in machines if queue.name in machine.words("queue")]
    chosen = own or [machine for machine in machines if not machine.words("queue")]
    for name, wanted in dict([*_node_kinds(server), *_node_kinds(queue)]).items():
        if any(machine.words(name) for machine in machines):
            chosen = [machine for machine in chosen if _offers(machine, name, wanted)]
    return chosen


def _offers(machine: Machine, name: str, wanted: str) -> bool:
    offered = {word.lower() for word in machine.words(name)}
    if wanted == "false":
        return "true" not in offered
    return all(word in (*offered, machine.host.lower()) for word in wanted.split(":"))


def _node_kinds(owner: Attributes) -> Iterator[tuple[str, str]]:
    """Yield each attribute of nodes that the owner's defaults ask for, with its value in lower case."""
    asked = {f"resources_available.{resource}": name for resource, name in owner.under("default_chunk")}
    for of_node, name in (asked | {"properties": "resources_default.neednodes"}).items():
        if owner.text(name) and not _AMOUNT.fullmatch(owner.text(name)):
            yield of_node, owner.text(name).lower()
