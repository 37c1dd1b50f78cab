"""Open DuckDB the same way everywhere."""

import atexit
from functools import cache
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from gridharvest.common.quoting import literal

_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    # The oldest format with everything we use, so that older clients can read the store.
    "storage_compatibility_version": "v1.4.0",
}
_OPENED = count(1)


def open_database(path: Path | None = None, *, read_only: bool = False) -> duckdb.DuckDBPyConnection:
    """Return a connection to the file at `path`, or to a new database in memory. It shows times in UTC."""
    connection = duckdb.connect(_unique_name(path) if path else ":memory:", read_only=read_only, config=_SETTINGS)
    connection.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
    # DuckDB would derive this from the name, prefix and all. A reader may not be able to write beside the store.
    is_writer = path is not None and not read_only
    spill = Path(f"{path}.tmp") if is_writer else Path(_temporary_folder().name, str(next(_OPENED)))
    connection.execute(f"SET temp_directory = {literal(str(spill))}")
    return connection


@cache
def _temporary_folder() -> "TemporaryDirectory[str]":
    folder = TemporaryDirectory(prefix="gridharvest-", ignore_cleanup_errors=True)
    atexit.register(folder.cleanup)
    return folder


def _unique_name(path: Path) -> str:
    """Return a spelling of `path` that no other connection has used.

    While any connection to a path is open, DuckDB hands out that snapshot again, even if the file was replaced. It
    compares names that have a prefix letter by letter, so a new spelling opens the file anew.
    """
    detour = "".join("/./" if bit == "1" else "/.//" for bit in f"{next(_OPENED):b}")
    return f"duckdb:{detour}{path.resolve().relative_to('/')}"


def first_value(connection: duckdb.DuckDBPyConnection, statement: str, *parameters: object) -> Any:
    """Run `statement` and return the first value of its first row. After a write, that is the number of rows."""
    return first_row(connection, statement, *parameters)[0]


def first_row(connection: duckdb.DuckDBPyConnection, statement: str, *parameters: object) -> tuple[Any, ...]:
    return connection.execute(statement, parameters).fetchall()[0]


def has_rows(connection: duckdb.DuckDBPyConnection, rows: str) -> bool:
    """Return whether `rows`, which is any SQL that may follow FROM, has a row."""
    return bool(connection.sql(f"SELECT 1 FROM {rows} LIMIT 1").fetchall())
