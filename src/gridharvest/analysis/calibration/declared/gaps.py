"""Name in words what a site has declared and its site file leaves out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import duckdb

from gridharvest.analysis.calibration.declared.history import changes_left_out
from gridharvest.analysis.calibration.declared.rules import DeclaredRules, Fields
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.simulator.model.site import Site

_SCOPES = {"queue": "partition", "qos": "QOS", "account": "account", "reservation": "reservation"}
_MOST_NAMED = 5
_UNSTATED = {
    "is_default": "which is the default",
    "preempt_mode": "a partition's own mode of preemption",
    "whole_nodes": "whether jobs get whole nodes",
}
_USUAL_TOPICS = ("partitions", "qos", "accounts", "reservations", "outages")


def unmodelled_settings(settings: Iterable[Fields]) -> Iterator[str]:
    """Yield each setting with its value and what has it, as in "GraceTime=30 (partition a, partition b)"."""
    owners: dict[str, set[str]] = defaultdict(set)
    for rule in settings:
        setting = "=".join(rule[key] for key in ("setting", "value") if key in rule)
        owners[setting.replace(";", ",")] |= {f"{word} {rule[key]}" for key, word in _SCOPES.items() if key in rule}
    for setting, its_owners in sorted(owners.items()):
        yield f"{setting} ({_a_few(its_owners)})" if its_owners else setting


def _a_few(names: Iterable[str]) -> str:
    named = sorted(names)
    if len(named) > _MOST_NAMED:
        named[_MOST_NAMED:] = [f"{len(named) - _MOST_NAMED:,} more"]
    return ", ".join(named)


def unlisted_queues(connection: duckdb.DuckDBPyConnection, selection: Selection, site: Site) -> Iterator[str]:
    """Yield in words the queues in which jobs ran and that are none of the site's partitions, if it has any."""
    if not site.partitions:
        return
    query = f"SELECT DISTINCT queue FROM {selection.jobs} WHERE wall_s > 0 AND queue IS NOT NULL"
    listed = {partition.name for partition in site.partitions}
    if lost := {queue for (queue,) in connection.execute(query).fetchall() if listed.isdisjoint(queue.split(","))}:
        yield f"the partitions {_a_few(lost)}, whose jobs cannot run since the rules give them no nodes"


def other_gaps(rules: DeclaredRules) -> Iterator[str]:
    """Yield in words what else the site file lacks."""
    if missing := [topic for topic in rules.scheduler.get("topics", _USUAL_TOPICS) if topic not in rules.topics]:
        yield f"{', '.join(missing)}, of which the store has no listing"
    yield from changes_left_out(rules)
    for field, words in _UNSTATED.items():
        if queues := [each["queue"] for each in rules["partition"] if field in each.get("unstated", ())]:
            yield f"{words} (partition {_a_few(queues)}), which its listing leaves out: import the configuration"
    if rules["licence"]:
        yield "jobs' requests for licences, where their records do not show them"
    if any("," in node.get("gpu_model", "") for node in rules["node"]):
        yield "the GPU models of nodes that have several"


def unused_rules(connection: duckdb.DuckDBPyConnection, site: str) -> Iterator[str]:
    """Yield in words why the site's stored rules, if it has more than limits, make no site file."""
    query = "SELECT DISTINCT topic FROM rule_records WHERE site = ? AND topic <> 'limits'"
    if topics := {topic for (topic,) in connection.execute(query, [site]).fetchall()}:
        needed = {"scheduler": "the scheduler's settings", "nodes": "the nodes"}
        missing = " and ".join(words for topic, words in needed.items() if topic not in topics)
        why = f"lack {missing} (import-rules adds them)" if missing else "belong to several clusters"
        yield f"the stored rules, which {why}"
