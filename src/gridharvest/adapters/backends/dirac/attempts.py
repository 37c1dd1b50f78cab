"""Rebuild a rescheduled job's attempts from its logging records.

DIRAC writes StartExecTime and EndExecTime only while they are empty, so they stay those of an earlier
attempt, while the site and the parameters are those of the last.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from gridharvest.adapters.backends.dirac.replies import Job
from gridharvest.adapters.time_zones import utc_by_default

FINAL = ("Done", "Failed", "Killed")
_ENDINGS = (*FINAL, "Completed", "Rescheduled", "Deleted")
_SHARED = ("JobID", "Owner", "OwnerGroup", "JobName", "JobGroup", "JobType", "VO")


class Event(NamedTuple):
    status: str
    minor_status: str
    application_status: str | None
    time: str
    source: str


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
    cycles = _cycles(job.get("LoggingInfo")) if has_stale_times(job) else []
    if len(cycles) < 2:
        yield job
        return
    runs = 0
    for number, events in enumerate(cycles):
        last = number == len(cycles) - 1
        start = next((event for event in events if event.status == "Running"), None)
        if not start and not last:
            continue
        after_start = events[events.index(start) :] if start else events
        # A job that is rescheduled while it runs ends as its next cycle begins.
        end = next(
            (event for event in after_start if event.status in _ENDINGS), None if last else cycles[number + 1][0]
        )
        times = {
            "SubmissionTime": events[0].time if runs else job.get("SubmissionTime"),
            "StartExecTime": start and (start.time if runs else job.get("StartExecTime") or start.time),
            "EndExecTime": end.time if end else job.get("LastUpdateTime"),
            "RescheduleTime": None,
            "Attempt": runs + 1,
        }
        runs += 1
        if last:
            yield job | times
        elif end:
            parameters = attic.get(str(number), {})
            named = (event.source.partition("@")[2] for event in events if event.source.startswith("JobAgent@"))
            site = next(named, sites_of_ces.get(parameters.get("GridCE", "")))
            outcome = {"Status": "Rescheduled", "MinorStatus": end.minor_status, "Site": site, "Superseded": "yes"}
            yield parameters | {name: job.get(name) for name in _SHARED} | times | outcome


def _cycles(records: Any) -> list[list[Event]]:
    """Each submission begins with the status Received. DiracX gives objects where DIRAC gives rows."""
    names = ("Status", "MinorStatus", "ApplicationStatus", "StatusTime", "Source")
    if not isinstance(records, list):
        return []
    rows = [[record.get(name) for name in names] if isinstance(record, dict) else record for record in records]
    try:
        events = msgspec.convert(rows, list[Event])
    except msgspec.ValidationError:
        return []
    cycles: list[list[Event]] = []
    for event in events:
        if not cycles or (event.status == "Received" and cycles[-1][-1].status not in ("Submitting", "Received")):
            cycles.append([])
        cycles[-1].append(event)
    return cycles
