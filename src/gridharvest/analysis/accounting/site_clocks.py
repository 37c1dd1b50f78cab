"""A period on each site's own clock."""

from datetime import datetime

import duckdb

from gridharvest.analysis.jobs.plain_values import on_the_clock_of
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.common.errors import AnalysisError
from gridharvest.common.quoting import literal


class SiteClocks:
    """The zone of each site. A bound that was given without a zone is a different instant at each."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.stated: dict[str | None, str] = dict(connection.execute("FROM site_zones").fetchall())

    def zone(self, site: str | None) -> str:
        return self.stated.get(site, "UTC")

    def seconds(self, bound: datetime | None) -> str:
        """Return SQL for the bound in Unix seconds at the row's `site`, or for NULL if there is none."""
        if bound is None:
            return "NULL::DOUBLE"
        elsewhere = on_the_clock_of(bound, "UTC")
        at_sites = {site: on_the_clock_of(bound, zone) for site, zone in self.stated.items()}
        cases = [
            f"WHEN site IS NOT DISTINCT FROM {literal(site)} THEN {seconds}"
            for site, seconds in at_sites.items()
            if seconds != elsewhere
        ]
        return f"(CASE {' '.join(cases)} ELSE {elsewhere} END)::DOUBLE" if cases else f"{elsewhere}::DOUBLE"


def require_period_in_order(selection: Selection) -> None:
    """Raise `AnalysisError` if the period ends before it begins."""
    since, until = selection.period
    if since and until and until < since:
        raise AnalysisError(f"until ({until:%Y-%m-%d %H:%M}) is before since ({since:%Y-%m-%d %H:%M})")
