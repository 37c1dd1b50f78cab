"""What the sections share."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property

import duckdb
import pandas as pd

from gridharvest.analysis.characterization.characterize import Characterization, summarize
from gridharvest.analysis.characterization.tallies import Tallies
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.performance.model.fit import JobFit, fit_jobs
from gridharvest.analysis.performance.speeds import Speeds, perf

UNNAMED_SITE = "Unnamed site"


@dataclass
class Subject:
    """The selected jobs, with the analyses that several sections need. Each is made once, when first asked for."""

    connection: duckdb.DuckDBPyConnection
    selection: Selection
    disguised: Callable[[pd.DataFrame], pd.DataFrame]
    """Every frame that may name a person goes through this before it is shown."""
    pseudonymize: bool
    validate: bool | None
    tallying: Future[Tallies]

    @property
    def tallies(self) -> Tallies:
        return self.tallying.result()

    @cached_property
    def usage(self) -> Characterization:
        return summarize(self.tallies)

    @cached_property
    def sites(self) -> list[str]:
        """By falling core time; the tallies' name for no site is among them."""
        sums = self.tallies.mix.groupby("site")[["core_s", "jobs"]].sum()
        return list(sums.sort_values(["core_s", "jobs"], ascending=False).index)

    @cached_property
    def fit(self) -> JobFit:
        return fit_jobs(self.connection, self.selection)

    @cached_property
    def model_speeds(self) -> Speeds:
        return perf(self.connection, self.selection, "cpu_model", fit=self.fit)

    @cached_property
    def site_speeds(self) -> Speeds:
        return perf(self.connection, self.selection, "site", fit=self.fit)

    def knows(self, column: str) -> bool:
        return self.selection.any(self.connection, f"{column} IS NOT NULL")
