"""Workload labels by the configuration's rules. The store keeps the rules, so that they hold for every import."""

from collections.abc import Mapping, Sequence

import duckdb

from gridharvest.common.quoting import literal
from gridharvest.store.publication import Draft
from gridharvest.store.small_tables import Replacement

_FIELDS = ("job_name", "workload", "user_name", "group_name", "queue", "site")


def workload_rules(rules: Sequence[Mapping[str, str | None]]) -> Replacement:
    """Return the change that stores `rules`, in their order. Call `label_workloads` after applying it."""
    return Replacement("workload_rules", [{"place": place, **rule} for place, rule in enumerate(rules, 1)], "true")


def label_workloads(draft: Draft, scope: str = "true") -> None:
    """Give each row that meets the condition `scope` the label of the first rule that fits it, or none."""
    label = rule_label(draft.connection)
    if label == "NULL" and scope != "true":
        return
    draft.connection.execute(
        f"UPDATE job_records SET rule_workload = {label} WHERE ({scope}) AND rule_workload IS DISTINCT FROM ({label})"
    )


def rule_label(connection: duckdb.DuckDBPyConnection) -> str:
    """Return SQL for the label of the first rule that fits a job, which is NULL if none does."""
    rules = connection.sql(f"SELECT name, {', '.join(_FIELDS)} FROM workload_rules ORDER BY place").fetchall()
    cases = [_case(name, dict(zip(_FIELDS, patterns, strict=True))) for name, *patterns in rules]
    return f"CASE {' '.join(cases)} END" if cases else "NULL"


def _case(name: str, patterns: Mapping[str, str | None]) -> str:
    """Return one rule as a WHEN clause. Its `name` may use the groups of the pattern for `job_name`."""
    fits = " AND ".join(
        f"regexp_full_match({field}, {literal(pattern)})" for field, pattern in patterns.items() if pattern is not None
    )
    label = literal(name)
    if patterns["job_name"]:
        whole_name = literal(f"^(?:{patterns['job_name']})$")
        label = f"regexp_replace(job_name, {whole_name}, {label})"
    return f"WHEN {fits} THEN {label}"
