"""Read a table that has the jobs view's own column names, as people fill them in."""

from collections.abc import Collection

from gridharvest.adapters.contract import UNFINISHED
from gridharvest.adapters.record import COLUMNS, STATES, TIME_COLUMNS
from gridharvest.adapters.sql.quoting import literal, lookup
from gridharvest.adapters.tables.reading import Kind

KINDS = {
    name: Kind.TIME
    if name in TIME_COLUMNS
    else Kind.NUMBER
    if column.type in ("INTEGER", "BIGINT", "DOUBLE")
    else Kind.TEXT
    for name, column in COLUMNS.items()
}

# Keyed by their letters alone, in lower case.
_STATES = (
    {state.replace("_", ""): state for state in STATES}
    | dict.fromkeys(("complete", "done", "finished", "success", "succeeded", "ok"), "completed")
    | dict.fromkeys(("fail", "failure", "error"), "failed")
    | dict.fromkeys(("canceled", "cancelledby", "killed", "removed"), "cancelled")
    | {"timedout": "timeout", "oom": "out_of_memory", "nodefailure": "node_fail"}
)
_ACTIVE_STATES = ("running", "pending", "queued", "waiting", "idle", "held", "suspended")


def job_records(rows: str, present: Collection[str], *, hosts_as_text: bool = True) -> str:
    """`rows` has `position`, `problem`, `raw` and the `present` columns."""
    columns = {name: name for name in COLUMNS if name in present}
    if "state" in present:
        word = "regexp_replace(lower(state), '[^a-z]', '', 'g')"
        columns["state"] = lookup(word, _STATES)
        columns["skipped"] = f"CASE WHEN {word} IN {_ACTIVE_STATES} THEN {literal(UNFINISHED)} END"
        as_written = f"CASE WHEN state NOT IN {STATES} THEN state END"
        columns["native_state"] = f"coalesce({columns.get('native_state', 'NULL')}, {as_written})"
    if "kind" in present:
        columns["kind"] = "lower(kind)"
    if "hosts" in present and hosts_as_text:
        columns["hosts"] = """CASE WHEN starts_with(hosts, '[') THEN try_cast(hosts AS VARCHAR[])
            ELSE expand_hosts(regexp_replace(hosts, '[,; +]+', ',', 'g')) END"""
    selected = ", ".join(f"{value} AS {name}" for name, value in columns.items())
    fractions = "".join(
        f", CASE WHEN try_cast({name} AS DOUBLE) % 1 > 0 AND isfinite(try_cast({name} AS DOUBLE)) "
        f"THEN '{name}: ' || {name} || ' is not a whole number' END"
        for name in ("cores", "nodes", "gpus")
        if name in present
    )
    return f"SELECT position, coalesce(problem{fractions}) AS problem, raw, {selected} FROM ({rows})"


def ignored_note(names: Collection[str]) -> list[str]:
    return [f"Columns not read (--column maps them): {', '.join(names)}"] if names else []
