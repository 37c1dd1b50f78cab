"""Read `bjobs -json`, as it is printed or as `jq` leaves it."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import msgspec

from gridharvest.adapters.backends.lsf import records
from gridharvest.adapters.contract import UNFINISHED, Batch, ReadOptions, refuse_other_outputs
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.arrays import matches
from gridharvest.adapters.parsing.json_documents import DOCUMENT_START, json_values, record_tables
from gridharvest.adapters.sql.expressions import Cell, all_unreadable, first_unreadable
from gridharvest.common.errors import InputError
from gridharvest.common.quoting import literal, text_columns

_COMMAND = "`LSB_DISPLAY_YEAR=Y bjobs -a -u all -o all -json`"
_TIMES = {"submitted_at": "SUBMIT_TIME", "started_at": "START_TIME", "ended_at": "FINISH_TIME"}
FIELDS = (
    *("JOBID", "JOBINDEX", "ERROR", "STAT", "EXIT_CODE", "EXIT_REASON", "USER", "QUEUE", "JOB_NAME", "PROJ_NAME"),
    *_TIMES.values(),
    *("RUN_TIME", "CPU_USED", "RUNTIMELIMIT", "MAX_MEM", "GPU_NUM", "EFFECTIVE_RESREQ"),
    *("ALLOC_SLOT", "EXEC_HOST", "FIRST_HOST", "NEXEC_HOST", "NALLOC_SLOT", "SLOTS", "NREQ_SLOT", "MIN_REQ_PROC"),
    *("DEPENDENCY", "SERVICE_CLASS", "RSVID", "APPLICATION"),
)
_OWN_DOCUMENT = re.compile(r'"COMMAND"\s*:\s*"bjobs"')
_FIELD = re.compile(r'"(?:STAT|FINISH_TIME|CPU_USED|EXEC_HOST)"\s*:\s*"')
_OPENING = re.compile(rb'\s*\[|\s*\{[^{\[]*"RECORDS"\s*:\s*\[')
_COMMAND_LINE = re.compile(r"[=;/]| -")
# A letter after a time says how it was estimated, and stays once the job has ended.
_NO_YEAR = r"[A-Z][a-z]{2} +\d\d? \d\d:\d\d(:\d\d)?( [A-Z])?"
_NO_YEAR_NOTE = f"bjobs printed times with no year, so they were left out. {_COMMAND} prints them whole."

_OTHER_OUTPUTS = {
    "the output of bacct": r"Accounting information about jobs",
    "the output of bhist": r"Summary of time in seconds spent in various states",
    "the long output of bjobs, bhist or bacct": r"Job <\d+(?:\[\d+\])?>, (?:Job Name|User) <",
    "the text output of bjobs": r"JOBID +USER +STAT +QUEUE",
    "LSF's event log": r'"JOB_(?:NEW|START|STATUS)" "[\d.]+" \d',
    "the JSON of another LSF command": r'\s*"COMMAND"\s*:\s*"(?:bhosts|bqueues|lshosts|lsload)"',
}


def recognises(source: Input) -> bool:
    """Return whether `source` is the JSON of bjobs. Raises `UnrecognisedInput` for LSF's other outputs."""
    head = source.head
    if DOCUMENT_START.search(head) and (_OWN_DOCUMENT.search(head) or ('"JOBID"' in head and _FIELD.search(head))):
        return True
    refuse_other_outputs(source, _OTHER_OUTPUTS, f"save the output of {_COMMAND}, or import lsb.acct")
    return False


def read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    return batches(inputs, FIELDS, _query())


def batches(inputs: Sequence[Input], fields: Sequence[str], query: str) -> Iterator[Batch]:
    """Yield batches with this `query`, over the table `records`, which has each job's `fields` as JSON."""
    for table, origins in record_tables(inputs, partial(_records, names=fields)):
        lacks_years = matches(table["text"].chunk(0), f'_TIME":"{_NO_YEAR}"').any()
        yield Batch("lsf", query, {"records": table}, origins, notes=[_NO_YEAR_NOTE] if lacks_years else [])


def _records(source: Input, names: Sequence[str]) -> Iterator[tuple[int, bytes]]:
    """Yield each job's number in the input, and its fields in use as JSON."""
    jobs = (job for value in json_values(source, _OPENING) for job in _jobs(source, value))
    for number, job in enumerate(jobs, 1):
        fields = {name: job[name] for name in names if job.get(name) not in (None, "", "-")}
        # A job with no name is called by its command line, which may hold secrets.
        if "JOB_NAME" in fields and _is_command_line(str(fields["JOB_NAME"]), job):
            del fields["JOB_NAME"]
        yield number, msgspec.json.encode(fields)


def _is_command_line(name: str, job: dict[str, Any]) -> bool:
    return bool(name == job["COMMAND"] if "COMMAND" in job else _COMMAND_LINE.search(name))


def _jobs(source: Input, value: Any) -> list[dict[str, Any]]:
    """Return the jobs in one JSON value. Raises `InputError` if the tasks of an array cannot be told apart."""
    listed = value.get("RECORDS", [value]) if isinstance(value, dict) else [value]
    jobs = [job if isinstance(job, dict) else {} for job in (listed if isinstance(listed, list) else [listed])]
    ids = [str(job["JOBID"]) for job in jobs if "JOBID" in job and not job.keys() & {"JOBINDEX", "JOB_NAME"}]
    if len(set(ids)) < len(ids):
        raise InputError(
            f"{source.name}: the tasks of an array share a JOBID; add jobindex to the fields of `bjobs -o`"
        )
    return jobs


def clock(text: str) -> str:
    """Return SQL for a time that bjobs printed with its year, as a TIMESTAMP on the local clock."""
    return f"try_strptime(regexp_replace({text}, ' [A-Z]$', ''), ['%b %d %H:%M:%S %Y', '%b %d %H:%M %Y'])"


def _duration(text: str) -> str:
    """Return SQL that reads '580 second(s)', or the clock form that LSB_HMS_TIME_FORMAT gives, as seconds."""
    return f"clock_seconds(replace({text}, ' second(s)', ''))"


def typed(names: Sequence[str], request: str = "EFFECTIVE_RESREQ_text") -> str:
    """Return SQL for the table `records`, with each of the fields `names` as `<name>_text`, and their values.

    `request` is SQL for the job's resource request.
    """
    # The fields get names of their own, since SQL would take JOB_NAME for job_name.
    fields = ", ".join(f"job.{name} AS {name}_text" for name in names)
    times = ", ".join(f"{clock(f'{field}_text')} AS {name}" for name, field in _TIMES.items())
    return rf"""
        SELECT *, {times}, JOB_NAME_text AS job_name, {request} AS request,
            try_cast(before(JOBID_text, '[') AS BIGINT) AS job_number,
            try_cast(coalesce(
                JOBINDEX_text, nullif(regexp_extract(JOBID_text, '\[(\d+)\]$', 1), ''),
                regexp_extract(job_name, '\[(\d+)\]$', 1)
            ) AS BIGINT) AS task,
            {_duration("RUN_TIME_text")} AS run_time, {_duration("CPU_USED_text")} AS cpu,
            -- Minutes, perhaps with the host to which they are normalised.
            before(RUNTIMELIMIT_text, '/') AS limit_text,
            clock_seconds(limit_text) * CASE WHEN contains(limit_text, ':') THEN 1 ELSE 60 END AS time_limit,
            -- '5.2 Gbytes' or '512M'. The unit of a bare number is the site's choice.
            CASE WHEN MAX_MEM_text = '0' THEN 0
                ELSE binary_bytes(regexp_replace(MAX_MEM_text, ' |bytes$|B$', '', 'g'), NULL) END AS rss,
            try_cast(EXIT_CODE_text AS INTEGER) AS code, try_cast(GPU_NUM_text AS INTEGER) AS gpu_count,
            try_cast(NALLOC_SLOT_text AS INTEGER) AS allocated,
            nullif(regexp_extract(EXIT_REASON_text, '^TERM_\w+'), '') AS reason,
            coalesce(START_TIME_text, EXEC_HOST_text, FIRST_HOST_text) IS NOT NULL
                OR coalesce(STAT_text = 'DONE', false) OR coalesce(run_time > 0, false) AS ran,
            string_split(coalesce(ALLOC_SLOT_text, EXEC_HOST_text), ':') AS slots, {records.ALLOCATION},
            coalesce(
                nullif(allocated, 0), nullif(greatest(try_cast(SLOTS_text AS INTEGER), slot_count), 0),
                try_cast(NREQ_SLOT_text AS INTEGER), try_cast(MIN_REQ_PROC_text AS INTEGER)
            ) AS cores,
            {records.RESERVED_MEMORY} AS memory, {records.RESERVED_GPUS} AS devices
        FROM (SELECT position, text, {fields} FROM (SELECT *, {text_columns(names)} AS job FROM records))"""


# Whose job it is and what it asked for, from the columns of `typed`. It holds for a job in the queue too.
DESCRIPTION = f"""
    {records.ID_AND_ARRAY}, STAT_text AS native_state,
    USER_text AS user_name, PROJ_NAME_text AS group_name, QUEUE_text AS queue, job_name,
    SERVICE_CLASS_text AS qos, RSVID_text AS reservation, {records.dependencies("DEPENDENCY_text")} AS depends_on,
    nullif(time_limit, 0) AS time_limit_s, cores, hosts, CASE WHEN hosts IS NULL THEN FIRST_HOST_text END AS host,
    CASE WHEN hosts IS NULL THEN NEXEC_HOST_text END AS nodes,
    coalesce(gpu_count, {records.total("devices", 1)}) AS gpus,
    nullif({records.total("memory", 2**20)}, 0) AS requested_memory_bytes,
    without_nulls(json_object('application', APPLICATION_text)) AS extra"""


@cache
def _query() -> str:
    essential = [
        Cell(field, f"CASE WHEN NOT regexp_full_match({field}_text, '{_NO_YEAR}') THEN {field}_text END", name)
        for name, field in _TIMES.items()
    ]
    essential += _cells(JOBID="job_number", JOBINDEX="task", RUN_TIME="run_time", NALLOC_SLOT="allocated")
    optional = _cells(CPU_USED="cpu", MAX_MEM="rss", RUNTIMELIMIT="time_limit", EXIT_CODE="code", GPU_NUM="gpu_count")
    optional += _cells(**{field: name for name, field in _TIMES.items()})
    return f"""
        SELECT position, text AS raw, {all_unreadable(optional)} AS flaw,
            CASE
                WHEN ERROR_text IS NOT NULL THEN 'jobs that bjobs did not find'
                WHEN STAT_text NOT IN ('DONE', 'EXIT', 'PDONE', 'PERR') THEN {literal(UNFINISHED)}
            END AS skipped,
            CASE
                WHEN skipped IS NOT NULL THEN NULL
                WHEN JOBID_text IS NULL OR STAT_text IS NULL THEN 'no JOBID or no STAT; save the output of {_COMMAND}'
                WHEN coalesce(RUN_TIME_text, SUBMIT_TIME_text, START_TIME_text, FINISH_TIME_text) IS NULL
                THEN 'no time at all; save the output of {_COMMAND}'
                ELSE {first_unreadable(essential)}
            END AS problem,
            {DESCRIPTION},
            CASE WHEN STAT_text = 'EXIT' THEN {records.exit_state("reason", "ran")} ELSE 'completed' END AS state,
            CASE WHEN state = 'completed' THEN 0 WHEN ran THEN code END AS exit_code,
            CASE WHEN state <> 'completed' THEN coalesce(reason, 'exit code ' || nullif(code, 0)) END AS failure_reason,
            submitted_at, started_at, ended_at,
            CASE WHEN ran THEN run_time END AS wall_s, CASE WHEN ran THEN cpu END AS cpu_s,
            nullif(rss, 0) AS max_rss_bytes
        FROM ({typed(FIELDS)})"""


def _cells(**values: str) -> list[Cell]:
    return [Cell(field, f"{field}_text", value) for field, value in values.items()]
