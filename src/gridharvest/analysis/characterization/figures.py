"""The single figures of a characterization, for all sites in one pass or for several as one."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from gridharvest.analysis.characterization.breakdowns import by_name, other_utilizations, quotient, rates
from gridharvest.analysis.characterization.distributions import quantiles
from gridharvest.analysis.characterization.periods import DAY_S
from gridharvest.analysis.characterization.tallies import Tallies
from gridharvest.analysis.presenting.documents import as_records

# A weekly pattern needs every day of the week twice, and more than a handful of jobs.
FEWEST_DAYS = 14
FEWEST_ARRIVALS = 100
_FEWEST_RUNS = 5
_COUNTS = [
    "jobs",
    "users",
    "applications",
    "peak_hour",
    "judged_jobs",
    "sized_jobs",
    "size_assumed_jobs",
    "timed_jobs",
    "waited_jobs",
    "limited_jobs",
    "labelled_jobs",
]


@dataclass(frozen=True)
class Figures:
    """Shares run from 0 to 1, and are of the jobs for which the fact is known. What the records cannot give is None."""

    timezone: str | None
    """None for several zones; each job is then placed on its own site's clock."""
    timezone_assumed: bool | None
    start: datetime | None
    end: datetime | None
    observed_days: float | None
    """The days on which jobs could arrive; of several sites, the fewest."""
    jobs: int
    judged_jobs: int
    """Those whose outcome is known. The next five count those with a size, run time, wait, limit and workload."""
    sized_jobs: int
    timed_jobs: int
    waited_jobs: int
    limited_jobs: int
    labelled_jobs: int
    size_assumed_jobs: int
    """Those that their import took to use one core. They count in core time, and not as jobs of that size."""
    users: int | None
    core_hours: float | None
    cores: float | None
    capacity_basis: str | None
    utilization: float | None
    """The part of the cores that the selected jobs used."""
    whole_load_utilization: float | None
    """The part that all jobs used, whoever ran them."""
    utilization_without_downtime: float | None
    downtime_s: float | None
    gpus: float | None
    gpus_assumed: bool | None
    """Whether `gpus` is the most seen in use at once, since neither rules nor an inventory list them."""
    utilization_of_gpus: float | None
    """The part of the GPUs that the selected jobs held, however busy they kept them."""
    utilization_of_memory: float | None
    failure_rate: float | None
    failed_core_time_share: float | None
    sequential_job_share: float | None
    sequential_core_time_share: float | None
    staff_job_share: float | None
    staff_share_of_sequential_jobs: float | None
    interactive_job_share: float | None
    weekday_jobs_per_day: float | None
    """This and the next three are None unless there are enough days and jobs for a weekly pattern."""
    weekend_jobs_per_day: float | None
    peak_hour: int | None
    peak_jobs_per_hour: float | None
    mean_interarrival_s: float | None
    median_interarrival_s: float | None
    p95_interarrival_s: float | None
    interarrival_cv: float | None
    """The coefficient of variation: 1 for arrivals at random, and more for bursts."""
    mean_wall_s: float | None
    median_wall_s: float | None
    p95_wall_s: float | None
    applications: int | None
    repeated_application_share: float | None
    median_runs_per_application: float | None
    repeat_run_time_cv: float | None
    """The median coefficient of variation of an application's run times at one size."""
    top_tenth_users_core_time_share: float | None
    user_core_time_gini: float | None
    mean_wait_s: float | None
    median_wait_s: float | None
    p95_wait_s: float | None
    median_queued_s: float | None
    """This and the next are waits from eligibility; those before are from submission."""
    p95_queued_s: float | None
    mean_slowdown: float | None
    median_slowdown: float | None
    median_limit_use: float | None
    """Run time as a share of the requested limit."""
    at_limit_job_share: float | None

    @property
    def has_weekly_pattern(self) -> bool:
        return self.weekday_jobs_per_day is not None


def site_figures(tallies: Tallies) -> pd.DataFrame:
    """Return a row for each `site`, by falling core time, with a column for each of the `Figures`."""
    sites = pd.Index(sorted(tallies.mix["site"].unique()), dtype="str")
    table = _figures(tallies.changed(lambda frame: frame.assign(place=_places(frame["site"], sites))))
    table.insert(0, "site", sites.where(sites != ""))
    return table.sort_values(["core_hours", "jobs"], ascending=False, ignore_index=True, kind="stable")


def joint_figures(tallies: Tallies) -> pd.DataFrame:
    """Return one row of `Figures` for all sites as one. Sizes and rates are added whether or not they ran together."""
    return _figures(tallies.changed(lambda frame: frame.assign(place=0)))


def as_figures(table: pd.DataFrame) -> list[Figures]:
    """Return the rows of `site_figures` or `joint_figures` as objects with plain Python values."""
    rows = as_records(table[[field.name for field in fields(Figures)]])
    return [Figures(**{name: _plain(value) for name, value in row.items()}) for row in rows]


def _plain(value: Any) -> Any:
    return value.to_pydatetime() if isinstance(value, pd.Timestamp) else value


def _places(column: "pd.Series[str]", sites: "pd.Index[str]") -> Any:
    codes, names = pd.factorize(column)
    return sites.get_indexer(names)[codes]


def _figures(tallies: Tallies) -> pd.DataFrame:
    """Return a row of figures for each `place`: a number from 0, which every frame of the tallies must have."""
    parts = [_of_the_mix, _of_distributions, _of_users, _of_applications, _of_capacity, _of_the_week]
    table = pd.concat([part(tallies) for part in parts], axis="columns").sort_index()
    table = table.fillna({"limited_jobs": 0, "labelled_jobs": 0}).astype(dict.fromkeys(_COUNTS, "Int64"))
    return table[[field.name for field in fields(Figures)]]


def _of_the_mix(tallies: Tallies) -> pd.DataFrame:
    mix = tallies.mix
    sized = mix["size"].notna()
    sequential = mix["size"] == 1

    def total(column: str, where: Any = True) -> Any:
        return (mix[column] * where).groupby(mix["place"]).sum()

    def share_with(role: str, among: Any = True) -> Any:
        """Return the share of jobs in a role, if every site knows it: one site's staff says nothing of another's."""
        known = mix[role].notna()
        everywhere = known.groupby([mix["place"], mix["site"]]).any().groupby("place").all()
        return quotient(total("jobs", (mix[role] == 1) & among), total("jobs", known & among)).where(everywhere)

    return pd.DataFrame(
        {
            "jobs": total("jobs"),
            "judged_jobs": total("judged"),
            "sized_jobs": total("jobs", sized),
            "size_assumed_jobs": total("jobs", mix["size_assumed"]),
            "timed_jobs": total("timed"),
            "waited_jobs": total("waited"),
            "core_hours": mix.groupby("place")["core_s"].sum(min_count=1) / 3600,
            "failure_rate": quotient(total("failed"), total("judged")),
            "failed_core_time_share": quotient(total("core_s", mix["failed"] > 0), total("core_s", mix["judged"] > 0)),
            "sequential_job_share": quotient(total("jobs", sequential), total("jobs", sized)),
            "sequential_core_time_share": quotient(total("core_s", sequential), total("core_s", sized)),
            "staff_job_share": share_with("staff"),
            "staff_share_of_sequential_jobs": share_with("staff", sequential),
            "interactive_job_share": share_with("interactive"),
            "mean_wall_s": quotient(total("wall_s"), total("timed")),
            "mean_wait_s": quotient(total("wait_s"), total("waited")),
        }
    )


def _of_distributions(tallies: Tallies) -> pd.DataFrame:
    gaps = tallies.interarrivals.groupby("place")[["jobs", "total", "squares"]].sum()
    means = {
        "mean_interarrival_s": quotient(gaps["total"], gaps["jobs"]),
        "interarrival_cv": _variation(gaps["jobs"], gaps["total"], gaps["squares"]),
        "mean_slowdown": _job_mean(tallies.slowdowns, tallies.slowdowns["value"]),
        "at_limit_job_share": _job_mean(tallies.limit_use, tallies.limit_use["value"] >= 0.99),
        "limited_jobs": tallies.limit_use.groupby("place")["jobs"].sum(),
    }
    points = [
        quantiles(tallies.waits, {"median_wait_s": 0.5, "p95_wait_s": 0.95}),
        quantiles(tallies.queued, {"median_queued_s": 0.5, "p95_queued_s": 0.95}),
        quantiles(tallies.run_times, {"median_wall_s": 0.5, "p95_wall_s": 0.95}),
        quantiles(tallies.interarrivals, {"median_interarrival_s": 0.5, "p95_interarrival_s": 0.95}),
        quantiles(tallies.slowdowns, {"median_slowdown": 0.5}),
        quantiles(tallies.limit_use, {"median_limit_use": 0.5}),
    ]
    return pd.concat([pd.DataFrame(means), *points], axis="columns")


def _of_users(tallies: Tallies) -> pd.DataFrame:
    users = by_name(tallies.users, "user_name", ["place"]).sort_values("core_s", ascending=False)
    core_s = users["core_s"]
    places = users["place"]
    each = core_s.groupby(places)
    rank = each.cumcount()
    timed = each.transform("count")
    busiest = core_s.where(rank < np.ceil(each.transform("size") / 10)).groupby(places).sum(min_count=1)
    # The Gini coefficient is 0 if all are equal, and near 1 if one has everything.
    spread = (core_s * (timed - 1 - 2 * rank)).groupby(places).sum()
    return pd.DataFrame(
        {
            "users": each.size(),
            "top_tenth_users_core_time_share": quotient(busiest, tallies.mix.groupby("place")["core_s"].sum()),
            "user_core_time_gini": quotient(spread, each.count() * each.sum()),
        }
    )


def _of_applications(tallies: Tallies) -> pd.DataFrame:
    alike = tallies.applications
    runs = by_name(tallies.applications, "workload", ["place"])
    each = runs.groupby("place")["jobs"]
    variation = _variation(alike["timed"], alike["wall_s"], alike["wall_squares"])
    return pd.DataFrame(
        {
            "applications": each.size(),
            "labelled_jobs": each.sum(),
            "median_runs_per_application": each.median(),
            "repeated_application_share": (runs["jobs"] > 1).groupby(runs["place"]).mean(),
            "repeat_run_time_cv": variation.groupby(alike["place"]).median(),
        }
    )


def _of_capacity(tallies: Tallies) -> pd.DataFrame:
    """Return the period, size and utilization. A site of unknown size leaves the last two unknown for its place."""
    sites = tallies.sites.assign(zone=tallies.sites["timezone"].fillna("UTC"))
    each = sites.groupby("place")
    dated = sites[sites["has_dates"] == 1].groupby("place")
    sums = each[["cores", "gpus", "all_busy_s", "down_capacity_s"]].sum(skipna=False)
    days = tallies.days.groupby("place")[["busy_s", "capacity_s"]].sum(skipna=False)
    downtime_s = (tallies.downtime["end"] - tallies.downtime["start"]).groupby(tallies.downtime["place"]).sum()
    bases = sites.dropna(subset="capacity_basis").groupby("place")["capacity_basis"]
    return pd.DataFrame(
        {
            "timezone": each["zone"].first().where(each["zone"].nunique() == 1),
            "timezone_assumed": each["timezone"].count() < each.size(),
            "start": pd.to_datetime(dated["start"].min(), unit="s", utc=True).dt.round("us"),
            "end": pd.to_datetime(dated["end"].max(), unit="s", utc=True).dt.round("us"),
            "observed_days": tallies.days.groupby(["place", "site"])["active_s"].sum().groupby("place").min() / DAY_S,
            "cores": sums["cores"],
            "gpus": sums["gpus"].where(sums["gpus"] > 0),
            "gpus_assumed": each["gpus_assumed"].any().astype("boolean").where(sums["gpus"] > 0),
            "capacity_basis": bases.agg(lambda each_basis: "; ".join(sorted(set(each_basis)))),
            "utilization": quotient(days["busy_s"], days["capacity_s"]),
            "whole_load_utilization": quotient(sums["all_busy_s"], days["capacity_s"]),
            "utilization_without_downtime": quotient(days["busy_s"], days["capacity_s"] - sums["down_capacity_s"]),
            # Hours in which one of several sites stood still are no downtime of the whole.
            "downtime_s": downtime_s.reindex(days.index, fill_value=0).where(
                (days["capacity_s"] > 0) & (each.size() == 1)
            ),
        }
    ).join(other_utilizations(tallies.days, "place"))


def _of_the_week(tallies: Tallies) -> pd.DataFrame:
    week = tallies.week
    seen = week.groupby(["place", "site"])[["active_s", "jobs"]].sum().groupby("place")
    # A log of two weeks starts some time after the first midnight, and ends before the last.
    enough = (seen["active_s"].min() > (FEWEST_DAYS - 1) * DAY_S) & (seen["jobs"].sum() >= FEWEST_ARRIVALS)
    week = week[week["place"].isin(enough.index[enough])]
    daily = rates(week.assign(weekend=week["weekday"] >= 5), ["place", "weekend"]).set_index("place")
    hourly = rates(week, ["place", "hour"]).sort_values("jobs_per_hour", ascending=False, kind="stable")
    peak = hourly.drop_duplicates("place").set_index("place")
    return pd.DataFrame(
        {
            "weekday_jobs_per_day": 24 * daily.loc[~daily["weekend"], "jobs_per_hour"],
            "weekend_jobs_per_day": 24 * daily.loc[daily["weekend"], "jobs_per_hour"],
            "peak_hour": peak["hour"],
            "peak_jobs_per_hour": peak["jobs_per_hour"],
        }
    )


def _job_mean(histogram: pd.DataFrame, values: "pd.Series[Any]") -> Any:
    places = histogram["place"]
    return quotient((histogram["jobs"] * values).groupby(places).sum(), histogram["jobs"].groupby(places).sum())


def _variation(count: "pd.Series[Any]", total: "pd.Series[float]", squares: "pd.Series[float]") -> Any:
    """Return the coefficient of variation, or NaN where the values are too few."""
    mean = total / count.where(count >= _FEWEST_RUNS)
    return quotient(((squares - count * mean**2).clip(lower=0) / (count - 1)) ** 0.5, mean)
