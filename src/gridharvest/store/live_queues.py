"""Keep each source's running and waiting jobs: in the store as of its last harvest, and beside it as last read."""

from datetime import timedelta
from pathlib import Path
from uuid import uuid4

import duckdb

from gridharvest.common.access import keep_access
from gridharvest.common.atomic_files import replace_durably
from gridharvest.common.quoting import literal
from gridharvest.store.database import has_rows
from gridharvest.store.derived.books.costs import fill_costs
from gridharvest.store.derived.workloads import rule_label
from gridharvest.store.files.queue_files import QUEUE_LOCK, queue_file
from gridharvest.store.files.sidecars import locked
from gridharvest.store.forgotten_users import missing_removals, without_forgotten
from gridharvest.store.publication import Draft
from gridharvest.store.queue_staging import StagedQueue
from gridharvest.store.reading import connect_without_lock
from gridharvest.store.schema import needs_migration

# These change with the mere passing of time.
_DRIFTING = "seen_at, place, wall_s, cpu_s, priority, eligible_at, expected_start_at, cost, cost_steps"
# One owner's jobs may be of two layers, as a CE's job and its routed copy are.
_LIKENESS = """hash(
    source, user_name, contains(extra, '"local_job_id"') IS TRUE, contains(extra, '"routed_from_job_id"') IS TRUE
)"""


def write_queue_file(store: Path, queue: StagedQueue, folder: Path) -> None:
    """Make `queue` the source's latest read, without changing the store. `folder` is a work folder."""
    with locked(store, QUEUE_LOCK), connect_without_lock(store) as connection:
        # A restored backup may not know whom to leave out, until its next publication.
        if needs_migration(connection, store) or missing_removals(connection, store):
            return
        _prepare_read(connection, queue)
        draft = folder / f"{uuid4().hex}.parquet"
        try:
            connection.execute(f"COPY queue_read TO {literal(str(draft))} (FORMAT parquet, COMPRESSION zstd)")
            keep_access(store, draft)
            replace_durably(draft, queue_file(store, queue.options.source))
        finally:
            draft.unlink(missing_ok=True)


def queue_needs_storing(connection: duckdb.DuckDBPyConnection, queue: StagedQueue, max_age: timedelta) -> bool:
    """Return whether `queue` has other jobs than the source's last stored read, or has any and that is too old."""
    _prepare_read(connection, queue)
    stored = f"(FROM live_records WHERE {_of_source(queue)} QUALIFY seen_at = max(seen_at) OVER ())"
    old, new = (f"SELECT * EXCLUDE ({_DRIFTING}) FROM {rows}" for rows in (stored, "queue_read"))
    is_too_old = f"abs(epoch(seen_at) - (SELECT epoch(max(seen_at)) FROM queue_read)) > {max_age.total_seconds()}"
    return has_rows(connection, f"(({old} EXCEPT {new}) UNION ALL ({new} EXCEPT {old}))") or has_rows(
        connection, f"{stored} WHERE job_id IS NOT NULL AND {is_too_old}"
    )


def store_harvested_queue(draft: Draft, queue: StagedQueue) -> None:
    """Put `queue` in place of all the source's reads. The jobs that had ended by then must be in the draft."""
    _prepare_read(draft.connection, queue)
    draft.connection.execute(f"""
        DELETE FROM live_records WHERE {_of_source(queue)};
        INSERT INTO live_records FROM queue_read""")
    draft.changed = True


def store_later_queue(draft: Draft, queue: StagedQueue) -> None:
    """Put `queue` beside the read of the source's last harvest, which accounts for the jobs that have ended since."""
    _prepare_read(draft.connection, queue)
    is_later = f"seen_at > (SELECT min(seen_at) FROM live_records WHERE {_of_source(queue)})"
    if has_rows(draft.connection, f"queue_read WHERE {is_later}"):
        draft.connection.execute(f"""
            DELETE FROM live_records WHERE {_of_source(queue)} AND {is_later};
            INSERT INTO live_records FROM queue_read""")
        draft.changed = True


def has_stored_queue(connection: duckdb.DuckDBPyConnection, source: str) -> bool:
    return has_rows(connection, f"live_records WHERE source = {literal(source)}")


def drop_queue(draft: Draft, source: str) -> None:
    """Delete the reads of a source that no longer makes any."""
    if has_stored_queue(draft.connection, source):
        draft.connection.execute("DELETE FROM live_records WHERE source = ?", [source])
        draft.changed = True


def _of_source(queue: StagedQueue) -> str:
    return f"source = {literal(queue.options.source)}"


def _prepare_read(connection: duckdb.DuckDBPyConnection, queue: StagedQueue) -> None:
    """Fill the temporary table `queue_read` with the rows of `live_records` for one read, without forgotten users."""
    assert queue.seen_at
    seen_at = f"to_timestamp({queue.seen_at.timestamp()})"
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE queue_read AS FROM live_records LIMIT 0;
        INSERT INTO queue_read (source, site, seen_at)
        VALUES ({literal(queue.options.source)}, {literal(queue.options.site)}, {seen_at})""")
    if not queue.job_count:
        return
    # With the columns of finished jobs, the running ones are priced as those are.
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE seen_jobs AS
        (FROM job_records LIMIT 0) UNION ALL BY NAME
        SELECT * REPLACE (seen_at AS ended_at) FROM ({without_forgotten(connection, queue.jobs)})""")
    if has_rows(connection, "rates"):
        fill_costs(connection, "started_at IS NOT NULL", table="seen_jobs")
    # Layers are linked once their records have come, so a job is taken to be what its like were last week.
    outer_layers = f"""
        SELECT {_LIKENESS} FROM job_records WHERE {_of_source(queue)} AND ended_at > {seen_at} - INTERVAL 168 HOUR
        GROUP BY ALL HAVING 2 * count(layer_role) > count(*)"""
    columns = ", ".join(connection.table("queue_read").columns)
    connection.execute(f"""
        INSERT INTO queue_read SELECT * REPLACE (
            coalesce({rule_label(connection)}, workload) AS workload,
            counted AND {_LIKENESS} NOT IN ({outer_layers}) AS counted
        ) FROM (SELECT {columns} FROM seen_jobs)""")
