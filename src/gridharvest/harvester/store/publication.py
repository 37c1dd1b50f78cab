"""Change the store by replacing it, so that readers never wait and never see half a change."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from filelock import FileLock

from gridharvest.adapters.quoting import literal
from gridharvest.harvester.errors import HarvesterError
from gridharvest.harvester.store.database import open_database
from gridharvest.harvester.store.schema import migrate

# The store holds personal data.
NEW_STORE_MODE = 0o640
# Past this DuckDB spills to disk.
MEMORY_LIMIT = "600MB"


@dataclass
class Draft:
    """A private copy of the store inside a transaction. It is published only if `changed` is set."""

    connection: duckdb.DuckDBPyConnection
    changed: bool


@contextmanager
def work_folder(store: Path) -> Iterator[Path]:
    """A private folder on the store's own file system, which has the room and allows a rename."""
    store = store.resolve()
    store.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f"{store.name}.work-", dir=store.parent) as folder:
        yield Path(folder)


@contextmanager
def publishing(store: Path) -> Iterator[Draft]:
    """Lock, copy, apply one transaction, close, fsync, rename. An exception leaves the store as it was."""
    store = store.resolve()
    with work_folder(store) as folder, FileLock(f"{store}.lock"):
        copy = folder / "draft.duckdb"
        if store.exists():
            shutil.copyfile(store, copy)
        try:
            with open_database(copy) as connection:
                connection.execute(f"SET memory_limit = {literal(MEMORY_LIMIT)}; BEGIN")
                draft = Draft(connection, changed=migrate(connection, store))
                yield draft
                if not draft.changed:
                    return
                connection.execute("COMMIT; CHECKPOINT")
        except duckdb.IOException as error:
            raise HarvesterError(f"cannot update {store}: {error}") from error
        _replace(store, copy)


def _replace(store: Path, copy: Path) -> None:
    if store.exists():
        shutil.chown(copy, group=store.stat().st_gid)
        shutil.copymode(store, copy)
    else:
        copy.chmod(NEW_STORE_MODE)
    _sync(copy)
    copy.replace(store)
    _sync(store.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
