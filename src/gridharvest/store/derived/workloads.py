"""Workload labels by the configuration's rules. The store keeps the rules, so that they hold for every import."""

from collections.abc import Mapping, Sequence

from gridharvest.common.quoting import literal
from gridharvest.store.publication import Draft
from gridharvest.store.small_tables import load_rows, replace_rows

_FIELDS = ("job_name", "workload", "user_name", "group_name", "queue", "site")


def replace_rules(draft: Draft, rules: Sequence[Mapping[str, str | None]]) -> None:
    load_rows(draft, "workload_rules", [{"place": place, **rule} for place, rule in enumerate(rules, 1)])
    if replace_rows(draft, "workload_rules", "true"):
        label_workloads(draft)


def label_workloads(draft: Draft, scope: str = "true") -> None:
    rules = draft.connection.sql(f"SELECT name, {', '.join(_FIELDS)} FROM workload_rules ORDER BY place").fetchall()
    if not rules and scope != "true":
        return
    cases = []
    for name, *patterns in rules:
        fits = " AND ".join(
            f"regexp_full_match({field}, {literal(pattern)})"
            for field, pattern in zip(_FIELDS, patterns, strict=True)
            if pattern is not None
        )
        with_groups = f"regexp_replace(job_name, {literal(f'^(?:{patterns[0]})$')}, {literal(name)})"
        cases.append(f"WHEN {fits} THEN {with_groups if patterns[0] else literal(name)}")
    label = f"CASE {' '.join(cases)} END" if cases else "NULL"
    draft.connection.execute(
        f"UPDATE job_records SET rule_workload = {label} WHERE ({scope}) AND rule_workload IS DISTINCT FROM ({label})"
    )
