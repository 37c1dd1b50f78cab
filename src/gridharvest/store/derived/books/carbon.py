"""The PUE and carbon intensity in force at each site, and the CO2 that they give each job."""

import duckdb

from gridharvest.store.derived.books.entries import END_OF_TIME_S, RUN, matches, precedence, store_columns
from gridharvest.store.job_columns import as_in_view

COLUMNS = ("pue", "co2_kg")

_ADD_STEPS = f"""
    INSERT INTO carbon_steps
    WITH factors AS (
        SELECT entry.*, {precedence(["site"], dated=True)} AS precedence,
            greatest(epoch(valid_from), 0) AS from_s, least(epoch(valid_to), {END_OF_TIME_S}) AS to_s
        FROM energy_factors entry JOIN (SELECT $site::VARCHAR AS site) job ON {matches(["site"])}
    ), entries AS (
        SELECT precedence, from_s, to_s, pue, co2_g_per_kwh FROM factors
        UNION ALL
        SELECT precedence, greatest(factors.from_s, point.from_s), least(factors.to_s, point.to_s), NULL,
            point.co2_g_per_kwh
        FROM factors JOIN carbon_series point USING (place)
    ), spans AS (
        SELECT bound AS from_s, lead(bound) OVER (ORDER BY bound) AS to_s
        FROM (SELECT unnest([from_s, to_s]) AS bound FROM entries UNION SELECT unnest([0, {END_OF_TIME_S}]))
        QUALIFY to_s IS NOT NULL
    ), steps AS (
        SELECT spans.from_s, spans.to_s, arg_max(pue, precedence) AS pue,
            arg_max(co2_g_per_kwh, precedence) AS co2_g_per_kwh
        FROM spans LEFT JOIN entries ON entries.from_s <= spans.from_s AND spans.from_s < entries.to_s GROUP BY ALL
    )
    SELECT $site, *, coalesce(coalesce(pue, 1) * co2_g_per_kwh / 1000, 0) AS kg_per_kwh,
        coalesce(sum(kg_per_kwh * (to_s - from_s)) OVER earlier, 0),
        coalesce(sum(coalesce(pue, 1) * (to_s - from_s)) OVER earlier, 0),
        coalesce(sum(to_s - from_s) FILTER (co2_g_per_kwh IS NULL) OVER earlier, 0)
    FROM steps WINDOW earlier AS (ORDER BY from_s ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
    ORDER BY from_s"""


def fill_carbon(connection: duckdb.DuckDBPyConnection, rows: str) -> None:
    """Set `pue` and `co2_kg` of the rows that meet the condition `rows`, and add their sites to `carbon_steps`.

    A job's draw is taken to be even. It has no CO2 unless the intensity is known for all of its run.
    """
    new_sites = f"SELECT coalesce(site, '') FROM job_records WHERE {rows} EXCEPT SELECT site FROM carbon_steps"
    for (site,) in connection.sql(new_sites).fetchall():
        connection.execute(_ADD_STEPS, {"site": site})
    found = f"""
        WITH runs AS (
            SELECT rowid AS stored_row, coalesce(site, '') AS place, {as_in_view("energy_kwh")}, {RUN},
                greatest(start_s, end_s - 0.001) AS last_s
            FROM job_records WHERE {rows}
        ), bounded AS (
            SELECT runs.*, opening, closing, end_s <= opening.to_s AS is_steady FROM runs
            ASOF JOIN carbon_steps opening ON opening.site = place AND opening.from_s <= start_s
            ASOF JOIN carbon_steps closing ON closing.site = place AND closing.from_s <= last_s
        )
        SELECT stored_row,
            CASE WHEN is_steady THEN opening.pue WHEN coalesce(opening.pue, closing.pue) IS NOT NULL
                THEN round({_mean("pue_integral", "coalesce({}.pue, 1)")}, 6) END AS pue,
            CASE WHEN closing.co2_g_per_kwh IS NOT NULL AND opening.unknown_s = closing.unknown_s
                THEN energy_kwh * if(is_steady, opening.kg_per_kwh, {_mean("integral", "{}.kg_per_kwh")}) END AS co2_kg
        FROM bounded WHERE is_steady OR NOT is_undated"""
    store_columns(connection, COLUMNS, rows, found)


def _mean(integral: str, value: str) -> str:
    """Return SQL for the mean over a run of a `value`, in which {} stands for the step, from its column `integral`."""
    return f"""(
        closing.{integral} - opening.{integral}
        + {value.format("closing")} * (end_s - closing.from_s) - {value.format("opening")} * (start_s - opening.from_s)
    ) / (end_s - start_s)"""
