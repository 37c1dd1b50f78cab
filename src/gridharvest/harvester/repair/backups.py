"""Copy the store while it is in use."""

import os
from pathlib import Path

import duckdb

from gridharvest.common.access import keep_access
from gridharvest.common.atomic_files import replace_durably
from gridharvest.common.errors import HarvesterError
from gridharvest.store.database import first_value
from gridharvest.store.files.copying import copy_store, open_copy
from gridharvest.store.files.sidecars import work_folder
from gridharvest.store.location import DEFAULT_STORE, StorePath
from gridharvest.store.reading import existing_store


def backup(out: str | os.PathLike[str], store: StorePath = DEFAULT_STORE) -> int:
    """Write a copy that has the store's access rights, read all its jobs back, and return their number.

    An existing file is never replaced.
    """
    path = existing_store(store)
    target = Path(out)
    if target.exists():
        raise HarvesterError(f"{target} exists already; it was left as it is")
    with work_folder(target) as folder:
        copy = folder / "backup.duckdb"
        copy_store(path, copy)
        try:
            with open_copy(copy) as connection:
                # DuckDB verifies each block's checksum as it reads it.
                jobs: int = first_value(connection, "SELECT count(*), max(hash(j)) FROM job_records j")
                connection.execute("CHECKPOINT")
        except duckdb.Error as error:
            raise HarvesterError(f"{path} is damaged, so no backup was written: {error}") from error
        keep_access(path, copy)
        replace_durably(copy, target)
    return jobs
