"""What a site's workload is like."""

from dataclasses import dataclass, replace
from typing import Any

import duckdb
import pandas as pd

from gridharvest.analysis.characterization import breakdowns
from gridharvest.analysis.characterization.breakdowns import WEEKDAYS
from gridharvest.analysis.characterization.distributions import INTERARRIVALS, LIMIT_USES, RUN_TIMES, WAITS, in_classes
from gridharvest.analysis.characterization.figures import Figures, as_figures, joint_figures, site_figures
from gridharvest.analysis.characterization.notes import notes_on
from gridharvest.analysis.characterization.tallies import Tallies, read_tallies
from gridharvest.analysis.jobs.selection import Selectable, Selection, selected
from gridharvest.analysis.jobs.synthetic import SYNTHETIC_NOTE, has_synthetic_jobs

_LISTED = 20
# Sites ran together if all of them were running for this part of their whole period.
_LEAST_OVERLAP = 0.8
_JOBS = {"jobs": "job_share"}


@dataclass(frozen=True)
class Characterization(Figures):
    """The figures and tables of all selected jobs. A table that the records cannot give is empty."""

    sites: list[str | None]
    together: bool | None
    """Whether the sites ran at the same time; None if some have no dates. Only then are sizes and rates added up."""
    partial_by: str | None
    """What picked these jobs out of the whole load, as in "user and queue"; None if nothing did."""
    by_site: pd.DataFrame
    """`site` and every single figure, for each site apart, by falling core time."""
    by_size: pd.DataFrame
    by_class: pd.DataFrame
    by_state: pd.DataFrame
    by_kind: pd.DataFrame
    by_period: pd.DataFrame
    by_period_and_class: pd.DataFrame
    by_hour: pd.DataFrame
    by_weekday: pd.DataFrame
    by_weekday_and_hour: pd.DataFrame
    by_day: pd.DataFrame
    by_wait: pd.DataFrame
    by_run_time: pd.DataFrame
    by_interarrival: pd.DataFrame
    by_application_runs: pd.DataFrame
    by_limit_use: pd.DataFrame
    downtime: pd.DataFrame
    top_users: pd.DataFrame
    top_applications: pd.DataFrame
    notes: list[str]

    def each_site(self) -> dict[str | None, Figures]:
        """Return the rows of `by_site`, under their sites' names."""
        names = [None if pd.isna(site) else site for site in self.by_site["site"]]
        return dict(zip(names, as_figures(self.by_site), strict=True))


def characterize(
    connection: duckdb.DuckDBPyConnection, selection: Selectable = Selection(), **filters: Any
) -> Characterization:
    """Describe the selected jobs, and each site's apart. Raises `AnalysisError` if no job is selected.

    `filters` are keywords of `Selection`, as in `characterize(connection, site="north", not_staff=True)`.
    """
    selection = selected(selection, filters)
    found = summarize(read_tallies(connection, selection))
    if has_synthetic_jobs(connection, selection):
        found.notes.insert(0, SYNTHETIC_NOTE)
    return found


def summarize(tallies: Tallies, by_site: pd.DataFrame | None = None) -> Characterization:
    """Turn tallies into figures and tables.

    To save work, pass the `by_site` of a characterization of which these sites were part.
    """
    if by_site is None:
        by_site = site_figures(tallies)
    by_site = by_site[by_site["site"].fillna("").isin(tallies.mix["site"].unique())].reset_index(drop=True)
    together = _ran_together(by_site)
    notes = notes_on(tallies, by_site, together)
    downtime = _downtime(tallies.downtime)
    if not together:
        tallies = tallies.without_times()
    (figures,) = as_figures(by_site if len(by_site) == 1 else joint_figures(tallies))
    if len(dated := by_site.dropna(subset="start")):
        figures = replace(figures, start=dated["start"].min().to_pydatetime(), end=dated["end"].max().to_pydatetime())
    mix = tallies.mix
    week = tallies.week
    applications = breakdowns.ranked(tallies.applications, "workload", mix)
    days = breakdowns.rates(tallies.days, ["day"])[["day", "jobs", "utilization"]]
    days = days.join(breakdowns.other_utilizations(tallies.days, "day"), on="day")
    return Characterization(
        **vars(figures),
        sites=[site or None for site in sorted(mix["site"].unique())],
        together=together,
        partial_by=tallies.selection.partial_by,
        by_site=by_site,
        by_size=breakdowns.by_size(mix),
        by_class=breakdowns.by_class(mix),
        by_state=breakdowns.by_state(mix),
        by_kind=breakdowns.shares(mix, "kind"),
        by_period=breakdowns.by_period(week),
        by_period_and_class=breakdowns.by_period_and_class(tallies.week_by_class, mix),
        by_hour=breakdowns.rates(week, ["hour"]),
        by_weekday=_with_day_names(breakdowns.rates(week, ["weekday"])),
        by_weekday_and_hour=_with_day_names(breakdowns.rates(week, ["weekday", "hour"])),
        by_day=days.assign(day=pd.to_datetime(days["day"], unit="D").dt.date),
        by_wait=in_classes(tallies.waits, WAITS, "wait", _JOBS),
        by_run_time=in_classes(tallies.run_times, RUN_TIMES, "run_time", _JOBS | {"core_hours": "core_time_share"}),
        by_interarrival=in_classes(tallies.interarrivals, INTERARRIVALS, "interarrival", _JOBS),
        by_application_runs=breakdowns.by_application_runs(applications),
        by_limit_use=in_classes(tallies.limit_use, LIMIT_USES, "limit_use", _JOBS),
        downtime=downtime,
        top_users=breakdowns.ranked(tallies.users, "user_name", mix).head(_LISTED),
        top_applications=applications.head(_LISTED),
        notes=notes,
    )


def _ran_together(by_site: pd.DataFrame) -> bool | None:
    if len(by_site) == 1:
        return True
    start = by_site["start"].dropna()
    end = by_site["end"].dropna()
    if len(start) > 1 and end.min() - start.max() < _LEAST_OVERLAP * (end.max() - start.min()):
        return False
    return True if len(start) == len(by_site) else None


def _downtime(spans: pd.DataFrame) -> pd.DataFrame:
    start = pd.to_datetime(spans["start"], unit="s", utc=True)
    end = pd.to_datetime(spans["end"], unit="s", utc=True)
    table = spans.assign(site=spans["site"].replace("", None), start=start, end=end)
    return table.assign(duration_s=spans["end"] - spans["start"]).reset_index(drop=True)


def _with_day_names(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(weekday=[WEEKDAYS[day] for day in table["weekday"]])
