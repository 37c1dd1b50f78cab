"""Read `qstat -fx -F json`, as it is printed or as `jq` leaves it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import msgspec

from gridharvest.adapters.backends.pbs.records import ATTRIBUTES, TIMES, job_records
from gridharvest.adapters.contract import UNFINISHED, Batch, ReadOptions, refuse_other_outputs
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.json_documents import DOCUMENT_START, json_values, record_tables
from gridharvest.common.quoting import literal, text_columns

_COMMAND = "`qstat -fxt -F json`"
_JOB_ATTRIBUTE = re.compile(r'"(?:Job_Owner|Exit_status|resources_used|Resource_List)"\s*:|"job_state"\s*:\s*"[A-Z]"')
_OPENING = re.compile(rb'\s*\[|\s*\{(?=\s*"\d)|\s*\{[^{]*"Jobs"\s*:\s*\{')
_ID_NAMES = ("id", "Job_Id", "job_id", "jobid", "key")
# What qstat calls the attributes that the log spells otherwise.
_RENAMED = {
    "start": "stime",
    "end": "obittime",
    "user": "euser",
    "group": "egroup",
    "jobname": "Job_Name",
    "account": "Account_Name",
    "resvID": "reserve_ID",
}
# Each column's attribute, as qstat spells it.
COLUMNS = {name: _RENAMED.get(key, key) for name, key in ATTRIBUTES.items()}
COLUMNS |= {name: name for name in ("job_state", "Job_Owner", "mtime", "depend")}
# Finished, an array's finished task, and Torque's completed.
_ENDED = ("F", "X", "C")

_OTHER_OUTPUTS = {
    "the text output of PBS's qstat": r"Job Id: \d|Job [iI][dD] +(?:Name +User|Username +Queue)|<Data><Job>",
    "the output of tracejob": r"Job: \d\S*\n\s*\d\d/\d\d/\d{4} ",
    "a PBS daemon's log": r"\d\d/\d\d/\d{4} \d\d:\d\d:\d\d(?:\.\d+)?;[0-9a-f]{2,4};",
    "PBS's JSON for nodes, queues or a server": r'\s*"pbs_server":.*\n\s*"(?:nodes|Queue|Server)":',
}


def recognises(source: Input) -> bool:
    """Return whether `source` is qstat's JSON of jobs. Raises `UnrecognisedInput` for PBS's other outputs."""
    if DOCUMENT_START.search(source.head) and _JOB_ATTRIBUTE.search(source.head):
        return True
    refuse_other_outputs(source, _OTHER_OUTPUTS, f"save the output of {_COMMAND}, or import the accounting logs")
    return False


def read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for table, origins in record_tables(inputs, _records):
        yield Batch("pbs", _query(), {"records": table}, origins)


def _records(source: Input) -> Iterator[tuple[int, bytes]]:
    return enumerate(map(msgspec.json.encode, jobs_in(source, COLUMNS)), 1)


def jobs_in(source: Input, columns: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    """Yield each job's `full_id`, and those of the `columns` whose attribute it has.

    An array is listed before its tasks, and they take its limit as `array_limit`.
    """
    paths = {name: attribute.partition(".") for name, attribute in columns.items()}
    array_id = None
    array_limit = None
    jobs = (job for value in json_values(source, _OPENING) for job in _jobs(value))
    for job_id, job in jobs:
        record = {name: _attribute(job, group, member) for name, (group, _, member) in paths.items()}
        if "[]" in job_id:
            array_id = job_id.partition("[")[0]
            array_limit = job.get("max_run_subjobs")
        if job_id.startswith(f"{array_id}["):
            record["array_limit"] = array_limit
        known = {name: value for name, value in record.items() if value not in (None, "")}
        yield {"full_id": job_id} | known


def _jobs(value: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the id, which may be empty, and the attributes of each job in a document or in what `jq` made of it."""
    if not isinstance(value, dict):
        yield "", {}
    elif "Jobs" in value or "pbs_version" in value:
        jobs = value.get("Jobs") or []
        for part in jobs if isinstance(jobs, list) else [jobs]:
            yield from _jobs(part)
    elif all(name[:1].isdigit() for name in value):
        yield from ((job_id, job if isinstance(job, dict) else {}) for job_id, job in value.items())
    else:
        job_id = next((str(value[name]) for name in _ID_NAMES if value.get(name)), "")
        yield job_id, value["value"] if isinstance(value.get("value"), dict) else value


def _attribute(job: dict[str, Any], group: str, member: str) -> Any:
    value = job.get(group)
    if not member:
        return value
    return value.get(member) if isinstance(value, dict) else None


def seconds(text: str) -> str:
    """Return SQL for a printed time in seconds, as if the clock showed UTC. Zero is printed as a day around 1970."""
    clock = f"try_strptime({text}, '%a %b %d %H:%M:%S %Y')"
    return f"CASE WHEN year({clock}) <= 1970 THEN 0 ELSE epoch({clock}) END"


@cache
def _query() -> str:
    return job_records(attributes(COLUMNS), local_clock=True)


def attributes(columns: Iterable[str]) -> str:
    """Return SQL for the table `records`, which has jobs with these `columns` as JSON, as `job_records` takes it."""
    times = (f"{seconds(f'{name}_text')} AS {name}" for name in TIMES)
    job = text_columns([*columns, "full_id", "array_limit"])
    return f"""
        SELECT *, {", ".join(times)}, NULL::DOUBLE AS logged, NULL::DOUBLE AS queued, job_state AS native_state,
            CASE WHEN job_state IN {_ENDED} AND coalesce(start_text, status_text, wall_text, exec_host) IS NULL
                AND ctime_text IS NOT NULL THEN 'D' ELSE 'E' END AS type,
            CASE
                WHEN job_state NOT IN {_ENDED} THEN {literal(UNFINISHED)}
                WHEN contains(full_id, '[]') THEN 'summaries of job arrays, whose tasks `qstat -t` lists'
            END AS skipped,
            CASE
                WHEN full_id = '' THEN 'no job id; keep the keys of "Jobs" in the output of {_COMMAND}'
                WHEN coalesce(job_state, status_text) IS NULL
                THEN 'no job_state or Exit_status, so the job may not have ended'
            END AS problem
        FROM (
            SELECT * REPLACE (
                coalesce(owner, before(Job_Owner, '@')) AS owner,
                -- Older releases have no obittime. A job that has ended was last changed by its end.
                coalesce(finish_text, mtime) AS finish_text
            )
            FROM (SELECT position, text AS raw, unnest({job}) FROM records)
        )"""
