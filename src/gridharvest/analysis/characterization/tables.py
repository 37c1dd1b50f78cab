"""How the characterization's figures and tables are titled and spelled, in the terminal and in the report."""

from gridharvest.analysis.characterization.breakdowns import DAY_HOURS
from gridharvest.analysis.characterization.characterize import Characterization
from gridharvest.analysis.jobs.outcomes import FAILED_STATES
from gridharvest.analysis.presenting.readable import Columns, duration, number, percent, text

_USE: Columns = {
    "jobs": ("Jobs", number),
    "job_share": ("Of jobs", percent),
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
TABLES: dict[str, tuple[str, Columns]] = {
    "by_size": ("Jobs by size", {"size": ("Cores", text), **_SHARES}),
    "by_class": ("Kinds of use", {"class": ("Class", text), **_SHARES}),
    "by_state": ("How jobs ended", {"state": ("State", text), **_SHARES}),
    "by_period": (
        f"Day ({DAY_HOURS.start:02}:00 to {DAY_HOURS.stop}:00), night and weekend",
        {"period": ("Period", text), **_RATES},
    ),
    "by_weekday": ("By weekday", {"weekday": ("Day", text), **_RATES}),
    "top_users": ("Largest users", {"user_name": ("User", text), **_USE}),
    "top_applications": ("Largest applications", {"workload": ("Application", text), **_USE}),
}


def sentences(found: Characterization) -> dict[str, str]:
    """What stands out, by topic. A topic that the records say nothing of is left out."""
    said = {}
    if found.utilization is not None:
        assumed = " (size assumed from peak use)" if "assumed" in (found.capacity_basis or "") else ""
        said["utilization"] = f"Utilization was {percent(found.utilization)} of {number(found.cores)} cores{assumed}"
        if found.downtime_s:
            said["utilization"] += (
                f", or {percent(found.utilization_without_downtime)} without the "
                f"{duration(found.downtime_s)} in which nothing ran"
            )
    if found.sequential_job_share in (0, 1):
        said["size"] = f"{'Every' if found.sequential_job_share else 'No'} job used a single core"
    elif found.sequential_job_share is not None:
        said["size"] = f"Single-core jobs are {percent(found.sequential_job_share)} of jobs"
        if found.sequential_core_time_share is not None:
            said["size"] += f" and {percent(found.sequential_core_time_share)} of core time"
        if found.staff_share_of_sequential_jobs:
            said["size"] += f"; staff ran {percent(found.staff_share_of_sequential_jobs)} of them"
    lost = found.by_state[found.by_state["state"].isin(FAILED_STATES)]
    if lost["core_time_share"].sum() > 0:
        said["failures"] = (
            f"Jobs that failed or ran out of time or memory are {percent(lost['job_share'].sum())} of jobs and "
            f"{percent(lost['core_time_share'].sum())} of core time"
        )
    if found.weekday_jobs_per_day and found.weekend_jobs_per_day is not None:
        said["arrivals"] = (
            f"A weekday brings {number(found.weekday_jobs_per_day)} jobs and a weekend day "
            f"{number(found.weekend_jobs_per_day)}; arrivals peak at {found.peak_hour:02}:00 "
            f"({found.timezone or 'local time'}) with {number(found.peak_jobs_per_hour)} an hour"
        )
    if found.by_wait["jobs"].sum() > 1:
        said["waits"] = (
            f"Half of the jobs started within {duration(found.median_wait_s)} and 95% within "
            f"{duration(found.p95_wait_s)}"
        )
        if found.mean_slowdown is not None:
            said["waits"] += f"; the mean bounded slowdown is {number(found.mean_slowdown)}"
    if found.median_limit_use is not None:
        said["limits"] = (
            f"The median job used {percent(found.median_limit_use)} of its time limit, and "
            f"{percent(found.at_limit_job_share)} of jobs reached theirs"
        )
    if found.users and found.users >= 10 and found.top_tenth_users_core_time_share is not None:
        said["users"] = (
            f"The busiest tenth of the {found.users:,} users took "
            f"{percent(found.top_tenth_users_core_time_share)} of the core time"
        )
    if found.applications and found.applications > 1:
        said["applications"] = (
            f"Of {found.applications:,} applications, {percent(found.repeated_application_share)} ran more than once"
        )
        if found.repeat_run_time_cv is not None:
            said["applications"] += f"; runs of one size typically vary by {percent(found.repeat_run_time_cv)}"
    return {topic: f"{sentence}." for topic, sentence in said.items()}
