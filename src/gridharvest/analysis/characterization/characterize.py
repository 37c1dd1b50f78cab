"""What a site's workload is like."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.characterization import breakdowns
from gridharvest.analysis.characterization.breakdowns import WEEKDAYS, quantile, quotient
from gridharvest.analysis.characterization.tallies import Tallies, read_tallies
from gridharvest.analysis.jobs.capacity import PEAK_BASIS
from gridharvest.analysis.jobs.selection import Selectable, Selection, selected
from gridharvest.analysis.jobs.synthetic import SYNTHETIC_NOTE, has_synthetic_jobs

_LISTED = 20
_WAIT_BINS = {"under 1 min": 0, "1-10 min": 60, "10-60 min": 600, "1-6 h": 3600, "6-24 h": 21600, "over 1 day": 86400.0}
_LIMIT_BINS = {f"{low}-{low + 10}%": low / 100 for low in range(0, 100, 10)}


@dataclass(frozen=True)
class Characterization:
    """Shares run from 0 to 1. A figure that the records cannot give is None, and such a table is empty."""

    sites: list[str | None]
    timezone: str | None
    """None for several zones; each job is then placed on its own site's clock."""
    start: datetime | None
    end: datetime | None
    jobs: int
    users: int | None
    core_hours: float | None
    cores: float | None
    capacity_basis: str | None
    utilization: float | None
    utilization_without_downtime: float | None
    downtime_s: float | None
    sequential_job_share: float | None
    sequential_core_time_share: float | None
    staff_job_share: float | None
    staff_share_of_sequential_jobs: float | None
    interactive_job_share: float | None
    weekday_jobs_per_day: float | None
    weekend_jobs_per_day: float | None
    peak_hour: int | None
    peak_jobs_per_hour: float | None
    applications: int | None
    repeated_application_share: float | None
    repeat_run_time_cv: float | None
    """The median coefficient of variation of an application's run times at one size."""
    top_tenth_users_core_time_share: float | None
    user_core_time_gini: float | None
    mean_wait_s: float | None
    median_wait_s: float | None
    p95_wait_s: float | None
    mean_slowdown: float | None
    median_slowdown: float | None
    median_limit_use: float | None
    """Run time as a share of the requested limit."""
    at_limit_job_share: float | None
    by_size: pd.DataFrame
    by_class: pd.DataFrame
    by_state: pd.DataFrame
    by_kind: pd.DataFrame
    by_period: pd.DataFrame
    by_hour: pd.DataFrame
    by_weekday: pd.DataFrame
    by_weekday_and_hour: pd.DataFrame
    by_day: pd.DataFrame
    by_wait: pd.DataFrame
    by_limit_use: pd.DataFrame
    downtime: pd.DataFrame
    top_users: pd.DataFrame
    top_applications: pd.DataFrame
    notes: list[str]


def characterize(
    connection: duckdb.DuckDBPyConnection,
    selection: Selectable = Selection(),
    **filters: Any,
) -> Characterization:
    """Describe the selected jobs; several sites are added up. Raises `AnalysisError` if no job is selected."""
    selection = selected(selection, filters)
    found = summarize(read_tallies(connection, selection))
    if has_synthetic_jobs(connection, selection):
        found.notes.insert(0, SYNTHETIC_NOTE)
    return found


def summarize(tallies: Tallies) -> Characterization:
    mix, week = tallies.mix, tallies.week
    users = breakdowns.ranked(tallies.users, "user_name", mix)
    applications = breakdowns.ranked(tallies.applications, "workload", mix)
    sized, sequential = mix[mix["size"].notna()], mix[mix["size"] == 1]
    figures = {
        "jobs": int(mix["jobs"].sum()),
        "users": len(users) or None,
        "core_hours": mix["core_s"].sum(min_count=1) / 3600,
        "sequential_job_share": quotient(sequential["jobs"].sum(), sized["jobs"].sum()),
        "sequential_core_time_share": quotient(sequential["core_s"].sum(), sized["core_s"].sum()),
        "staff_job_share": _job_mean(mix, mix["staff"]),
        "staff_share_of_sequential_jobs": _job_mean(sequential, sequential["staff"]),
        "interactive_job_share": _job_mean(mix, mix["interactive"]),
        "applications": len(applications) or None,
        "repeated_application_share": (applications["jobs"] > 1).mean(),
        "repeat_run_time_cv": breakdowns.run_time_variation(tallies.applications).median(),
        "top_tenth_users_core_time_share": users["core_time_share"][: -(-len(users) // 10)].sum(min_count=1),
        "user_core_time_gini": breakdowns.gini(users["core_hours"]),
        "mean_wait_s": quotient(mix["wait_s"].sum(), mix["waited"].sum()),
        "median_wait_s": quantile(tallies.waits, 0.5),
        "p95_wait_s": quantile(tallies.waits, 0.95),
        "mean_slowdown": _job_mean(tallies.slowdowns, tallies.slowdowns["value"]),
        "median_slowdown": quantile(tallies.slowdowns, 0.5),
        "median_limit_use": quantile(tallies.limit_use, 0.5),
        "at_limit_job_share": _job_mean(tallies.limit_use, tallies.limit_use["value"] >= 0.99),
        **_time_figures(tallies),
    }
    days, downtime = breakdowns.rates(tallies.days, ["day"]), tallies.downtime
    start, end = (pd.to_datetime(downtime[bound], unit="s", utc=True) for bound in ("start", "end"))
    return Characterization(
        sites=[site or None for site in sorted(set(mix["site"]))],
        **{name: _plain(value) for name, value in figures.items()},
        by_size=breakdowns.by_size(mix),
        by_class=breakdowns.by_class(mix),
        by_state=breakdowns.shares(mix, "state").sort_values("jobs", ascending=False, kind="stable", ignore_index=True),
        by_kind=breakdowns.shares(mix, "kind"),
        by_period=breakdowns.by_period(week),
        by_hour=breakdowns.rates(week, ["hour"]),
        by_weekday=_with_day_names(breakdowns.rates(week, ["weekday"])),
        by_weekday_and_hour=_with_day_names(breakdowns.rates(week, ["weekday", "hour"])),
        by_day=days.assign(day=pd.to_datetime(days["day"], unit="D").dt.date)[["day", "jobs", "utilization"]],
        by_wait=breakdowns.binned(tallies.waits, _WAIT_BINS, "wait"),
        by_limit_use=breakdowns.binned(tallies.limit_use, _LIMIT_BINS, "limit_use"),
        downtime=downtime.assign(
            site=downtime["site"].replace("", None),
            start=start,
            end=end,
            duration_s=downtime["end"] - downtime["start"],
        ).reset_index(drop=True),
        top_users=users.head(_LISTED),
        top_applications=applications.head(_LISTED),
        notes=_notes(tallies),
    )


def _time_figures(tallies: Tallies) -> dict[str, Any]:
    sites, week = tallies.sites, tallies.week
    busy, capacity = week["busy_s"].sum(), week["capacity_s"].sum()
    hourly = breakdowns.rates(week, ["hour"]).set_index("hour")["jobs_per_hour"].dropna()
    daily = breakdowns.rates(week.assign(weekend=week["weekday"] >= 5), ["weekend"])
    per_day = dict(zip(daily["weekend"], 24 * daily["jobs_per_hour"], strict=True))
    zones, bases = set(sites["timezone"].fillna("UTC")), set(sites["capacity_basis"].dropna())
    return {
        "timezone": zones.pop() if len(zones) == 1 else None,
        "start": datetime.fromtimestamp(sites["start"].min(), UTC) if len(sites) else None,
        "end": datetime.fromtimestamp(sites["end"].max(), UTC) if len(sites) else None,
        "cores": sites["cores"].sum(min_count=1),
        "capacity_basis": "; ".join(sorted(bases)) or None,
        "utilization": quotient(busy, capacity),
        "utilization_without_downtime": quotient(busy, capacity - sites["down_capacity_s"].sum()),
        "downtime_s": (tallies.downtime["end"] - tallies.downtime["start"]).sum() if capacity else None,
        "weekday_jobs_per_day": per_day.get(False),
        "weekend_jobs_per_day": per_day.get(True),
        "peak_hour": hourly.idxmax() if len(hourly) else None,
        "peak_jobs_per_hour": hourly.max(),
    }


def _job_mean(frame: pd.DataFrame, values: "pd.Series[Any]") -> Any:
    return quotient((frame["jobs"] * values).sum(), frame["jobs"][values.notna()].sum())


def _plain(value: Any) -> Any:
    return None if pd.isna(value) else value.item() if isinstance(value, np.generic) else value


def _with_day_names(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(weekday=[WEEKDAYS[day] for day in table["weekday"]])


def _notes(tallies: Tallies) -> list[str]:
    sites, mix = tallies.sites, tallies.mix
    lifetimes = int(mix.loc[mix["kind"].isin(["vm", "pilot"]), "jobs"].sum())
    notes = {
        "The records have no timestamps, so arrivals, utilization and downtime are unknown.": sites.empty,
        "Where a site states no time zone, hours are in UTC (assumed).": sites["timezone"].isna().any(),
        "Where a site states no size, it is the most cores seen in use at once (assumed), which overstates "
        "utilization. Give `cores` under `sites` in the configuration.": (sites["capacity_basis"] == PEAK_BASIS).any(),
        "The log seems to hold only jobs that ended after some date, so rates and utilization start at the "
        "first end.": sites["by_end"].any(),
        f"{lifetimes:,} of the records are virtual machines or pilots: their run time is a lifetime.": lifetimes,
    }
    return [note for note, applies in notes.items() if applies]
