"""Read the JSON of `sacct --json` and slurmrestd, from Slurm 21.08 on."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from gridharvest.adapters.backends.slurm.records import job_records
from gridharvest.adapters.backends.slurm.requests import submit_line_array_limit, submit_line_dependencies
from gridharvest.adapters.backends.slurm.resources import joined_models
from gridharvest.adapters.backends.slurm.steps import folded_steps, is_lifelong, job_usage
from gridharvest.adapters.contract import Batch, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.json_documents import DOCUMENT_START, decode_in_parts, json_texts, record_tables
from gridharvest.adapters.sql.expressions import Cell, all_unreadable, first_unreadable
from gridharvest.common.errors import InputError
from gridharvest.common.quoting import literal

_MARKS = re.compile(
    r'"[Ss]lurm"\s*:\s*\{|"allocation_nodes"\s*:|"tres"\s*:\s*\{|"time"\s*:\s*\{[^{}]*"(elapsed|submission)"'
)
_REPLY_KEY = re.compile(r'"(jobs|meta|errors)"\s*:')

# Up to Slurm 22.05, an empty result is listed among the errors.
_NOTHING_FOUND = 9003

_BEFORE_JOBS = re.compile(rb'(?s).*?"jobs"\s*:\s*\[')
# Command lines and scripts can hold secrets.
_PRIVATE_TEXT = r'("(?:submit_line|script)"\s*:\s*)"(?:[^"\\]|\\.)*"'
_TRES = [{"type": "VARCHAR", "name": "VARCHAR", "count": "DOUBLE"}]
_TIMES = ("submission", "eligible", "start", "end", "elapsed", "suspended", "limit")
_CPU_TIME = {"seconds": "DOUBLE", "microseconds": "DOUBLE"}
# The members in use, with their types. One that changed its form between releases is left as JSON.
_JOB = {
    **dict.fromkeys(("job_id", "name", "user", "account", "group", "partition", "qos", "cluster"), "VARCHAR"),
    **dict.fromkeys(("nodes", "constraints", "submit_line"), "VARCHAR"),
    "reservation": {"name": "JSON"},
    "comment": {"job": "VARCHAR"},
    "array": {
        "job_id": "BIGINT",
        "task_id": "JSON",
        "task": "VARCHAR",
        "limits": {"max": {"running": {"tasks": "JSON"}}},
    },
    "het": {"job_id": "BIGINT", "job_offset": "JSON"},
    "state": {"current": "JSON"},
    "exit_code": {"return_code": "JSON", "signal": {"signal_id": "JSON", "id": "JSON"}},
    "required": {"CPUs": "DOUBLE"},
    "time": dict.fromkeys(_TIMES, "JSON") | {"total": _CPU_TIME},
    "tres": {"allocated": _TRES, "requested": _TRES},
    "steps": [
        {
            "step": {"id": "VARCHAR"},
            "tasks": {"count": "DOUBLE"},
            "time": {"total": _CPU_TIME, **dict.fromkeys(("start", "end", "elapsed"), "JSON")},
            "tres": {"requested": {"max": _TRES, "total": _TRES}, "consumed": {"total": _TRES}},
        }
    ],
}


class _Reply(msgspec.Struct):
    jobs: list[msgspec.Raw] = []
    errors: list[Any] = []


def recognises(source: Input) -> bool:
    return bool(DOCUMENT_START.search(source.head) and _MARKS.search(source.head))


def read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for records, origins in record_tables(inputs, lambda source: enumerate(_jobs(source), 1)):
        yield Batch("slurm", _query(), {"records": records}, origins)


def _jobs(source: Input) -> Iterator[msgspec.Raw]:
    """Yield each job's JSON, from whole replies or from what `jq .jobs` or `jq '.jobs[]'` leaves of them."""
    if not _REPLY_KEY.search(source.head):
        yield from json_texts(source)
        return
    for reply in decode_in_parts(source, _Reply, _BEFORE_JOBS):
        if not reply.jobs:
            require_success(source.name, reply.errors)
        yield from reply.jobs


def require_success(origin: str, errors: Sequence[Any]) -> None:
    """Raise `InputError` if a reply's `errors` hold any but "nothing found"."""
    for error in errors:
        details = error if isinstance(error, dict) else {"error": error}
        if details.get("error_number") != _NOTHING_FOUND:
            words = (str(details[key]) for key in ("error", "description") if details.get(key))
            raise InputError(f"{origin}: Slurm reported an error: {'; '.join(words)[:300]}")


def _number(value: str) -> str:
    """Return SQL that reads a plain number or, since 23.02, an object with `set`, `infinite` and `number`."""
    return f"""try_cast(CASE WHEN NOT starts_with({value}, '{{') THEN {value} ->> '$'
        WHEN contains({value}, '"set":true') AND NOT contains({value}, '"infinite":true') THEN {value} ->> 'number'
    END AS DOUBLE)"""


def _count(resources: str, kind: str, name: str = "") -> str:
    """Return SQL for the count of one resource in a list of TRES."""
    matches = f"r.type = '{kind}' AND coalesce(r.name, '') = '{name}' AND r.count >= 0"
    return f"[r.count FOR r IN {resources} IF {matches}][1]"


def _cpu_seconds(owner: str) -> str:
    return f"nullif({owner}.time.total.seconds + {owner}.time.total.microseconds / 1e6, 0)"


def _query() -> str:
    return f"""
        WITH parsed AS MATERIALIZED (
            SELECT position, from_json(text, {literal(json.dumps(_JOB))}) AS job,
                regexp_replace(text, {literal(_PRIVATE_TEXT)}, '\\1null', 'g') AS raw
            FROM records
        ), steps AS MATERIALIZED ({_steps()}), folded AS ({folded_steps("steps")})
        FROM ({job_records(_fields())})"""


def _steps() -> str:
    """Return SQL for the steps as `folded_steps` takes them. Slurm lists their reads and memory as "requested"."""

    def total(kind: str, name: str = "") -> str:
        return _count("step.tres.requested.total", kind, name)

    # A step's name is 'batch' or, in later releases, '12.batch'. Its TRES CPU time is in milliseconds.
    return f"""
        SELECT job_position, coalesce({is_lifelong("string_split(step.step.id, '.')[-1]")}, false) AS lifelong,
            nullif({_number("step.time.start")}, 0) AS began, nullif({_number("step.time.end")}, 0) AS ended,
            {_number("step.time.elapsed")} AS elapsed, NULL::VARCHAR AS flaw,
            coalesce({_cpu_seconds("step")}, {total("cpu")} / 1000) AS cpu,
            {_count("step.tres.requested.max", "mem")} AS task_memory,
            coalesce({total("mem")}, CASE WHEN step.tasks.count = 1 THEN task_memory END) AS memory,
            {total("fs", "disk")} AS disk_read, {_count("step.tres.consumed.total", "fs", "disk")} AS disk_write,
            nullif({total("energy")}, 0) AS energy,
            {total("gres", "gpumem")} AS gpu_memory, {total("gres", "gpuutil")} AS gpu_percent
        FROM (SELECT position AS job_position, unnest(job.steps) AS step FROM parsed)"""


def _fields() -> str:
    """Return SQL for the columns that `job_records` takes, from the tables `parsed` and `folded`."""

    def time(name: str) -> str:
        return f"nullif(time_{name}, 0)"

    def cell(name: str) -> Cell:
        text = f"CASE WHEN json_type(job.time.{name}) = 'VARCHAR' THEN job.time.{name} ->> '$' END"
        return Cell(f"time.{name}", text, f"try_cast({text} AS DOUBLE)")

    def held(kind: str, name: str = "") -> str:
        return _count("resources", kind, name)

    def asked(kind: str, name: str = "") -> str:
        return _count("job.tres.requested", kind, name)

    # Slurm 21.08, and v0.0.37 of later releases, give the time of eligibility as the start.
    start = f"""CASE WHEN json_type(job.state.current) = 'VARCHAR' AND {time("start")} IS NOT DISTINCT FROM eligible_at
        THEN coalesce(ended_at - wall_s - coalesce(suspended_s, 0), eligible_at) ELSE {time("start")} END"""
    typed_gpus = "FOR r IN resources IF starts_with(r.name, 'gpu:')"
    asked_typed_gpus = "FOR r IN job.tres.requested IF starts_with(r.name, 'gpu:')"
    return f"""
        SELECT position, raw, job.job_id AS raw_id, {all_unreadable(map(cell, ("eligible", "limit")))} AS flaw,
            CASE
                WHEN job.job_id IS NULL THEN 'no job_id'
                WHEN job.state.current IS NULL OR job.time IS NULL
                THEN 'no state.current or time; keep both, as `sacct --json` writes them'
                ELSE {first_unreadable(map(cell, ("submission", "start", "end", "elapsed")))}
            END AS problem,
            try_cast({_number("job.array.task_id")} AS BIGINT) AS task,
            -- Tasks that never started are a bit mask, or in later releases a list of ranges.
            CASE WHEN regexp_full_match(job.array.task, '0x[0-9A-Fa-f]+') THEN array_to_string(flatten([
                [4 * (place - 1) + bit FOR bit IN [0, 1, 2, 3] IF ('0x' || digit)::INTEGER & (1 << bit) > 0]
                FOR digit, place IN string_split(reverse(job.array.task[3:]), '')
            ]), ',') ELSE nullif(job.array.task, '') END AS waiting_tasks,
            coalesce(CASE
                WHEN job.array.job_id > 0 THEN job.array.job_id || '_'
                    || coalesce('[' || waiting_tasks || ']', task::VARCHAR)
                WHEN job.het.job_id > 0
                THEN job.het.job_id || '+' || try_cast({_number("job.het.job_offset")} AS BIGINT)
            END, job.job_id) AS id,
            job.name AS job_name, job.user AS user_name, job.partition AS queue, job.qos AS qos,
            coalesce(nullif(job.account, ''), job.group) AS group_name, job.cluster AS cluster,
            job.comment.job AS comment, job.nodes AS node_list,
            -- A list has the base state first, then flags. A record that a flag closed has PENDING as its base.
            coalesce(nullif(regexp_extract(job.state.current, '"(RESIZING|REQUEUED|REVOKED)"', 1), ''),
                job.state.current ->> 0, job.state.current ->> '$') AS native_state,
            try_cast({_number("job.exit_code.return_code")} AS INTEGER) AS exit_status,
            try_cast({_number("coalesce(job.exit_code.signal.id, job.exit_code.signal.signal_id)")} AS INTEGER)
                AS exit_signal,
            {time("submission")} AS submitted_at, {time("eligible")} AS eligible_at, {time("end")} AS ended_at,
            time_elapsed AS wall_s, {time("suspended")} AS suspended_s, {start} AS started_at,
            ended_at IS NOT NULL OR job.time.end IS NULL AS ended,
            started_at IS NULL AND job.time.start IS NOT NULL AS never_started,
            -- Slurm 22.05 writes a number in place of the reservation's name.
            CASE WHEN json_type(job.reservation.name) = 'VARCHAR' THEN job.reservation.name ->> '$' END AS reservation,
            job.constraints AS constraints,
            {submit_line_dependencies("job.submit_line", "eligible_at IS DISTINCT FROM submitted_at")} AS depends_on,
            coalesce(nullif(try_cast({_number("job.array.limits.max.running.tasks")} AS INTEGER), 0),
                {submit_line_array_limit("job.submit_line")}) AS array_limit,
            -- Older releases write the raw codes for "unlimited" and "the partition's".
            CASE WHEN {time("limit")} < {2**32 - 2} THEN 60 * {time("limit")} END AS time_limit_s,
            coalesce({held("cpu")}, job.required.CPUs) AS cores, {held("node")} AS nodes,
            CASE WHEN len(resources) > 0 THEN coalesce({held("gres", "gpu")},
                list_sum([r.count {typed_gpus}]), 0) END AS gpus,
            {joined_models(f"[r.name[5:] {typed_gpus}]")} AS gpu_model,
            job.submit_line AS submit_line, {asked("cpu")} AS asked_cores, {asked("node")} AS asked_nodes,
            {asked("gres", "gpu")} AS asked_gpus,
            {joined_models(f"[r.name[5:] {asked_typed_gpus}]")} AS asked_gpu_model,
            array_to_string([r.name || ':' || try_cast(r.count AS BIGINT) FOR r IN job.tres.requested
                IF r.type = 'license'], ',') AS asked_licences,
            {_count("job.tres.allocated", "billing")} AS billing,
            -- `required.memory` does not say whether it is per CPU or per node; the TRES is the total.
            coalesce({asked("mem")}, {held("mem")}) * {2**20} AS requested_memory_bytes,
            {held("mem")} * {2**20} AS allocated_memory_bytes,
            coalesce({_cpu_seconds("job")}, folded.cpu) AS cpu_s,
            {job_usage("wall_s")}, steps_memory AS max_rss_bytes, folded.task_memory AS max_task_rss_bytes,
            folded.disk_read AS disk_read_bytes, folded.disk_write AS disk_write_bytes,
            coalesce(nullif({held("energy")}, 0), folded.energy) AS energy_j, false AS memory_is_per_node
        FROM (
            SELECT *, {", ".join(f"{_number(f'job.time.{name}')} AS time_{name}" for name in _TIMES)},
                CASE WHEN len(job.tres.allocated) > 0 THEN job.tres.allocated ELSE job.tres.requested END AS resources
            FROM parsed
        ) LEFT JOIN folded ON job_position = position"""
