"""What slurmctld knows: its settings, nodes, partitions, licences and reservations. Defaults are Slurm's own."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import product
from typing import Literal

from gridharvest.adapters.backends.slurm.inventories import node_host
from gridharvest.adapters.backends.slurm.rules.entries import Entry
from gridharvest.adapters.contract import Host
from gridharvest.adapters.rules import (
    Holder,
    Licence,
    Listing,
    Node,
    Partition,
    Reservation,
    Rule,
    Scheduler,
    Unmodelled,
)
from gridharvest.common.errors import InputError

_WEEK_S = 7 * 86400.0
_WEIGHTS = {"age": "Age", "fair_share": "FairShare", "size": "JobSize", "qos": "QOS", "partition": "Partition"}
_PREEMPT_BY: dict[str, Literal["qos", "partition"]] = {"preempt/qos": "qos", "preempt/partition_prio": "partition"}
_BILLED = {"cpu": "cores", "node": "nodes", "gres/gpu": "gpus"}

# Only the settings named in this module are ever stored, so no password or key of the configuration can be.
_UNMODELLED_SETTINGS = """
    PriorityWeightAssoc PriorityWeightTRES PriorityUsageResetPeriod PrioritySiteFactorPlugin PreemptExemptTime
    PreemptParameters TopologyPlugin JobSubmitPlugins OverTimeLimit ResvOverRun CompleteWait SuspendTime
    BurstBufferType NodeFeaturesPlugins MCSPlugin FederationParameters DependencyParameters DownNodes"""
_UNMODELLED_OF_PARTITION = """
    AllowGroups AllowAccounts AllowQos DenyAccounts DenyQos ExclusiveUser ExclusiveTopo GraceTime LLN MaxCPUsPerNode
    MaxCPUsPerSocket OverTimeLimit ReqResv SelectTypeParameters Alternate"""
_MODELLED_PARAMETERS = {"bf_interval", "bf_window", "bf_resolution", "bf_max_job_test", "batch_sched_delay"}
_MODELLED_SELECTION = {"cr_core", "cr_cpu", "cr_memory", "cr_core_memory", "cr_cpu_memory"}
_MODELLED_RESERVATION_FLAGS = {"maint", "ignore_jobs", "spec_nodes", "all_nodes", "part_nodes", "static"}


def scheduler_listing(settings: Entry) -> Listing:
    """Return the scheduler's rule, and those of its settings that are not modelled."""
    parameters = settings.options("SchedulerParameters")
    is_weighted = settings.text("PriorityType") != "priority/basic"
    weights = {factor: settings.number(f"PriorityWeight{name}", 0) for factor, name in _WEIGHTS.items() if is_weighted}
    backfills = settings.text("SchedulerType") in (None, "sched/backfill") and parameters.text("bf_interval") != "-1"
    half_life_s = settings.seconds("PriorityDecayHalfLife")
    selection = settings.flags("SelectTypeParameters")
    is_linear = settings.text("SelectType") == "select/linear"
    scheduler = Scheduler(
        backend="slurm",
        cluster=settings.text("ClusterName"),
        backfill="periodic" if backfills else "none",
        backfill_interval_s=parameters.number("bf_interval", 30) if backfills else None,
        backfill_window_s=60.0 * parameters.number("bf_window", 1440) if backfills else None,
        backfill_resolution_s=parameters.number("bf_resolution", 60) if backfills else None,
        backfill_depth=parameters.count("bf_max_job_test", 500) if backfills else None,
        main_pass_delay_s=_main_pass_delay_s(settings) if backfills else None,
        main_pass_gap_s=parameters.number("batch_sched_delay", 3) if backfills else None,
        weights={factor: weight for factor, weight in weights.items() if weight},
        max_age_s=settings.seconds("PriorityMaxAge") or _WEEK_S,
        favor_small=settings.is_on("PriorityFavorSmall"),
        fair_share_formula="classic" if "no_fair_tree" in settings.flags("PriorityFlags") else "fair_tree",
        half_life_s=_WEEK_S if half_life_s is None else half_life_s,
        priority_period_s=settings.seconds("PriorityCalcPeriod") or 300.0,
        preempt_by=_PREEMPT_BY.get(settings.text("PreemptType") or ""),
        preempt_mode=settings.preempt_mode() or "off",
        # A requeued job waits until the credential of its last run has expired.
        requeue_delay_s=settings.options("AuthInfo").number("cred_expire", 120) + 1.0,
        meters_own_gpus=_meters_own_gpus(settings) or None,
        whole_nodes=is_linear,
        counts_memory=any("memory" in flag for flag in selection) or not (selection or is_linear),
        enforces_limits=bool({"limits", "safe", "all"} & set(settings.flags("AccountingStorageEnforce"))),
    )
    return Listing("scheduler", settings.origin, [scheduler, *_unmodelled_settings(settings)])


def _meters_own_gpus(settings: Entry) -> bool:
    """Tell whether only GPUs are metered, and each job sees only its own. slurm.conf does not show ConstrainDevices."""
    meters = {name.rpartition("/")[2] for name in settings.flags("AcctGatherEnergyType")}
    confines = any("cgroup" in name for name in settings.flags("TaskPlugin"))
    return meters == {"gpu"} and confines and settings.text("ConstrainDevices") != "no"


def _main_pass_delay_s(settings: Entry) -> float:
    """Return the mean time from a recorded submission or end until the controller's loop next comes round.

    From 23.11 on it does so at each whole second. Before that it slept for a second, and so came at any moment.
    """
    version = re.match(r"(\d+)\.(\d+)", settings.text("SLURM_VERSION") or "")
    return 0.5 if version and (int(version[1]), int(version[2])) < (23, 11) else 1.0


def _unmodelled_settings(settings: Entry) -> Iterator[Unmodelled]:
    yield from settings.unmodelled(_UNMODELLED_SETTINGS)
    yield from _other_flags(settings, "SchedulerParameters", _MODELLED_PARAMETERS)
    yield from _other_flags(settings, "SelectTypeParameters", _MODELLED_SELECTION)
    yield from _other_flags(settings, "PriorityFlags", {"no_fair_tree", "fair_tree"})
    yield from _other_flags(settings, "PreemptMode", {"off", "requeue", "cancel", "suspend"})
    if settings.number("FairShareDampeningFactor", 1) != 1:
        yield from settings.unmodelled("FairShareDampeningFactor")
    if settings.text("JobRequeue") == "0":
        yield Unmodelled(setting="JobRequeue", value="0")


def _other_flags(entry: Entry, name: str, modelled: set[str], **scope: str) -> Iterator[Unmodelled]:
    for word in entry.words(name):
        if word.partition("=")[0].lower() not in modelled:
            yield Unmodelled(setting=name, value=word, **scope)


def licences_of_settings(settings: Entry) -> Listing:
    """Return the licences in a setting such as `Licenses=matlab:10,fluent`."""
    rules = []
    for word in settings.words("Licenses"):
        found = re.fullmatch(r"([^:*]+)(?:[:*](\d{1,12}))?", word)
        if not found:
            raise settings.unreadable("Licenses", "a list such as matlab:10,fluent:2")
        rules.append(Licence(licence=found[1], total=int(found[2] or 1)))
    return Listing("licences", settings.origin, rules, from_configuration=True)


def licence_listing(origin: str, entries: Sequence[Entry]) -> Listing:
    rules = [Licence(licence=entry.name("LicenseName"), total=entry.count("Total", 0)) for entry in entries]
    return Listing("licences", origin, rules)


def node_listing(origin: str, entries: Sequence[Entry]) -> Listing:
    """Return the nodes that exist. An entry may name many, and has their CPUs as `CPUEfctv` or `CPUTot`."""
    rules: list[Rule] = []
    hosts: list[Host] = []
    other_resources = set()
    for entry in entries:
        if "FUTURE" in (entry.text("State") or "").upper():
            continue
        cores = entry.count("CPUEfctv", 0) or entry.count("CPUTot", 0)
        if not cores:
            raise entry.missing("CPUTot")
        if "RealMemory" not in entry:
            raise entry.missing("RealMemory")
        features = entry.words("AvailableFeatures") or entry.words("Features") or entry.words("Feature")
        gres = entry.text("Gres") or ""
        host = node_host("", cores, entry.count("RealMemory", 1), features, gres, entry.text("Comment"))
        memory_bytes = host.memory_bytes and max(host.memory_bytes - entry.count("MemSpecLimit", 0) * 2**20, 0)
        for name in entry.hosts("NodeName"):
            hosts.append(replace(host, host=name))
            node = Node(
                host=name,
                cores=cores,
                memory_bytes=memory_bytes or None,
                gpus=host.gpus or 0,
                gpu_model=host.gpu_model,
                features=host.features or (),
                weight=entry.count("Weight", 1),
            )
            rules.append(node)
        other_resources |= set(re.findall(r"(?:^|,)([A-Za-z]\w*)", gres)) - {"gpu"}
    if not hosts:
        raise InputError(f"{origin}: it lists no node that exists yet")
    rules += [Unmodelled(setting="Gres", value=name) for name in sorted(other_resources)]
    return Listing("nodes", origin, rules, hosts)


def partition_listing(origin: str, entries: Sequence[Entry]) -> Listing:
    return Listing("partitions", origin, [rule for entry in entries for rule in _partition_rules(entry)])


def _partition_rules(entry: Entry) -> Iterator[Rule]:
    queue = entry.name("PartitionName")
    sharing = (entry.text("OverSubscribe") or entry.text("Shared") or "NO").upper()
    # Slurm 26.05 words OverSubscribe=EXCLUSIVE as Exclusive=NODE.
    exclusive = (entry.text("Exclusive") or "NO").upper()
    weights = entry.options("TRESBillingWeights")
    billing = {}
    for resource in weights.values:
        weight, power = weights.scaled(resource)
        if resource == "mem":
            # The weight is that of one unit of its letter, by default a mebibyte.
            billing["memory_gib"] = weight * 1024.0 ** (3 - (power or 2))
        elif resource in _BILLED:
            billing[_BILLED[resource]] = weight / 1024 ** (power or 0)
        elif resource.startswith("gres/gpu:"):
            billing[resource.replace("gres/gpu:", "gpus:", 1)] = weight / 1024 ** (power or 0)
        else:
            yield Unmodelled(setting="TRESBillingWeights", value=f"{resource}={weights.text(resource)}", queue=queue)
    # The old setting Priority stands for both the tier and the factor.
    priority = entry.count("Priority", 1)
    yield Partition(
        queue=queue,
        hosts=None if (entry.text("Nodes") or "").upper() == "ALL" else entry.hosts("Nodes"),
        is_default=entry.is_on("Default"),
        tier=entry.count("PriorityTier", priority),
        priority=entry.number("PriorityJobFactor", priority),
        preempt_mode=entry.preempt_mode(),
        qos=entry.text("QoS"),
        whole_nodes=sharing == "EXCLUSIVE" or exclusive in ("NODE", "TOPO"),
        max_time_s=entry.seconds("MaxTime"),
        billing=billing,
    )
    yield from entry.unmodelled(_UNMODELLED_OF_PARTITION, queue=queue)
    if sharing not in ("NO", "EXCLUSIVE", "FORCE:1"):
        yield Unmodelled(setting="OverSubscribe", value=sharing, queue=queue)
    if exclusive not in ("NO", "NODE"):
        yield Unmodelled(setting="Exclusive", value=exclusive, queue=queue)
    if (entry.text("State") or "UP").upper() != "UP":
        yield from entry.unmodelled("State", queue=queue)


def reservation_listing(origin: str, entries: Sequence[Entry], zone: str) -> Listing:
    rules: list[Rule] = []
    for entry in entries:
        name = entry.name("ReservationName")
        starts_at = entry.instant("StartTime", zone)
        ends_at = entry.instant("EndTime", zone)
        if not starts_at or not ends_at:
            raise entry.missing("EndTime" if starts_at else "StartTime")
        if "Nodes" not in entry:
            raise entry.missing("Nodes")
        rules += _other_flags(entry, "Flags", _MODELLED_RESERVATION_FLAGS, reservation=name)
        rules += entry.unmodelled("Licenses MaxStartDelay", reservation=name)
        if "CoreIDs" in entry:
            rules.append(Unmodelled(setting="CoreIDs", reservation=name))
        # A floating reservation has another start at every look, and never begins.
        if "time_float" in entry.flags("Flags"):
            continue
        rules += _holders(entry, starts_at, ends_at)
        if "CoreIDs" not in entry:
            rules.append(
                Reservation(reservation=name, starts_at=starts_at, ends_at=ends_at, hosts=entry.hosts("Nodes"))
            )
    return Listing("reservations", origin, rules, has_local_times=any(e.has_local_time("StartTime") for e in entries))


def _holders(entry: Entry, starts_at: datetime, ends_at: datetime) -> Iterator[Holder]:
    """Yield those to whom slurmdbd charges the reservation's idle time: each pair of its accounts and its users."""
    resources = entry.options("TRES")
    if "cpu" not in resources:
        return
    typed_gpus = sum(resources.count(name, 0) for name in resources.values if name.startswith("gres/gpu:"))
    # A name after a minus is one that is kept out.
    accounts: list[str | None] = [name for name in entry.words("Accounts") if not name.startswith("-")]
    users: list[str | None] = [name for name in entry.words("Users") if not name.startswith("-")]
    for account, user in product(accounts or [None], users or [None]):
        yield Holder(
            reservation=entry.name("ReservationName"),
            starts_at=starts_at,
            ends_at=ends_at,
            account=account,
            user=user,
            cores=resources.count("cpu", 0),
            gpus=resources.count("gres/gpu", typed_gpus) or None,
        )
