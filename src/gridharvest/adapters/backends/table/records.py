"""Turn a table's values into job records, allowing for how people and databases fill them in."""

from collections.abc import Collection

from gridharvest.adapters.contract import UNFINISHED
from gridharvest.adapters.record import COLUMNS, STATES, TIME_COLUMNS
from gridharvest.adapters.sql import local_time
from gridharvest.common.quoting import literal, lookup

# Keyed by their letters alone, in lower case.
_STATES = (
    {state.replace("_", ""): state for state in STATES}
    | dict.fromkeys(("complete", "done", "finished", "success", "succeeded", "ok", "pass"), "completed")
    | dict.fromkeys(("fail", "failure", "error"), "failed")
    | dict.fromkeys(("canceled", "cancelledby", "killed", "removed"), "cancelled")
    | {"timedout": "timeout", "oom": "out_of_memory", "nodefailure": "node_fail"}
    # Slurm's short forms, but for F, which in PBS means finished.
    | {"cd": "completed", "ca": "cancelled", "to": "timeout", "nf": "node_fail", "pr": "preempted"}
)
_ACTIVE_STATES = ("running", "pending", "queued", "waiting", "idle", "held", "suspended", "r", "pd")
# 0 or -1, also as a date in any zone, and Slurm's two largest numbers.
_NEVER = r"(0|-1|429496729[45])(\.0*)?|(1970-01-01|1969-12-31|0001-01-01|0000-00-00).*"
# What is worked out from each time.
_SPANS = {"submitted_at": ("wait_s",), "started_at": ("wait_s", "wall_s"), "ended_at": ("wall_s",)}
_EMPTY_LIST = r"(?i)\(?(none( assigned)?|null|n/?a|nan|unknown|-1?)\)?"
_LISTS = {
    "hosts": "expand_hosts(regexp_replace({0}, '[,; +]+', ',', 'g'))",
    # Also as a scheduler takes them: afterok:101:102,afterany:103+5(unfulfilled)
    "depends_on": r"""regexp_extract_all(
        regexp_replace({0}, '\b(after\w*:|singleton\b)|\(\w*\)|\+\d+\b|_\*|^0$', ' ', 'g'),
        '[^,;:?\s]+'
    )""",
}


def job_records(
    rows: str,
    present: Collection[str],
    lists: Collection[str],
    misleading: Collection[str],
    zone: str,
    *,
    zero_is_never: bool,
) -> str:
    """Return SQL for job records, from the query `rows`.

    `rows` has `position`, `problem`, `flaw`, `raw` and the `present` columns, of which `lists` are lists already.
    `misleading` are those of our columns whose name the table uses for something else. `zero_is_never` is for a table
    with real dates, in which a time of 0 stands for an event that did not happen.
    """
    columns = {name: name for name in COLUMNS if name in present}
    unfinished = []
    if "state" in present:
        word = "regexp_replace(lower(state), '[^a-z]', '', 'g')"
        columns["state"] = lookup(word, _STATES)
        unfinished.append(f"{word} IN {_ACTIVE_STATES}")
        as_written = f"CASE WHEN state NOT IN {STATES} THEN state END"
        columns["native_state"] = f"coalesce({columns.get('native_state', 'NULL')}, {as_written})"
    if "kind" in present:
        columns["kind"] = "lower(kind)"
    for name, from_text in _LISTS.items():
        if name in present and name not in lists:
            columns[name] = f"""CASE WHEN starts_with({name}, '[') THEN try_cast({name} AS VARCHAR[])
                WHEN NOT regexp_full_match({name}, '{_EMPTY_LIST}') THEN {from_text.format(name)} END"""

    withdrawn = [literal(name) for name in misleading]
    if zero_is_never:
        for time, spans in _SPANS.items():
            if time in present:
                withdrawn += [
                    f"CASE WHEN {_is_never(time)} THEN '{name}' END"
                    for name in (time, *spans)
                    if name == time or name not in present
                ]
        columns |= {
            name: f"CASE WHEN NOT {_is_never(name)} THEN {name} END" for name in TIME_COLUMNS if name in present
        }
        if "ended_at" in present:
            ran = "wall_s > 0" if "wall_s" in present else "false"
            unfinished.append(
                f"{_is_never('ended_at')} AND ({ran}) IS NOT TRUE AND ({columns.get('state', 'NULL')}) IS NULL"
            )
    if unfinished:
        columns["skipped"] = f"CASE WHEN {' OR '.join(unfinished)} THEN {literal(UNFINISHED)} END"
    if "started_at" not in present and {"submitted_at", "wait_s"} <= set(present):
        submitted = local_time.instant(f"({columns['submitted_at']})::VARCHAR", zone)
        columns["started_at"] = f"CASE WHEN wait_s >= 0 THEN epoch({submitted}) + wait_s END"
        if "wall_s" in present:
            columns.setdefault("ended_at", f"CASE WHEN wall_s >= 0 THEN {columns['started_at']} + wall_s END")
    if withdrawn:
        columns["withdrawn"] = f"nullif(list_distinct([{', '.join(withdrawn)}]), [])"
    if energy := _energy(columns, present, zone):
        columns["energy_j"] = energy

    problems = ["problem", _fraction("cores")] if "cores" in present else ["problem"]
    flaws = {name: _fraction(name) for name in ("nodes", "gpus") if name in present}
    if "gpu_utilization" in present:
        flaws["gpu_utilization"] = """CASE WHEN gpu_utilization > 1
            THEN 'gpu_utilization: ' || gpu_utilization || ' is over 1; map percent as gpu_utilization:%' END"""
    columns |= {name: f"CASE WHEN {flaw} IS NULL THEN {name} END" for name, flaw in flaws.items()}
    return f"""
        SELECT position, raw, coalesce({", ".join(problems)}) AS problem,
            concat_ws('; ', {", ".join(["flaw", *flaws.values()])}) AS flaw,
            {", ".join(f"{value} AS {name}" for name, value in columns.items())}
        FROM ({rows})"""


def _is_never(time: str) -> str:
    return f"regexp_full_match({time}::VARCHAR, '{_NEVER}')"


def _fraction(name: str) -> str:
    """Return SQL for a complaint if the count `name` is not a whole number."""
    return f"CASE WHEN {name} % 1 > 0 AND isfinite({name}) THEN '{name}: ' || {name} || ' is not a whole number' END"


def _energy(columns: dict[str, str], present: Collection[str], zone: str) -> str | None:
    """Return SQL for the energy if the table gives mean power, and otherwise None. A reading of 0 W is no reading."""
    counts = ["nodes"] if "nodes" in columns else []
    if "hosts" in columns:
        counts.append(f"len({columns['hosts']})")
    nodes = f"nullif(coalesce({', '.join([*counts, 'NULL'])}), 0)"
    watts = [
        f"CASE WHEN {name} > 0 THEN {name} * {factor} END"
        for name, factor in (("power_w", "1"), ("power_per_node_w", nodes))
        if name in present
    ]
    if not watts:
        return None
    start = local_time.instant(f"({columns.get('started_at', 'NULL')})::VARCHAR", zone)
    end = local_time.instant(f"({columns.get('ended_at', 'NULL')})::VARCHAR", zone)
    seconds = f"coalesce({columns.get('wall_s', 'NULL')}, epoch({end}) - epoch({start}))"
    return f"coalesce({columns.get('energy_j', 'NULL')}, coalesce({', '.join(watts)})::DOUBLE * {seconds})"
