"""SQL that the books share: when a job ran, and which of the configuration's entries holds for it."""

from collections.abc import Sequence

import duckdb

# The year 2200. With 0, it bounds the time in which a job with no dates may have run.
END_OF_TIME_S = 7_258_118_400

_START_S = """coalesce(
    epoch(started_at), epoch(ended_at) - wall_s, epoch(submitted_at) + wait_s, epoch(submitted_at), epoch(ended_at)
)"""
RUN = f"""
    {_START_S} IS NULL AS is_undated, coalesce({_START_S}, 0) AS start_s,
    greatest(start_s, coalesce(epoch(ended_at), {_START_S} + coalesce(wall_s, 0), {END_OF_TIME_S})) AS end_s"""


def matches(fields: Sequence[str]) -> str:
    """Return a condition that holds if each of the `fields` that the row `entry` gives is that of the row `job`."""
    return " AND ".join(f"(entry.{name} IS NULL OR lower(entry.{name}) = lower(job.{name}))" for name in fields)


def precedence(fields: Sequence[str], *, dated: bool) -> str:
    """Return SQL by which the row `entry` wins: it gives more of the `fields`, begins later, or is written later."""
    given = " + ".join(f"(entry.{name} IS NOT NULL)::INTEGER" for name in fields)
    begins = "coalesce(entry.valid_from, '-infinity')" if dated else "0"
    return f"({given}, {begins}, entry.place)"


def store_columns(
    connection: duckdb.DuckDBPyConnection, columns: Sequence[str], rows: str, found: str, table: str = "job_records"
) -> None:
    """Set `columns` of the rows of `table` that meet the condition `rows` from the query `found`, where they differ.

    The query has those columns and `stored_row`. The rows that it leaves out get NULL.
    """
    differs = " OR ".join(f"found.{name} IS DISTINCT FROM stored.{name}" for name in columns)
    connection.execute(f"""
        UPDATE {table} SET {", ".join(f"{name} = changed.{name}" for name in columns)}
        FROM (
            SELECT stored_row, {", ".join(f"found.{name}" for name in columns)}
            FROM (SELECT rowid AS stored_row, {", ".join(columns)} FROM {table} WHERE {rows}) stored
            LEFT JOIN ({found}) found USING (stored_row) WHERE {differs}
        ) changed
        WHERE {table}.rowid = stored_row""")
