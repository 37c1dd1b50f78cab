"""Write the jobs view as Parquet, in one folder per month."""

from pathlib import Path

import duckdb

from gridharvest.analysis.jobs.memory import little_memory
from gridharvest.analysis.jobs.selection import Selection

# DuckDB's default does not fit in little memory, and spilling takes four times as long.
_ROWS_AT_A_TIME = 60_000
# These follow from the configuration. An import would take an estimate for a measurement.
_WORKED_OUT = (
    *("energy_kwh", "energy_basis", "pue", "co2_kg"),
    *("cost", "cost_steps", "core_price", "gpu_price", "gb_price"),
)
_RFC_3339 = "'%Y-%m-%dT%H:%M:%SZ'"


def write_parquet(connection: duckdb.DuckDBPyConnection, selection: Selection, folder: Path) -> None:
    """Write every record, counted or not, with all that was reported, so that `import` gives the same rows back."""
    (sites,) = connection.execute(
        f"""SELECT to_json(list(facts)) FROM (
            SELECT * REPLACE (
                strftime(valid_from, {_RFC_3339}) AS valid_from, strftime(valid_to, {_RFC_3339}) AS valid_to
            )
            FROM sites WHERE EXISTS (FROM {selection.records} jobs WHERE jobs.site IS NOT DISTINCT FROM sites.site)
        ) facts"""
    ).fetchall()[0]
    with little_memory(connection), connection.cursor() as writer:
        writer.execute(f"""
            SET SESSION partitioned_write_flush_threshold = {_ROWS_AT_A_TIME};
            COPY (
                SELECT * EXCLUDE ({", ".join(_WORKED_OUT)}),
                    coalesce(strftime(coalesce(submitted_at, started_at, ended_at), '%Y-%m'), 'unknown') AS month
                FROM {selection.records}
            ) TO {duckdb.ConstantExpression(str(folder))} (
                FORMAT parquet, COMPRESSION zstd, PARTITION_BY (month),
                KV_METADATA {{gridharvest_sites: {duckdb.ConstantExpression(sites or "[]")}}}
            )""")
