"""Find the rows that releases up to 0.2.0 stored twice or wrongly, and mend those that need no second reading."""

from dataclasses import dataclass

import duckdb

from gridharvest.adapters.conform import impossible
from gridharvest.store.database import first_row, first_value
from gridharvest.store.derived.attempts import number_attempts
from gridharvest.store.identity.placing import place_stored
from gridharvest.store.identity.readings import ID_MADE, STORED, readings_of
from gridharvest.store.identity.rewriting import join_records
from gridharvest.store.location import DEFAULT_STORE, StorePath
from gridharvest.store.merging import derive, last_stored_row
from gridharvest.store.publication import publishing
from gridharvest.store.reading import existing_store

_OLD = "origin IS NULL"
_EXAMPLES = 3
_READ_AGAIN = "import their files again, or run reharvest"
_START_AFRESH = (
    "run remove-source on their source first, since no new reading can be matched with them; then read again"
)
_TIMELESS = "coalesce(submitted_at, started_at, ended_at) IS NULL"
# Only the original records can put these right: the fault, a condition for its rows, and the remedy.
_MISREAD = (
    ("rows with neither an id nor a time", f"{ID_MADE} AND {_TIMELESS}", _START_AFRESH),
    (
        "rows with neither a time nor a size",
        f"NOT {ID_MADE} AND {_TIMELESS} AND coalesce(wall_s, cpu_s, cores) IS NULL",
        _READ_AGAIN,
    ),
    ("rows that start in 1970, where 0 meant never", "epoch(started_at) = 0 AND backend <> 'swf'", _READ_AGAIN),
    (
        "Slurm jobs whose memory may be that of one task",
        "backend = 'slurm' AND cores > 1 AND max_rss_bytes > 0",
        _READ_AGAIN,
    ),
    ("rows that have not been read again since the upgrade", "true", _READ_AGAIN),
)


@dataclass(frozen=True)
class Finding:
    """A `fault` that this many `rows` have, with some of their ids as `examples`. `mendable` ones need only `apply`."""

    fault: str
    rows: int
    examples: list[str]
    mendable: bool
    remedy: str


def mend(store: StorePath = DEFAULT_STORE, *, apply: bool = False) -> list[Finding]:
    """Upgrade the store to the current format, and return what is wrong with its older rows.

    With `apply` the mendable findings are put right. Without it no job changes.
    """
    path = existing_store(store)
    # The upgrade is published by itself, since the mending below is thrown away unless it is applied.
    with publishing(path):
        pass
    with publishing(path) as draft:
        connection = draft.connection
        last_row = last_stored_row(connection)
        findings = [_join_clipped(connection), _join_doubles(connection, last_row), _mark_impossible(connection)]
        draft.changed = apply and any(finding.rows for finding in findings)
        if draft.changed:
            derive(draft, last_row, relink=True)
        for fault, condition, remedy in _MISREAD:
            findings.append(_finding(connection, fault, f"job_records WHERE {_OLD} AND {condition}", remedy))
    return [finding for finding in findings if finding.rows]


def _finding(connection: duckdb.DuckDBPyConnection, fault: str, rows: str, remedy: str) -> Finding:
    count, examples = first_row(connection, f"SELECT count(*), min(job_id, {_EXAMPLES}) FROM {rows}")
    mendable = remedy not in (_READ_AGAIN, _START_AFRESH)
    return Finding(fault, count, list(dict.fromkeys(examples or ())), mendable, remedy)


def _join_clipped(connection: duckdb.DuckDBPyConnection) -> Finding:
    """Join the pieces into which slurmrestd cut a job at each harvest's edge, and return the finding.

    A requeue differs from such a piece: it is submitted anew.
    """
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE pieces AS
        SELECT stored_row, job_id, started_at > min(started_at) OVER job AS is_later, max(ended_at) OVER job AS job_end
        FROM (
            SELECT rowid AS stored_row, *, started_at <= max(ended_at) OVER (
                PARTITION BY source, site, job_id, submitted_at, state, cpu_s
                ORDER BY started_at ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
            ) AS touches
            FROM job_records
            WHERE backend = 'slurm' AND source <> 'import' AND submitted_at IS NOT NULL AND started_at IS NOT NULL
        )
        WINDOW job AS (PARTITION BY source, site, job_id, submitted_at, state, cpu_s)
        QUALIFY bool_and(touches) OVER job AND bool_or({_OLD}) OVER job;

        UPDATE job_records SET ended_at = job_end, wall_s = epoch(job_end) - epoch(started_at), suspect = NULL
        FROM pieces WHERE job_records.rowid = stored_row AND NOT is_later AND ended_at < job_end AND {_OLD};
        DELETE FROM job_records WHERE rowid IN (SELECT stored_row FROM pieces WHERE is_later) AND job_key IS NULL""")
    fault = "pieces into which slurmrestd cut jobs"
    return _finding(connection, fault, "pieces WHERE is_later", "join each to its job")


def _join_doubles(connection: duckdb.DuckDBPyConnection, last_row: int) -> Finding:
    """Merge the rows that describe one job into the first of them, and return the finding."""
    placed = place_stored(connection, f"job_id IN (SELECT job_id FROM job_records WHERE {_OLD})")
    # A job that runs every hour under one id looks like one run read in many zones.
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE doubles AS
        SELECT stored_row, first_row, job_id, job_key FROM ({placed}) JOIN job_records ON job_records.rowid = stored_row
        WINDOW job AS (PARTITION BY first_row)
        QUALIFY count(DISTINCT started_at) OVER job <= 2 AND bool_or({_OLD}) OVER job;
        DELETE FROM doubles WHERE stored_row = first_row;

        UPDATE job_records SET attempt = 1 WHERE kind = 'job' AND job_id IN (SELECT job_id FROM doubles);

        CREATE OR REPLACE TEMP TABLE later_readings AS
        SELECT row_number() OVER (ORDER BY stored_row, newness) AS serial, first_row AS job, serial AS arrival,
            0 AS batch, 0 AS position, NULL::VARCHAR[] AS withdrawn, {", ".join(f"later.{name}" for name in STORED)}
        FROM ({readings_of("rowid IN (SELECT stored_row FROM doubles)")}) later JOIN doubles USING (stored_row);

        DELETE FROM job_readings WHERE job_key IN (SELECT job_key FROM doubles);
        DELETE FROM job_records WHERE rowid IN (SELECT stored_row FROM doubles)""")
    if first_value(connection, "SELECT count(*) FROM doubles"):
        join_records(
            connection,
            incoming="(SELECT * EXCLUDE (job) FROM later_readings)",
            joined="(SELECT serial, job FROM later_readings)",
            origins="origins",
        )
        number_attempts(
            connection,
            last_row,
            id_hashes="(SELECT hash(job_id) FROM doubles)",
            earlier_rows="(SELECT rowid AS stored_row FROM job_records WHERE job_id IN (SELECT job_id FROM doubles))",
        )
    fault = "second rows of a job, from another zone, site or set of columns"
    return _finding(connection, fault, "doubles", "merge each into the first; the later row's values win")


def _mark_impossible(connection: duckdb.DuckDBPyConnection) -> Finding:
    """Stop counting the jobs of impossible size or length, and return the finding."""
    reason = impossible("wall_s")
    rows = f"job_records WHERE counted AND {reason} IS NOT NULL"
    finding = _finding(connection, "jobs of impossible size or length", rows, "mark them suspect and not counted")
    connection.execute(
        f"UPDATE job_records SET suspect = {reason}, counted = false WHERE counted AND {reason} NOT NULL"
    )
    return finding
