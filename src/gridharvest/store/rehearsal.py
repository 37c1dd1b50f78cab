"""Find out, without copying the store, whether a change would change anything."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import duckdb

from gridharvest.common.quoting import literal
from gridharvest.store.files.copying import signature
from gridharvest.store.forgetting import forget_again
from gridharvest.store.publication import MEMORY_LIMIT, Draft, needs_replacing, publishing
from gridharvest.store.reading import connect_without_lock
from gridharvest.store.schema import migrate

Result = TypeVar("Result")


def publish_if_needed(store: Path, change: Callable[[Draft], Result]) -> tuple[Result, Draft]:
    """`change` first runs on a read-only connection, where its first write stops it, and only then on a copy."""
    if store.exists() and not needs_replacing(store):
        before = signature(store)
        with connect_without_lock(store) as connection, suppress(duckdb.Error):
            connection.execute(f"SET memory_limit = {literal(MEMORY_LIMIT)}; SET temp_directory = ''")
            draft = Draft(connection, changed=migrate(connection, store) or forget_again(connection, store))
            result = change(draft)
            if not draft.changed and signature(store) == before:
                return result, draft
    with publishing(store, keep_spare=True) as draft:
        result = change(draft)
    return result, draft
