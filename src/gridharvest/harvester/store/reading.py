"""Read the published store."""

import os
from pathlib import Path

import duckdb

from gridharvest.harvester.configuration.location import DEFAULT_STORE
from gridharvest.harvester.errors import HarvesterError
from gridharvest.harvester.store.database import open_database
from gridharvest.harvester.store.schema import stored_version

StorePath = str | os.PathLike[str]


def connect(store: StorePath = DEFAULT_STORE) -> duckdb.DuckDBPyConnection:
    """A read-only connection to the store as it is now. Close it and connect again to see later harvests."""
    path = Path(store)
    if not path.exists():
        raise HarvesterError(f"there is no store at {path}: run `gridharvest import` first, or give --store")
    try:
        connection = open_database(path, read_only=True)
    except duckdb.Error as error:
        raise HarvesterError(f"cannot open {path}: {error}") from error
    stored_version(connection, path)
    return connection
