"""How the scheduler orders, backfills and preempts, and each of its settings that no rule expresses."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gridharvest.adapters.backends.pbs.rules.objects import Attributes
from gridharvest.adapters.backends.pbs.rules.sched_files import Member
from gridharvest.adapters.rules import PreemptMode, Rule, Scheduler, Share, Unmodelled

# Fair share is the only factor of the order, so any weight would do that keeps its steps apart.
_FAIR_SHARE_WEIGHT = 1_000_000
# Conservative backfill tries no job beyond its depth, while PBS tries them all. So a small depth is nearer to EASY.
_DEEP_BACKFILL = 100
_DEEPEST_BACKFILL = 100_000
_EXPRESS_PRIORITY = 150
_PREEMPT_MODES: dict[str, PreemptMode] = {"S": "suspend", "R": "requeue", "D": "cancel"}
_COUNTED_RESOURCES = {"ncpus", "mem", "ngpus", "arch", "host", "vnode", "aoe", "eoe"}
_GROUP_ENTITIES = ("egroup", "account_name", "project")

# Only the attributes that are named in this package are ever stored. The values of these may name people.
_UNMODELLED_ATTRIBUTES = re.compile(
    r"(?:max_\w+_soft|max_queued|max_queued_res|queued_jobs_threshold|queued_jobs_threshold_res)(?:\..*)?"
    r"|max_queuable|max_user_queuable|max_slot_limit|job_sort_formula|job_sort_formula_threshold|node_group_key"
    r"|acl_(?:user|group)_enable|do_not_span_psets|only_explicit_psets|sched_preempt_enforce_resumption"
    r"|preempt_targets_enable|power_provisioning|node_pack|partition"
)
# Of sched_config, all is named but what is modelled, has no bearing on the schedule, or has its usual value.
_MODELLED = """by_queue strict_ordering strict_fifo backfill fair_share fairshare_entity fairshare_usage_res half_life
    fairshare_decay_time fairshare_decay_factor preemptive_sched preempt_queue_prio preempt_prio preempt_order
    resources"""
_HARMLESS = """log_filter update_comments primetime_prefix nonprimetime_prefix dedicated_prefix sort_queues sync_time
    max_starve preempt_sort unknown_shares"""
_USUAL = {
    "node_sort_key": "sort_priority high",
    "smp_cluster_dist": "pack",
    "provision_policy": "aggressive_provision",
    "sort_by": "no_sort",
}
_SHORTEST_FIRST = "walltime low"
# Their values are commands or other servers.
_WITHHELD = ("server_dyn_res", "peer_queue", "peer_translation")


@dataclass(frozen=True)
class Policy:
    """The attributes of the `server` and of its `sched` object, and the `settings` of sched_config in prime time."""

    server: Attributes
    sched: Attributes
    settings: Attributes
    queues: Sequence[Attributes]

    def _owner(self, name: str) -> Attributes:
        """Return what holds a setting of preemption. Those moved from sched_config to the scheduler in PBS 19."""
        return self.sched if name in self.sched else self.settings

    def _is_express(self, queue: Attributes) -> bool:
        levels = self._owner("preempt_prio").text("preempt_prio") or "express_queue"
        least = self._owner("preempt_queue_prio").integer("preempt_queue_prio", _EXPRESS_PRIORITY)
        is_on = self.settings.is_on("preemptive_sched") and "express_queue" in levels
        return is_on and queue.integer("priority") >= least

    def _rank(self, queue: Attributes) -> tuple[bool, int]:
        is_by_queue = self.settings.is_on("by_queue") or self.settings.is_on("round_robin")
        return self._is_express(queue), queue.integer("priority") if is_by_queue else 0

    def tier(self, queue: Attributes) -> int:
        """Return the queue's tier: express queues go first, and the others by priority under `by_queue`."""
        return 1 + sorted(set(map(self._rank, self.queues))).index(self._rank(queue))

    @property
    def _preempt_order(self) -> str:
        return (self._owner("preempt_order").text("preempt_order") or "SCR").upper()

    @property
    def _preempts_by_tier(self) -> bool:
        """Whether the queues that may preempt are just those of a higher tier, as the simulator has it."""
        ranks = set(map(self._rank, self.queues))
        return len(ranks) > 1 and sum(not is_express for is_express, _ in ranks) == 1

    def preempt_mode(self, queue: Attributes) -> PreemptMode | None:
        if not self._preempts_by_tier or self._is_express(queue):
            return None
        # Checkpoints need a site's own script, and without one the next way is tried.
        return next((_PREEMPT_MODES[way] for way in self._preempt_order if way in _PREEMPT_MODES), None)

    @property
    def sorts_nodes_by_priority(self) -> bool:
        return self.settings.text("node_sort_key").lower().startswith(_USUAL["node_sort_key"])

    @property
    def _is_shortest_first(self) -> bool:
        is_overruled = self.settings.is_on("fair_share") or any(
            "job_sort_formula" in x for x in (self.server, self.sched)
        )
        return self.settings.text("job_sort_key").lower() == _SHORTEST_FIRST and not is_overruled

    def scheduler(self, *, is_assumed: bool) -> Scheduler:
        """Return the scheduler's rule. It `is_assumed` if the settings only stand in for the site's own."""
        has_shares = self.settings.is_on("fair_share")
        fields: dict[str, Any] = {
            "order": "weighted" if has_shares else "shortest" if self._is_shortest_first else "submission",
            **self._backfill(),
            **(self._fair_share() if has_shares else {}),
            "preempt_by": "partition" if self._preempts_by_tier else None,
            "counts_memory": "resources" not in self.settings or "mem" in self.settings.words("resources"),
            "topics": ("partitions", "outages", *(["accounts"] if has_shares else [])),
        }
        return Scheduler(backend="pbs", is_assumed=is_assumed or None, **fields)

    def _backfill(self) -> dict[str, Any]:
        """Return the backfill rule. Without a strict order, PBS starts whatever fits and books nothing."""
        if self.settings.is_on("strict_fifo"):
            return {"backfill": "none"}
        if not self.settings.is_on("strict_ordering"):
            return {"backfill": "greedy"}
        if self._top_jobs >= _DEEP_BACKFILL:
            return {"backfill": "conservative", "backfill_depth": min(self._top_jobs, _DEEPEST_BACKFILL)}
        return {"backfill": "easy" if self._top_jobs else "none"}

    @property
    def _top_jobs(self) -> int:
        """How many waiting jobs get a booking under a strict order."""
        return self.server.integer("backfill_depth", 1 if self.settings.is_on("backfill", default=True) else 0)

    @property
    def _entity(self) -> str:
        """The attribute of a job by which its usage is counted."""
        return self.settings.text("fairshare_entity") or "euser"

    def _fair_share(self) -> dict[str, Any]:
        period_s = self.settings.seconds("fairshare_decay_time") or self.settings.seconds("half_life") or 86400
        factor = self.settings.text("fairshare_decay_factor") or "0.5"
        if not re.fullmatch(r"0?\.\d*[1-9]\d*", factor):
            raise self.settings.unreadable("fairshare_decay_factor", "a number between 0 and 1")
        return {
            "weights": {"fair_share": _FAIR_SHARE_WEIGHT},
            "fair_share_formula": "fair_tree",
            "shares_by_user": self._entity == "euser" or None,
            "half_life_s": period_s * math.log(0.5) / math.log(float(factor)),
        }

    def unmodelled(self) -> Iterator[Unmodelled]:
        """Yield the settings of the server, the scheduler and sched_config that no rule expresses."""
        yield from unmodelled_attributes(self.server)
        yield from unmodelled_attributes(self.sched)
        yield from self._unmodelled_settings()
        if not self.server.is_on("scheduling", default=True):
            yield Unmodelled(setting="scheduling", value="False")
        if self.settings.is_on("strict_ordering") and 1 < self._top_jobs < _DEEP_BACKFILL:
            yield Unmodelled(setting="backfill_depth", value=str(self._top_jobs))
        if self.server.is_on("resv_enable"):
            yield Unmodelled(setting="any reservations, dedicated time and hooks")
        if self.settings.is_on("preemptive_sched"):
            levels = self._owner("preempt_prio").words("preempt_prio")
            if set(levels) - {"express_queue", "normal_jobs"}:
                yield Unmodelled(setting="preempt_prio", value=",".join(levels))
            if any(map(self._is_express, self.queues)) and not self._preempts_by_tier:
                yield Unmodelled(setting="preemption by express queues, as the other queues differ in priority")
            elif self._preempts_by_tier and not self._preempt_order.isalpha():
                yield Unmodelled(setting="preempt_order", value=self._preempt_order)
        if self.settings.is_on("fair_share"):
            usage = self.settings.text("fairshare_usage_res") or "cput"
            if sorted(usage.replace(" ", "").split("*")) != ["ncpus", "walltime"]:
                yield Unmodelled(setting="fairshare_usage_res", value=usage)

    def _unmodelled_settings(self) -> Iterator[Unmodelled]:
        passed = {*_MODELLED.split(), *_HARMLESS.split(), *(["job_sort_key"] if self._is_shortest_first else [])}
        for name, (text, _) in self.settings.values.items():
            if name not in passed and text.lower() not in ("false", _USUAL.get(name)):
                yield Unmodelled(setting=name, value=None if name in _WITHHELD else text[:100])
        if others := sorted(set(self.settings.words("resources")) - _COUNTED_RESOURCES):
            yield Unmodelled(setting="jobs' own requests for the resources", value=",".join(others))

    def shares(self, members: Sequence[Member]) -> Iterator[Rule]:
        """Yield the share tree, whose leaves are users or groups as `fairshare_entity` says."""
        if self._entity.lower() in _GROUP_ENTITIES:
            for name, parent, shares in members:
                yield Share(account=name, parent=None if parent == "root" else parent, shares=shares)
        elif self._entity == "euser":
            yield from _user_shares(members)
        else:
            yield Unmodelled(setting="fairshare_entity", value=self._entity)
        yield Unmodelled(setting="unknown_shares, which those outside resource_group have together")


def _user_shares(members: Sequence[Member]) -> Iterator[Rule]:
    """Yield each user's part of the shares at the top. A job does not name the branch that its user is in."""
    totals: dict[str, int] = {}
    for member in members:
        totals[member.parent] = totals.get(member.parent, 0) + member.shares
    parts = {"root": float(totals.get("root", 0))}
    for name, parent, shares in members:
        parts[name] = parts[parent] * shares / (totals[parent] or 1)
        if name not in totals:
            yield Share(user=name, shares=parts[name])
    if len(totals) > 1:
        yield Unmodelled(setting="the branches of resource_group (each user has their part of all shares here)")


def unmodelled_attributes(owner: Attributes, queue: str | None = None) -> Iterator[Unmodelled]:
    """Yield the attributes of the server, the scheduler or a `queue` that affect scheduling and are left out."""
    for name, (text, _) in owner.values.items():
        if _UNMODELLED_ATTRIBUTES.fullmatch(name) and text.lower() != "false":
            yield Unmodelled(setting=name, value=text[:100] if name == "job_sort_formula" else None, queue=queue)
