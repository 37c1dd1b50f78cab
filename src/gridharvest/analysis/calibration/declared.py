"""A site model that states the site's own rules, with nothing fitted to its waits."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any, TypeVar

import duckdb
from pydantic import ValidationError

from gridharvest.analysis.calibration.declared_limits import DeclaredLimits
from gridharvest.analysis.calibration.declared_rules import DeclaredRules, Fields
from gridharvest.analysis.calibration.hardware import add_speeds, node_list
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.model.parts import Part
from gridharvest.simulator.model.rules import Account, Downtime, Partition, Qos, Reservation
from gridharvest.simulator.model.scheduler import Scheduler, Weights
from gridharvest.simulator.model.site import NodeType, Site

AnyPart = TypeVar("AnyPart", bound=Part)

DECLARED = "declared"
_NOT_MODELLED = "; not modelled: "
_SCOPES = {"queue": "partition", "qos": "QOS", "account": "account", "reservation": "reservation"}
_MOST_NAMED = 5
_NEEDED_TOPICS = ("partitions", "qos", "accounts", "reservations", "outages")


def declared_site(connection: duckdb.DuckDBPyConnection, selection: Selection, rules: DeclaredRules) -> Site:
    """Return a site with exactly the nodes of the `rules`, and with what else they state.

    Raises `AnalysisError` if they make no valid site.
    """
    name = rules.site
    try:
        nodes = _Nodes(rules, _cpu_models(connection, selection, name))
        add_speeds(nodes.types, connection, selection)
        with_nodes = [each for each in rules["partition"] if "hosts" not in each or nodes.type_names(each["hosts"])]
        limits = DeclaredLimits(rules, {each["queue"] for each in with_nodes})
        stated = {
            "licences": {licence["licence"]: licence["total"] for licence in rules["licence"]},
            "partitions": list(_partitions(rules, nodes, limits)),
            "qos": list(_qos(rules, limits)),
            "accounts": list(_accounts(rules, limits)),
            "reservations": _reservations(rules, nodes),
            "downtime": _downtime(rules, nodes),
        }
        site = _declared(Site, nodes=nodes.types, scheduler=_scheduler(rules), name=name, **_only_set(stated))
    except ValidationError as error:
        fault = error.errors()[0]
        where = " ".join([error.title, *map(str, fault["loc"])])
        raise AnalysisError(f"the rules of {name} cannot be simulated ({where}: {fault['msg']})") from None
    del site.basis["name"]
    left_out = [*_unmodelled_settings(rules), *limits.unmodelled(), *_other_gaps(rules)]
    if lost := _unlisted_queues(connection, selection, site):
        left_out.append(f"the partitions {_a_few(lost)}, whose jobs cannot run since the rules give them no nodes")
    site.basis["scheduler"] = DECLARED + (_NOT_MODELLED + "; ".join(left_out) if left_out else "")
    return site


def has_declared_scheduler(site: Site) -> bool:
    """Return whether `calibrate` took the site's scheduler from its rules."""
    return site.scheduler.basis.get("policy") == DECLARED


def without_rules(site: Site) -> Site:
    """Return the same nodes, partitions and downtime under plain EASY, with no priorities, caps or preemption."""
    partitions = [Partition(name=each.name, nodes=each.nodes, default=each.default) for each in site.partitions]
    plain = {"scheduler": Scheduler(policy="easy"), "partitions": partitions, "qos": [], "accounts": []}
    return site.model_copy(update=plain)


def not_modelled(site: Site) -> list[str]:
    """Return in words each of the declared settings that `calibrate` left out of the site."""
    listed = site.basis.get("scheduler", "").partition(_NOT_MODELLED)[2]
    return listed.split("; ") if listed else []


def _declared(part: type[AnyPart], **values: Any) -> AnyPart:
    """Return a part of a site file with each of the `values` that is not None, marked as declared."""
    stated = {key: value for key, value in values.items() if value is not None}
    return part.model_validate(stated | {"basis": dict.fromkeys(stated, DECLARED)})


def _only_set(values: Fields) -> Fields:
    return {key: value for key, value in values.items() if value}


def _cpu_models(connection: duckdb.DuckDBPyConnection, selection: Selection, site: str) -> dict[str, str]:
    """Return each host's CPU model: that of its latest job, or else the inventory's."""
    query = f"""
        SELECT host, cpu_model FROM (
            SELECT host, arg_max(cpu_model, ended_at) AS cpu_model, 0 AS rank, NULL::TIMESTAMPTZ AS valid_from
            FROM {selection.jobs} GROUP BY host
            UNION ALL SELECT host, cpu_model, CASE source WHEN 'configuration' THEN 1 ELSE 2 END, valid_from
            FROM hosts WHERE (site IS NULL OR site = ?) AND valid_to IS NULL
        ) WHERE cpu_model IS NOT NULL
        QUALIFY row_number() OVER (PARTITION BY host ORDER BY rank, valid_from DESC NULLS LAST, cpu_model) = 1"""
    return dict(connection.execute(query, [site]).fetchall())


def _natural_order(host: str) -> list[tuple[str, int]]:
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", host)]


class _Nodes:
    """The declared nodes as `types`. The nodes of a type are in the same partitions, which thus grow with it."""

    def __init__(self, rules: DeclaredRules, cpu_models: dict[str, str]) -> None:
        self._scheduler = rules.scheduler
        nodes = {node["host"]: node for node in rules["node"]}
        partitions = defaultdict(list)
        for partition in rules["partition"]:
            for host in partition.get("hosts", nodes):
                partitions[host].append(partition)
        alike = defaultdict(list)
        for host in sorted(nodes, key=_natural_order):
            hardware = [nodes[host].get(key) for key in ("cores", "memory_bytes", "gpus", "gpu_model", "weight")]
            queues = [partition["queue"] for partition in partitions[host]]
            alike[*hardware, cpu_models.get(host), tuple(nodes[host]["features"]), tuple(queues)].append(host)

        self.types: list[NodeType] = []
        self._type_of: dict[str, NodeType] = {}
        names: Counter[str] = Counter()
        for hosts in alike.values():
            its_partitions = partitions[hosts[0]]
            stem = re.sub(r"[^\w+]+", "_", "+".join(each["queue"] for each in its_partitions[:3])) or "other"
            names[stem] += 1
            # The suffix keeps a type's name from being a node's.
            name = f"{stem}_nodes" + (f"_{names[stem]}" if names[stem] > 1 else "")
            node_type = self._node_type(name, hosts, nodes[hosts[0]], its_partitions)
            node_type.cpu_model = cpu_models.get(hosts[0])
            self.types.append(node_type)
            self._type_of |= dict.fromkeys(hosts, node_type)

    def _node_type(self, name: str, hosts: list[str], node: Fields, partitions: list[Fields]) -> NodeType:
        is_whole = self._scheduler["whole_nodes"] or (partitions and all(p["whole_nodes"] for p in partitions))
        counts_memory = self._scheduler["counts_memory"] and "memory_bytes" in node
        gpu_model = node.get("gpu_model")
        node_type = _declared(
            NodeType,
            name=name,
            count=len(hosts),
            cores=node["cores"],
            memory_gib=node["memory_bytes"] / 2**30 if counts_memory else None,
            gpus=node["gpus"] or None,
            gpu_model=None if "," in (gpu_model or "") else gpu_model,
            features=node["features"] or None,
            names=_host_list(hosts),
            weight=node["weight"],
            placement="whole" if is_whole else "shared",
        )
        del node_type.basis["name"]
        return node_type

    def __contains__(self, host: str) -> bool:
        return host in self._type_of

    def type_names(self, hosts: Iterable[str]) -> list[str]:
        """Return the types that have any of the hosts, in the site file's order."""
        names = {self._type_of[host].name for host in hosts if host in self}
        return [node_type.name for node_type in self.types if node_type.name in names]

    def listed(self, hosts: Iterable[str]) -> list[str]:
        """Return a node list of those of the hosts that the site has, which is empty if it has none."""
        known = [host for host in hosts if host in self]
        return [_host_list(known)] if known else []


def _host_list(hosts: list[str]) -> str:
    return node_list(hosts) or ",".join(hosts)


def _scheduler(rules: DeclaredRules) -> Scheduler:
    stated = rules.scheduler
    weights = _declared(
        Weights,
        **stated["weights"],
        max_age_s=stated.get("max_age_s"),
        favor_small=stated.get("favor_small"),
        formula=stated.get("fair_share_formula"),
        half_life_s=stated.get("half_life_s"),
        period_s=stated.get("priority_period_s"),
    )
    return _declared(
        Scheduler,
        policy="slurm" if stated.get("backfill") == "periodic" else "weighted+none",
        by_node=True,
        # With no weights all priorities are equal, and jobs go by tier and submission.
        weights=weights if stated["weights"] else None,
        requeue_delay_s=stated.get("requeue_delay_s"),
        backfill_depth=stated.get("backfill_depth"),
        backfill_interval_s=stated.get("backfill_interval_s"),
        backfill_window_s=stated.get("backfill_window_s"),
        backfill_resolution_s=stated.get("backfill_resolution_s"),
    )


def _preempt_mode(rules: DeclaredRules, owner: Fields, by: str) -> str | None:
    """Return what happens to the jobs of a QOS or partition when the scheduler preempts `by` that, or None."""
    mode: str | None = owner.get("preempt_mode") or rules.scheduler.get("preempt_mode")
    return mode if rules.scheduler.get("preempt_by") == by and mode != "off" else None


def _partitions(rules: DeclaredRules, nodes: _Nodes, limits: DeclaredLimits) -> Iterator[Partition]:
    in_order = sorted(rules["partition"], key=lambda partition: (not partition["is_default"], partition["queue"]))
    for partition in in_order:
        types = nodes.type_names(partition["hosts"]) if "hosts" in partition else None
        if types != []:
            yield _declared(
                Partition,
                name=partition["queue"],
                nodes=types,
                default=(partition["is_default"] and partition is in_order[0]) or None,
                tier=partition["tier"],
                priority=partition["priority"],
                preempt_mode=_preempt_mode(rules, partition, "partition"),
                billing=partition["billing"] or None,
                limits=limits.of_partition(partition) or None,
            )


def _qos(rules: DeclaredRules, limits: DeclaredLimits) -> Iterator[Qos]:
    modes = {qos["qos"]: _preempt_mode(rules, qos, "qos") for qos in rules["qos"]}
    preempted = {name for qos in rules["qos"] for name in qos["preempts"] if modes.get(name)}
    for qos in sorted(rules["qos"], key=lambda qos: qos["qos"]):
        yield _declared(
            Qos,
            name=qos["qos"],
            priority=qos["priority"],
            preempts=[name for name in qos["preempts"] if name in preempted] or None,
            preempt_mode=modes[qos["qos"]] if qos["qos"] in preempted else None,
            usage_factor=qos["usage_factor"],
            limits=limits.of_qos(qos["qos"]) or None,
        )


def _accounts(rules: DeclaredRules, limits: DeclaredLimits) -> Iterator[Account]:
    accounts = {share["account"]: share for share in rules["share"] if "user" not in share}
    users: dict[str, dict[str, float]] = defaultdict(dict)
    for share in rules["share"]:
        if "user" in share:
            users[share["account"]][share["user"]] = share.get("shares", 1)
    parents = {account.get("parent") for account in accounts.values()}
    for name in sorted(accounts.keys() | users.keys()):
        account = accounts.get(name, {})
        # Two accounts that were named after removed users have one name, and one may be the other's parent.
        has_parent = account.get("parent") in accounts and account["parent"] != name
        its_users = dict(sorted(users.get(name, {}).items()))
        yield _declared(
            Account,
            name=name,
            parent=account["parent"] if has_parent else None,
            shares=account.get("shares"),
            users=its_users or None,
            limits=limits.of_account(name, set(its_users), is_leaf=name not in parents) or None,
        )


def _reservations(rules: DeclaredRules, nodes: _Nodes) -> list[Reservation]:
    """Return the reservations that touch the jobs' period, each as it was last listed."""
    versions = defaultdict(list)
    for listed in rules["reservation"]:
        versions[datetime.fromisoformat(listed["starts_at"]), listed["reservation"]].append(listed)
    reservations = []
    uses: Counter[str] = Counter()
    for (start, name), (*earlier, latest) in sorted(versions.items(), reverse=True):
        end = datetime.fromisoformat(latest["ends_at"])
        end = min(end, latest["valid_to"] or end)
        hosts = nodes.listed(latest["hosts"])
        if hosts and _touches_jobs(rules, start, end):
            uses[name] += 1
            unique = f"{name}-{uses[name]}" if uses[name] > 1 else name
            first_seen = [*earlier, latest][0]["valid_from"]
            known_from = first_seen and min(first_seen, start)
            reservations.append(
                _declared(Reservation, name=unique, start=start, end=end, nodes=hosts, known_from=known_from)
            )
    return reservations[::-1]


def _downtime(rules: DeclaredRules, nodes: _Nodes) -> list[Downtime]:
    """Return the outages that touch the jobs' period. One that has not ended lasts until just after the last job."""
    hosts_by_span = defaultdict(list)
    for outage in rules["outage"]:
        start = datetime.fromisoformat(outage["starts_at"])
        open_end = (rules.last or start) + timedelta(seconds=1)
        end = datetime.fromisoformat(outage["ends_at"]) if "ends_at" in outage else open_end
        if outage["host"] in nodes and _touches_jobs(rules, start, end):
            hosts_by_span[start, end].append(outage["host"])
    # Jobs that a failure killed are replayed as short as they were, so running jobs are left to finish.
    return [
        Downtime(start=start, end=end, nodes=nodes.listed(hosts))
        for (start, end), hosts in sorted(hosts_by_span.items())
    ]


def _touches_jobs(rules: DeclaredRules, start: datetime, end: datetime) -> bool:
    """Return whether the span is not empty, and ends after the first job. A what-if may run on past the last one."""
    return start < end and (rules.first is None or end > rules.first)


def _unmodelled_settings(rules: DeclaredRules) -> Iterator[str]:
    """Yield each setting with its value and what has it, as in "GraceTime=30 (partition a, partition b)"."""
    owners: dict[str, set[str]] = defaultdict(set)
    for rule in rules["unmodelled"]:
        setting = "=".join(rule[key] for key in ("setting", "value") if key in rule)
        owners[setting.replace(";", ",")] |= {f"{word} {rule[key]}" for key, word in _SCOPES.items() if key in rule}
    for setting, its_owners in sorted(owners.items()):
        yield f"{setting} ({_a_few(its_owners)})" if its_owners else setting


def _a_few(names: Iterable[str]) -> str:
    named = sorted(names)
    if len(named) > _MOST_NAMED:
        named[_MOST_NAMED:] = [f"{len(named) - _MOST_NAMED:,} more"]
    return ", ".join(named)


def _unlisted_queues(connection: duckdb.DuckDBPyConnection, selection: Selection, site: Site) -> set[str]:
    """Return the queues in which jobs ran and that are none of the site's partitions, if it has any."""
    if not site.partitions:
        return set()
    query = f"SELECT DISTINCT queue FROM {selection.jobs} WHERE wall_s > 0 AND queue IS NOT NULL"
    listed = {partition.name for partition in site.partitions}
    return {queue for (queue,) in connection.execute(query).fetchall() if listed.isdisjoint(queue.split(","))}


def _other_gaps(rules: DeclaredRules) -> Iterator[str]:
    """Yield in words what else the site file lacks."""
    if missing := [topic for topic in _NEEDED_TOPICS if topic not in rules.topics]:
        yield f"{', '.join(missing)}, of which the store has no listing"
    if rules.changed_topics:
        yield f"changes to the {', '.join(sorted(rules.changed_topics))} since the first job (the latest rules apply)"
    if rules["licence"]:
        yield "jobs' requests for licences, which the store does not have"
    if any("," in node.get("gpu_model", "") for node in rules["node"]):
        yield "the GPU models of nodes that have several"
