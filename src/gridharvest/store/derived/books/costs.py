"""What each job costs at the configured rates."""

import duckdb

from gridharvest.store.derived.books.entries import RUN, matches, precedence, store_columns
from gridharvest.store.job_columns import as_in_view

COLUMNS = ("cost", "cost_steps", "core_price", "gpu_price", "gb_price")

_FIELDS = ("site", "queue", "qos", "account", "gpu_model")
_JOB_FIELDS = f"{as_in_view('site', 'queue', 'qos', 'gpu_model')}, group_name AS account"
_KIND = f"hash({', '.join(f'job.{name}' for name in _FIELDS)})"
# A suspended job gives up its cores, and holds everything else.
_HELD_S = "wall_s + if(end_s - start_s > wall_s, coalesce(try_cast(extra ->> 'suspended_s' AS DOUBLE), 0), 0)"
# How much of what each price is for a job used.
_AMOUNTS = {
    "per_core_hour": "cores * wall_s / 3600",
    "per_node_hour": "nodes * held_s / 3600",
    "per_gpu_hour": "coalesce(gpus, 0) * held_s / 3600",
    "per_gb_hour": f"requested_memory_bytes / {2**30} * held_s / 3600",
    "per_billing_hour": "billing * held_s / 3600",
    "per_kwh": "energy_kwh * coalesce(pue, 1)",
}


def fill_costs(connection: duckdb.DuckDBPyConnection, rows: str, table: str = "job_records") -> None:
    """Set the cost and prices of the rows of `table` that meet the condition `rows`.

    Each part of a run is charged at the rates of its time, and a part with no rates is free. The cost is NULL if no
    rate applies at all, if an amount that has a price is unknown, or if only other models of GPU have a price.
    """
    _find_prices(connection, rows, table)
    charges = " + ".join(f"if({price} > 0, {price} * {amount}, 0)" for price, amount in _AMOUNTS.items())
    found = f"""
        WITH runs AS (
            SELECT rowid AS stored_row, {_JOB_FIELDS}, {RUN}, {as_in_view("energy_kwh")}, pue, wall_s, cores, nodes,
                gpus, requested_memory_bytes, billing, {_HELD_S} AS held_s
            FROM {table} WHERE {rows}
        ), parts AS (
            SELECT *, greatest(start_s, from_s) AS part_start_s, least(end_s, to_s) AS part_end_s,
                from_s <= start_s AND end_s <= to_s AS is_whole,
                if(is_whole, 1, (part_end_s - part_start_s) / (end_s - start_s)) AS share,
                CASE WHEN held_s = 0 THEN 0 WHEN gpus > 0 AND lacks_gpu_price THEN NULL
                    ELSE share * ({charges}) END AS part_cost
            FROM runs job JOIN prices ON {_KIND} = prices.kind
            WHERE start_s < to_s AND (from_s < end_s OR from_s <= start_s)
        )
        SELECT stored_row, part_cost AS cost, NULL::JSON AS cost_steps, per_core_hour AS core_price,
            per_gpu_hour AS gpu_price, per_gb_hour AS gb_price
        FROM parts WHERE is_whole
        UNION ALL
        SELECT stored_row, sum(part_cost ORDER BY from_s),
            to_json(list([part_start_s, part_end_s, part_cost] ORDER BY from_s)),
            sum(share * per_core_hour), sum(share * per_gpu_hour), sum(share * per_gb_hour)
        FROM parts WHERE NOT is_whole AND NOT is_undated GROUP BY stored_row HAVING count(part_cost) = count(*)"""
    store_columns(connection, COLUMNS, rows, found, table)


def _find_prices(connection: duckdb.DuckDBPyConnection, rows: str, table: str) -> None:
    """Fill the temporary table `prices` with a row for each kind of job among `rows` and each period of its rates."""
    factor = "coalesce(arg_max(factor, precedence) FILTER (fits), 1)"
    prices = ", ".join(f"{factor} * arg_max(entries.{name}, precedence) FILTER (fits) AS {name}" for name in _AMOUNTS)
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE prices AS
        WITH entries AS (
            SELECT {_KIND} AS kind, entry.*, {precedence(_FIELDS, dated=True)} AS precedence,
                {matches(["gpu_model"])} IS TRUE AS fits,
                coalesce(epoch(valid_from), '-inf') AS since_s, coalesce(epoch(valid_to), 'inf') AS until_s
            FROM (SELECT DISTINCT {_JOB_FIELDS} FROM {table} WHERE {rows}) job
            JOIN rates entry ON {matches([name for name in _FIELDS if name != "gpu_model"])}
        ), periods AS (
            SELECT kind, bound AS from_s, lead(bound) OVER (PARTITION BY kind ORDER BY bound) AS to_s
            FROM (SELECT DISTINCT kind, unnest([since_s, until_s]) AS bound FROM entries)
        ), in_force AS (
            SELECT kind, from_s, to_s, {prices}, count(entries.per_gpu_hour) > 0 AS charges_for_gpus
            FROM periods JOIN entries USING (kind) WHERE since_s <= from_s AND to_s <= until_s
            GROUP BY kind, from_s, to_s
        )
        SELECT *, charges_for_gpus AND per_gpu_hour IS NULL AS lacks_gpu_price
        FROM in_force WHERE coalesce({", ".join(_AMOUNTS)}) IS NOT NULL""")
