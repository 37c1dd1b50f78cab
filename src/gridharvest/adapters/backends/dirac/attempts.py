"""Rebuild a rescheduled job's attempts from its logging records.

DIRAC writes StartExecTime and EndExecTime only while they are empty, so they stay those of an earlier
attempt, while the site is that of the last.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime

from gridharvest.adapters.backends.dirac.cycles import Cycle, cycles_in, first_with, site_of
from gridharvest.adapters.backends.dirac.parameters import PARAMETERS, own_parameters
from gridharvest.adapters.backends.dirac.replies import Job
from gridharvest.common.instants import utc_by_default

FINAL = ("Done", "Failed", "Killed")
_ENDINGS = (*FINAL, "Completed", "Rescheduled", "Deleted")
_SHARED = ("JobID", "Owner", "OwnerGroup", "JobName", "JobGroup", "JobType", "VO")


def instant(value: object) -> datetime | None:
    try:
        return utc_by_default(datetime.fromisoformat(str(value)))
    except ValueError:
        return None


def has_stale_times(job: Job) -> bool:
    rescheduled = instant(job.get("RescheduleTime"))
    return rescheduled is not None and any(
        (moment := instant(job.get(name))) and moment <= rescheduled for name in ("StartExecTime", "EndExecTime")
    )


def attempts(job: Job, attic: Mapping[str, Job], sites_of_ces: Mapping[str, str]) -> Iterator[Job]:
    """The job itself or, if its times are stale and it has `LoggingInfo`, each attempt that ran and the last.

    `attic` has the parameters of earlier attempts by cycle. An attempt gets the same site and times
    whenever it is harvested, because they identify its record.
    """
    cycles = cycles_in(job.get("LoggingInfo"))
    if len(cycles) < 2 or not has_stale_times(job):
        yield job | {"EligibleTime": _eligibility(cycles[-1])} if cycles else job
        return
    runs = 0
    for number, (events, parameters) in enumerate(zip(cycles, own_parameters(job, attic, cycles), strict=True)):
        last = number == len(cycles) - 1
        start = first_with("Running", events)
        if not start and not last:
            continue
        after_start = events[events.index(start) :] if start else events
        # A job that is rescheduled while it runs ends as its next cycle begins.
        end = next(
            (event for event in after_start if event.status in _ENDINGS), None if last else cycles[number + 1][0]
        )
        times = {
            "SubmissionTime": events[0].time if runs else job.get("SubmissionTime"),
            "EligibleTime": _eligibility(events),
            "StartExecTime": start and (start.time if runs else job.get("StartExecTime") or start.time),
            "EndExecTime": end.time if end else job.get("LastUpdateTime"),
            "RescheduleTime": None,
            "Attempt": runs + 1,
        }
        runs += 1
        if last:
            inherited = [name for name in PARAMETERS if job.get(name) is not None and name not in parameters]
            yield job | dict.fromkeys(inherited) | times | {"Inherited": "yes" if inherited else None}
        elif end:
            known_sites = [str(job.get("Site")), *sites_of_ces.values()]
            site = site_of(events, known_sites) or sites_of_ces.get(parameters.get("GridCE", ""))
            outcome = {"Status": "Rescheduled", "MinorStatus": end.minor_status, "Site": site, "Superseded": "yes"}
            yield parameters | {name: job.get(name) for name in _SHARED} | times | outcome


def _eligibility(cycle: Cycle) -> str | None:
    """Before a job is Waiting, it is checked and its input is staged."""
    waiting = first_with("Waiting", cycle)
    return waiting.time if waiting else None
