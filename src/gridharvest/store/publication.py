"""Change the store by replacing it, so that readers never wait and never see half a change."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb

from gridharvest.common.access import keep_access
from gridharvest.common.errors import HarvesterError
from gridharvest.common.quoting import identifier, literal
from gridharvest.store import user_objects
from gridharvest.store.database import first_value
from gridharvest.store.files import displaced_copies
from gridharvest.store.files.clients import is_unused, is_write_locked, without_new_writers
from gridharvest.store.files.copying import Copied, copy_store, open_copy, restore_tail
from gridharvest.store.files.sidecars import locked, sidecar, work_folder
from gridharvest.store.forgotten_users import forget_again, note_removals
from gridharvest.store.reading import connect_without_lock
from gridharvest.store.schema import create_views, migrate

# Past this DuckDB spills to disk.
MEMORY_LIMIT = "600MB"
# With less, DuckDB copies the wide table of jobs on one thread.
_COMPACTING_MEMORY_LIMIT = "1500MB"
# Below this a whole copy costs about as much as the blocks that one cycle changes.
SPARE_FROM_BYTES = 16 * 2**20
# How long a writing client is given to leave, and how long one may take to connect on a busy machine.
_SESSION_S = 0.5
_CONNECTING_S = 0.25


@dataclass
class Draft:
    """A private copy of the store inside a transaction. It is published only if `changed` is set.

    Deleted rows linger in the file's free space unless `compact` is set too.
    """

    connection: duckdb.DuckDBPyConnection
    changed: bool
    compact: bool = False
    bytes_copied: int = 0


@contextmanager
def publishing(store: Path, *, keep_spare: bool = False) -> Iterator[Draft]:
    """Yield a draft of the store, and make it the store if the block has set `changed`.

    The steps are: lock, copy, apply one transaction, close, fsync, rename. An exception leaves the store as it was.
    With `keep_spare` the replaced file is kept, and the next copy is made by writing only what it lacks.
    """
    store = store.resolve()
    with work_folder(store) as folder, locked(store):
        with ExitStack() as guards:
            with _next_version(store, folder, keep_spare, guards) as draft:
                yield draft
            # What a client saved meanwhile belongs in the store at once. If that fails, it waits for the next time.
            with suppress(HarvesterError, OSError):
                if displaced_copies.tidy(store):
                    with _next_version(store, folder, keep_spare, guards):
                        pass
        displaced_copies.tidy(store)


@contextmanager
def _next_version(store: Path, folder: Path, keep_spare: bool, guards: ExitStack) -> Iterator[Draft]:
    """Yield a draft in `folder`, up to date and with what clients saved in displaced files, and then publish it.

    The caller holds the store's lock. Locks that must outlast the replacement are added to `guards`.
    """
    finished = displaced_copies.tidy(store)
    copy = folder / "draft.duckdb"
    as_spare = keep_spare or sidecar(store, "spare").exists()
    copied = _copy(store, copy)
    try:
        with open_copy(copy) as connection:
            connection.execute(f"SET memory_limit = {literal(MEMORY_LIMIT)}")
            # Harvests, which must be quick, leave people's objects alone: those can be looked at later, if need be.
            objects = user_objects.fingerprints(connection) if finished or not keep_spare else None
            carried = {file: _carry_over(connection, file) for file in finished}
            connection.execute("BEGIN")
            changed = migrate(connection, store) or bool(finished) or _is_blocked_by_client(store)
            restored = forget_again(connection, store)
            draft = Draft(connection, changed or restored, compact=restored, bytes_copied=copied.bytes_written)
            yield draft
            note_removals(connection, store, folder)
            if not draft.changed:
                return
            connection.execute("COMMIT; CHECKPOINT")
            result = _compacted(connection, folder / "compact.duckdb") if draft.compact else copy
    except (duckdb.IOException, duckdb.TransactionException, duckdb.FatalException) as error:
        raise HarvesterError(f"cannot update {store}: {str(error).replace(str(copy), str(store))}") from error

    if not draft.compact:
        restore_tail(store, result)
    keep_access(store, result)
    for file, complete in carried.items():
        if complete:
            displaced_copies.note_carried(file, result)
    if store.exists() and (finished or displaced_copies.is_being_written(store, copied.signature)):
        _keep_writers_out(store, result, guards)
    old = displaced_copies.replace_store(store, result)
    if old and displaced_copies.may_hold_work(old, copied.signature):
        if objects is None:
            with connect_without_lock(store) as connection:
                objects = user_objects.fingerprints(connection)
        displaced_copies.save_baseline(old, displaced_copies.Baseline(copied.signature, objects))
    elif old:
        _keep_as_spare_or_delete(old, store, as_spare and not draft.compact)
    for file, complete in carried.items():
        _dispose_of_displaced(file, store, complete)


def _keep_writers_out(store: Path, result: Path, guards: ExitStack) -> None:
    """Replace the store between two of a client's sessions, and refuse a session that straddles the replacement.

    Such a one has read the old file's header, and its first checkpoint would undo the new version.
    """
    guards.enter_context(without_new_writers(store, _SESSION_S))
    guards.enter_context(without_new_writers(result))
    guards.callback(time.sleep, _CONNECTING_S)


def needs_replacing(store: Path, *, wait: bool = True) -> bool:
    """Return whether a read-write client blocks other readers, or has left work that belongs in the store."""
    store = store.resolve()
    if displaced_copies.displaced_files(store) or sidecar(store, "wal").is_symlink():
        with locked(store, wait=wait):
            if displaced_copies.tidy(store):
                return True
    return _is_blocked_by_client(store)


def _is_blocked_by_client(store: Path) -> bool:
    return sidecar(store, "wal").exists() or is_write_locked(store)


def _copy(store: Path, copy: Path) -> Copied:
    """Make `copy` equal to the store, starting from the spare if nothing else has that open."""
    # Out of its place first: if we are killed while changing it, it goes with the work folder.
    with suppress(FileNotFoundError):
        sidecar(store, "spare").replace(copy)
        if not (store.exists() and is_unused(copy)):
            copy.unlink()
    return copy_store(store, copy) if store.exists() else Copied("", 0)


def _keep_as_spare_or_delete(old: Path, store: Path, as_spare: bool) -> None:
    status = old.stat()
    if as_spare and status.st_size >= SPARE_FROM_BYTES and status.st_nlink == 1:
        with suppress(PermissionError):
            old.chmod(0o600)
            old.replace(sidecar(store, "spare"))
    old.unlink(missing_ok=True)


def _carry_over(connection: duckdb.DuckDBPyConnection, file: Path) -> bool:
    """Copy the users' objects from the displaced `file`, and return whether all of them could be."""
    try:
        return user_objects.carry_over(connection, file, displaced_copies.read_baseline(file).objects)
    except duckdb.FatalException:
        raise
    except duckdb.Error:
        connection.execute("DETACH DATABASE IF EXISTS displaced")
        return False


def _dispose_of_displaced(file: Path, store: Path, complete: bool) -> None:
    """Delete a displaced file if its carrying over was `complete`. Otherwise keep it as `.unmerged-*`, and warn."""
    if not complete:
        kept = file.replace(sidecar(store, f"unmerged-{file.name.rpartition('-')[2]}"))
        with suppress(FileNotFoundError):
            sidecar(file, "wal").replace(sidecar(kept, "wal"))
        logging.getLogger(__name__).warning(
            "some of a client's own objects could not be carried into the store; they are in %s", kept
        )
    displaced_copies.discard(file)


def _compacted(connection: duckdb.DuckDBPyConnection, path: Path) -> Path:
    """Copy the open database to a new file at `path`, with no deleted rows in its free space, and return that."""
    catalog = identifier(first_value(connection, "SELECT current_database()"))
    connection.execute(f"""
        SET memory_limit = {literal(_COMPACTING_MEMORY_LIMIT)};
        ATTACH {literal(str(path))} AS compacted (STORAGE_VERSION 'v1.4.0');
        COPY FROM DATABASE {catalog} TO compacted; USE compacted""")
    create_views(connection)
    connection.execute(f"CHECKPOINT; USE {catalog}; DETACH compacted")
    return path
