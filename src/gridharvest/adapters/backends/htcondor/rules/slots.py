"""A pool's nodes, from the ads of its slots."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from gridharvest.adapters.backends.htcondor import inventories
from gridharvest.adapters.backends.htcondor.inventories import Expression
from gridharvest.adapters.backends.htcondor.rules.configuration import Settings
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.rules import Listing, Node, Rule, Unmodelled
from gridharvest.common.errors import InputError

Slot = dict[str, Any]
QuotaUnit = Literal["cores", "jobs"] | None
"""What a quota counts, or None if slots have a weight of the site's own."""

ATTRIBUTES = (
    *inventories.ATTRIBUTES,
    *("SlotType", "TotalSlotCpus", "TotalSlotMemory", "SlotWeight", "Start", "Rank", "MachineResources"),
    "BackfillSlot",
)
_MODELLED_RESOURCES = {"cpus", "memory", "disk", "swap", "gpus"}
_UNITS: dict[str, QuotaUnit] = {"cpus": "cores", "1": "jobs", "1.0": "jobs"}


@dataclass(frozen=True)
class Pool:
    """The `listing` of nodes, and their slots but for those that were cut from others."""

    listing: Listing
    slots: list[Slot]

    def total(self, unit: QuotaUnit) -> int:
        """Return the size of the pool, of which dynamic quotas are shares."""
        if unit == "jobs" and all(slot.get("slottype") == "Static" for slot in self.slots):
            return len(self.slots)
        return sum(node.cores for node in self.listing.rules if isinstance(node, Node))


def read(source: Input) -> Pool:
    """Return a node for each machine in the output of `condor_status -long` or `-json`."""
    ads = list(inventories.slot_ads(source, ATTRIBUTES))
    slots = [slot for slot in ads if slot.get("slottype") != "Dynamic"]
    of_machine = defaultdict(list)
    for slot in slots:
        of_machine[slot.get("machine")].append(slot)
    hosts = list(inventories.hosts_of(ads))
    rules: list[Rule] = []
    for host in hosts:
        if not host.cores:
            raise InputError(f"{source.name}: the slots of {host.host} have no TotalCpus; was the output cut short?")
        its_slots = of_machine[host.host]
        node = Node(
            host=host.host,
            cores=_handed_out(its_slots, "totalslotcpus", host.cores, 1),
            memory_bytes=host.memory_bytes and _handed_out(its_slots, "totalslotmemory", host.memory_bytes, 2**20),
            gpus=host.gpus or 0,
            gpu_model=host.gpu_model,
        )
        rules.append(node)
    if not rules:
        raise InputError(f"{source.name}: it lists no slot with a Machine")
    rules += dict.fromkeys(rule for its_slots in of_machine.values() for rule in _unmodelled(its_slots))
    return Pool(Listing("nodes", source.name, rules, hosts), slots)


def quota_unit(settings: Settings, pool: Pool | None) -> QuotaUnit:
    """Return what quotas count. The slots' own weights overrule the central manager's setting."""
    if not settings.is_on("NEGOTIATOR_USE_SLOT_WEIGHTS", True):
        return "jobs"
    stated = {_text(slot["slotweight"]) for slot in pool.slots if "slotweight" in slot} if pool else set()
    units = {_UNITS.get(weight.lower()) for weight in stated or [settings.text("SLOT_WEIGHT") or "Cpus"]}
    return units.pop() if len(units) == 1 else None


def _text(value: Any) -> str:
    return value.text if isinstance(value, Expression) else str(value)


def _handed_out(slots: list[Slot], attribute: str, of_machine: int, unit: int) -> int:
    """Return how much of a machine's resource its slots have. They may leave some out, or share some."""
    amounts = [slot.get(attribute) for slot in slots]
    known = [amount for amount in amounts if isinstance(amount, int | float) and 0 <= amount < 2**31]
    return min(int(sum(known) * unit) or of_machine, of_machine) if len(known) == len(amounts) else of_machine


def _unmodelled(slots: list[Slot]) -> Iterator[Unmodelled]:
    """Yield what one machine's slots do beyond running any job that fits. Expressions may name people."""
    if len(slots) > 1 or any(slot.get("slottype") == "Static" for slot in slots):
        yield Unmodelled(setting="the bounds of a machine's slots (they count as one partitionable slot)")
    for slot in slots:
        if slot.get("start", True) is not True:
            yield Unmodelled(setting="START")
        if slot.get("rank", 0) != 0:
            yield Unmodelled(setting="RANK")
        if slot.get("backfillslot") is True:
            yield Unmodelled(setting="BackfillSlot")
        if _text(slot.get("slotweight", "Cpus")).lower() != "cpus":
            yield Unmodelled(setting="SLOT_WEIGHT in fair share")
        for resource in _text(slot.get("machineresources", "")).split():
            if resource.lower() not in _MODELLED_RESOURCES:
                yield Unmodelled(setting="MachineResources", value=resource)
