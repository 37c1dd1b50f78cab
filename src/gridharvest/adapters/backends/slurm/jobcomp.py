"""Read the log of `jobcomp/filetxt`, which is all that a cluster with no slurmdbd keeps. It has no usage."""

import re
from collections.abc import Iterator, Sequence

from gridharvest.adapters.backends.slurm.records import job_records
from gridharvest.adapters.backends.slurm.resources import (
    tres_gpu_model,
    tres_gpus,
    tres_licences,
    tres_number,
    tres_value,
)
from gridharvest.adapters.contract import Batch, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import read_lines
from gridharvest.adapters.sql.expressions import Cell, all_unreadable

_FIRST_FIELDS = re.compile(r"^JobId=\d+ UserId=\S+ GroupId=\S+ Name=", re.MULTILINE)
# The name and the folder are free text; the fields after the folder depend on the release.
_LINE = (
    r"^JobId=(\d+) UserId=([^( ]*)\S* GroupId=([^( ]*)\S* Name=(.*) JobState=(\w+) Partition=(\S*) TimeLimit=(\S+) "
    r"StartTime=(\S+) EndTime=(\S+) NodeList=(\S*) NodeCnt=(\d+) ProcCnt=(\d+)(.*)$"
)
_GROUPS = [
    "id",
    "owner",
    "team",
    "name",
    "state",
    "queue",
    "minutes",
    "began",
    "ended",
    "hosts",
    "nodes",
    "cpus",
    "tail",
]
# Slurm's code for no value.
_NO_TASK = str(2**32 - 2)


def recognises(source: Input) -> bool:
    return bool(_FIRST_FIELDS.search(source.head))


def read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for lines in read_lines(inputs):
        yield Batch("slurm", job_records(_fields()), {"lines": lines.table}, lines.origins)


def _fields() -> str:
    """Return SQL for the columns that `job_records` takes, from the table `lines`."""

    def tail_field(name: str) -> str:
        return f"nullif(nullif(regexp_extract(job.tail, '.* {name}=(\\S*)', 1), ''), 'unknown')"

    limit = Cell("TimeLimit", "nullif(job.minutes, 'UNLIMITED')", "try_cast(job.minutes AS DOUBLE)")
    # Tres is the request. Its billing is not yet weighted for the partition, so it is not the allocation's.
    return f"""
        SELECT position, text AS raw, job.id AS raw_id,
            {tail_field("Tres")} AS tres, {tail_field("ArrayTaskId")} AS task,
            CASE WHEN job.id = '' THEN 'not a whole line of the job completion log' END AS problem,
            coalesce(
                {tail_field("ArrayJobId")} || '_' || nullif(task, '{_NO_TASK}'),
                {tail_field("HetJobId")} || '+' || {tail_field("HetJobOffset")}, job.id
            ) AS id,
            job.name AS job_name, job.owner AS user_name, coalesce({tail_field("Account")}, job.team) AS group_name,
            job.queue AS queue, {tail_field("QOS")} AS qos, {tail_field("Cluster")} AS cluster,
            NULL::VARCHAR AS comment,
            -- A requeued run is logged once the job is back in the queue.
            CASE WHEN job.state = 'PENDING' THEN 'REQUEUED' ELSE job.state END AS native_state,
            try_cast(before({tail_field("ExitCode")}, ':') AS INTEGER) AS exit_status,
            try_cast(split_part({tail_field("ExitCode")}, ':', 2) AS INTEGER) AS exit_signal,
            {tail_field("SubmitTime")} AS submitted_at,
            nullif(job.began, 'Unknown') AS started_at, job.ended AS ended_at,
            true AS ended, job.hosts IN ('(null)', '') AS never_started, job.hosts AS node_list,
            60 * {limit.value} AS time_limit_s,
            coalesce(nullif(try_cast(job.cpus AS DOUBLE), 0), {tres_number("tres", "cpu")}) AS cores,
            coalesce(nullif(try_cast(job.nodes AS DOUBLE), 0), {tres_number("tres", "node")}) AS nodes,
            CASE WHEN tres IS NOT NULL THEN coalesce({tres_gpus("tres")}, 0) END AS gpus,
            {tres_gpu_model("tres")} AS gpu_model, {all_unreadable([limit])} AS flaw,
            {tail_field("ReservationName")} AS reservation, {tail_field("EligibleTime")} AS eligible_at,
            binary_bytes({tres_value("tres", "mem")}, {2**20}) AS requested_memory_bytes, false AS memory_is_per_node,
            NULL::DOUBLE AS wall_s, NULL::DOUBLE AS cpu_s, NULL::DOUBLE AS max_rss_bytes, NULL::DOUBLE AS energy_j,
            NULL::DOUBLE AS disk_read_bytes, NULL::DOUBLE AS disk_write_bytes, NULL::DOUBLE AS suspended_s,
            NULL::DOUBLE AS max_task_rss_bytes, NULL::DOUBLE AS max_step_rss_bytes,
            NULL::DOUBLE AS allocated_memory_bytes, NULL::DOUBLE AS gpu_percent, NULL::DOUBLE AS gpu_memory_bytes,
            NULL::DOUBLE AS billing, NULL::VARCHAR AS constraints, NULL::VARCHAR[] AS depends_on,
            NULL::INTEGER AS array_limit, NULL::VARCHAR AS submit_line, NULL::DOUBLE AS asked_cores,
            NULL::DOUBLE AS asked_nodes, NULL::DOUBLE AS asked_gpus, NULL::VARCHAR AS asked_gpu_model,
            {tres_licences("tres")} AS asked_licences
        FROM (SELECT *, regexp_extract(text, '{_LINE}', {_GROUPS}) AS job FROM lines WHERE trim(text) <> '')"""
