"""A job's readings, and how they fold into its one row.

The newest reading wins, but what it does not know is kept: `sacct -X` must not erase a job's memory. A job that only
one source or file brought has no entry in `job_readings`; its row is its reading.
"""

import duckdb

from gridharvest.adapters.conform import impossible
from gridharvest.adapters.record import COLUMNS, TABLE_BACKENDS, TIME_COLUMNS, Basis
from gridharvest.store.database import first_row
from gridharvest.store.identity.comparing import ZONE_STEP_S

PROVENANCE = ("origin", "site_basis", "time_basis", "zone")
STORED = (*COLUMNS, *PROVENANCE)
# The ids that tables' rows get from their content.
ID_MADE = f"(backend IN {TABLE_BACKENDS} AND regexp_full_match(job_id, '[0-9a-f]{{16}}-[0-9]+'))"
# Format 1 did not note this. A source with no site gave its own name.
SITE_BASIS = f"coalesce(site_basis, if(site <> source, {Basis.NAMED:d}, {Basis.ASSUMED:d}))"

# A back end's own record knows these better than a table does.
_NATIVE_FIRST = f"(backend NOT IN {TABLE_BACKENDS}, newness)"
_BEST_ZONE = "(coalesce(started_at, ended_at, submitted_at) IS NOT NULL, coalesce(time_basis, -1), newness)"


def stored_rows(connection: duckdb.DuckDBPyConnection, table: str) -> str:
    """Return a condition for the rows of `job_records` whose rowid is a `stored_row` of `table`."""
    first, last = first_row(connection, f"SELECT min(stored_row), max(stored_row) FROM {table}")
    if first is None:
        return "false"
    # The bounds let DuckDB skip the other rows unread.
    return f"rowid BETWEEN {first} AND {last} AND rowid IN (SELECT stored_row FROM {table})"


def readings_of(rows: str, of_job: str = "NULL AS nothing") -> str:
    """Return a query for the readings of the rows of `job_records` that meet the condition `rows`.

    Each has its `stored_row` and `newness`, and the column `of_job`, which is worked out from the job's row.
    """
    columns = ", ".join(STORED)
    return f"""
        SELECT rowid AS stored_row, {of_job}, 0 AS newness, {columns} FROM job_records WHERE {rows} AND job_key IS NULL
        UNION ALL
        SELECT jobs.* EXCLUDE (job_key), newness, {columns} FROM job_readings
        JOIN (SELECT rowid AS stored_row, {of_job}, job_key FROM job_records WHERE {rows}) jobs USING (job_key)"""


def folded(readings: str, by: str) -> str:
    """Return a query that makes one row, with its `newness`, of the `readings` that are equal in the columns `by`."""
    rules = {name: f"arg_max({name}, newness)" for name in STORED} | {
        "source": "arg_min(source, (source = 'import', source))",
        "backend": f"arg_max(backend, {_NATIVE_FIRST})",
        "kind": f"arg_max(kind, {_NATIVE_FIRST})",
        "counted": f"arg_max(counted OR {impossible('wall_s')} IS NOT NULL, {_NATIVE_FIRST})",
        "job_id": f"arg_max(job_id, (NOT {ID_MADE}, newness))",
        "attempt": "max(attempt)",
        "site": f"arg_max(site, ({SITE_BASIS}, newness))",
        "site_basis": f"max({SITE_BASIS})",
        "time_basis": f"arg_max_null(time_basis, {_BEST_ZONE})",
        "zone": f"arg_max_null(zone, {_BEST_ZONE})",
        "state": "coalesce(arg_max(nullif(state, 'unknown'), newness), 'unknown')",
        "native_state": "arg_max(native_state, newness) FILTER (is_current)",
        "failure_reason": "arg_max(failure_reason, newness) FILTER (is_current)",
        "exit_code": "arg_max(exit_code, newness) FILTER (is_current)",
        "suspect": "arg_max(suspect, newness) FILTER (newness >= last_timed)",
        "extra": """list_reduce(
            [entry.extra FOR entry IN list_sort(list({'newness': newness, 'extra': extra}) FILTER (extra NOT NULL))],
            lambda old, new: json_merge_patch(json_merge_patch(old, '{"unreadable": null}'), new))""",
    }
    aggregates = ", ".join(f"({rule}) AS new_{name}" for name, rule in rules.items())
    names = ", ".join(f"new_{name} AS {name}" for name in STORED)
    # No one reading had both times. One that has both and no wait is from a log that knows no waits.
    late_wait = "CASE WHEN NOT has_both AND started_at >= submitted_at THEN epoch(started_at) - epoch(submitted_at) END"
    late_wall = "CASE WHEN ended_at >= started_at THEN epoch(ended_at) - epoch(started_at) END"
    late_queued = "CASE WHEN started_at >= eligible_at THEN epoch(started_at) - epoch(eligible_at) END"
    return f"""
        SELECT * EXCLUDE (has_both) REPLACE (
            coalesce(wait_s, {late_wait}) AS wait_s, coalesce(wall_s, {late_wall}) AS wall_s,
            coalesce(queued_s, {late_queued}) AS queued_s,
            counted AND {impossible("wall_s")} IS NULL AS counted, coalesce({impossible("wall_s")}, suspect) AS suspect
        ) FROM (
            SELECT {by}, newest AS newness, has_both, {names} FROM (
                SELECT {by}, max(newness) AS newest, bool_or(started_at - submitted_at NOT NULL) AS has_both,
                    {aggregates}
                FROM ({_aligned(readings, by)}) GROUP BY {by}
            )
        )"""


def _aligned(readings: str, by: str) -> str:
    """Return a query for the readings with their times moved into the best-founded zone of their group.

    It adds `is_current`, for a reading that has the group's newest state, and `last_timed`, the newness of the group's
    last reading with a CPU time.
    """
    best = ", ".join(f"'{name}': {name}" for name in (*TIME_COLUMNS, "zone"))
    order = ("started_at", "ended_at", "submitted_at")
    shift = f"coalesce({', '.join(f'floor(epoch(best.{time})) - floor(epoch({time}))' for time in order)})"
    # Where only the end is known for sure, the clocks may have changed during the run.
    gained = "epoch(ended_at) - epoch(started_at) - wall_s"
    clock_change = f"if(best.started_at IS NULL AND best.ended_at IS NOT NULL AND abs({gained}) = 3600, {gained}, 0)"
    same_clock = "timezone(best.zone, best.{0}) = timezone(zone, {0})".format
    in_best_zone = ", ".join(
        f"""CASE WHEN NOT is_shifted OR {time} IS NULL THEN {time}
            WHEN {same_clock(time)} THEN best.{time}
            WHEN {" OR ".join(map(same_clock, order))} THEN timezone(best.zone, timezone(zone, {time}))
            ELSE coalesce(best.{time}, {time} + to_seconds(shift + {clock_change}))
        END AS moved_{time}"""
        for time in TIME_COLUMNS
    )

    def span(name: str, first: str, last: str) -> str:
        """A span that was derived from the times moves with them."""
        derived = f"is_shifted AND {name} = epoch({last}) - epoch({first})"
        return f"if({derived}, greatest(0, epoch(moved_{last}) - epoch(moved_{first})), {name}) AS {name}"

    replaced = [f"moved_{time} AS {time}" for time in TIME_COLUMNS] + [
        span("wait_s", "submitted_at", "started_at"),
        span("queued_s", "eligible_at", "started_at"),
        span("wall_s", "started_at", "ended_at"),
    ]
    return f"""
        WITH summaries AS (
            SELECT {by}, arg_max({{{best}}}, {_BEST_ZONE}) AS best,
                arg_max(nullif(state, 'unknown'), newness) AS last_state,
                coalesce(max(newness) FILTER (cpu_s IS NOT NULL), max(newness)) AS last_timed
            FROM {readings} GROUP BY {by}
        ), shifts AS (
            SELECT *, {shift} AS shift,
                (shift <> 0 AND shift % {ZONE_STEP_S} = 0 AND (zone IS DISTINCT FROM best.zone OR time_basis IS NULL)
                    AND NOT ({" OR ".join(f"({time} = best.{time}) IS TRUE" for time in order)})) IS TRUE AS is_shifted,
                state IN (last_state, 'unknown') IS NOT FALSE AS is_current
            FROM {readings} JOIN summaries USING ({by})
        )
        SELECT * REPLACE ({", ".join(replaced)}) FROM (SELECT *, {in_best_zone} FROM shifts)"""
