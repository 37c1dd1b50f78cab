"""The store's layout: numbered migrations for its tables, and the views on top."""

import hashlib
import re
from importlib.resources import files
from pathlib import Path

import duckdb

from gridharvest.adapters.record import LIVE_COLUMNS
from gridharvest.common.errors import HarvesterError
from gridharvest.common.quoting import identifier, literal
from gridharvest.store.database import first_value
from gridharvest.store.job_columns import JOB_COLUMNS, as_in_view

# A released migration is never edited; a change of layout is a new file.
_MIGRATIONS = sorted(files(__package__).joinpath("migrations").iterdir(), key=lambda file: file.name)
FORMAT_VERSION = len(_MIGRATIONS)
_FIRST_WITH_ENERGY_SHARES = 4

# By this a job's `probe` lists the records that were joined to it.
PROBE_KEY = "left(md5(concat_ws(' ', job_id, epoch_us(started_at), wall_s)), 16)"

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

_SAMPLES_VIEW = f"""
    CREATE OR REPLACE VIEW probe_samples AS
    WITH probed AS (
        SELECT source, backend, site, job_id, attempt, started_at,
            unnest(if(probe IS NULL, [{PROBE_KEY}], (probe -> 'commands')::VARCHAR[])) AS command
        FROM job_records WHERE probe IS NOT NULL OR backend = 'probe' AND absorbed IS NULL
    ), samples AS (
        SELECT {PROBE_KEY} AS command, started_at AS command_started_at, (extra ->> 'net_scope') AS net_scope,
            unnest(try_cast(extra -> 'samples' AS DOUBLE[][])) AS sample
        FROM job_records WHERE backend = 'probe'
    )
    SELECT probed.*, command_started_at, sample[1] AS elapsed_s, sample[2] AS rss_bytes, sample[3] AS cpu_s,
        sample[4] AS disk_read_bytes, sample[5] AS disk_write_bytes, sample[6] AS net_rx_bytes,
        sample[7] AS net_tx_bytes, net_scope
    FROM probed JOIN samples USING (command);
    COMMENT ON VIEW probe_samples IS 'Memory and running totals of each probed command, over its time'
"""

# Each may use the views of those before it.
_VIEW_FILES = (
    "views.sql",
    "live_views.sql",
    "forecast_views.sql",
    "rule_views.sql",
    "span_views.sql",
    "usage_views.sql",
    "utilization_views.sql",
)
_VIEWS = ";\n".join(
    (
        f"CREATE OR REPLACE VIEW jobs AS SELECT {as_in_view(*JOB_COLUMNS)} FROM job_records WHERE absorbed IS NULL",
        "COMMENT ON VIEW jobs IS 'One row per finished job attempt. Unknown is NULL'",
        *(f"COMMENT ON COLUMN jobs.{name} IS {literal(column.meaning)}" for name, column in JOB_COLUMNS.items()),
        _SITES_VIEW,
        _SAMPLES_VIEW,
        *(files(__package__).joinpath(name).read_text(encoding="utf-8") for name in _VIEW_FILES),
        f"CREATE OR REPLACE VIEW live_jobs AS SELECT {', '.join(LIVE_COLUMNS)} FROM unfinished_jobs WHERE is_in_queue",
        "COMMENT ON VIEW live_jobs IS 'One row for each running or waiting job or array task, as it was last seen'",
        *(f"COMMENT ON COLUMN live_jobs.{name} IS {literal(column.meaning)}" for name, column in LIVE_COLUMNS.items()),
    )
)
_VIEWS_DIGEST = hashlib.sha256(_VIEWS.encode()).hexdigest()[:16]
_VIEW_NAMES = frozenset(re.findall(r"CREATE OR REPLACE VIEW (\w+)", _VIEWS))
# Anything else in the file is someone's own.
OUR_NAMES = _VIEW_NAMES.union(
    *(re.findall(r"CREATE TABLE (\w+)", migration.read_text(encoding="utf-8")) for migration in _MIGRATIONS)
)
# The names that each format brought. In a store of an earlier one, anything with such a name is someone's own too.
_NEW_NAMES = {
    2: ("job_readings", "origins", "job_sources", "unread_cells", "probe_samples", "doubtful_memory"),
    3: (
        *("rule_records", "rule_schedulers", "rule_nodes", "rule_partitions", "rule_qos", "rule_shares"),
        *("rule_limits", "rule_licences", "rule_reservations", "rule_outages", "rule_unmodelled"),
    ),
    4: (
        *("rates", "budgets", "power_figures", "energy_factors", "carbon_series", "carbon_steps", "rule_holders"),
        *("job_spans", "site_zones", "zone_days", "reservation_spans", "idle_reservations", "usage_spans"),
        *("usage_parts", "capacity_spans", "withheld_spans", "utilization_daily"),
    ),
    5: ("live_records", "unfinished_jobs", "live_jobs", "live_queues"),
    6: ("forecast_records", "forecasts"),
}


def stored_version(connection: duckdb.DuckDBPyConnection, store: Path) -> int:
    """Return the store's format, or 0 for an empty database. Raises if it is no store, or one of a later release."""
    tables = connection.sql("SELECT table_name FROM duckdb_tables() WHERE NOT temporary").fetchall()
    if not tables:
        return 0
    if ("store_info",) not in tables:
        raise HarvesterError(f"{store} is a DuckDB file but not a gridharvest store")
    version: int = first_value(connection, "SELECT max(format_version) FROM store_info")
    if version > FORMAT_VERSION:
        raise HarvesterError(
            f"{store} has format {version}, this release reads up to {FORMAT_VERSION}: upgrade gridharvest"
        )
    return version


def needs_migration(connection: duckdb.DuckDBPyConnection, store: Path) -> bool:
    """Return whether the store's tables or views differ from this release's."""
    return stored_version(connection, store) < FORMAT_VERSION or not _views_are_current(connection)


def migrate(connection: duckdb.DuckDBPyConnection, store: Path) -> bool:
    """Bring the tables and views up to date, and return whether anything had to be done."""
    if not needs_migration(connection, store):
        return False
    version = stored_version(connection, store)
    for later_version, names in _NEW_NAMES.items():
        if 0 < version < later_version:
            _rename_user_objects(connection, names)
    for migration in _MIGRATIONS[version:]:
        connection.execute(migration.read_text(encoding="utf-8"))
    if 0 < version < _FIRST_WITH_ENERGY_SHARES:
        # It needs NumPy, which a mere query should not wait for.
        from gridharvest.store.shared_energy import apportion_energy

        apportion_energy(connection)
    connection.execute("DELETE FROM store_info")
    connection.execute(f"INSERT INTO store_info VALUES ({FORMAT_VERSION}, '{_VIEWS_DIGEST}')")
    create_views(connection)
    return True


def _rename_user_objects(connection: duckdb.DuckDBPyConnection, names: tuple[str, ...]) -> None:
    """Add `_own` to the name of each of people's tables and views that has one of the `names`."""
    taken = connection.sql(f"""
        SELECT table_name, if(table_type = 'VIEW', 'VIEW', 'TABLE') FROM information_schema.tables
        WHERE table_catalog = current_database() AND table_schema = 'main' AND lower(table_name) IN {names}""")
    for name, kind in taken.fetchall():
        connection.execute(f"ALTER {kind} {identifier(name)} RENAME TO {identifier(f'{name}_own')}")


def create_views(connection: duckdb.DuckDBPyConnection) -> None:
    connection.execute(_VIEWS)


def _views_are_current(connection: duckdb.DuckDBPyConnection) -> bool:
    """Return whether the views are this release's. They hold no data, so they may change without a migration."""
    present = {name for (name,) in connection.sql("SELECT view_name FROM duckdb_views() WHERE NOT internal").fetchall()}
    digest = connection.sql("SELECT views_digest FROM store_info").fetchall()
    return present >= _VIEW_NAMES and digest == [(_VIEWS_DIGEST,)]
