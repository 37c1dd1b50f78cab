"""Read the running and waiting jobs that `qstat -f -F json` prints."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import msgspec

from gridharvest.adapters.backends.pbs import qstat, records
from gridharvest.adapters.contract import Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.json_documents import DOCUMENT_START, record_tables
from gridharvest.adapters.sql.expressions import Cell, all_unreadable, first_unreadable
from gridharvest.adapters.sql.local_time import from_seconds

_COLUMNS = qstat.COLUMNS | {
    "priority": "Priority",
    "holds": "Hold_Types",
    "comment": "comment",
    "begin_text": "Execution_Time",
    "estimate_text": "estimated.start_time",
    "place": "Resource_List.place",
    "remaining": "array_indices_remaining",
}

_JOB_STATE = re.compile(r'"job_state"\s*:\s*"[A-Z]"')
_NO_JOBS = re.compile(r'"pbs_server"\s*:\s*"[^"]*"\s*(?:,\s*"Jobs"\s*:\s*\{\s*\}\s*)?\}')
_TIMESTAMP = re.compile(r'\A\s*\{\s*"timestamp"\s*:\s*(\d+)')


def _recognises(source: Input) -> bool:
    head = source.head
    return bool(DOCUMENT_START.search(head) and (_JOB_STATE.search(head) or _NO_JOBS.search(head)))


def _read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    return batches(inputs, local_clock=True)


def batches(inputs: Sequence[Input], *, local_clock: bool) -> Iterator[Batch]:
    """Yield the queue in `inputs`, whose times are in UTC unless they are on the `local_clock`."""
    for table, origins in record_tables(inputs, _records):
        yield Batch("pbs", _query(local_clock=local_clock), {"records": table}, origins)


def _records(source: Input) -> Iterator[tuple[int, bytes]]:
    """Yield each job's number in the input, and its attributes in use as JSON.

    With `-t`, an array's tasks follow it. Otherwise it stands for those of them that wait.
    """
    printed_at = _TIMESTAMP.search(source.head)
    shared = {"printed_at": printed_at[1]} if printed_at else {}
    unlisted_arrays: dict[str, tuple[int, dict[str, Any]]] = {}
    for number, job in enumerate(qstat.jobs_in(source, _COLUMNS), 1):
        array, bracket, rest = job["full_id"].partition("[")
        if rest.startswith("]"):
            unlisted_arrays[array] = number, job
            continue
        if bracket:
            unlisted_arrays.pop(array, None)
        yield number, msgspec.json.encode(job | shared)
    for number, job in unlisted_arrays.values():
        yield number, msgspec.json.encode(job | shared)


@cache
def _query(*, local_clock: bool) -> str:
    def time(seconds: str) -> str:
        return from_seconds(f"nullif({seconds}, 0)", local_clock=local_clock)

    jobs = records.measured(qstat.attributes([*_COLUMNS, "printed_at"]), scaled=False, local_clock=local_clock)
    essential = [
        Cell("ctime", "ctime_text", "ctime"),
        Cell("stime", "start_text", "start"),
        Cell("array_indices_remaining", "ranges", "task"),
    ]
    optional = [Cell("walltime", "time_limit_text", "time_limit"), Cell("mem", "memory_text", "memory")]
    return rf"""
        WITH jobs AS (
            SELECT *, job_state IN ('R', 'E', 'S', 'U') AS has_started, contains(job_id, '[]') AS is_array,
                CASE WHEN is_array THEN nullif(remaining, '-') END AS ranges
            FROM ({jobs})
        ), tasks AS (
            SELECT * REPLACE (coalesce(replace(job_id, '[]', '[' || task || ']'), job_id) AS job_id)
            FROM (SELECT *, unnest(task_numbers(ranges)) AS task FROM jobs)
        )
        SELECT position, full_id AS raw, coalesce(problem, {first_unreadable(essential)}) AS problem,
            {all_unreadable(optional)} AS flaw,
            CASE
                WHEN job_state IN ('F', 'X', 'C', 'M') THEN 'jobs that have ended or moved'
                WHEN is_array AND ranges IS NULL THEN 'job arrays with no waiting task'
            END AS skipped,
            {records.DESCRIPTION}, job_state AS native_state, priority,
            CASE
                WHEN job_state IN ('R', 'E') THEN 'running'
                WHEN has_started THEN 'suspended'
                -- A dependency is a hold by the system. A waiting task has its array's holds, but not its state.
                WHEN regexp_matches(holds, '[uop]') THEN 'held'
                WHEN (job_state = 'H' OR contains(holds, 's')) AND coalesce(len(depends_on), 0) = 0 THEN 'held'
                ELSE 'waiting'
            END AS state,
            -- Other comments are anyone's text. The scheduler's may name the owner, and say how much is free.
            CASE WHEN NOT has_started AND regexp_matches(comment, '^(?:Not Running|Can Never Run): ')
            THEN regexp_replace(
                regexp_replace(comment, ' \(.*|(PBS Error).*', '\1'),
                '(for|exceed) (user|group|project) [^ '']+', '\1 \2'
            ) END AS reason,
            {time("ctime")} AS submitted_at, {time("start")} AS started_at,
            {time(f"greatest(etime, {qstat.seconds('begin_text')})")} AS eligible_at,
            {time(qstat.seconds("estimate_text"))} AS expected_start_at,
            printed_at AS seen_at, wall AS wall_s, nullif(time_limit, 0) AS time_limit_s, hosts,
            -- nodect counts chunks, which may share a host.
            CASE WHEN NOT has_started THEN CASE
                WHEN nodect = '1' OR regexp_matches(place, '\bpack') THEN 1
                WHEN regexp_matches(place, '\bscatter') THEN try_cast(nodect AS INTEGER)
            END END AS nodes,
            without_nulls(json_object('server', server)) AS extra
        FROM tasks"""


QUEUES = [Format("pbs", _recognises, _read)]
