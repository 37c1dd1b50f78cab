"""The site model: what a site file holds."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from graphlib import CycleError, TopologicalSorter
from statistics import median
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from gridharvest.common.zones import Zone
from gridharvest.simulator.model.caps import Limit
from gridharvest.simulator.model.node_names import MAX_NODES, NodeNames
from gridharvest.simulator.model.parts import Part
from gridharvest.simulator.model.power import Power
from gridharvest.simulator.model.rules import Account, Downtime, Partition, Qos, Reservation
from gridharvest.simulator.model.scheduler import Scheduler
from gridharvest.simulator.model.work import Work

MAX_CORES = 2_000_000_000
MAX_NODE_TYPES = 2000
MAX_RESOURCES = 100
_OWN_KEYS = {"jobs", "nodes", "cores", "memory", "memory_gib", "gpus"}

Stock = Annotated[int, Field(ge=0, le=10**12)]
Speed = Annotated[float, Field(ge=1e-6, le=1e6)]


class NodeType(Part):
    name: str
    count: int = Field(ge=0, le=MAX_NODES)
    cores: int = Field(gt=0, le=10_000_000)
    """Cores per node."""
    memory_gib: float | None = Field(default=None, gt=0, le=1e9)
    """Memory per node; without it memory never holds a job back."""
    gpus: Stock = 0
    """GPUs per node. On a site with none at all, they never hold a job back."""
    gpu_model: str | None = None
    """Without it, the GPUs serve jobs that ask for any model."""
    resources: dict[str, Stock] = Field(default_factory=dict)
    """Anything else that is counted per node, by name."""
    features: list[str] = Field(default_factory=list)
    """What jobs may ask of a node. On a site with none at all, such requests are ignored."""
    names: str | None = None
    """The nodes' names, such as c[01-16],f1. Nodes with no name here are TYPE-1, TYPE-2 and so on."""
    weight: Stock = 1
    """Jobs try the types with the lowest weight first, and of those the fastest."""
    speed: Speed = 1.0
    """Speed of one core; higher is faster."""
    cpu_model: str | None = None
    """The store's name for this type's CPU."""
    placement: Literal["shared", "whole", "pooled"] = "shared"
    """shared: a job takes as few nodes as it can, and others may use what it leaves. whole: a node runs one job.
    pooled: a job takes any free cores, and memory is ignored."""
    queues: list[str] | None = None
    """Only jobs of these queues may run here."""
    since: datetime | None = None
    """When the nodes enter service."""
    until: datetime | None = None
    """When they take their last job."""
    power: Power | None = None

    @property
    def amounts(self) -> dict[str, int]:
        """What one node has of each resource that it states. Memory is in bytes."""
        stated = {"cores": self.cores}
        if self.memory_gib:
            stated["memory"] = round(self.memory_gib * 2**30)
        if self.gpus:
            stated["gpus"] = self.gpus
        return stated | self.resources

    @model_validator(mode="after")
    def _pools_only_cores(self) -> Self:
        if self.placement == "pooled" and (self.gpus or self.resources):
            raise ValueError("placement: pooled has only cores; use shared or whole for GPUs and other resources")
        return self


class Site(Part):
    """A gridharvest site file."""

    format: Literal[1] = 1
    name: str
    synthetic: bool = False
    """Whether the site was calibrated on made-up jobs."""
    timezone: Zone = "UTC"
    """The zone of times written without one."""
    nodes: list[NodeType] = Field(min_length=1, max_length=MAX_NODE_TYPES)
    recorded_speeds: dict[str, Speed] = Field(default_factory=dict)
    """The speed at which the store's jobs ran, by CPU model. Leave it alone when you change the nodes."""
    reference_speed: Speed | None = None
    """The speed at which jobs of unknown CPU model ran. Without it, the median of `recorded_speeds`, or else 1."""
    keep_node_counts: bool | None = None
    """Whether a replayed job asks for as many nodes as it had. By default it does if the site has partitions."""
    licences: dict[str, Stock] = Field(default_factory=dict)
    """What is counted for the whole site, by name."""
    partitions: list[Partition] = Field(default_factory=list, max_length=1000)
    qos: list[Qos] = Field(default_factory=list, max_length=1000)
    accounts: list[Account] = Field(default_factory=list, max_length=100_000)
    scheduler: Scheduler = Field(default_factory=Scheduler)
    reservations: list[Reservation] = Field(default_factory=list)
    downtime: list[Downtime] = Field(default_factory=list)
    work: Work | None = None
    """What `simulate --generate` draws synthetic jobs from."""

    @field_validator("nodes")
    @classmethod
    def _usable_nodes(cls, nodes: list[NodeType]) -> list[NodeType]:
        if not 0 < sum(node.count for node in nodes) <= MAX_NODES:
            raise ValueError(f"a site has from 1 to {MAX_NODES:,} nodes")
        if sum(node.count * node.cores for node in nodes) > MAX_CORES:
            raise ValueError(f"a site has at most {MAX_CORES:,} cores")
        if len({node.name for node in nodes}) < len(nodes):
            raise ValueError("two node types have the same name")
        return nodes

    @model_validator(mode="after")
    def _names_what_exists(self) -> Self:
        for key in ("partitions", "qos", "accounts", "reservations"):
            _refuse_repeats(key, [each.name for each in getattr(self, key)])
        _check_links("accounts", {each.name: [each.parent] if each.parent else [] for each in self.accounts})
        _check_links("qos", {each.name: each.preempts for each in self.qos})
        names = NodeNames(self.nodes)
        for key in ("partitions", "reservations", "downtime"):
            for place, each in enumerate(getattr(self, key)):
                try:
                    names.ranges(each.nodes or ())
                except ValueError as error:
                    raise ValueError(f"{key}[{place}].nodes: {error}") from None
        self._check_resources()
        return self

    def _check_resources(self) -> None:
        on_nodes = {name for nodes in self.nodes for name in nodes.resources}
        _refuse_repeats("resources and licences", [*on_nodes, *self.licences])
        known = on_nodes | set(self.licences)
        if len(known) > MAX_RESOURCES:
            raise ValueError(f"a site has at most {MAX_RESOURCES} kinds of resources and licences")
        if taken := known & _OWN_KEYS:
            raise ValueError(f"{min(taken)!r} cannot name a resource or licence, since it has a key of its own")
        used = {name for cap in self.caps for name in cap.resources}
        used |= {name for partition in self.partitions for name in partition.billing}
        if unknown := used - known - {"cores", "memory_gib", "gpus", "nodes"}:
            raise ValueError(f"a limit or billing names {min(unknown)!r}, which is no node's resource and no licence")

    @property
    def cores(self) -> int:
        return sum(node.count * node.cores for node in self.nodes)

    @property
    def unknown_cpu_speed(self) -> float:
        """The speed at which jobs of unknown CPU model are taken to have run."""
        return self.reference_speed or median(self.recorded_speeds.values() or [1.0])

    @property
    def preempt_modes(self) -> set[str]:
        """The ways in which the site's rules preempt jobs."""
        preempted = {name for qos in self.qos for name in qos.preempts}
        by_qos = {qos.preempt_mode for qos in self.qos if qos.name in preempted}
        return by_qos | {partition.preempt_mode for partition in self.partitions if partition.preempt_mode}

    @property
    def caps(self) -> list[Limit]:
        """The scheduler's limits, and those of each partition, QOS and account with that as a condition."""
        caps = list(self.scheduler.limits)
        owners: dict[str, Sequence[Partition | Qos | Account]]
        owners = {"queue": self.partitions, "qos": self.qos, "group": self.accounts}
        for label, listed in owners.items():
            caps += [cap.model_copy(update={label: owner.name}) for owner in listed for cap in owner.limits]
        return caps


def _refuse_repeats(key: str, names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"two {key} have the name {repeated[0]!r}")


def _check_links(key: str, links: Mapping[str, Sequence[str]]) -> None:
    for name, others in links.items():
        if unknown := [other for other in others if other not in links]:
            raise ValueError(f"{key}: {name} names {unknown[0]!r}, which is not listed there")
    try:
        TopologicalSorter(links).prepare()
    except CycleError as error:
        raise ValueError(f"{key}: {' > '.join(error.args[1][:10])} is a circle") from None
