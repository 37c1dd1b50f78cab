"""Number the sources and files that records come from, with the options that they were read with."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import duckdb
import msgspec

from gridharvest.adapters.contract import ORIGIN_STRIDE, FileDigests
from gridharvest.adapters.record import TABLE_BACKENDS
from gridharvest.store.database import first_value, has_rows
from gridharvest.store.small_tables import load_rows
from gridharvest.store.staging import Staged

_KEY = ("source", "file", "content", "site", "timezone", "mapping")
_SAME_KEY = " AND ".join(f"old.{name} IS NOT DISTINCT FROM new.{name}" for name in _KEY)


class OriginTables(NamedTuple):
    """The names of the temporary tables that hold the origins of one merge.

    `arriving` has the origins of the staged records, and `new` those of them that the store does not know yet.
    `by_part` gives the origin of each part of each batch.
    """

    arriving: str
    new: str
    by_part: str

    @property
    def known(self) -> str:
        """SQL for every origin that a stored row or an arriving record may have."""
        return f"(FROM origins UNION ALL FROM {self.new})"


class EarlierOptions(NamedTuple):
    site: str | None = None
    timezone: str | None = None


def earlier_options(
    connection: duckdb.DuckDBPyConnection, files: Mapping[str, FileDigests]
) -> dict[str, EarlierOptions]:
    """Return the site and zone with which each of `files` was last imported, by name. The same path is preferred."""
    rows = connection.execute(
        "SELECT file, content, site, timezone FROM origins "
        "WHERE source = 'import' AND content IN (SELECT unnest(?::VARCHAR[])) ORDER BY origin",
        [[digests.content for digests in files.values()]],
    ).fetchall()
    at_path = {FileDigests(file, content): EarlierOptions(*options) for file, content, *options in rows}
    anywhere = {content: EarlierOptions(*options) for _, content, *options in rows}
    return {
        name: at_path.get(digests) or anywhere[digests.content]
        for name, digests in files.items()
        if digests.content in anywhere
    }


def number_origins(connection: duckdb.DuckDBPyConnection, staged: Sequence[Staged]) -> OriginTables:
    """Give a number to each origin of the `staged` batches, and return the temporary tables that hold them."""
    numbers: dict[tuple[str | None, ...], int] = {}
    parts = []
    for number, batch in enumerate(staged):
        options = batch.options
        for index, name in enumerate(batch.origins):
            file, content = batch.files.get(name, (None, None))
            site = options.site if options.site_named else None
            key = (options.source, file, content, site, options.timezone, _mapping(batch, whole=file is not None))
            arrival = numbers.setdefault(key, len(numbers))
            parts.append({"batch": number, "part": index, "arrival": arrival})
    rows = [dict(zip(_KEY, key, strict=True), origin=arrival) for key, arrival in numbers.items()]
    load_rows(connection, rows, like="origins", into="wanted")
    last = first_value(connection, "SELECT coalesce(max(origin), 0) FROM origins")
    connection.execute(
        f"""
        CREATE OR REPLACE TEMP TABLE arriving_origins AS
        SELECT new.* REPLACE (coalesce(old.origin, {last} + 1 + new.origin) AS origin), new.origin AS arrival
        FROM wanted new LEFT JOIN origins old ON {_SAME_KEY};

        CREATE OR REPLACE TEMP TABLE new_origins AS
        SELECT * EXCLUDE (arrival) FROM arriving_origins WHERE origin > {last};

        CREATE OR REPLACE TEMP TABLE batch_origins AS
        SELECT batch, part, origin, arrival FROM (
            SELECT unnest(
                from_json(?, '[{{"batch": "BIGINT", "part": "BIGINT", "arrival": "INTEGER"}}]'), recursive := true
            )
        ) JOIN arriving_origins USING (arrival)""",
        [msgspec.json.encode(parts).decode()],
    )
    return OriginTables(arriving="arriving_origins", new="new_origins", by_part="batch_origins")


def with_origins(rows: str, origins: OriginTables) -> str:
    """Return a query for the staged `rows` with two more columns: their `origin`, and its place of `arrival`."""
    return f"""
        SELECT staged.*, origin, arrival FROM ({rows}) staged
        LEFT JOIN {origins.by_part} parts ON staged.batch = parts.batch AND position // {ORIGIN_STRIDE} = part"""


def _mapping(batch: Staged, *, whole: bool) -> str:
    """Return a digest of the options that decide which value goes into which column."""
    options = batch.options
    settings = [whole and batch.backend, dict(options.columns), options.day_first, options.fields]
    return hashlib.sha256(msgspec.json.encode(settings, order="sorted")).hexdigest()[:16]


def describe_tables(connection: duckdb.DuckDBPyConnection, incoming: str, origins: OriginTables) -> None:
    """Note for each new origin that is a table how many rows it has, when they end, and whether several share an id."""
    tables = f"{incoming} WHERE backend IN {TABLE_BACKENDS}"
    if not has_rows(connection, origins.new) or not has_rows(connection, tables):
        return
    connection.execute(f"""
        UPDATE {origins.new} SET rows = found.rows, first_end = found.first_end, last_end = found.last_end,
            shares_ids = origin IN (
                SELECT origin FROM {tables} AND state NOT IN ('requeued', 'preempted', 'node_fail')
                GROUP BY origin, hash(job_id, submitted_at, site, cluster) HAVING min(ended_at) < max(ended_at)
            )
        FROM (
            SELECT origin AS number, count(*) AS rows, floor(epoch(min(ended_at))) AS first_end,
                floor(epoch(max(ended_at))) AS last_end
            FROM {tables} GROUP BY origin
        ) found WHERE origin = number""")


def find_replaced(connection: duckdb.DuckDBPyConnection, origins: OriginTables) -> list[int]:
    """Return the numbers of the origins that are earlier readings of an arriving file, made with other options.

    A copy at another path, for another named site, is that site's own file.
    """
    rows = connection.sql(f"""
        SELECT DISTINCT old.origin FROM origins old JOIN {origins.arriving} new USING (source, content)
        WHERE old.origin NOT IN (SELECT origin FROM {origins.arriving})
            AND (old.site, old.timezone, old.mapping) IS DISTINCT FROM (new.site, new.timezone, new.mapping)
            AND (old.file = new.file OR (old.site <> new.site) IS NOT TRUE)""").fetchall()
    return [origin for (origin,) in rows]


def save_origins(connection: duckdb.DuckDBPyConnection, origins: OriginTables, unchanged: str) -> None:
    """Store the new origins.

    The rows in the table `unchanged` pass to the new version of their file, so that reading that version with other
    options replaces them.
    """
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE carried AS
        SELECT stored_row, max(new.origin) AS origin FROM {unchanged}
        JOIN {origins.new} new USING (origin) JOIN origins old ON old.origin = stored_origin
        WHERE (old.source, old.file, old.mapping) = (new.source, new.file, new.mapping) AND new.file IS NOT NULL
        GROUP BY stored_row""")
    if has_rows(connection, "carried"):
        connection.execute(
            "UPDATE job_records SET origin = carried.origin FROM carried WHERE job_records.rowid = stored_row"
        )
    connection.execute(f"INSERT INTO origins FROM {origins.new}")


def delete_unused_origins(connection: duckdb.DuckDBPyConnection) -> None:
    used = " UNION ".join(f"SELECT origin FROM {table}" for table in ("job_records", "job_readings", "rejects"))
    connection.execute(f"DELETE FROM origins WHERE NOT EXISTS (FROM ({used}) used WHERE used.origin = origins.origin)")
