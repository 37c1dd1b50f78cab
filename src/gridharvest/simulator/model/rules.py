"""Partitions, qualities of service, accounts, reservations and downtime."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from gridharvest.simulator.model.caps import Limit
from gridharvest.simulator.model.parts import Names, Part, check_span, from_commas, mistake_at

Amount = Annotated[float, Field(ge=0, le=1e12)]
PreemptMode = Literal["requeue", "cancel", "suspend"]
NodeList = Annotated[
    list[str], Field(min_length=1), BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]
"""Names of node types or of nodes. One entry may stand for many nodes, as `c[01-16],f1` does."""


class _OnNodes(Part):
    @model_validator(mode="before")
    @classmethod
    def _has_its_whole_node_list(cls, keys: Any) -> Any:
        """YAML reads `{nodes: c1,c2}` as the node c1 and a key c2 with no value."""
        if isinstance(keys, dict) and isinstance(keys.get("nodes"), str):
            for key, value in keys.items():
                if value is None and key not in cls.model_fields:
                    raise mistake_at((key,), 'unknown key; inside { }, put quotes around a node list: "c1,c2"')
        return keys


class Partition(_OnNodes):
    """A set of nodes with a queue of its own. A job's `queue` names one partition, or several with commas."""

    name: str
    """The name that jobs give as their queue."""
    nodes: NodeList | None = None
    """Node types, or nodes such as `c[01-16]`. Without it, all nodes. Partitions may overlap."""
    default: bool = False
    """Whether it takes the jobs that name no partition. If none does, the first one takes them."""
    tier: int = Field(default=1, ge=0, le=10**9)
    """Jobs of a higher tier go first, whatever their priority."""
    priority: Amount = 1
    """Divided by the highest of all partitions, it is the partition factor of the weighted order."""
    whole_nodes: bool = False
    """Whether its jobs share their nodes with no others."""
    preempt_mode: PreemptMode | None = None
    """What happens to its jobs when a job of a higher tier needs their nodes. Without it, they run on."""
    billing: dict[str, Amount] = Field(default_factory=lambda: {"cores": 1.0})
    """What a second of one unit adds to fair-share usage, for `cores`, `memory_gib`, `gpus`, `nodes` or another
    resource. Without it, each core adds 1. `gpus:MODEL` adds to `gpus`; a job that may get several models pays their
    mean."""
    limits: list[Limit] = Field(default_factory=list)
    """Caps on the jobs of this partition."""

    def billing_of_model(self, gpu_model: str | None) -> float:
        """Return what a GPU of this model adds to the billing of any GPU."""
        key = f"gpus:{gpu_model}".lower()
        return sum(rate for name, rate in self.billing.items() if name.lower() == key)


class Qos(Part):
    """A quality of service. One that is not listed has priority 0, and no part in preemption by QOS."""

    name: str
    """The name that jobs give as their QOS."""
    default: bool = False
    """Whether jobs that name no QOS have this one."""
    priority: Amount = 0
    """Divided by the highest of all QOS, it is the QOS factor of the weighted order."""
    preempts: Names = Field(default_factory=list)
    """Its jobs may preempt jobs with these QOS, unless those are in a higher tier."""
    preempt_mode: PreemptMode = "requeue"
    """What happens to its own jobs when they are preempted."""
    usage_factor: Amount = 1
    """What its jobs add to fair-share usage is multiplied by this."""
    limits: list[Limit] = Field(default_factory=list)
    """Caps on the jobs with this QOS."""


def _one_share_each(users: Any) -> Any:
    users = from_commas(users)
    return {str(user): 1 for user in users} if isinstance(users, list) else users


class Account(Part):
    """A branch of the fair-share tree. A job's `group` names its account."""

    name: str
    """The name that jobs give as their group or account."""
    parent: str | None = None
    """The account above it. Without it, the account is at the top, as are those that are not listed."""
    shares: Amount = 1
    """Its shares, which count against those of the others under the same parent."""
    users: Annotated[dict[str, Amount], BeforeValidator(_one_share_each)] = Field(default_factory=dict)
    """Each user's shares. Users in a plain list get 1 share each, and so does any other user from their first job
    on."""
    limits: list[Limit] = Field(default_factory=list)
    """Caps on the jobs of this account and of those below it."""


class EarlierPriorities(Part):
    """The weighted order as it was before some time. What it does not list is as in the rest of the file."""

    until: datetime
    """When these values ceased to hold. They held from the `until` before this one."""
    weights: dict[Literal["age", "fair_share", "size", "qos", "partition"], Amount] = Field(default_factory=dict)
    """The weights of `age`, `fair_share`, `size`, `qos` and `partition`."""
    qos: dict[str, Amount] = Field(default_factory=dict)
    """The priorities of QOS, by name."""
    partitions: dict[str, Amount] = Field(default_factory=dict)
    """The priorities of partitions, by name."""
    accounts: dict[str, Amount] = Field(default_factory=dict)
    """The shares of accounts, by name."""
    account_users: dict[str, dict[str, Amount]] = Field(default_factory=dict)
    """The shares of the users in accounts, by account and name."""
    users: dict[str, Amount] = Field(default_factory=dict)
    """The shares of the users at the top of the tree, by name."""


class _Span(_OnNodes):
    start: datetime
    """When it begins."""
    end: datetime
    """When it ends."""

    @model_validator(mode="after")
    def _ends_after_start(self) -> Self:
        check_span(self.start, self.end)
        return self


class Reservation(_Span):
    """Nodes that are kept for the jobs that name the reservation. No other job starts that would reach into it."""

    name: str
    """The name that jobs give to run in it."""
    nodes: NodeList | None = None
    """Node types, or nodes such as `c[01-16]`. Without it, all nodes."""
    known_from: datetime | None = None
    """When the scheduler learns of it. Without it, from the outset."""


class Downtime(_Span):
    """A span in which nothing starts, on the whole site or on some nodes."""

    nodes: NodeList | None = None
    """Node types, or nodes such as `c[01-16]`. Without it, the whole site. `drain_s` applies only to the whole site."""
    running_jobs: Literal["finish", "requeue", "cancel"] = "finish"
    """What happens to the jobs that are running there. With `finish` it is a drain, and otherwise an outage."""
