"""Write the rows of jobs that have more than one record, or that lose a reading.

A job's row is deleted and made anew, so all that changed lies at the table's end.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

import duckdb

from gridharvest.adapters.record import COLUMNS
from gridharvest.store.database import first_row, first_value, has_rows
from gridharvest.store.identity.readings import STORED, folded, readings_of, stored_rows

_JOBS_AT_ONCE = 50_000
_STORED = ", ".join(STORED)
_VALUES = ", ".join(name for name in COLUMNS if name not in ("source", "attempt"))
_WHOLE_ROW = f"{_VALUES}, source, site_basis, time_basis, zone"
# Above the newness of any stored reading.
_ARRIVING = 2**32


@dataclass
class Rewritten:
    """Counts of jobs. `moved` ones changed their site or start, and so may have left links behind."""

    added: int = 0
    updated: int = 0
    moved: int = 0
    written: int = 0


def join_records(connection: duckdb.DuckDBPyConnection, incoming: str, joined: str, origins: str) -> Rewritten:
    """Store records as parts of the jobs that they belong to, and return the counts of those jobs.

    The arguments name tables: `joined` has the `serial` and `job` of each record, `incoming` has the records, and
    `origins` has their origins and those of the stored rows.
    """
    rewritten = Rewritten()
    for _ in _changed_parts(connection, incoming, joined, origins):
        _write_changes(connection, rewritten)
    return rewritten


def joining_changes_jobs(connection: duckdb.DuckDBPyConnection, incoming: str, joined: str, origins: str) -> bool:
    """Return whether `join_records` would write anything. The connection may be read-only."""
    return next(_changed_parts(connection, incoming, joined, origins), None) is not None


def _changed_parts(connection: duckdb.DuckDBPyConnection, incoming: str, joined: str, origins: str) -> Iterator[int]:
    """Work out the jobs' new rows a part at a time, and yield the number of each part in which some differ.

    Meanwhile the temporary tables `changes`, `folded` and `readings` hold that part.
    """
    jobs = first_value(connection, f"SELECT count(DISTINCT job) FROM {joined}")
    if not jobs:
        return
    # Neighbouring rows go together, so that each part reads one stretch of the store.
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE joining AS
        SELECT (dense_rank() OVER (ORDER BY job) - 1) // {_JOBS_AT_ONCE} AS part, job, serial,
            {_ARRIVING} + row_number() OVER (PARTITION BY job ORDER BY arrival, batch, position, serial) AS newness
        FROM {joined} JOIN {incoming} USING (serial)""")
    for part in range(ceil(jobs / _JOBS_AT_ONCE)):
        _gather(connection, part, incoming, origins)
        _find_changes(connection)
        if has_rows(connection, "changes"):
            yield part


def withdraw(connection: duckdb.DuckDBPyConnection, readings: str) -> int:
    """Delete the readings that meet a condition, and return the number of jobs that had no other."""
    gone: int = first_value(connection, f"DELETE FROM job_records WHERE job_key IS NULL AND ({readings})")
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE affected AS
        SELECT job_key, (row_number() OVER (ORDER BY job_key) - 1) // {_JOBS_AT_ONCE} AS part
        FROM (SELECT DISTINCT job_key FROM job_readings WHERE {readings});
        DELETE FROM job_readings WHERE {readings};
        DELETE FROM job_records WHERE job_key IN (SELECT job_key FROM affected)""")
    gone += int(first_value(connection, "SELECT count(*) FROM affected ANTI JOIN job_readings USING (job_key)"))
    for (part,) in connection.sql("SELECT DISTINCT part FROM affected ORDER BY part").fetchall():
        keys = f"job_key IN (SELECT job_key FROM affected WHERE part = {part})"
        connection.execute(f"""
            CREATE OR REPLACE TEMP TABLE readings AS SELECT job_key AS job, * FROM job_readings WHERE {keys};
            CREATE OR REPLACE TEMP TABLE folded AS {folded("readings", "job")};
            DELETE FROM job_readings WHERE {keys}""")
        _insert(connection)
    return gone


def _gather(connection: duckdb.DuckDBPyConnection, part: int, incoming: str, origins: str) -> None:
    """Fill `earlier` with the stored readings of a part's jobs, and `readings` and `folded` with what they become."""
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE arrived AS
        SELECT job, newness, withdrawn, {_STORED} FROM {incoming} JOIN joining USING (serial) WHERE part = {part};
        CREATE OR REPLACE TEMP TABLE rewriting AS SELECT DISTINCT job AS stored_row FROM arrived WHERE job >= 0""")
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE earlier AS
        SELECT stored_row AS job, newness, {_STORED} FROM ({readings_of(stored_rows(connection, "rewriting"))});

        CREATE OR REPLACE TEMP TABLE gathered AS
        SELECT records.*, hash(records.source, origins.source, file) AS reading, mapping
        FROM (FROM earlier UNION ALL BY NAME FROM arrived) records LEFT JOIN {origins} origins USING (origin);

        -- Columns that were mapped otherwise before were mapped wrongly.
        DELETE FROM gathered USING (
            SELECT job, reading, arg_max(mapping, newness) AS mapping FROM gathered GROUP BY ALL
        ) newest WHERE gathered.job = newest.job AND gathered.reading = newest.reading
            AND gathered.mapping <> newest.mapping;

        -- A row of format 1 is an earlier reading by its source.
        UPDATE gathered SET reading = again.reading FROM (
            SELECT job, source, min(reading) AS reading FROM gathered WHERE origin IS NOT NULL GROUP BY ALL
        ) again WHERE origin IS NULL AND gathered.job = again.job AND gathered.source = again.source""")
    _clear_withdrawn_values(connection)
    if first_value(connection, "SELECT count(*) > count(DISTINCT (job, reading)) FROM gathered"):
        connection.execute(f"CREATE OR REPLACE TEMP TABLE readings AS {folded('gathered', 'job, reading')}")
    else:
        connection.execute("DROP TABLE IF EXISTS readings; ALTER TABLE gathered RENAME TO readings")
    if first_value(connection, "SELECT count(*) > count(DISTINCT job) FROM readings"):
        connection.execute(f"CREATE OR REPLACE TEMP TABLE folded AS {folded('readings', 'job')}")
    else:
        connection.execute("CREATE OR REPLACE TEMP TABLE folded AS FROM readings")


def _clear_withdrawn_values(connection: duckdb.DuckDBPyConnection) -> None:
    """Blank the values in `gathered` that a later record has withdrawn.

    A finished job does not change, so only a virtual machine's values, or an earlier release's, can be withdrawn.
    """
    for (name,) in connection.sql("SELECT DISTINCT unnest(withdrawn) FROM gathered").fetchall():
        if name in COLUMNS:
            connection.execute(f"""
                UPDATE gathered SET {name} = {"'unknown'" if name == "state" else "NULL"} FROM (
                    SELECT job, max(newness) AS newness FROM gathered WHERE list_contains(withdrawn, '{name}')
                    GROUP BY job
                ) later
                WHERE gathered.job = later.job AND gathered.newness < later.newness
                    AND (kind = 'vm' OR origin IS NULL)""")


def _find_changes(connection: duckdb.DuckDBPyConnection) -> None:
    """Fill `changes` with the jobs whose row differs, or of which one of several sources now says something else."""
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE changes AS
        WITH old AS (
            SELECT rowid AS job, job_key, hash({_VALUES}) AS old_values, hash({_WHOLE_ROW}) AS old_whole,
                site AS old_site, started_at AS old_start
            FROM job_records WHERE {stored_rows(connection, "rewriting")}
        ), shared AS (
            SELECT job FROM (
                SELECT job, sum(hash({_WHOLE_ROW})) AS after FROM readings GROUP BY job HAVING min(source) < max(source)
            ) LEFT JOIN (SELECT job, sum(hash({_WHOLE_ROW})) AS before FROM earlier GROUP BY job) USING (job)
            WHERE after IS DISTINCT FROM before
        )
        SELECT job, job_key, hash({_VALUES}) <> old_values AS updated,
            job >= 0 AND (site IS DISTINCT FROM old_site OR started_at <> old_start) AS moved
        FROM folded LEFT JOIN old USING (job)
        WHERE hash({_WHOLE_ROW}) IS DISTINCT FROM old_whole OR job IN (FROM shared)""")


def _write_changes(connection: duckdb.DuckDBPyConnection, rewritten: Rewritten) -> None:
    """Replace the rows and readings of the jobs in `changes`, and add their counts to `rewritten`."""
    connection.execute("""
        DELETE FROM folded WHERE job NOT IN (SELECT job FROM changes);
        DELETE FROM readings WHERE job NOT IN (SELECT job FROM changes);
        CREATE OR REPLACE TEMP TABLE rewriting AS SELECT job AS stored_row FROM changes WHERE job >= 0;
        DELETE FROM job_readings WHERE job_key IN (SELECT job_key FROM changes)""")
    connection.execute(f"DELETE FROM job_records WHERE {stored_rows(connection, 'rewriting')}")
    _insert(connection)
    added, updated, moved, written = first_row(
        connection,
        "SELECT count_if(job < 0), count_if(updated IS TRUE), count_if(moved IS TRUE), count(*) FROM changes",
    )
    rewritten.added += added
    rewritten.updated += updated
    rewritten.moved += moved
    rewritten.written += written


def _insert(connection: duckdb.DuckDBPyConnection) -> None:
    """Store the table `folded`, and the `readings` of the jobs that have several."""
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE job_keys AS
        SELECT job, (SELECT coalesce(max(job_key), 0) FROM job_readings) + row_number() OVER (ORDER BY job) AS job_key
        FROM readings GROUP BY job HAVING count(*) > 1;

        INSERT INTO job_readings ({_STORED}, job_key, newness)
        SELECT {_STORED}, job_keys.job_key, row_number() OVER (PARTITION BY job ORDER BY newness)
        FROM readings JOIN job_keys USING (job) ORDER BY job, newness;

        INSERT INTO job_records ({_STORED}, job_key)
        SELECT {_STORED}, job_keys.job_key FROM folded LEFT JOIN job_keys USING (job) ORDER BY abs(job)""")
