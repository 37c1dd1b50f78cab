"""Slurm's running and waiting jobs as batches, from `scontrol show job` and from the JSON of squeue or slurmrestd."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

import msgspec

from gridharvest.adapters.backends.slurm.queued_jobs import (
    JOB_START,
    NO_JOBS,
    SAME_TASK,
    QueuedJob,
    jobs_in_json,
    jobs_in_text,
)
from gridharvest.adapters.backends.slurm.records import MAX_ARRAY_TASKS, NO_LIMIT_S
from gridharvest.adapters.backends.slurm.resources import (
    gres_gpu_model,
    gres_gpus,
    tres_gpu_model,
    tres_gpus,
    tres_number,
    tres_value,
)
from gridharvest.adapters.contract import Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.json_documents import DOCUMENT_START, record_tables
from gridharvest.common.quoting import literal

# The second is how squeue words an empty queue.
_JSON_MARKS = re.compile(r'"accrue_time"\s*:|\A(?=(?s:.*)"[Ss]lurm"\s*:\s*\{)(?s:.*)"jobs"\s*:\s*\[\s*\]')


class _Record(msgspec.Struct):
    """A job, with what Python has made of its fields."""

    id: str
    state: str | None
    awaited: list[str]
    job: QueuedJob


def queue_batches(
    inputs: Sequence[Input], jobs_in: Callable[[Input], Iterable[tuple[int, QueuedJob]]], cluster: str | None = None
) -> Iterator[Batch]:
    """Yield batches of the jobs that `jobs_in` finds in each input. `cluster` is for those that name none."""

    def records(source: Input) -> Iterator[tuple[int, bytes]]:
        for position, job in jobs_in(source):
            job.cluster = job.cluster or cluster or ""
            yield position, msgspec.json.encode(_Record(job.id, job.state, job.awaited, job))

    for table, origins in record_tables(inputs, records):
        yield Batch("slurm", _query(), {"records": table}, origins)


def jobs_of(batches: Iterable[Batch]) -> list[QueuedJob]:
    """Return the jobs from which `queue_batches` made the batches, with those that have ended."""
    texts = (text for batch in batches for text in batch.tables["records"]["text"].to_pylist())
    return [msgspec.json.decode(text, type=_Record).job for text in texts]


def _seconds(clock: str) -> str:
    """Return SQL for the seconds in a duration such as '2-03:00:00'."""
    days = rf"coalesce(try_cast(regexp_extract({clock}, '^(\d+)-', 1) AS DOUBLE), 0)"
    return f"({days} * 86400 + clock_seconds(string_split({clock}, '-')[-1]))"


def _number(name: str) -> str:
    return f"try_cast(job.{name} AS DOUBLE)"


def _time(name: str) -> str:
    return f"nullif(job.{name}, '0')"


def _extra() -> dict[str, str]:
    """Return SQL for the keys of `extra`, most of which a finished job has too."""
    return {
        "requested_queues": "CASE WHEN contains(job.partition, ',') THEN job.partition END",
        "requested_cores": "CASE WHEN asked_cores < cores THEN asked_cores::BIGINT END",
        # A job that only counts its tasks takes as many nodes as it needs.
        "least_nodes": f"""CASE WHEN NOT has_started AND task_count > 1 AND gpus = 0 AND NOT has_tasks_per_node
            AND {_number("max_nodes")} IS DISTINCT FROM nodes
            THEN coalesce({tres_number("tres", "node")}, nodes)::BIGINT END""",
        "task_cores": """CASE WHEN task_count > 1 AND asked_cores > task_count AND asked_cores % task_count = 0
            THEN (asked_cores / task_count)::BIGINT END""",
        "even_nodes": "CASE WHEN nodes > 1 AND (has_tasks_per_node OR task_count = nodes) THEN true END",
        "required_hosts": "expand_hosts(job.required_nodes)",
        "licences": "replace(job.licenses, '*', ':')",
        "whole_nodes": "CASE WHEN job.shared = 'none' THEN true END",
        "any_gpu_model": "CASE WHEN gpus > 0 AND asked_gpu_model IS NULL THEN true END",
        # For a job that runs again, the time of suspension is when that ended.
        "suspended_s": f"""CASE WHEN state = 'running' AND {_number("suspend_time")} > 0 THEN try_cast(
            {_number("suspend_time")} - {_number("start_time")} - {_number("pre_sus_time")} AS BIGINT) END""",
    }


def _fields() -> str:
    """Return SQL for each record with its sizes and times, which an array's waiting tasks share."""
    shape = {"id": "VARCHAR", "state": "VARCHAR", "awaited": ["VARCHAR"]}
    structure = shape | {"job": dict.fromkeys(QueuedJob.__struct_fields__, "VARCHAR")}
    # TRES has GPUs only where the site counts them there.
    asked_gpus = f"""coalesce({gres_gpus("per_job")}, {gres_gpus("per_node")} * nodes,
        {gres_gpus("per_task")} * task_count)"""
    return rf"""
        SELECT *, state IN ('running', 'suspended') AS has_started,
            coalesce(if(has_started, job.tres_alloc_str, NULL), job.tres_req_str) AS tres,
            coalesce({tres_number("tres", "cpu")}, {_number("cpus")}) AS cores,
            coalesce({tres_number("job.tres_req_str", "cpu")}, cores) AS asked_cores,
            coalesce({_number("node_count")}, {tres_number("tres", "node")}) AS nodes,
            {_number("tasks")} AS task_count, coalesce({_number("tasks_per_node")} > 0, false) AS has_tasks_per_node,
            coalesce({tres_gpus("tres")}, {asked_gpus}, 0) AS gpus,
            {gres_gpu_model("concat_ws(',', per_job, per_node, per_task)")} AS asked_gpu_model,
            {_seconds("job.run_time")} AS run_s, {_time("suspend_time")} IS NOT NULL AS was_suspended,
            before(job.array_task_string, '%') AS tasks, range_count(tasks) AS array_size
        FROM (
            SELECT *, replace(job.tres_per_job, '=', ':') AS per_job, replace(job.tres_per_node, '=', ':') AS per_node,
                replace(job.tres_per_task, '=', ':') AS per_task
            FROM (SELECT position, unnest(from_json(text, {literal(json.dumps(structure))})) FROM records)
        )"""


@cache
def _query() -> str:
    extra = ", ".join(f"'{key}', {value}" for key, value in _extra().items())
    limit_s = f"if(contains(job.time_limit, ':'), {_seconds('job.time_limit')}, 60 * {_number('time_limit')})"
    # The youngest run is the least likely to span a change of the clocks.
    printed_at = f"""arg_min(
        if(contains(job.start_time, '-'), (try_cast(job.start_time AS TIMESTAMP) + to_seconds(run_s))::VARCHAR,
            ({_number("start_time")} + run_s)::VARCHAR), run_s
    ) FILTER (state = 'running' AND NOT was_suspended) OVER ()"""
    jobs = rf"""
        SELECT position, id, awaited, state, job.job_state AS native_state,
            CASE WHEN job.job_state IS NULL OR job.submit_time IS NULL THEN 'job ' || id || ' is cut short'
                WHEN array_size NOT BETWEEN 1 AND {MAX_ARRAY_TASKS} THEN unreadable('ArrayTaskId', tasks)
            END AS problem,
            CASE WHEN state IS NULL THEN 'finished jobs' END AS skipped,
            -- A list that Slurm cut short stays one record, as it does in sacct's output.
            CASE WHEN tasks IS NULL OR problem IS NOT NULL OR state IS NULL THEN ['']
                WHEN array_size IS NULL THEN ['_[' || tasks || ']']
                ELSE ['_' || task FOR task IN expand_ranges(tasks)] END AS endings,
            nullif(job.state_reason, 'None') AS reason, job.priority AS priority, job.cluster AS cluster,
            job.name AS job_name, job.user_name AS user_name, coalesce(job.account, job.group_name) AS group_name,
            before(job.partition, ',') AS queue, job.qos AS qos, job.resv_name AS reservation,
            job.features AS constraints, job.submit_time AS submitted_at, {_time("eligible_time")} AS eligible_at,
            -- Accounting closes a job's record when its size changes, and begins another.
            CASE WHEN has_started THEN coalesce({_time("resize_time")}, {_time("start_time")}) END AS started_at,
            {_time("start_time")} AS expected_start_at,
            coalesce({_time("last_update")}, {printed_at}, max({_time("last_sched_evaluation")}) OVER ()) AS seen_at,
            CASE WHEN state = 'suspended' THEN coalesce(run_s, {_number("pre_sus_time")})
                WHEN was_suspended AND contains(job.suspend_time, '-') THEN run_s END AS wall_s,
            nullif(nullif({limit_s}, {NO_LIMIT_S}), 0) AS time_limit_s,
            cores, nodes, gpus, coalesce({tres_gpu_model("tres")}, asked_gpu_model) AS gpu_model,
            CASE WHEN has_started THEN expand_hosts(job.nodes) END AS hosts,
            nullif(binary_bytes({tres_value("job.tres_req_str", "mem")}, {2**20}), 0) AS requested_memory_bytes,
            {tres_number("tres", "billing")} AS billing, nullif(job.array_job_id, '0') AS array_id,
            nullif(job.array_max_tasks, '0') AS array_limit, without_nulls(json_object({extra})) AS extra
        FROM ({_fields()})"""
    return rf"""
        SELECT * EXCLUDE (id, awaited),
            [replace(each, '{SAME_TASK}', regexp_extract(job_id, '_\d+$')) FOR each IN awaited] AS depends_on
        FROM (SELECT * EXCLUDE (endings), id || unnest(endings) AS job_id FROM ({jobs}))"""


def _is_text(source: Input) -> bool:
    return bool(JOB_START.search(source.head)) or source.head.strip() == NO_JOBS


def _is_json(source: Input) -> bool:
    return bool(DOCUMENT_START.search(source.head) and _JSON_MARKS.search(source.head))


def _read_text(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    return queue_batches(inputs, jobs_in_text)


def _read_json(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    return queue_batches(inputs, jobs_in_json)


QUEUES = [Format("slurm", _is_text, _read_text), Format("slurm", _is_json, _read_json)]
