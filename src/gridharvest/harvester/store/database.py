"""Open DuckDB the same way everywhere."""

from pathlib import Path

import duckdb

_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    # The oldest format with everything we use, so that older clients can read the store.
    "storage_compatibility_version": "v1.4.0",
}


def open_database(path: Path | None = None, *, read_only: bool = False) -> duckdb.DuckDBPyConnection:
    """A connection that shows times in UTC; in memory when there is no `path`."""
    connection = duckdb.connect(str(path or ":memory:"), read_only=read_only, config=_SETTINGS)
    connection.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection
