"""What every group of figures is given, and how it makes a metric."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import duckdb
import pandas as pd
from prometheus_client.core import GaugeMetricFamily

from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.jobs.times import dated_jobs
from gridharvest.analysis.metrics.labels import Labels

WINDOWS = {"1h": timedelta(hours=1), "1d": timedelta(days=1), "7d": timedelta(days=7), "30d": timedelta(days=30)}


@dataclass(frozen=True)
class Scope:
    """The jobs to look at, the instant `at` which the windows end, and the labels to use."""

    connection: duckdb.DuckDBPyConnection
    selection: Selection
    at: datetime
    labels: Labels

    def start_of(self, window: str) -> datetime:
        return self.at - WINDOWS[window]

    def ended_in(self, window: str) -> str:
        """Return a subquery of the selected jobs that ended in the `window`."""
        return f"""(FROM {dated_jobs(self.selection)}
            WHERE end_s >= {self.start_of(window).timestamp()} AND end_s < {self.at.timestamp()})"""


def gauge(name: str, meaning: str, rows: pd.DataFrame, labels: Sequence[str], value: str) -> GaugeMetricFamily:
    """Return a gauge of the sums of the column `value` by the columns `labels`. What is unknown has no series."""
    family = GaugeMetricFamily(f"gridharvest_{name}", meaning, labels=labels)
    sums = rows.dropna(subset=value).groupby(list(labels), as_index=False)[[value]].sum()
    for *names, amount in sums.itertuples(index=False):
        family.add_metric(names, amount)
    return family
