"""What the sections share."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import cached_property

import duckdb
import pandas as pd

from gridharvest.analysis.accounting.amounts import AMOUNTS
from gridharvest.analysis.accounting.usage import Usage, usage
from gridharvest.analysis.characterization.characterize import Characterization, summarize
from gridharvest.analysis.characterization.tallies import NO_SITE, Tallies
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.performance.findings.black_holes import black_holes
from gridharvest.analysis.performance.findings.not_judged import not_judged
from gridharvest.analysis.performance.findings.slow_nodes import judge_hosts, slow_nodes
from gridharvest.analysis.performance.findings.speed_changes import speed_changes
from gridharvest.analysis.performance.findings.summary import Findings
from gridharvest.analysis.performance.findings.two_speeds import two_speed_models
from gridharvest.analysis.performance.model.fit import JobFit, fit_jobs
from gridharvest.analysis.presenting.readable import counted, listed, period, short

UNNAMED_SITE = "Unnamed site"
LONGEST_SITE = 60
BOOKS_BY = ("site", "gpu_model", "month")
_MOST_JOBS_FOR_CHANGES = 2_500_000
_MOST_MONTHS_BY_DAY = 3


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
    booking: Future[Usage]

    @property
    def tallies(self) -> Tallies:
        return self.tallying.result()

    @property
    def books(self) -> Usage:
        """The usage by `BOOKS_BY`. It counts the time that ran in the period, whenever its jobs were submitted."""
        return self.booking.result()

    @cached_property
    def periods(self) -> pd.DataFrame:
        """The amounts of each "month", or of each "day" if those are few. Empty if the sites may not be added up."""
        rows = self.books.table
        step = "day" if rows["month"].nunique() <= _MOST_MONTHS_BY_DAY else "month"
        if step == "day":
            rows = usage(self.connection, self.selection, by=("site", "day")).table
        rows = rows[~rows["site"].fillna(NO_SITE).isin(self.undated_sites) & self.adds_up]
        sums = rows.groupby(pd.to_datetime(rows[step]))[list(AMOUNTS)].sum(min_count=1)
        return sums.asfreq("D" if step == "day" else "MS").rename_axis(step)

    @cached_property
    def accounts(self) -> pd.DataFrame:
        """The usage of each account, and of each site's apart if they may not be added up."""
        by = ["account"] if self.adds_up else ["site", "account"]
        table = usage(self.connection, self.selection, by=by).table.fillna({"site": UNNAMED_SITE})
        if table["parent"].isna().all():
            table = table.sort_values(["cost", "billing_hours", "core_hours"], ascending=False, kind="stable")
        if not self.pseudonymize:
            return table
        # An account is often named after a person.
        by_use = table.sort_values(["core_hours", "jobs"], ascending=False)["account"].dropna().unique()
        aliases = {name: f"account-{number}" for number, name in enumerate(by_use, 1)}
        table = table.assign(account=table["account"].map(aliases), parent=table["parent"].map(aliases))
        return table.sort_values("core_hours", ascending=False)

    @cached_property
    def usage(self) -> Characterization:
        return summarize(self.tallies)

    @cached_property
    def sites(self) -> list[str]:
        """The sites by falling core time, with `NO_SITE` for the jobs that have none."""
        return list(self.usage.by_site["site"].fillna(NO_SITE))

    @property
    def undated_sites(self) -> list[str]:
        """The sites whose times count from an unknown day."""
        timelines = self.tallies.sites
        return list(timelines.loc[timelines["has_dates"] == 0, "site"])

    @property
    def adds_up(self) -> bool:
        """Whether the sites may be shown as one: they ran together, or none has a date that says otherwise."""
        return bool(self.usage.together) or self.usage.start is None

    @cached_property
    def fit(self) -> JobFit:
        return fit_jobs(self.connection, self.selection)

    @cached_property
    def hosts(self) -> pd.DataFrame:
        """Each host's speed among its like."""
        return judge_hosts(self.fit)

    @property
    def step_for_changes(self) -> int:
        """Changes of speed are sought in one job of this many."""
        return max(math.ceil(len(self.fit.sample) / _MOST_JOBS_FOR_CHANGES), 1)

    @cached_property
    def node_findings(self) -> Findings:
        fit = self.fit
        jobs = {name: values[:: self.step_for_changes] for name, values in fit.sample.jobs.items()}
        thinned = replace(fit, sample=replace(fit.sample, jobs=jobs))
        return Findings(
            slow_nodes(fit, self.hosts),
            speed_changes(thinned),
            black_holes(self.connection, self.selection),
            two_speed_models(fit),
            not_judged(self.connection, self.selection, thinned, self.hosts),
        )

    def basis(self, jobs: str = "", **named: Iterable[object]) -> str:
        """Say the sites, period and number of the jobs that have one of the given values in each `named` column.

        `jobs` replaces the number, for a finding that rests on only some of them. Values are those of the store.
        """
        conditions = ["true"]
        values = []
        for column, given in named.items():
            names = [None if pd.isna(name) else name for name in pd.Series(list(given)).unique()]
            conditions.append(f"({column} IN ({', '.join('?' * len(names))}) OR {column} IS NULL AND {None in names})")
            values += names
        sites = self.connection.execute(
            f"""SELECT coalesce(site, '{UNNAMED_SITE}') AS site, count(*) AS jobs,
                min(coalesce(submitted_at, started_at, ended_at)) AS first,
                max(coalesce(ended_at, started_at, submitted_at)) AS last
            FROM {self.selection.jobs} WHERE {" AND ".join(conditions)} GROUP BY 1 ORDER BY jobs DESC, site""",
            values,
        ).df()
        where = listed([short(site, LONGEST_SITE) for site in sites["site"]])
        dated = sites[~sites["site"].isin([site or UNNAMED_SITE for site in self.undated_sites])]
        when = period(dated["first"].min(), dated["last"].max())
        return f"{where}, {when}, {jobs or counted(int(sites['jobs'].sum()), 'job')}."

    def knows(self, column: str) -> bool:
        """Tell whether any selected job has a value in the column."""
        return self.selection.any(self.connection, f"{column} IS NOT NULL")
