"""Normalize the JSON of `sacct --json` and slurmrestd, from Slurm 21.08 on."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from gridharvest.adapters.backends.slurm.records import job_records
from gridharvest.adapters.contract import Batch, ReadOptions
from gridharvest.adapters.errors import InputError
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.json_documents import DOCUMENT_START, decode_in_parts, record_table
from gridharvest.adapters.sql.quoting import literal

_MARKS = re.compile(r'"[Ss]lurm"\s*:\s*\{|"allocation_nodes"\s*:|"jobs"\s*:\s*\[\s*\{.*?"tres"\s*:', re.DOTALL)

# Up to Slurm 22.05, an empty result is listed among the errors.
_NOTHING_FOUND = 9003
# These plugins, the only ones of Slurm 21.08, give the time of eligibility as the start.
_ELIGIBLE_AS_START = re.compile(r"openapi/dbv0\.0\.3[67]\b")

# Each part needs `meta` to show those plugins, unless its states are lists, as they are in later releases.
_BEFORE_JOBS = re.compile(rb'(?s)(?:.*?"meta"\s*:|(?=.*"current"\s*:\s*\[)).*?"jobs"\s*:\s*\[')
_TRES = [{"type": "VARCHAR", "name": "VARCHAR", "count": "DOUBLE"}]
_CPU_TIME = {"seconds": "DOUBLE", "microseconds": "DOUBLE"}
# JSON marks what changed its form between releases.
_JOB = {
    **dict.fromkeys(("job_id", "name", "user", "account", "group", "partition", "qos", "cluster"), "VARCHAR"),
    "nodes": "VARCHAR",
    "comment": {"job": "VARCHAR"},
    "array": {"job_id": "BIGINT", "task_id": "JSON", "task": "VARCHAR"},
    "het": {"job_id": "BIGINT", "job_offset": "JSON"},
    "state": {"current": "JSON"},
    "exit_code": {"return_code": "JSON", "signal": {"signal_id": "JSON", "id": "JSON"}},
    "required": {"CPUs": "DOUBLE"},
    "time": dict.fromkeys(("submission", "eligible", "start", "end", "elapsed", "suspended", "limit"), "JSON")
    | {"total": _CPU_TIME},
    "tres": {"allocated": _TRES, "requested": _TRES},
    "steps": [
        {
            "time": {"total": _CPU_TIME},
            "tres": {"requested": {"max": _TRES, "total": _TRES}, "consumed": {"total": _TRES}},
        }
    ],
}


class _Reply(msgspec.Struct):
    jobs: list[msgspec.Raw] = []
    errors: list[Any] = []
    meta: Any = None


def recognises(source: Input) -> bool:
    return bool(DOCUMENT_START.search(source.head) and _MARKS.search(source.head))


def read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for source in inputs:
        first = 1
        for reply in decode_in_parts(source, _Reply, _BEFORE_JOBS):
            if not reply.jobs:
                require_success(source.name, reply.errors)
            query = job_records(_fields(start_is_wrong=bool(_ELIGIBLE_AS_START.search(str(reply.meta)))))
            yield Batch("slurm", query, {"records": record_table(reply.jobs, first)}, [source.name])
            first += len(reply.jobs)


def require_success(origin: str, errors: Sequence[Any]) -> None:
    for error in errors:
        details = error if isinstance(error, dict) else {"error": error}
        if details.get("error_number") != _NOTHING_FOUND:
            words = (str(details[key]) for key in ("error", "description") if details.get(key))
            raise InputError(f"{origin}: Slurm reported an error: {'; '.join(words)[:300]}")


def _number(value: str) -> str:
    """A plain number or, since 23.02, an object with `set`, `infinite` and `number`."""
    return f"""coalesce(try_cast({value} ->> '$' AS DOUBLE), CASE
        WHEN ({value} ->> 'set') = 'true' AND ({value} ->> 'infinite') IS DISTINCT FROM 'true'
        THEN try_cast({value} ->> 'number' AS DOUBLE) END)"""


def _count(resources: str, kind: str, name: str = "") -> str:
    matches = f"r.type = '{kind}' AND coalesce(r.name, '') = '{name}' AND r.count >= 0"
    return f"[r.count FOR r IN {resources} IF {matches}][1]"


def _cpu_seconds(owner: str) -> str:
    return f"nullif({owner}.time.total.seconds + {owner}.time.total.microseconds / 1e6, 0)"


def _fields(*, start_is_wrong: bool) -> str:
    def time(name: str) -> str:
        return f"nullif({_number(f'job.time.{name}')}, 0)"

    def held(kind: str, name: str = "") -> str:
        return _count("resources", kind, name)

    def over_steps(aggregate: str, value: str) -> str:
        return f"list_{aggregate}([{value} FOR step IN job.steps])"

    start = time("start")
    if start_is_wrong:
        start = f"{time('end')} - {_number('job.time.elapsed')} - coalesce({time('suspended')}, 0)"
    # A step's TRES CPU time is in milliseconds.
    step_cpu = f"coalesce({_cpu_seconds('step')}, {_count('step.tres.requested.total', 'cpu')} / 1000)"
    return f"""
        SELECT position, text AS raw, job.job_id AS raw_id,
            CASE
                WHEN job.job_id IS NULL THEN 'no job_id'
                WHEN job.state.current IS NULL OR job.time IS NULL
                THEN 'no state.current or time: not an accounting record'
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
            {time("submission")} AS submitted_at, {start} AS started_at, {time("end")} AS ended_at,
            ended_at IS NOT NULL AS ended, started_at IS NULL AS never_started,
            CASE WHEN {time("eligible")} <= ended_at THEN {time("eligible")} - submitted_at END
                AS eligible_delay_s,
            {_number("job.time.elapsed")} AS wall_s,
            -- Older releases write the raw codes for "unlimited" and "the partition's".
            CASE WHEN {time("limit")} < {2**32 - 2} THEN 60 * {time("limit")} END AS time_limit_s,
            CASE WHEN len(job.tres.allocated) > 0 THEN job.tres.allocated ELSE job.tres.requested END
                AS resources,
            coalesce({held("cpu")}, job.required.CPUs) AS cores, {held("node")} AS nodes,
            CASE WHEN len(resources) > 0 THEN coalesce({held("gres", "gpu")},
                list_sum([r.count FOR r IN resources IF starts_with(r.name, 'gpu:')]), 0) END AS gpus,
            -- `required.memory` does not say whether it is per CPU or per node; the TRES is the total.
            coalesce({_count("job.tres.requested", "mem")}, {held("mem")}) * {2**20} AS requested_memory_bytes,
            coalesce({_cpu_seconds("job")}, {over_steps("sum", step_cpu)}) AS cpu_s,
            {over_steps("max", _count("step.tres.requested.max", "mem"))} AS max_rss_bytes,
            {over_steps("sum", _count("step.tres.requested.total", "fs", "disk"))} AS disk_read_bytes,
            {over_steps("sum", _count("step.tres.consumed.total", "fs", "disk"))} AS disk_write_bytes,
            {held("energy")} AS energy_j, false AS memory_is_per_node
        FROM (SELECT *, from_json(text, {literal(json.dumps(_JOB))}) AS job FROM records)"""
