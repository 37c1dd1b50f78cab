"""All the site figures.

They are gauges. A counter could only grow, but the store's totals fall when a job is corrected or removed, and leap
when old logs are imported.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from gridharvest.analysis.jobs.plain_values import as_instant, as_names
from gridharvest.analysis.jobs.selection import Names, Selectable, Selection, selected
from gridharvest.analysis.jobs.times import dated_jobs
from gridharvest.analysis.metrics.consumption import consumption_figures
from gridharvest.analysis.metrics.ended_jobs import ended_job_figures
from gridharvest.analysis.metrics.forecasts import forecast_figures
from gridharvest.analysis.metrics.hosts import host_figures
from gridharvest.analysis.metrics.labels import Labels, UserNames
from gridharvest.analysis.metrics.live_jobs import live_job_figures
from gridharvest.analysis.metrics.scope import WINDOWS, Scope, gauge
from gridharvest.common.access import store_of
from gridharvest.common.atomic_files import replacing
from gridharvest.common.errors import AnalysisError


@dataclass(frozen=True)
class Figures(Collector):
    """The result of `metrics`. A registry of `prometheus_client` takes it as a collector."""

    families: list[Metric]

    def collect(self) -> Iterator[Metric]:
        return iter(self.families)

    def text(self) -> str:
        """Return the figures in Prometheus's text format."""
        return generate_latest(self).decode()


def metrics(
    connection: duckdb.DuckDBPyConnection,
    selection: Selectable = Selection(),
    *,
    at: date | str | None = None,
    out: str | os.PathLike[str] | None = None,
    most_sites: int = 50,
    most_names: int = 20,
    users: bool = False,
    public_names: Names = None,
    **filters: Any,
) -> Figures:
    """Return each site's usage, queue, waits, failures and bad hosts as gauges, and write them to `out` if given.

    The windows end `at` that time, or now. The `most_sites` largest sites are named, and at each the `most_names`
    largest accounts, queues and hosts. Those named after a user are hidden, unless they are `public_names`.
    `users` hides nothing, and adds each user's usage.
    """
    selection = selected(selection, filters)
    if any(selection.period):
        raise AnalysisError("the figures have windows of their own: give --at for their end, not --since or --until")
    if min(most_sites, most_names) < 1:
        raise AnalysisError("most_sites and most_names are at least 1")
    # A daemon's new store has no jobs yet, which is no fault.
    if selection != Selection():
        selection.require_jobs(connection)
    end = datetime.now(UTC) if at is None else as_instant(at, "at")
    public = () if public_names is None else as_names(public_names, "public_names")
    sites = _sites(connection, selection, end)
    hidden = UserNames([]) if users else UserNames.of(connection, public)
    labels = Labels(list(sites["site"][:most_sites]), most_names, hidden)
    scope = Scope(connection, selection, end, labels)

    named = sites[:most_sites].assign(site=labels.of_sites(sites["site"])).drop_duplicates("site")
    families: list[Metric] = [
        GaugeMetricFamily("gridharvest_figures_timestamp_seconds", "When the windows end", end.timestamp()),
        gauge("site_last_job_timestamp_seconds", "When the newest stored job ended", named, ["site"], "last_end_s"),
    ]
    if len(sites):
        families += ended_job_figures(scope)
        families += live_job_figures(scope)
        families += consumption_figures(scope, "account")
        families += consumption_figures(scope, "user") if users else []
        families += host_figures(scope)
        families += forecast_figures(scope)
    figures = Figures([family for family in families if family.samples])
    if out is not None:
        with replacing(Path(out), store_of(connection) if users else None) as draft:
            draft.write_text(figures.text(), encoding="utf-8", newline="\n")
    return figures


def _sites(connection: duckdb.DuckDBPyConnection, selection: Selection, at: datetime) -> pd.DataFrame:
    """Return each `site` and its `last_end_s`, those with most jobs in the longest window first."""
    return connection.execute(
        f"""SELECT coalesce(site, '') AS site, max(end_s) FILTER (end_s < $at) AS last_end_s
        FROM (
            SELECT site, end_s FROM {dated_jobs(selection)}
            UNION ALL SELECT site, NULL FROM live_queues WHERE {selection.whole_sites.condition}
        ) GROUP BY 1
        ORDER BY count(*) FILTER (end_s BETWEEN $since AND $at) DESC, last_end_s DESC, 1""",
        {"since": (at - max(WINDOWS.values())).timestamp(), "at": at.timestamp()},
    ).df()
