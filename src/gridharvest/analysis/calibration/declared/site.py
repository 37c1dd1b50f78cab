"""A site model that states the site's own rules, with nothing fitted to its waits."""

from dataclasses import replace

import duckdb
from pydantic import ValidationError

from gridharvest.analysis.calibration.declared.calendar import declared_downtime, declared_reservations
from gridharvest.analysis.calibration.declared.exemptions import without_exempt
from gridharvest.analysis.calibration.declared.gaps import (
    other_gaps,
    unlisted_queues,
    unmodelled_settings,
    unused_rules,
)
from gridharvest.analysis.calibration.declared.history import changes_left_out, earlier_priorities
from gridharvest.analysis.calibration.declared.limits import LIMITS_OF_ZERO, DeclaredLimits, caps_of
from gridharvest.analysis.calibration.declared.nodes import DeclaredNodes, host_cpu_models
from gridharvest.analysis.calibration.declared.parts import DECLARED, declared_part
from gridharvest.analysis.calibration.declared.rules import DeclaredRules, Fields, has_rules, stored_rules
from gridharvest.analysis.calibration.declared.scheduler import (
    ASSUMED_POLICY,
    declared_accounts,
    declared_partitions,
    declared_qos,
    declared_scheduler,
    declared_users,
)
from gridharvest.analysis.calibration.hardware import add_speeds
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.model.rules import Partition
from gridharvest.simulator.model.scheduler import Scheduler
from gridharvest.simulator.model.site import Site

_NOT_MODELLED = "; not modelled: "


def declared_site(connection: duckdb.DuckDBPyConnection, selection: Selection, rules: DeclaredRules) -> Site:
    """Return a site with exactly the nodes of the `rules`, and with what else they state.

    Raises `AnalysisError` if they make no valid site.
    """
    name = rules.site
    binding = without_exempt(connection, selection, rules["limit"], rules["exemption"])
    rules = replace(rules, versions=rules.versions | {"limit": binding})
    try:
        nodes = DeclaredNodes(rules, host_cpu_models(connection, selection, name))
        add_speeds(nodes.types, connection, selection)
        with_nodes = [each for each in rules["partition"] if nodes.types_in(each["queue"])]
        used_qos = {qos for (qos,) in connection.execute(f"SELECT DISTINCT qos FROM {selection.jobs}").fetchall()}
        limits = DeclaredLimits(rules, {each["queue"] for each in with_nodes}, used_qos)
        stated = {
            "licences": {licence["licence"]: licence["total"] for licence in rules["licence"]},
            "partitions": list(declared_partitions(rules, nodes, limits)),
            "qos": list(declared_qos(rules, limits)),
            "accounts": list(declared_accounts(rules, limits)),
            "reservations": declared_reservations(rules, nodes),
            "downtime": declared_downtime(rules, nodes),
        }
        site = declared_part(
            Site,
            name=name,
            nodes=nodes.types,
            scheduler=declared_scheduler(rules, limits),
            users=declared_users(rules),
            keep_node_counts=rules.scheduler.get("keep_node_counts"),
            **_only_set(stated),
        )
        if earlier := earlier_priorities(rules, site):
            site.earlier_priorities = earlier
            site.basis["earlier_priorities"] = DECLARED
    except ValidationError as error:
        fault = error.errors()[0]
        where = " ".join([error.title, *map(str, fault["loc"])])
        raise AnalysisError(f"the rules of {name} cannot be simulated ({where}: {fault['msg']})") from None
    del site.basis["name"]
    left_out = [
        *unmodelled_settings(rules["unmodelled"]),
        *limits.unmodelled(),
        *other_gaps(rules),
        *unlisted_queues(connection, selection, site),
    ]
    site.basis["scheduler"] = _with_gaps(DECLARED, left_out)
    return site


def add_declared_limits(connection: duckdb.DuckDBPyConnection, selection: Selection, site: Site) -> None:
    """Give a site that has declared limits, but no nodes or scheduler, those limits as caps on its observed hardware.

    Any other stored rules are named as not modelled.
    """
    if not has_rules(connection, site.name):
        return
    rules = stored_rules(connection, selection, site.name, only_topic="limits")
    limits = without_exempt(connection, selection, rules["limit"], rules["exemption"])
    left_out = [*unmodelled_settings(rules["unmodelled"]), *changes_left_out(rules)]
    left_out += unused_rules(connection, site.name)
    if any(limit["most"] == 0 for limit in limits):
        left_out.append(LIMITS_OF_ZERO)
    queues = {partition.name for partition in site.partitions}
    kept = [limit for limit in limits if limit["most"] and (not queues or limit.get("queue") in (None, *queues))]
    if kept:
        site.scheduler.limits = [*caps_of(kept), *site.scheduler.limits]
        site.scheduler.basis["limits"] = DECLARED
    if left_out:
        site.basis["scheduler"] = _with_gaps("not declared in full", left_out)


def _with_gaps(basis: str, left_out: list[str]) -> str:
    return basis + (_NOT_MODELLED + "; ".join(left_out) if left_out else "")


def has_declared_scheduler(site: Site) -> bool:
    """Return whether `calibrate` took the site's scheduler from its rules."""
    return site.scheduler.basis.get("policy") in (DECLARED, ASSUMED_POLICY)


def without_rules(site: Site) -> Site:
    """Return the same nodes, partitions and downtime under plain EASY, with no priorities, caps or preemption."""
    partitions = [Partition(name=each.name, nodes=each.nodes, default=each.default) for each in site.partitions]
    plain = {"scheduler": Scheduler(policy="easy"), "partitions": partitions, "qos": [], "accounts": []}
    return site.model_copy(update=plain)


def not_modelled(site: Site) -> list[str]:
    """Return in words each of the declared settings that `calibrate` left out of the site."""
    listed = site.basis.get("scheduler", "").partition(_NOT_MODELLED)[2]
    return listed.split("; ") if listed else []


def _only_set(values: Fields) -> Fields:
    return {key: value for key, value in values.items() if value}
