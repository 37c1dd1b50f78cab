"""Read the published store."""

from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from gridharvest.common.errors import HarvesterError
from gridharvest.store.database import open_database
from gridharvest.store.files.copying import copy_store, open_copy
from gridharvest.store.files.queue_files import add_later_reads
from gridharvest.store.forgotten_users import forget_again, missing_removals
from gridharvest.store.location import DEFAULT_STORE, StorePath
from gridharvest.store.schema import FORMAT_VERSION, migrate, stored_version

# What DuckDB says when another client has the file open read-write, or has left its log behind.
_BLOCKED = ("set lock", "WAL", "file handle conflict")


def connect(store: StorePath = DEFAULT_STORE) -> duckdb.DuckDBPyConnection:
    """Return a read-only connection to the store as it is now. Connect again to see later harvests.

    It also has the queues that the daemon has read since the store was last written.

    A store of an earlier format, or a restored backup with a removed user in it, is brought up to date in a private
    copy. The next command that writes does the same to the store itself.
    """
    path = existing_store(store)
    connection = _connect_as_it_is(path)
    version = stored_version(connection, path)
    if version and (version < FORMAT_VERSION or missing_removals(connection, path)):
        connection.close()
        connection = _open_private_copy(path, up_to_date=True)
    if version:
        add_later_reads(connection, path)
    return connection


def connect_in_background(store: Path) -> duckdb.DuckDBPyConnection:
    """Return what `connect` does, but using one core and turning away no read-write client."""
    connection = connect(store)
    connection.execute("SET threads = 1")
    release_lock(store)
    return connection


def _connect_as_it_is(path: Path) -> duckdb.DuckDBPyConnection:
    try:
        return _open(path)
    except duckdb.Error as error:
        raise HarvesterError(f"cannot open {path}: {error}") from error


def connect_without_lock(store: Path) -> duckdb.DuckDBPyConnection:
    """Return a read-only connection that does not turn away a read-write client. Use it only for a short look."""
    connection = _connect_as_it_is(existing_store(store))
    stored_version(connection, store)
    release_lock(store)
    return connection


def release_lock(store: Path) -> None:
    """Let read-write clients in, although this process has the store open."""
    # Closing any descriptor of a file gives up all of this process's locks on it.
    store.open("rb").close()


def existing_store(store: StorePath) -> Path:
    """Return the store's resolved path, or raise `HarvesterError` if there is no such file."""
    if not Path(store).exists():
        raise HarvesterError(f"there is no store at {store}: run `gridharvest import` first, or give --store")
    return Path(store).resolve()


def _open(path: Path) -> duckdb.DuckDBPyConnection:
    """Open the store read-only, or a private copy if a read-write client blocks it.

    DuckDB opens the file more than once, so a replacement meanwhile calls for another try.
    """
    while True:
        inode = path.stat().st_ino
        try:
            connection = open_database(path, read_only=True)
        except duckdb.Error as error:
            if any(sign in str(error) for sign in _BLOCKED):
                return _open_private_copy(path)
            if path.stat().st_ino == inode:
                raise
        else:
            if path.stat().st_ino == inode:
                return connection
            connection.close()


def _open_private_copy(path: Path, *, up_to_date: bool = False) -> duckdb.DuckDBPyConnection:
    # The connection keeps the copy alive after its name is gone.
    with TemporaryDirectory() as folder:
        copy = Path(folder, path.name)
        copy_store(path, copy)
        if up_to_date:
            with open_copy(copy) as connection:
                migrate(connection, path)
                forget_again(connection, path)
        return open_copy(copy, read_only=True)
