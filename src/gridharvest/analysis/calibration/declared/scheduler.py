"""The declared scheduler, and the partitions, QOS and accounts by which it orders jobs."""

from collections import defaultdict
from collections.abc import Iterator

from gridharvest.analysis.calibration.declared.limits import DeclaredLimits
from gridharvest.analysis.calibration.declared.nodes import DeclaredNodes
from gridharvest.analysis.calibration.declared.parts import declared_part
from gridharvest.analysis.calibration.declared.rules import DeclaredRules, Fields
from gridharvest.simulator.model.rules import Account, Partition, Qos
from gridharvest.simulator.model.scheduler import Scheduler, Weights
from gridharvest.simulator.policies import BUILT_IN

ASSUMED_POLICY = "assumed: the rules do not state it"
_PERIODIC_SETTINGS = (
    "backfill_depth",
    "backfill_interval_s",
    "backfill_window_s",
    "backfill_resolution_s",
    "main_pass_delay_s",
    "main_pass_gap_s",
)
_POLICY_NAMES = {pair: name for name, pair in BUILT_IN.items()}


def declared_scheduler(rules: DeclaredRules, limits: DeclaredLimits) -> Scheduler:
    """Return the built-in policy that is closest to the declared order and backfill, with its settings."""
    stated = rules.scheduler
    backfill = stated.get("backfill", "none")
    periodic = {key: stated.get(key) for key in _PERIODIC_SETTINGS} if backfill != "greedy" else {}
    policy = f"{stated.get('order', 'weighted')}+{backfill}"
    factors = dict(stated["weights"])
    if "core" in factors:
        factors["size"] = factors.pop("core") * sum(node["cores"] for node in rules["node"])
    weights = declared_part(
        Weights,
        **factors,
        max_age_s=stated.get("max_age_s"),
        favor_small=stated.get("favor_small"),
        formula=stated.get("fair_share_formula"),
        half_life_s=stated.get("half_life_s"),
        period_s=stated.get("priority_period_s"),
    )
    scheduler = declared_part(
        Scheduler,
        policy=_POLICY_NAMES.get(policy, policy),
        by_node=True,
        # With no weights all priorities are equal, and jobs go by tier and submission.
        weights=weights if stated["weights"] else None,
        default_time_limit_s=stated.get("default_time_limit_s"),
        requeue_delay_s=stated.get("requeue_delay_s"),
        **periodic,
        limits=limits.of_site() or None,
    )
    if stated.get("is_assumed"):
        scheduler.basis["policy"] = ASSUMED_POLICY
    if backfill == "greedy" and (cycle_s := stated.get("backfill_interval_s")):
        scheduler.dispatch_delay_s = cycle_s / 2
        scheduler.basis["dispatch_delay_s"] = f"assumed: half of the declared {cycle_s:g} s between passes"
    return scheduler


def _preempt_mode(rules: DeclaredRules, owner: Fields, by: str) -> str | None:
    """Return what happens to the jobs of a QOS or partition when the scheduler preempts `by` that, or None."""
    mode: str | None = owner.get("preempt_mode") or rules.scheduler.get("preempt_mode")
    return mode if rules.scheduler.get("preempt_by") == by and mode != "off" else None


def declared_partitions(rules: DeclaredRules, nodes: DeclaredNodes, limits: DeclaredLimits) -> Iterator[Partition]:
    """Yield the partitions that have nodes, the default one first."""
    in_order = sorted(rules["partition"], key=lambda each: (not each["is_default"], bool(each["until"]), each["queue"]))
    for partition in in_order:
        if types := nodes.types_in(partition["queue"]):
            has_all_nodes = "hosts" not in partition and len(types) == len(nodes.types)
            yield declared_part(
                Partition,
                name=partition["queue"],
                nodes=None if has_all_nodes else types,
                default=(partition["is_default"] and partition is in_order[0]) or None,
                tier=partition["tier"],
                priority=partition["priority"],
                whole_nodes=partition["whole_nodes"] or None,
                preempt_mode=_preempt_mode(rules, partition, "partition"),
                billing=partition["billing"] or None,
                limits=limits.of_partition(partition) or None,
            )


def declared_qos(rules: DeclaredRules, limits: DeclaredLimits) -> Iterator[Qos]:
    modes = {qos["qos"]: _preempt_mode(rules, qos, "qos") for qos in rules["qos"]}
    preempted = {name for qos in rules["qos"] for name in qos["preempts"] if modes.get(name)}
    for qos in sorted(rules["qos"], key=lambda qos: qos["qos"]):
        yield declared_part(
            Qos,
            name=qos["qos"],
            priority=qos["priority"],
            preempts=[name for name in qos["preempts"] if name in preempted] or None,
            preempt_mode=modes[qos["qos"]] if qos["qos"] in preempted else None,
            usage_factor=qos["usage_factor"],
            limits=limits.of_qos(qos["qos"]) or None,
        )


def declared_accounts(rules: DeclaredRules, limits: DeclaredLimits) -> Iterator[Account]:
    accounts = {share["account"]: share for share in rules["share"] if "user" not in share}
    users: dict[str, dict[str, float]] = defaultdict(dict)
    for share in rules["share"]:
        if "user" in share and "account" in share:
            users[share["account"]][share["user"]] = share.get("shares", 1)
    parents = {account.get("parent") for account in accounts.values()}
    for name in sorted(accounts.keys() | users.keys()):
        account = accounts.get(name, {})
        # Two accounts that were named after removed users have one name, and one may be the other's parent.
        has_parent = account.get("parent") in accounts and account["parent"] != name
        its_users = dict(sorted(users.get(name, {}).items()))
        yield declared_part(
            Account,
            name=name,
            parent=account["parent"] if has_parent else None,
            shares=account.get("shares"),
            users=its_users or None,
            limits=limits.of_account(name, set(its_users), is_leaf=name not in parents) or None,
        )


def declared_users(rules: DeclaredRules) -> dict[str, float] | None:
    """Return the shares of the users outside any account, or None if every job counts for its group."""
    if not rules.scheduler.get("shares_by_user"):
        return None
    return dict(sorted((share["user"], share["shares"]) for share in rules["share"] if "account" not in share))
