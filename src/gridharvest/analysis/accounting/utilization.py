"""How much of each site was allocated, down, reserved and idle."""

from collections.abc import Iterable
from typing import Any

import duckdb

from gridharvest.analysis.accounting.amounts import Row
from gridharvest.analysis.accounting.site_clocks import SiteClocks, require_period_in_order
from gridharvest.analysis.accounting.usage import groupings
from gridharvest.analysis.jobs.selection import Selectable, require_store, selected
from gridharvest.common.errors import AnalysisError

HOURS = ("capacity_hours", "allocated_hours", "down_hours", "reserved_hours", "idle_hours")


def utilization(
    connection: duckdb.DuckDBPyConnection, selection: Selectable = None, *, by: str | Iterable[str] = (), **filters: Any
) -> list[Row]:
    """Return the `HOURS` and `utilization` of each `site` and `resource`, in all or `by` "day" or "month".

    Memory is in GiB-hours. They are sums of `utilization_daily` over the days that it judges and that lie wholly
    within the period, from `first_day` to `last_day`. A site of unknown size has no row. Raises `AnalysisError` if
    the selection is only a part of a site's load.
    """
    selection = selected(selection, filters)
    require_store(connection)
    require_period_in_order(selection)
    selection.require_names(connection)
    if selection.partial_by:
        raise AnalysisError(f"utilization is that of whole sites, and cannot be chosen by {selection.partial_by}")
    periods = [name for name in groupings(by) if name != "site"]
    if others := [name for name in periods if name not in ("day", "month")]:
        raise AnalysisError(f"utilization can be given by site, day and month, not by {others[0]}")
    clocks = SiteClocks(connection)
    since_s, until_s = map(clocks.seconds, selection.period)
    result = connection.execute(f"""
        SELECT {", ".join(["site", *periods, "resource"])}, {", ".join(f"sum({name}) AS {name}" for name in HOURS)},
            sum(allocated_hours) / nullif(sum(capacity_hours), 0) AS utilization,
            min(day) AS first_day, max(day) AS last_day
        FROM (SELECT *, date_trunc('month', day)::DATE AS month FROM utilization_daily)
        WHERE {selection.whole_sites.condition} AND allocated_hours IS NOT NULL
            AND (start_s >= {since_s}) IS NOT FALSE AND (end_s <= {until_s}) IS NOT FALSE
        GROUP BY ALL ORDER BY ALL""")
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]
