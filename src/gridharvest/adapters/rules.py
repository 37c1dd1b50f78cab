"""A site's scheduling rules, in a form that belongs to no one back end.

The store keeps each rule as JSON under its `kind`, so a new field or kind needs a view but no migration. Rules call
a user, an account and a reservation by the fields `user`, `account`, `parent`, `reservation` and `value` only, since
that is where the names of removed users are looked for.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import msgspec

from gridharvest.adapters.contract import Host
from gridharvest.adapters.inputs import Input

Topic = Literal[
    "scheduler", "nodes", "partitions", "qos", "accounts", "users", "limits", "licences", "reservations", "outages"
]
Resource = Literal["jobs", "cores", "nodes", "memory_bytes", "gpus"]
PreemptMode = Literal["off", "requeue", "cancel", "suspend"]


class Rule(msgspec.Struct, frozen=True, kw_only=True, tag=str.lower, tag_field="kind"):
    """The base of all rules. None stands for what the back end does not state."""


class Scheduler(Rule, frozen=True, kw_only=True):
    """How waiting jobs are ordered and started.

    `weights` has those of age, fair_share, size, qos and partition, and of each `core` of a job in place of size.
    With none, jobs go in order of submission. The
    orders and backfill rules are those of docs/policies.md. Under "greedy", a pass every `backfill_interval_s` starts
    each job that fits, and books nothing for the others. `topics` are those that a full account of this back end has.
    With `shares_by_user`, a job whose group is no listed account counts for its user alone. `is_assumed` says
    that the back end has not stated its order and backfill. `keep_node_counts` is as in a site file. With
    `meters_own_gpus`, a job's energy is that of its own GPUs, and not that of its nodes.
    """

    backend: str
    cluster: str | None = None
    is_assumed: bool | None = None
    topics: tuple[Topic, ...] | None = None
    order: Literal["weighted", "submission", "shortest"] | None = None
    backfill: Literal["none", "greedy", "easy", "conservative", "periodic"] | None = None
    default_time_limit_s: float | None = None
    backfill_interval_s: float | None = None
    backfill_window_s: float | None = None
    backfill_resolution_s: float | None = None
    main_pass_delay_s: float | None = None
    main_pass_gap_s: float | None = None
    backfill_depth: int | None = None
    weights: dict[str, float] = {}
    max_age_s: float | None = None
    favor_small: bool | None = None
    fair_share_formula: Literal["fair_tree", "classic"] | None = None
    half_life_s: float | None = None
    priority_period_s: float | None = None
    shares_by_user: bool | None = None
    preempt_by: Literal["qos", "partition"] | None = None
    preempt_mode: PreemptMode | None = None
    requeue_delay_s: float | None = None
    keep_node_counts: bool | None = None
    meters_own_gpus: bool | None = None
    whole_nodes: bool = False
    counts_memory: bool = True
    enforces_limits: bool = True


class Node(Rule, frozen=True, kw_only=True):
    """A machine that runs jobs. `cores` counts what is handed out to them, and a low `weight` is used first."""

    host: str
    cores: int
    memory_bytes: int | None = None
    gpus: int = 0
    gpu_model: str | None = None
    features: tuple[str, ...] = ()
    weight: int = 1


class Partition(Rule, frozen=True, kw_only=True):
    """A queue and its nodes, which are all of the site's if `hosts` is None. The limits of `qos` apply to its jobs.

    `billing` is the charge for each unit of cores, memory_gib, gpus, gpus:MODEL and nodes.

    The fields in `unstated` are those that its listing cannot show. They have their defaults until another listing
    fills them in.
    """

    queue: str
    hosts: tuple[str, ...] | None = None
    is_default: bool = False
    tier: int = 1
    priority: float = 1
    preempt_mode: PreemptMode | None = None
    qos: str | None = None
    whole_nodes: bool = False
    max_time_s: float | None = None
    billing: dict[str, float] = {}
    unstated: tuple[str, ...] | None = None


class Qos(Rule, frozen=True, kw_only=True):
    """A quality of service. Without a `preempt_mode`, its jobs are preempted as the scheduler's says.

    Its limits take the place of like ones of accounts. Those of a partition's QOS also replace the job's own QOS's.
    """

    qos: str
    priority: float = 0
    preempts: tuple[str, ...] = ()
    preempt_mode: PreemptMode | None = None
    usage_factor: float = 1


class Share(Rule, frozen=True, kw_only=True):
    """An account's shares among those of its `parent` or, with a `user`, that user's shares in the account.

    A user with no account is at the top of the tree. `priority_factor` is the setting that the shares stand for.
    """

    account: str | None = None
    parent: str | None = None
    user: str | None = None
    shares: float | None = None
    priority_factor: float | None = None


class Scoped(Rule, frozen=True, kw_only=True):
    """The base of rules for the jobs that match all of the fields that are set."""

    queue: str | None = None
    qos: str | None = None
    account: str | None = None
    user: str | None = None


class Limit(Scoped, frozen=True, kw_only=True):
    """The `most` of a resource that running jobs may hold, all together or for each user, account or queue.

    One with no scope is on the whole site. Those under the topic "limits" apply even if the site lists no nodes.
    """

    per: Literal["all", "user", "account", "queue"] = "all"
    resource: Resource
    gpu_model: str | None = None
    most: int


class Exemption(Scoped, frozen=True, kw_only=True):
    """A user, account or queue that a limit for each one does not bind. The other fields are those of that limit."""

    per: Literal["user", "account", "queue"]
    resource: Resource
    most: int


class Unmodelled(Scoped, frozen=True, kw_only=True):
    """A setting, under the back end's own name, that affects scheduling and that no other rule expresses."""

    setting: str
    value: str | None = None
    reservation: str | None = None


class Licence(Rule, frozen=True, kw_only=True):
    """Something that is counted for the whole site."""

    licence: str
    total: int


class Reservation(Rule, frozen=True, kw_only=True):
    """Nodes that are kept for certain jobs, or for maintenance."""

    reservation: str
    starts_at: datetime
    ends_at: datetime
    hosts: tuple[str, ...]


class Holder(Rule, frozen=True, kw_only=True):
    """One of those who share the charge for a reservation's idle time. `cores` and `gpus` are the whole reservation's.

    A user with no account stands for that user in each of their accounts. With neither, it is not known who pays.
    """

    reservation: str
    starts_at: datetime
    ends_at: datetime
    account: str | None = None
    user: str | None = None
    cores: int
    gpus: int | None = None


class Outage(Rule, frozen=True, kw_only=True):
    """A span in which a node took no jobs. It has no end while it lasts."""

    host: str
    starts_at: datetime
    ends_at: datetime | None = None
    state: Literal["drained", "down"]


@dataclass(frozen=True)
class Listing:
    """All the `rules` of one topic as a back end stated them at one time, which may be none.

    `hosts` are for the inventory. One that is `from_configuration` yields to what the running scheduler says. One
    with `seen_at` has only the outages in progress at that instant: a known one goes on, and one that it lacks ends.
    """

    topic: Topic
    origin: str
    rules: Sequence[Rule]
    hosts: Sequence[Host] = ()
    from_configuration: bool = False
    has_local_times: bool = False
    seen_at: datetime | None = None
    # Set where one configuration has the rules of several sites.
    site: str | None = None


@dataclass(frozen=True)
class RulesFormat:
    """One way in which a back end states rules.

    `read` takes all of its inputs at once, the zone of times that state none, and the cluster to choose, if any. It
    raises `InputError` with the file and line of whatever it cannot read.
    """

    name: str
    recognises: Callable[[Input], bool]
    read: Callable[[Sequence[Input], str, str | None], list[Listing]]
