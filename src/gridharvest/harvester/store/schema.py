"""The store's layout: numbered migrations for its tables, and the `jobs` view on top."""

from importlib.resources import files
from pathlib import Path

import duckdb

from gridharvest.adapters.quoting import literal
from gridharvest.adapters.record import COLUMNS
from gridharvest.harvester.errors import HarvesterError

# A released migration is never edited; a change of layout is a new file.
_MIGRATIONS = sorted(files(__package__).joinpath("migrations").iterdir(), key=lambda file: file.name)
FORMAT_VERSION = len(_MIGRATIONS)


def stored_version(connection: duckdb.DuckDBPyConnection, store: Path) -> int:
    """0 for an empty database. Raises if the file is someone else's, or from a later release."""
    tables = connection.sql("SELECT table_name FROM duckdb_tables() WHERE NOT temporary").fetchall()
    if not tables:
        return 0
    if ("store_info",) not in tables:
        raise HarvesterError(f"{store} is a DuckDB file but not a gridharvest store")
    version: int = connection.sql("SELECT max(format_version) FROM store_info").fetchall()[0][0]
    if version > FORMAT_VERSION:
        raise HarvesterError(
            f"{store} has format {version}, this release reads up to {FORMAT_VERSION}: upgrade gridharvest"
        )
    return version


def migrate(connection: duckdb.DuckDBPyConnection, store: Path) -> bool:
    """Bring the layout up to date, and say whether anything had to be done."""
    pending = _MIGRATIONS[stored_version(connection, store) :]
    if not pending:
        return False
    for migration in pending:
        connection.execute(migration.read_text(encoding="utf-8"))
    connection.execute(f"DELETE FROM store_info; INSERT INTO store_info VALUES ({FORMAT_VERSION})")
    _create_views(connection)
    return True


def _create_views(connection: duckdb.DuckDBPyConnection) -> None:
    connection.execute(f"CREATE OR REPLACE VIEW jobs AS SELECT {', '.join(COLUMNS)} FROM job_records")
    connection.execute("COMMENT ON VIEW jobs IS 'One row per finished job attempt. Unknown is NULL'")
    for name, column in COLUMNS.items():
        connection.execute(f"COMMENT ON COLUMN jobs.{name} IS {literal(column.meaning)}")
