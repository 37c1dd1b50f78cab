"""DIRAC's running and waiting jobs, from a server or from saved JSON."""

import re
from collections.abc import Iterator, Sequence

from gridharvest.adapters.backends.dirac import records
from gridharvest.adapters.backends.dirac.attempts import attempts, has_stale_times
from gridharvest.adapters.backends.dirac.formats import job_pages
from gridharvest.adapters.backends.dirac.replies import Job
from gridharvest.adapters.contract import Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.json_documents import DOCUMENT_START
from gridharvest.adapters.sql.local_time import utc_instant, utc_text
from gridharvest.adapters.tables.reading import Kind, table_of
from gridharvest.common.quoting import lookup

# A Completed job has given its slot back, and only waits for its output to be moved.
STATES = {
    **dict.fromkeys(("Submitting", "Received", "Checking", "Rescheduled", "Waiting", "Matched"), "waiting"),
    **dict.fromkeys(("Staging", "Scouting"), "held"),
    **dict.fromkeys(("Running", "Completing"), "running"),
    "Stalled": "suspended",
}
ATTRIBUTES = [
    *("Status", "MinorStatus", "UserPriority", "Site", "Owner", "OwnerGroup", "JobName", "JobGroup", "JobType"),
    *("SubmissionTime", "RescheduleTime", "StartExecTime", "HeartBeatTime"),
]
PARAMETERS = ["HostName", "CEQueue", "GridCE", "Pilot_Reference", "LocalJobID"]

_KINDS = {name: records.KINDS.get(name, Kind.NUMBER) for name in ("JobID", "VO", *ATTRIBUTES, *PARAMETERS)}
_UNFINISHED_JOB = re.compile(rf'"Status"\s*:\s*"(?:{"|".join(STATES)})"')


def has_started(job: Job) -> bool:
    return STATES.get(job.get("Status", "")) in ("running", "suspended")


def has_restarted(job: Job) -> bool:
    """Return whether the job runs again after it was rescheduled. Only its logging records then have its start."""
    return has_started(job) and has_stale_times(job)


def batch(jobs: Sequence[Job], origin: str) -> Batch:
    """Return the batch for jobs under DIRAC's own names. Those with `LoggingInfo` get their last attempt's times."""
    latest = [[*attempts(job, {}, {})][-1] if job.get("LoggingInfo") else job for job in jobs]
    table = table_of(latest, _KINDS, origin, optional=("UserPriority", "HeartBeatTime"))
    # A rescheduled job keeps the parameters of its earlier attempt until the next one sends its own.
    own_parameters = ", ".join(f"CASE WHEN node_is_own THEN {name} END AS {name}" for name in PARAMETERS)
    query = f"""
        WITH timed AS (
            SELECT *, {lookup("Status", STATES)} AS state,
                {utc_instant("StartExecTime")} <= {utc_instant("RescheduleTime")} AS start_stale,
                CASE WHEN start_stale IS NOT TRUE THEN StartExecTime END AS first_moment,
                state IN ('running', 'suspended')
                    AND (start_stale IS NOT TRUE OR {utc_instant("HeartBeatTime")} > {utc_instant("RescheduleTime")})
                    AS node_is_own
            FROM ({table.query})
        )
        SELECT position, coalesce(problem, CASE WHEN Status IS NULL THEN 'no Status' END) AS problem, flaw, raw,
            CASE WHEN Status IS NOT NULL AND state IS NULL THEN 'jobs that have ended' END AS skipped,
            {records.DESCRIPTION}, state, UserPriority AS priority,
            CASE state WHEN 'running' THEN NULL WHEN 'suspended' THEN Status ELSE MinorStatus END AS reason,
            {utc_text("if(start_stale, RescheduleTime, SubmissionTime)")} AS submitted_at,
            {utc_text("first_moment")} AS started_at,
            -- A stalled job is known to have run only until its last heartbeat.
            CASE WHEN state = 'suspended'
                THEN epoch({utc_instant("HeartBeatTime")}) - epoch({utc_instant("first_moment")}) END AS wall_s,
            without_nulls(json_object({records.LINKS})) AS extra
        FROM (SELECT * REPLACE ({own_parameters}) FROM timed)"""
    return table.batch("dirac", query)


def _recognises(source: Input) -> bool:
    head = source.head
    return bool(DOCUMENT_START.match(head.lstrip()) and '"SubmissionTime"' in head and _UNFINISHED_JOB.search(head))


def _read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for source in inputs:
        yield batch([job for page in job_pages(source) for job in page], source.name)


QUEUES = [Format("dirac", _recognises, _read)]
