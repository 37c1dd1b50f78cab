"""Rebuild a rescheduled job's attempts from its logging records.

DIRAC writes StartExecTime and EndExecTime only while they are empty, so they stay those of an earlier
attempt, while the site is that of the last.

Nor does rescheduling clear the parameters that are kept in OpenSearch, as all are in version 9. Each stays until a
later attempt gets far enough to send it again.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from gridharvest.adapters.backends.dirac.replies import Job
from gridharvest.common.instants import utc_by_default

_AT_SITE = re.compile(r"\w*Job(?:Agent|Wrapper)@(.+)")
# DIRAC cuts a record's source to this length.
_SOURCE_CHARS = 32

FINAL = ("Done", "Failed", "Killed")
_ENDINGS = (*FINAL, "Completed", "Rescheduled", "Deleted")
_SHARED = ("JobID", "Owner", "OwnerGroup", "JobName", "JobGroup", "JobType", "VO")

# The job agent sends the first, the wrapper the second as it starts, and the watchdog the third as the payload starts.
_QUEUE_PARAMETERS = ("GridCE", "CEQueue")
_PILOT_PARAMETERS = ("Pilot_Reference", "CPUNormalizationFactor")
_NODE_PARAMETERS = ("HostName", "ModelName", "LocalJobID")
# These are sent once the payload has ended.
USAGE_PARAMETERS = ("TotalCPUTime(s)", "WallClockTime(s)", "MemoryUsed(kb)", "MemoryUsed(MB)")
PARAMETERS = (*_QUEUE_PARAMETERS, *_PILOT_PARAMETERS, *_NODE_PARAMETERS, *USAGE_PARAMETERS)

STATUSES_AFTER_PAYLOAD = ("Completing", "Completed", "Done")
MINOR_STATUSES_AFTER_PAYLOAD = (
    *("Application Finished Successfully", "Application Finished With Errors", "Going to reschedule job"),
    *("Uploading Outputs", "Uploading Output Data", "Pending Requests", "Failed sending requests"),
    *("Job has reached the CPU limit of the queue", "Job has exceeded maximum wall clock time"),
    *("Job has insufficient disk space to continue", "Watchdog identified this job as stalled", "Received Kill signal"),
)
_MINOR_STATUSES_BEFORE_PAYLOAD = (
    *("Job Wrapper Initialization", "Downloading InputSandbox", "Failed Downloading InputSandbox"),
    *("Downloading InputSandbox LFN(s)", "Failed Downloading InputSandbox LFN(s)"),
    *("Input Data Resolution", "Application not found"),
)
_STALLED = ("Job stalled", "Stalling for")


class Event(NamedTuple):
    """One of a job's logging records."""

    status: str
    minor_status: str
    application_status: str | None
    time: str
    source: str


Cycle = list[Event]


def _cycles_in(records: Any) -> list[Cycle]:
    """Return a job's logging records in cycles: one for its submission and one for each rescheduling.

    Each cycle begins with the status Received. DiracX gives objects where DIRAC gives rows.
    """
    names = ("Status", "MinorStatus", "ApplicationStatus", "StatusTime", "Source")
    if not isinstance(records, list):
        return []
    rows = [[record.get(name) for name in names] if isinstance(record, dict) else record for record in records]
    try:
        events = msgspec.convert(rows, list[Event])
    except msgspec.ValidationError:
        return []
    cycles: list[Cycle] = []
    for event in events:
        if not cycles or (event.status == "Received" and cycles[-1][-1].status not in ("Submitting", "Received")):
            cycles.append([])
        cycles[-1].append(event)
    return cycles


def _first_with(status: str, cycle: Cycle) -> Event | None:
    return next((event for event in cycle if event.status == status), None)


def _site_of(cycle: Cycle, known_sites: Collection[str]) -> str | None:
    """Return the site that a job agent or wrapper named. A name that was cut must fit just one of `known_sites`."""
    named = [found for event in cycle if (found := _AT_SITE.fullmatch(event.source))]
    for found in named:
        if len(found[0]) != _SOURCE_CHARS:
            return found[1]
    beginning = max((found[1] for found in named), key=len, default=None)
    fitting = {site for site in known_sites if beginning and site.startswith(beginning)}
    return fitting.pop() if len(fitting) == 1 else None


def instant(value: object) -> datetime | None:
    """Return one of DIRAC's times, which are in UTC, or None if `value` is no time."""
    try:
        return utc_by_default(datetime.fromisoformat(str(value)))
    except ValueError:
        return None


def has_stale_times(job: Job) -> bool:
    """Return whether the job's start or end is that of an attempt before its last rescheduling."""
    rescheduled = instant(job.get("RescheduleTime"))
    return rescheduled is not None and any(
        (moment := instant(job.get(name))) and moment <= rescheduled for name in ("StartExecTime", "EndExecTime")
    )


def attempts(job: Job, attic: Mapping[str, Job], sites_of_ces: Mapping[str, str]) -> Iterator[Job]:
    """Yield each attempt that ran, and the last, if the job has stale times and `LoggingInfo`; else yield the job.

    `attic` has the parameters of earlier attempts by cycle, and `sites_of_ces` the site of each known CE. An attempt
    gets the same site and times whenever it is harvested, because they identify its record.
    """
    cycles = _cycles_in(job.get("LoggingInfo"))
    if len(cycles) < 2 or not has_stale_times(job):
        yield job | {"EligibleTime": _eligibility(cycles[-1])} if cycles else job
        return
    runs = 0
    for number, (events, parameters) in enumerate(zip(cycles, _own_parameters(job, attic, cycles), strict=True)):
        last = number == len(cycles) - 1
        start = _first_with("Running", events)
        if not start and not last:
            continue
        after_start = events[events.index(start) :] if start else events
        end = next((event for event in after_start if event.status in _ENDINGS), None)
        if end is None and not last:
            # A job that is rescheduled while it runs ends as its next cycle begins.
            end = cycles[number + 1][0]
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
            site = _site_of(events, known_sites) or sites_of_ces.get(parameters.get("GridCE", ""))
            outcome = {"Status": "Rescheduled", "MinorStatus": end.minor_status, "Site": site, "Superseded": "yes"}
            yield parameters | {name: job.get(name) for name in _SHARED} | times | outcome


def _eligibility(cycle: Cycle) -> str | None:
    """Return when the job became Waiting. Until then it is checked and its input is staged."""
    waiting = _first_with("Waiting", cycle)
    return waiting.time if waiting else None


def _own_parameters(job: Job, attic: Mapping[str, Job], cycles: Sequence[Cycle]) -> list[Job]:
    """Return, for each cycle, the parameters that it sent. One whose sender cannot be told goes to no cycle.

    `attic` has the job's parameters as each earlier cycle left them, by the cycle's number.
    """
    left_by = [*(attic.get(str(number)) for number in range(len(cycles) - 1)), job]
    own: list[Job] = [{} for _ in cycles]
    for number, parameters in enumerate(left_by):
        before = left_by[number - 1] if number else {}
        for name in PARAMETERS:
            if parameters is None or parameters.get(name) is None:
                continue
            has_changed = before is not None and str(before.get(name)) != str(parameters[name])
            sender = number if has_changed else _last_sender(_SENDS[name], cycles[: number + 1])
            if sender is not None:
                own[sender].setdefault(name, parameters[name])
    return own


def _last_sender(sends: Callable[[Cycle], bool | None], cycles: Sequence[Cycle]) -> int | None:
    """Return the number of the last cycle that sent a parameter, or None if that is in doubt.

    `sends` says whether a cycle got far enough to send it, and gives None where the records do not tell.
    """
    candidates = [number for number, cycle in enumerate(cycles) if sends(cycle) is not False]
    if len(candidates) == 1 or (candidates and sends(cycles[candidates[-1]])):
        return candidates[-1]
    return None


def _was_matched(cycle: Cycle) -> bool:
    return any(event.status in ("Matched", "Running") for event in cycle)


def _ran(cycle: Cycle) -> bool:
    return _first_with("Running", cycle) is not None


def _began_payload(cycle: Cycle) -> bool:
    if any(event.minor_status == "Application" for event in cycle):
        return True
    return _ran(cycle) and not any(
        event.status in ("Failed", "Rescheduled") and event.minor_status in _MINOR_STATUSES_BEFORE_PAYLOAD
        for event in cycle
    )


def _ended_payload(cycle: Cycle) -> bool | None:
    if not _began_payload(cycle):
        return False
    if any(
        event.status in STATUSES_AFTER_PAYLOAD or event.minor_status in MINOR_STATUSES_AFTER_PAYLOAD for event in cycle
    ):
        return True
    return False if any(event.minor_status.startswith(_STALLED) for event in cycle) else None


_SENDS: dict[str, Callable[[Cycle], bool | None]] = {
    **dict.fromkeys(_QUEUE_PARAMETERS, _was_matched),
    **dict.fromkeys(_PILOT_PARAMETERS, _ran),
    **dict.fromkeys(_NODE_PARAMETERS, _began_payload),
    **dict.fromkeys(USAGE_PARAMETERS, _ended_payload),
}
