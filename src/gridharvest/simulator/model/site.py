"""The site model: what a site file holds."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from statistics import median
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from gridharvest.common.zones import Zone
from gridharvest.simulator.model.caps import Limit
from gridharvest.simulator.model.node_names import MAX_NODES, NodeNames
from gridharvest.simulator.model.parts import Gibibytes, KeyPath, Names, Part, mistake_at
from gridharvest.simulator.model.power import Load, Power
from gridharvest.simulator.model.rules import Account, Amount, Downtime, EarlierPriorities, Partition, Qos, Reservation
from gridharvest.simulator.model.scheduler import Scheduler
from gridharvest.simulator.model.work import Work

MAX_CORES = 2_000_000_000
MAX_NODE_TYPES = 2000
MAX_RESOURCES = 100
MAX_LEVELS = 100
MAX_EARLIER_PRIORITIES = 400
# For each condition of a cap, the list whose entries may have caps of their own.
_OWNERS_OF_CAPS = {"queue": "partitions", "qos": "qos", "group": "accounts"}
_OWN_KEYS = {"jobs", "nodes", "cores", "memory", "memory_gib", "gpus"}

Stock = Annotated[int, Field(ge=0, le=10**12)]
Speed = Annotated[float, Field(ge=1e-6, le=1e6)]
Share = Annotated[float, Field(ge=0, le=1)]
Grade = Literal["good", "rough", "poor", "not judged"]


class NodeType(Part):
    """A number of nodes that are alike."""

    name: str
    """The name by which partitions, downtime and results refer to these nodes."""
    count: int = Field(ge=0, le=MAX_NODES)
    """How many nodes there are."""
    cores: int = Field(gt=0, le=10_000_000)
    """The cores of one node."""
    memory_gib: Gibibytes | None = None
    """The memory of one node. Without it, memory holds no job back there."""
    gpus: Stock = 0
    """The GPUs of one node. On a site with none at all, requests for GPUs hold no job back."""
    gpu_model: str | None = None
    """The model of the GPUs. Without it, they serve jobs that ask for any model."""
    resources: dict[str, Stock] = Field(default_factory=dict)
    """How much one node has of anything else that is counted, by name."""
    features: Names = Field(default_factory=list)
    """What jobs may ask of a node. On a site with none at all, such requests are ignored."""
    names: str | None = None
    """The nodes' names, such as `c[01-16],f1`. Nodes with no name here are TYPE-1, TYPE-2 and so on."""
    weight: Stock = 1
    """Jobs try the types with the lowest weight first, and of those the fastest."""
    speed: Speed = 1.0
    """The speed of one core. A job takes half as long at twice the speed."""
    cpu_model: str | None = None
    """The store's name for this type's CPU."""
    placement: Literal["shared", "whole", "pooled"] = "shared"
    """With `shared`, a job takes as few nodes as it can, and others may use what it leaves. With `whole`, a node runs
    one job. With `pooled`, a job takes any free cores, and memory is ignored."""
    queues: Names | None = None
    """Only jobs of these queues may run here."""
    since: datetime | None = None
    """When the nodes enter service."""
    until: datetime | None = None
    """When the nodes take their last job."""
    power: Power | None = None
    """What one node draws. Energy is reported only if every type has it."""

    @property
    def amounts(self) -> dict[str, int]:
        """What one node has of each resource that it states. Memory is in bytes."""
        stated = {"cores": self.cores}
        if self.memory_gib:
            stated["memory"] = round(self.memory_gib * 2**30)
        if self.gpus:
            stated["gpus"] = self.gpus
        return stated | self.resources

    @field_validator("names", mode="before")
    @classmethod
    def _from_a_list(cls, names: Any) -> Any:
        return ",".join(map(str, names)) if isinstance(names, list) else names

    @model_validator(mode="after")
    def _pools_only_cores(self) -> Self:
        if self.placement == "pooled" and (self.gpus or self.resources):
            raise ValueError("placement: pooled has only cores; use shared or whole for GPUs and other resources")
        return self


class Trust(Part):
    """How well the file gave the recorded waits when it was written. It changes no schedule."""

    verdict: str
    """One sentence on the what-ifs that the file can be trusted for. `simulate` repeats it."""
    grade: Grade | None = None
    """The grade of the site as a whole."""
    queues: dict[str, Grade] = Field(default_factory=dict)
    """The grade of each queue."""
    resources: Share | None = None
    """The share of the recorded waiting in which a job was short of free nodes, or behind one that was."""
    caps: dict[str, Share] = Field(default_factory=dict)
    """The share in which each cap held a job."""
    dependencies: Share | None = None
    """The share in which a job's own dependencies, begin time, hold or array limit kept it."""
    downtime: Share | None = None
    """The share in which too few of a job's nodes were in service."""
    unexplained: Share | None = None
    """The share of the recorded waiting that has no known cause, and that no what-if changes."""


class Site(Part):
    """A gridharvest site file."""

    format: Literal[1] = 1
    """The version of the file's format."""
    name: str
    """The site's name. If the store has a site of this name, `simulate` runs that site's jobs."""
    synthetic: bool = False
    """Whether the site was calibrated on made-up jobs."""
    timezone: Zone = "UTC"
    """The zone of times written without one."""
    trust: Trust | None = None
    """What `calibrate` found that the file can be trusted for."""
    nodes: list[NodeType] = Field(min_length=1, max_length=MAX_NODE_TYPES)
    """The node types."""
    recorded_speeds: dict[str, Speed] = Field(default_factory=dict)
    """The speed at which the store's jobs ran, by CPU model. Leave it alone when you change the nodes."""
    reference_speed: Speed | None = None
    """The speed at which jobs of unknown CPU model ran. Without it, the median of `recorded_speeds`, or else 1."""
    pue: float = Field(default=1, ge=1, le=10)
    """The power usage effectiveness: what the site draws, with cooling and losses, for each watt that nodes draw."""
    loads: dict[str, Load] = Field(default_factory=dict)
    """The load of each workload, by name."""
    other_load: Load = Field(default_factory=Load)
    """The load of all other jobs."""
    keep_node_counts: bool | None = None
    """Whether a replayed job asks for as many nodes as it had. By default it does if the site has partitions."""
    licences: dict[str, Stock] = Field(default_factory=dict)
    """How many the whole site has of each licence, by name."""
    partitions: list[Partition] = Field(default_factory=list, max_length=1000)
    """The partitions. Without any, a job may use every node type whose `queues` allow it."""
    qos: list[Qos] = Field(default_factory=list, max_length=1000)
    """The qualities of service."""
    accounts: list[Account] = Field(default_factory=list, max_length=100_000)
    """The tree of accounts, for fair share and caps."""
    users: dict[str, Amount] | None = None
    """The shares of users at the top of that tree. If this is given, even empty, a job whose group is no listed
    account counts for its user there."""
    scheduler: Scheduler = Field(default_factory=Scheduler)
    """How jobs are scheduled. Without it, by EASY backfill with no caps."""
    earlier_priorities: list[EarlierPriorities] = Field(default_factory=list, max_length=MAX_EARLIER_PRIORITIES)
    """The weights, priorities and shares that held before the present ones."""
    reservations: list[Reservation] = Field(default_factory=list)
    """Nodes that are set aside for a time."""
    downtime: list[Downtime] = Field(default_factory=list)
    """Drains and outages."""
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
            _refuse_repeated_names(key, getattr(self, key))
        for key in ("partitions", "qos"):
            _refuse_two_defaults(key, getattr(self, key))
        _check_links("qos", "preempts", {each.name: each.preempts for each in self.qos})
        _check_links("accounts", "parent", {each.name: [each.parent] if each.parent else [] for each in self.accounts})
        self._check_nodes()
        self._check_resources()
        self._check_caps()
        self._check_earlier_priorities()
        return self

    def _check_nodes(self) -> None:
        names = NodeNames(self.nodes)
        for key in ("partitions", "reservations", "downtime"):
            for place, each in enumerate(getattr(self, key)):
                try:
                    names.ranges(each.nodes or ())
                except ValueError as error:
                    raise mistake_at((key, place, "nodes"), str(error)) from None

    def _check_resources(self) -> None:
        for place, nodes in enumerate(self.nodes):
            _refuse_own_keys(("nodes", place, "resources"), nodes.resources)
            if both := nodes.resources.keys() & self.licences.keys():
                raise mistake_at(("licences", min(both)), f"it is also a resource of the node type {nodes.name}")
        _refuse_own_keys(("licences",), self.licences)
        if len(self._resources) > MAX_RESOURCES:
            raise ValueError(f"a site has at most {MAX_RESOURCES} kinds of resources and licences")
        billable = ["cores", "memory_gib", "gpus", "nodes", *self._resources]
        for place, partition in enumerate(self.partitions):
            billed = ["gpus" if name.startswith("gpus:") else name for name in partition.billing]
            _refuse_unknown(("partitions", place, "billing"), billed, billable, "resources and licences")

    def _check_caps(self) -> None:
        resources = self._resources
        listed = {"queue": {each.name for each in self.partitions}, "qos": {each.name for each in self.qos}}
        caps: dict[KeyPath, Limit]
        caps = {("scheduler", "limits", number): cap for number, cap in enumerate(self.scheduler.limits)}
        for label, key in _OWNERS_OF_CAPS.items():
            for place, owner in enumerate(getattr(self, key)):
                for number, cap in enumerate(owner.limits):
                    caps[key, place, "limits", number] = cap
                    if getattr(cap, label) not in (None, owner.name):
                        message = f"a cap written here is on {owner.name}; put it under scheduler.limits instead"
                        raise mistake_at((key, place, "limits", number, label), message)
        for path, cap in caps.items():
            _refuse_own_keys((*path, "resources"), cap.resources)
            _refuse_unknown((*path, "resources"), cap.resources, resources, "resources and licences")
            for label, names in listed.items():
                if names and (name := getattr(cap, label)) is not None:
                    _refuse_unknown((*path, label), [name], names, _OWNERS_OF_CAPS[label])

    def _check_earlier_priorities(self) -> None:
        listed = {key: {each.name for each in getattr(self, key)} for key in ("qos", "partitions", "accounts")}
        listed["users"] = set(self.users or ())
        users = {account.name: account.users for account in self.accounts}
        for place, earlier in enumerate(self.earlier_priorities):
            path = ("earlier_priorities", place)
            for key, names in listed.items():
                _refuse_unknown((*path, key), getattr(earlier, key), names, key)
            _refuse_unknown((*path, "account_users"), earlier.account_users, users, "accounts")
            for account, shares in earlier.account_users.items():
                _refuse_unknown((*path, "account_users", account), shares, users[account], f"users of {account}")

    def ever_weighs(self, factor: Literal["age", "fair_share", "size"]) -> bool:
        """Return whether this factor of the weighted order counts at any time."""
        earlier = [each.weights.get(factor) for each in self.earlier_priorities]
        return any([getattr(self.scheduler.weights, factor), *earlier])

    @property
    def _resources(self) -> set[str]:
        return {name for nodes in self.nodes for name in nodes.resources} | set(self.licences)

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
        """The scheduler's caps, and those of each partition, QOS and account with that as a condition."""
        caps = list(self.scheduler.limits)
        for label, key in _OWNERS_OF_CAPS.items():
            for owner in getattr(self, key):
                caps += [cap.model_copy(update={label: owner.name}) for cap in owner.limits]
        return caps


def _refuse_repeated_names(key: str, listed: Sequence[Partition | Qos | Account | Reservation]) -> None:
    seen = set()
    for place, each in enumerate(listed):
        if each.name in seen:
            raise mistake_at((key, place, "name"), f"two {key} have the name {each.name!r}")
        seen.add(each.name)


def _refuse_two_defaults(key: str, listed: Sequence[Partition | Qos]) -> None:
    defaults = [place for place, each in enumerate(listed) if each.default]
    if len(defaults) > 1:
        raise mistake_at((key, defaults[1], "default"), f"{listed[defaults[0]].name} is the default already")


def _refuse_own_keys(path: KeyPath, names: Iterable[str]) -> None:
    for name in names:
        if name.lower() in _OWN_KEYS:
            message = (
                f"{name!r} cannot name a resource or licence; cores, nodes, memory_gib and gpus have their own keys"
            )
            raise mistake_at((*path, name), message)


def _refuse_unknown(path: KeyPath, names: Iterable[str], known: Collection[str], what: str) -> None:
    for name in names:
        if name not in known:
            spellings = {each.lower(): each for each in known}
            hint = "".join(
                f"; did you mean {spellings[each]}?" for each in get_close_matches(name.lower(), spellings, 1)
            )
            raise mistake_at(path, f"{name!r} is not among the site's {what}{hint}")


def _check_links(key: str, link: str, links: Mapping[str, Sequence[str]]) -> None:
    """Refuse links to what is not listed, circles, and long chains. `links` is in the order of the list under `key`."""
    paths = {name: (key, place, link) for place, name in enumerate(links)}
    for name, others in links.items():
        _refuse_unknown(paths[name], others, links, key)
    try:
        in_order = list(TopologicalSorter(links).static_order())
    except CycleError as error:
        circle = error.args[1][::-1]
        raise mistake_at(paths[circle[0]], f"{' > '.join(circle[:10])} is a circle") from None
    levels: dict[str, int] = {}
    for name in in_order:
        levels[name] = 1 + max((levels[other] for other in links[name]), default=0)
        if levels[name] > MAX_LEVELS:
            raise mistake_at(paths[name], f"{key} can be at most {MAX_LEVELS} levels deep")
