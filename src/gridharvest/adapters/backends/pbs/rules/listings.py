"""Turn all that was saved or fetched of one PBS server into listings."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime

from gridharvest.adapters.backends.pbs.rules import nodes, objects, sched_files
from gridharvest.adapters.backends.pbs.rules.limits import limit_rules
from gridharvest.adapters.backends.pbs.rules.objects import Attributes, Objects
from gridharvest.adapters.backends.pbs.rules.policy import Policy, unmodelled_attributes
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.rules import Listing, Partition, Rule, Unmodelled
from gridharvest.common.errors import InputError

# Torque's server has these, and that of PBS Pro has none of them.
_OF_TORQUE = ("node_check_rate", "tcp_timeout", "next_job_number", "mom_job_sync", "keep_completed", "poll_jobs")
_RESERVATION_QUEUE = re.compile(r"[RSM]\d+")
_UNDER_TORQUE = "the policy of Maui, Moab or pbs_sched, which qmgr does not state (EASY backfill is assumed)"
_WITHOUT_POLICY = "sched_config, which was not read (the one that OpenPBS ships is assumed)"


def recognises(source: Input) -> bool:
    return objects.recognises(source) or sched_files.is_policy(source) or sched_files.is_tree(source)


def is_torque(server: Attributes) -> bool:
    return any(name in server for name in _OF_TORQUE)


def read(sources: Sequence[Input], zone: str, cluster: str | None, now: datetime | None = None) -> list[Listing]:
    """Return the listings in all `sources`, which complete each other. With `now`, they show that instant's outages."""
    found = Objects()
    policy_files = [source for source in sources if sched_files.is_policy(source)]
    tree_files = [source for source in sources if sched_files.is_tree(source)]
    for source in sources:
        if objects.recognises(source):
            found.add(source)
        elif source not in (*policy_files, *tree_files):
            raise InputError(f"{source.name}: it states no rules")
    server = found.one("server")
    for files in (policy_files, tree_files):
        if len(files) > 1:
            raise InputError(f"{files[0].name} and {files[1].name} are two versions of one file; give only one")
        if files and not server.values:
            raise InputError(f"{files[0].name}: give it together with the output of qmgr -c 'print server'")

    origin = ", ".join(source.name for source in sources)
    machines = nodes.machines_of(found.all("node"))
    queues = [queue for queue in found.all("queue") if _runs_jobs(queue)]
    under_torque = is_torque(server) or any("np" in node for node in found.all("node"))
    settings, off_peak = sched_files.read_policy(policy_files[0]) if policy_files else _assumed_settings(under_torque)
    policy = Policy(server, found.one("sched"), settings, queues)

    listings = []
    if server.values:
        rules: list[Rule] = [
            policy.scheduler(is_assumed=not policy_files),
            *policy.unmodelled(),
            *_off_peak_differences(settings, off_peak),
        ]
        if not policy_files:
            rules.append(Unmodelled(setting=_UNDER_TORQUE if under_torque else _WITHOUT_POLICY))
        if len(found.all("sched")) > 1:
            rules.append(Unmodelled(setting="the schedulers other than the default one"))
        listings.append(Listing("scheduler", origin, rules))
    if server.values or queues:
        of_queues = [rule for queue in queues for rule in limit_rules(queue, queue.name)]
        listings.append(Listing("limits", origin, [*limit_rules(server, None), *of_queues]))
    if queues:
        listings.append(Listing("partitions", origin, [r for queue in queues for r in _rules(queue, policy, machines)]))
    if machines:
        by_priority = policy.sorts_nodes_by_priority
        listings.append(nodes.node_listing(origin, machines, by_priority=by_priority, names_outages=not now))
    if machines and now:
        listings.append(nodes.outage_listing(origin, machines, now))
    if tree_files and settings.is_on("fair_share"):
        listings.append(Listing("accounts", origin, list(policy.shares(sched_files.read_tree(tree_files[0])))))
    if not listings:
        raise InputError(f"{origin}: there is no server, execution queue or node in this")
    return listings


def _runs_jobs(queue: Attributes) -> bool:
    """Return whether the queue is a lasting one in which jobs run, not one that routes them or is a reservation's."""
    return not queue.text("queue_type").lower().startswith("r") and not _RESERVATION_QUEUE.fullmatch(queue.name)


def _assumed_settings(under_torque: bool) -> tuple[Attributes, Attributes]:
    """Return what stands in for sched_config, in prime time and outside it."""
    settings = Attributes("sched_config", "")
    for name, text in ({"strict_ordering": "true"} if under_torque else sched_files.SHIPPED_POLICY).items():
        settings.set(name, text, "")
    return settings, settings


def _off_peak_differences(prime: Attributes, other: Attributes) -> Iterator[Unmodelled]:
    for name in sorted({*prime.values, *other.values}):
        if (prime.text(name).lower() or "false") != (other.text(name).lower() or "false"):
            yield Unmodelled(setting=f"{name} outside prime time")


def _rules(queue: Attributes, policy: Policy, machines: Sequence[nodes.Machine]) -> Iterator[Rule]:
    """Yield the queue's partition, and those of its attributes that are not modelled."""
    own = nodes.machines_for(queue, policy.server, machines)
    place = queue.text("resources_default.place") or policy.server.text("resources_default.place")
    yield Partition(
        queue=queue.name,
        hosts=None if len(own) == len(machines) else tuple(machine.host for machine in own),
        is_default=queue.name == policy.server.text("default_queue"),
        tier=policy.tier(queue),
        preempt_mode=policy.preempt_mode(queue),
        whole_nodes="excl" in place or (bool(own) and all(machine.is_exclusive for machine in own)),
        max_time_s=queue.seconds("resources_max.walltime") or policy.server.seconds("resources_max.walltime"),
    )
    yield from unmodelled_attributes(queue, queue.name)
    if not machines:
        yield Unmodelled(setting="which nodes each queue has, as pbsnodes was not read together with qmgr")
    elif 0 < sum(machine.is_exclusive for machine in own) < len(own):
        yield Unmodelled(setting="that some nodes are not shared", queue=queue.name)
    if "backfill_depth" in queue:
        yield Unmodelled(setting="backfill_depth", value=queue.text("backfill_depth"), queue=queue.name)
    if not queue.is_on("started", default=True):
        yield Unmodelled(setting="started", value="False", queue=queue.name)
    prefixes = {"primetime_prefix": "p_", "nonprimetime_prefix": "np_", "dedicated_prefix": "ded"}
    for name, usual in prefixes.items():
        if queue.name.startswith(policy.settings.text(name) or usual):
            yield Unmodelled(setting=name, queue=queue.name)
