"""Find out whether there is anything to publish, without locking or copying the store."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import duckdb

from gridharvest.common.quoting import literal
from gridharvest.store.files.copying import signature
from gridharvest.store.forgotten_users import missing_removals
from gridharvest.store.publication import MEMORY_LIMIT, needs_replacing
from gridharvest.store.reading import connect_without_lock
from gridharvest.store.schema import needs_migration

Answer = TypeVar("Answer")


def dry_run(store: Path, compare: Callable[[duckdb.DuckDBPyConnection], Answer]) -> Answer | None:
    """Call `compare` with a read-only connection to the store, and return its answer.

    Return None if the caller has to publish in any case: the store is missing, out of date or held by a read-write
    client, or no sure answer could be had.
    """
    if not store.exists() or needs_replacing(store):
        return None
    before = signature(store)
    with connect_without_lock(store) as connection:
        try:
            connection.execute(f"SET memory_limit = {literal(MEMORY_LIMIT)}; SET temp_directory = ''")
            if needs_migration(connection, store) or missing_removals(connection, store):
                return None
            answer = compare(connection)
        except duckdb.Error:
            # The comparison outgrew the memory, or a client wrote meanwhile. A draft can spill, and is private.
            return None
    return answer if signature(store) == before else None
