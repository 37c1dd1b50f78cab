"""Complete a batch's rows into job records: types, defaults, derived values and sanity checks.

Whatever holds for every back end is done here, once, so that an adapter only renames and rescales.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from importlib.resources import files

import duckdb

from gridharvest.adapters.contract import Batch, ReadOptions
from gridharvest.adapters.record import COLUMNS, ESSENTIAL, KINDS, LIVE_STATES, STATES, TIME_COLUMNS, Basis
from gridharvest.adapters.sql import local_time
from gridharvest.common.quoting import literal

MAX_REJECT_CHARS = 2**16
_ACCOUNTING = {
    "position": "BIGINT",
    "problem": "VARCHAR",
    "skipped": "VARCHAR",
    "raw": "VARCHAR",
    "records": "BIGINT",
    "flaw": "VARCHAR",
    "withdrawn": "VARCHAR[]",
}
_NUMBER_TYPES = ("INTEGER", "BIGINT", "DOUBLE")
_WORDS = {"state": STATES, "kind": KINDS}
_YEAR_S = 365 * 86400


def impossible(elapsed: str) -> str:
    """Return SQL for why a job's size or its `elapsed` seconds cannot be true, which is NULL for any real job."""
    return f"""CASE
        WHEN cores > 1e8 OR cores > 1e5 * nullif(nodes, 0) THEN 'more cores than any machine has'
        WHEN nodes > 1e6 THEN 'more nodes than any machine has'
        WHEN gpus > 1e7 THEN 'more GPUs than any machine has'
        WHEN max_rss_bytes > 1e17 THEN 'more memory than any machine has'
        WHEN isfinite({elapsed}) AND {elapsed} / {_YEAR_S} > if(kind = 'vm', 30, 10) THEN 'longer than any job runs'
    END"""


def prepare_connection(connection: duckdb.DuckDBPyConnection) -> None:
    """Give the connection the macros and settings that the adapters' SQL needs."""
    # DuckDB takes an Arrow stream to have one row, and would choose a quadratic ASOF join for it.
    connection.execute("SET GLOBAL asof_loop_join_threshold = 0")
    connection.execute(files(__package__).joinpath("sql/macros.sql").read_text(encoding="utf-8"))


def register(cursor: duckdb.DuckDBPyConnection, batch: Batch) -> None:
    """Make the batch's Arrow tables visible to the cursor under their names."""
    for name, table in batch.tables.items():
        register_table(cursor, name, table)


def register_table(cursor: duckdb.DuckDBPyConnection, name: str, table: object) -> None:
    cursor.register(name, _Stream(table))


def conformed_query(
    cursor: duckdb.DuckDBPyConnection, batch: Batch, options: ReadOptions, further: Collection[str] = ()
) -> str:
    """Register the batch's tables and return SQL for its records.

    The SQL gives every column of the record, the batch's accounting columns, `site_basis`, `time_basis`, and
    the `zone` in which times that state none were read. The batch's `further` columns are passed on as they are.
    """
    register(cursor, batch)
    given = _column_types(cursor, batch)
    if strangers := given.keys() - COLUMNS.keys() - {*_ACCOUNTING, *further}:
        raise ValueError(f"the {batch.backend} adapter returns unknown columns: {sorted(strangers)}")

    rows = local_time.instants(_typed(batch.query, given, further), options.timezone or "UTC")
    essential = ", ".join(["CASE WHEN job_id IS NULL THEN 'no job id' END", *_faults(given, ESSENTIAL)])
    optional = ", ".join(["nullif(flaw, '')", *_faults(given, given.keys() - ESSENTIAL)])
    derived = _derived(batch.backend, options, given)
    columns = ", ".join(f"({derived.get(name, name)})::{c.type} AS {name}" for name, c in COLUMNS.items())
    on_a_clock = " OR ".join(f"({t}_stated IS NULL AND {t}_clock IS NOT NULL)" for t in TIME_COLUMNS)
    given_zone = Basis.NAMED if options.timezone else Basis.ASSUMED
    given_site = Basis.NAMED if options.site and options.site_named else Basis.ASSUMED
    states_site = f"site IS NOT NULL AND site IS DISTINCT FROM {literal(options.site)}"
    return f"""
        SELECT {", ".join([columns, *further])}, position, skipped,
            coalesce(records, 1) AS records,
            if({states_site}, {Basis.STATED:d}, {given_site:d})::TINYINT AS site_basis,
            if({on_a_clock}, {given_zone:d}, {Basis.STATED:d})::TINYINT AS time_basis,
            CASE WHEN {on_a_clock} THEN {literal(options.timezone or "UTC")} END AS zone,
            fault AS problem, flaws AS flaw, withdrawn,
            CASE WHEN fault IS NOT NULL THEN left(coalesce(raw, job_id), {MAX_REJECT_CHARS}) END AS raw
        FROM (
            SELECT *, coalesce(problem, CASE WHEN skipped IS NULL THEN coalesce({essential}) END) AS fault,
                nullif(concat_ws('; ', {optional}), '') AS flaws,
                coalesce(wall_s, epoch(ended_at) - epoch(started_at)) AS elapsed, {impossible("elapsed")} AS impossible
            FROM ({rows})
        )"""


def conformed_queue_query(cursor: duckdb.DuckDBPyConnection, batch: Batch, options: ReadOptions) -> str:
    """Return `conformed_query` for a batch of running and waiting jobs, with the columns that only those have."""
    register(cursor, batch)
    given = _column_types(cursor, batch)

    def text(name: str) -> str:
        return f"nullif({name}::VARCHAR, '')" if name in given else "NULL::VARCHAR"

    zone = options.timezone or "UTC"
    own = {
        "live_state": text("state"),
        "reason": text("reason"),
        "priority": f"try_cast({text('priority')} AS DOUBLE)",
        "expected_start_at": local_time.instant(text("expected_start_at"), zone),
        "seen_at": local_time.instant(text("seen_at"), zone),
        "problem": f"""coalesce({text("problem")}, CASE
            WHEN {text("skipped")} IS NULL AND (state IN {LIVE_STATES}) IS NOT TRUE
            THEN unreadable('state', coalesce(state, '')) END)""",
    }
    columns = [name for name in given if name not in (*own, "state")]
    columns += [f"{value} AS {name}" for name, value in own.items()]
    renamed = replace(batch, query=f"SELECT {', '.join(columns)} FROM ({batch.query})")
    query = conformed_query(cursor, renamed, options, [name for name in own if name != "problem"])
    return f"SELECT * EXCLUDE (live_state) REPLACE (live_state AS state) FROM ({query})"


def _column_types(cursor: duckdb.DuckDBPyConnection, batch: Batch) -> dict[str, str]:
    """Return the type of each column of the batch's query. Binding is slow, so like batches share the answer."""
    types = _remembered_types(batch.query, *(str(table.schema) for table in batch.tables.values()))
    if not types:
        relation = cursor.sql(batch.query)
        # In one step, since another thread may be looking.
        types.update(dict(zip(relation.columns, map(str, relation.types), strict=True)))
    return types


@lru_cache(maxsize=64)
def _remembered_types(query: str, *schemas: str) -> dict[str, str]:
    """Return the same dictionary, empty at first, for the same query over tables of the same schemas."""
    return {}


class _Stream:
    """Shows DuckDB only the Arrow C stream of a table, which spares it importing pandas."""

    def __init__(self, table: object) -> None:
        self.__arrow_c_stream__ = table.__arrow_c_stream__  # type: ignore[attr-defined]
        self.__arrow_c_schema__ = table.schema.__arrow_c_schema__  # type: ignore[attr-defined]


def _typed(query: str, given: Mapping[str, str], further: Collection[str]) -> str:
    """Return SQL for every column in its own type, beside `<name>_given` for the values that may not convert."""
    columns = [f"{name if name in given else 'NULL'}::{type} AS {name}" for name, type in _ACCOUNTING.items()]
    columns += further
    for name, column in COLUMNS.items():
        value = name if name in given else f"NULL::{column.type}"
        given_type = given.get(name, "")
        if given_type == "VARCHAR":
            value = f"nullif({name}, '')"
        if name in TIME_COLUMNS:
            given_type = given_type or "TIMESTAMP WITH TIME ZONE"
            columns.append(f"{local_time.stated_instant(value, given_type)} AS {name}_stated")
            columns.append(f"{local_time.clock_reading(value, given_type)} AS {name}_clock")
        else:
            columns.append(f"try_cast({value} AS {column.type}) AS {name}")
        if name in given:
            columns.append(f"{value} AS {name}_given")
    return f"SELECT {', '.join(columns)} FROM ({query})"


def _faults(given: Mapping[str, str], names: Collection[str]) -> Iterator[str]:
    """Yield SQL for each of `names` that may not convert. It gives a message if the value did not, else NULL."""
    for name in (name for name in COLUMNS if name in given and name in names):
        column_type = COLUMNS[name].type
        if name in TIME_COLUMNS or name in _WORDS:
            readable = _in_range(name)
        elif column_type != "VARCHAR" and given[name] != column_type:
            readable = f"{name} IS NOT NULL"
        else:
            continue
        yield (
            f"CASE WHEN {name}_given IS NOT NULL AND ({readable}) IS NOT TRUE "
            f"THEN unreadable('{name}', {name}_given::VARCHAR) END"
        )


def _in_range(name: str) -> str:
    if name in _WORDS:
        return f"{name} IN {_WORDS[name]}"
    return f"{name} BETWEEN '1900-01-01'::TIMESTAMPTZ AND '2200-01-01'::TIMESTAMPTZ"


def _derived(backend: str, options: ReadOptions, given: Mapping[str, str]) -> dict[str, str]:
    """Return SQL for each column whose stored value is a default, a checked value or worked out from others."""

    def measured(value: str) -> str:
        # Logs write -1 or NaN for what they do not know.
        return f"CASE WHEN {value} >= 0 AND isfinite({value}) THEN {value} END"

    numbers = {name: measured(name) for name, column in COLUMNS.items() if column.type in _NUMBER_TYPES}
    eligible_at = f"CASE WHEN {_in_range('eligible_at')} THEN eligible_at END"
    return numbers | {
        "source": f"coalesce(source, {literal(options.source)})",
        "backend": f"coalesce(backend, {literal(backend)})",
        "site": f"coalesce(site, {literal(options.site)})",
        "attempt": "coalesce(attempt, 1)",
        "kind": f"CASE WHEN {_in_range('kind')} THEN kind ELSE 'job' END",
        "counted": "coalesce(counted, true) AND impossible IS NULL",
        "state": f"CASE WHEN {_in_range('state')} THEN state ELSE 'unknown' END",
        "exit_code": "exit_code",
        "workload": "coalesce(workload, name_stem(job_name))",
        # An adapter that returns `wait_s` decides it; NULL there means that the log knows no waits.
        "wait_s": measured("wait_s" if "wait_s" in given else "(epoch(started_at) - epoch(submitted_at))"),
        "eligible_at": eligible_at,
        "queued_s": measured(f"coalesce(queued_s, epoch(started_at) - epoch({eligible_at}))"),
        "wall_s": measured("elapsed"),
        "gpu_utilization": "CASE WHEN gpu_utilization BETWEEN 0 AND 1 THEN gpu_utilization END",
        "depends_on": "CASE WHEN len(depends_on) > 0 THEN depends_on END",
        "extra": "CASE WHEN flaws IS NULL THEN extra "
        "ELSE json_merge_patch(coalesce(extra, '{}'), json_object('unreadable', flaws)) END",
        "cores": "CASE WHEN cores > 0 THEN cores END",
        "nodes": "CASE WHEN nodes > 0 THEN nodes WHEN host IS NULL THEN nullif(len(hosts), 0) END",
        "host": "coalesce(host, hosts[1])",
        "hosts": "CASE WHEN len(hosts) > 0 THEN hosts WHEN host IS NOT NULL THEN [host] END",
        "cpu_model": "coalesce(cpu_model, cpu_model_raw)",
        "cpu_model_raw": "coalesce(cpu_model_raw, cpu_model)",
        # Twice the allocation is possible: a core may be counted without its second hardware thread.
        "suspect": """coalesce(impossible, suspect, CASE
            WHEN ended_at < started_at OR elapsed < 0 THEN 'ends before it starts'
            WHEN epoch(started_at) + 60 < epoch(submitted_at) THEN 'starts before its submission'
            WHEN cores > 0 AND cpu_s > 2.2 * cores * (elapsed + 30) THEN 'more CPU time than its cores allow'
        END)""",
    }
