"""How the characterization's tables are titled and spelled, in the terminal and in the report."""

from gridharvest.analysis.characterization.breakdowns import DAY_HOURS
from gridharvest.analysis.characterization.characterize import Characterization
from gridharvest.analysis.presenting.readable import Columns, day, duration, number, percent, text

_JOBS: Columns = {"jobs": ("Jobs", number), "job_share": ("Of jobs", percent)}
_USE: Columns = {
    **_JOBS,
    "core_hours": ("Core-hours", number),
    "core_time_share": ("Of core time", percent),
}
_SHARES: Columns = {**_USE, "mean_wall_s": ("Mean run", duration), "mean_wait_s": ("Mean wait", duration)}
_RATES: Columns = {
    "jobs_per_hour": ("Jobs an hour", number),
    "mean_cores": ("Mean cores", number),
    "mean_parallel_cores": ("Mean if parallel", number),
    "mean_wall_s": ("Mean run", duration),
    "utilization": ("Utilization", percent),
}
_UTILIZATIONS: Columns = {
    "utilization": ("Utilization", percent),
    "utilization_of_gpus": ("of GPUs", percent),
    "utilization_of_memory": ("of memory", percent),
}
_SITE: Columns = {"site": ("Site", text)}
_PERIODS = f"Day ({DAY_HOURS.start:02}:00 to {DAY_HOURS.stop}:00), night and weekend"
_WEEKLY = ("by_period", "by_period_and_class", "by_weekday")
_MOST_DAYS = 14

SITE_COLUMNS: Columns = {
    **_SITE,
    "start": ("From", day),
    "end": ("To", day),
    "jobs": ("Jobs", number),
    "core_hours": ("Core-hours", number),
    "cores": ("Cores", number),
    "capacity_basis": ("by", lambda basis: text(basis).partition(":")[0]),
    **_UTILIZATIONS,
    "failure_rate": ("Failed", percent),
    "median_wait_s": ("Median wait", duration),
}
"""For `by_site`."""
TABLES: dict[str, tuple[str, Columns]] = {
    "by_size": ("Jobs by size", {"size": ("Cores", text), **_SHARES}),
    "by_class": ("Kinds of use", {"class": ("Class", text), **_SHARES}),
    "by_state": ("How jobs ended", {"state": ("State", text), **_SHARES}),
    "by_run_time": ("Run times", {"run_time": ("Run time", text), **_USE}),
    "by_interarrival": ("Time between arrivals", {"interarrival": ("Since the job before", text), **_JOBS}),
    "by_application_runs": (
        "Runs of each application",
        {
            "runs": ("Runs", text),
            "applications": ("Applications", number),
            "application_share": ("Of applications", percent),
            **_JOBS,
        },
    ),
    "by_period": (_PERIODS, {"period": ("Period", text), **_RATES}),
    "by_period_and_class": (
        f"{_PERIODS}, by batch and interactive",
        {"period": ("Period", text), "class": ("Class", text), **_RATES},
    ),
    "by_weekday": ("By weekday", {"weekday": ("Day", text), **_RATES}),
    "by_day": ("Day by day", {"day": ("Day", day), "jobs": ("Jobs", number), **_UTILIZATIONS}),
    "top_users": ("Largest users", {"user_name": ("User", text), **_SITE, **_USE}),
    "top_applications": ("Largest applications", {"workload": ("Application", text), **_SITE, **_USE}),
}


def shown_tables(found: Characterization) -> dict[str, tuple[str, Columns]]:
    """Return those of `TABLES` that have rows. A log that is too short for a weekly pattern is shown day by day."""
    hidden = [] if found.has_weekly_pattern else list(_WEEKLY)
    if found.has_weekly_pattern or len(found.by_day) > _MOST_DAYS or not found.start:
        hidden.append("by_day")
    return {name: table for name, table in TABLES.items() if name not in hidden and len(getattr(found, name))}
