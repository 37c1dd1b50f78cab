"""Add up the part of each piece of work that lies within a period."""

from collections.abc import Sequence
from typing import Any

import duckdb

from gridharvest.analysis.jobs.synthetic import IS_SYNTHETIC

Row = dict[str, Any]

AMOUNTS = {
    "jobs": "count(*) FILTER (is_job AND to_s IS NOT DISTINCT FROM end_s)",
    "core_hours": "sum(part * core_hours)",
    "gpu_hours": "sum(part * gpu_hours)",
    "billing_hours": "sum(part * billing_hours)",
    "energy_kwh": "sum(part * energy_kwh)",
    "co2_kg": "sum(part_co2_kg)",
    "cost": "sum(part_cost)",
    "cpu_hours": "sum(part * cpu_s) / 3600",
    "node_hours": "sum(part * wall_s * nodes) / 3600",
    "reserved_core_hours": "sum(if(is_job, 0, part * core_hours))",
    "facility_kwh": "sum(part * energy_kwh * pue)",
    "apportioned_kwh": "sum(if(energy_basis = 'apportioned', part, 0) * energy_kwh)",
    "estimated_kwh": "sum(if(energy_basis = 'estimated', part, 0) * energy_kwh)",
}
"""SQL for each figure of a row of usage. A job is among the `jobs` of the period in which it last ran."""

KNOWN_FOR = {
    "core_hours": "cores",
    "billing_hours": "billing",
    "energy_kwh": "energy_kwh",
    "co2_kg": "co2_kg",
    "cost": "cost",
}
"""The amounts that some jobs may lack, and the column that each needs."""

COVERAGE = {
    "run_s": "sum(part * wall_s)",
    **{f"{name}_known_s": f"sum(if({column} IS NULL, 0, part * wall_s))" for name, column in KNOWN_FOR.items()},
    "in_reservations": "count(reservation)",
    "synthetic": f"count(*) FILTER ({IS_SYNTHETIC})",
}
"""SQL for sums that say how far the amounts can be trusted."""

# Each step is a start, an end and the cost between them.
_COST = """if(cost_steps IS NULL OR part = 1, part * cost, list_sum([
    step[3] * greatest(least(step[2], to_s) - greatest(step[1], from_s), 0) / nullif(step[2] - step[1], 0)
    FOR step IN cost_steps::DOUBLE[][]]))"""


def add_up(
    connection: duckdb.DuckDBPyConnection, spans: str, keys: Sequence[str], figures: dict[str, str]
) -> list[Row]:
    """Return a row for each combination of the `keys`, with those `figures` of `AMOUNTS` and `COVERAGE`.

    `spans` is a query for rows of `usage_spans`, with the keys, and with `since_s` and `until_s`, between which each
    is to be counted. A NULL bound is open. Work with no times is counted only where both are.
    """
    parts = f"""
        SELECT *, greatest(start_s, since_s) AS from_s, least(end_s, until_s) AS to_s,
            if(end_s > start_s, (to_s - from_s) / (end_s - start_s), 1) AS part, {_COST} AS part_cost
        FROM ({spans})
        WHERE (since_s IS NULL OR end_s > since_s OR start_s = since_s) AND (until_s IS NULL OR start_s < until_s)
            AND (until_s > since_s) IS NOT FALSE"""
    columns = ", ".join([*(f'"{key}"' for key in keys), *figures.values()])
    rows = connection.execute(f"SELECT {columns} FROM ({_with_co2(connection, parts)}) GROUP BY ALL").fetchall()
    return [dict(zip([*keys, *figures], row, strict=True)) for row in rows]


def add_to(total: Row, row: Row, names: Sequence[str]) -> None:
    """Add the row's figures to the total. A figure stays None while it is known for no row."""
    for name in names:
        if row[name] is not None:
            total[name] = row[name] + (total[name] or 0)


def _with_co2(connection: duckdb.DuckDBPyConnection, parts: str) -> str:
    """Return a query for the parts with `part_co2_kg`. The part of a job that is cut takes its own hours' carbon."""
    evenly = f"SELECT *, part * co2_kg AS part_co2_kg FROM ({parts})"
    varying = "SELECT 1 FROM carbon_steps GROUP BY site HAVING count(DISTINCT nullif(kg_per_kwh, 0)) > 1"
    if not connection.execute(varying).fetchall():
        return evenly
    is_cut = "(part < 1 AND co2_kg IS NOT NULL)"
    return f"""
        {evenly} WHERE NOT {is_cut}
        UNION ALL
        SELECT cut.*, energy_kwh / (end_s - start_s) * (
            late.integral + late.kg_per_kwh * (cut.to_s - late.from_s)
            - early.integral - early.kg_per_kwh * (cut.from_s - early.from_s))
        FROM (FROM ({parts}) WHERE {is_cut}) cut
        ASOF LEFT JOIN carbon_steps early ON early.site = coalesce(cut.site, '') AND early.from_s <= cut.from_s
        ASOF LEFT JOIN carbon_steps late ON late.site = coalesce(cut.site, '') AND late.from_s <= cut.to_s"""
