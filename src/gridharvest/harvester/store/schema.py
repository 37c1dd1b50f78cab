"""The store's layout: numbered migrations for its tables, and the views `jobs` and `sites` on top."""

from importlib.resources import files
from pathlib import Path

import duckdb

from gridharvest.adapters.quoting import literal
from gridharvest.adapters.record import COLUMNS
from gridharvest.harvester.errors import HarvesterError

# A released migration is never edited; a change of layout is a new file.
_MIGRATIONS = sorted(files(__package__).joinpath("migrations").iterdir(), key=lambda file: file.name)
FORMAT_VERSION = len(_MIGRATIONS)

_WITH_DERIVED = {
    "kind": "CASE WHEN layer_role = 'pilot' THEN 'pilot' ELSE kind END",
    "parent_job_id": "coalesce(parent_job_id, layer_parent)",
    "counted": "counted AND layer_role IS NULL",
    "workload": "coalesce(rule_workload, workload)",
    "cpu_model": "coalesce(cpu_model, inventory_cpu_model)",
    "cpu_model_raw": "coalesce(cpu_model_raw, inventory_cpu_model_raw)",
    "hs23": "coalesce(hs23, inventory_hs23)",
}

# What the configuration says of a site wins; log headers supply the rest.
_SITES_VIEW = """
    CREATE OR REPLACE VIEW sites AS
    SELECT site,
        coalesce(max(timezone) FILTER (configured) OVER same, max(timezone) OVER same) AS timezone,
        cores, nodes, valid_from, valid_to,
        coalesce(max(nullif(staff_groups, [])) FILTER (configured) OVER same, max(staff_groups) OVER same)
            AS staff_groups,
        coalesce(max(nullif(interactive_queues, [])) FILTER (configured) OVER same, max(interactive_queues) OVER same)
            AS interactive_queues
    FROM site_facts
    WINDOW same AS (PARTITION BY site)
    QUALIFY rank() OVER (same ORDER BY coalesce(cores, nodes) IS NULL, NOT configured) = 1;
    COMMENT ON VIEW sites IS 'Facts about each site. A row holds until valid_to, else until the next valid_from'
"""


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
    columns = ", ".join(f"{_WITH_DERIVED.get(name, name)} AS {name}" for name in COLUMNS)
    connection.execute(f"CREATE OR REPLACE VIEW jobs AS SELECT {columns} FROM job_records")
    connection.execute(_SITES_VIEW)
    connection.execute("COMMENT ON VIEW jobs IS 'One row per finished job attempt. Unknown is NULL'")
    for name, column in COLUMNS.items():
        connection.execute(f"COMMENT ON COLUMN jobs.{name} IS {literal(column.meaning)}")
