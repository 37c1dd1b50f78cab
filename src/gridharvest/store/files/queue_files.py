"""The latest read of each source's queue, in a small file beside the store. It spares the store a write a minute."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from gridharvest.common.quoting import identifier, literal
from gridharvest.store.database import first_value, has_rows
from gridharvest.store.files.sidecars import find_sidecars, locked, sidecar

QUEUE_LOCK = "queue.lock"


def queue_file(store: Path, source: str) -> Path:
    """Return the path of the source's file, which has the columns of `live_records`."""
    return sidecar(store, f"queue-{source}.parquet")


def add_later_reads(connection: duckdb.DuckDBPyConnection, store: Path) -> None:
    """Let this connection's `live_records` also have the reads that are newer than the stored ones."""
    paths = _queue_files(store)
    if not paths:
        return
    stored = f"{identifier(first_value(connection, 'SELECT current_database()'))}.main.live_records"
    connection.execute(f"CREATE TEMP TABLE later_reads AS FROM {stored} LIMIT 0")
    for path in paths:
        # The file may be gone, damaged or closed to this reader. `seen_at` then shows that the stored queue is older.
        with suppress(duckdb.Error):
            # A file that outlived its store is of a source that this one does not know.
            connection.execute(f"""
                INSERT INTO later_reads BY NAME
                SELECT later.* FROM read_parquet({literal(str(path))}, hive_partitioning = false) later JOIN (
                    SELECT source, max(seen_at) AS stored_at
                    FROM (SELECT source, seen_at FROM {stored} UNION ALL SELECT source, to_timestamp(0) FROM cursors)
                    GROUP BY source
                ) USING (source) WHERE seen_at > stored_at""")
    if has_rows(connection, "later_reads"):
        # A temporary view hides the table of its name, also from the store's own views.
        connection.execute(f"CREATE TEMP VIEW live_records AS FROM {stored} UNION ALL FROM later_reads")


@contextmanager
def without_queue_files(store: Path) -> Iterator[None]:
    """Delete all the files, and let none be written until the block has ended. The next reads bring them back."""
    with locked(store, QUEUE_LOCK):
        for path in _queue_files(store):
            path.unlink()
        yield


def _queue_files(store: Path) -> list[Path]:
    return find_sidecars(store, "queue-*.parquet")
