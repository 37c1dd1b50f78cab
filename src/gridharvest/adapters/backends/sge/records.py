"""What the fields of accounting(5) mean."""

from functools import cache, partial

from gridharvest.adapters.backends.sge.fields import fields
from gridharvest.adapters.backends.sge.runs import RUNS
from gridharvest.adapters.sql.expressions import Cell, all_unreadable
from gridharvest.adapters.sql.local_time import from_seconds

# Values of `failed`. Univa's execd has codes of its own for the limits that it enforces.
_RESCHEDULED = (24, 25)
_LIMIT = 37
_AFTER_JOB = 100
_TIME_LIMITS = (44, 45)
_MEMORY_LIMITS = (46, 52)
# Each is a request for one slot.
MEMORY_REQUESTS = ("h_vmem", "m_mem_free", "h_rss", "mem_free", "virtual_free", "s_vmem")
# Each site names its own complex.
GPU_REQUESTS = ("gpu", "gpus", "ngpus", "GPU", "gpu_card", "num_gpu")
_BLOCK_BYTES = 512
_REQUESTS = [Cell("time limit", "time_request", "time_limit"), Cell("memory request", "memory_request", "slot_memory")]


def _request(*names: str) -> str:
    """Return SQL for the value of the first of these resources that the job requested."""
    values = (f"nullif(before(string_split(requests, ',{name}=')[2], ','), 'INFINITY')" for name in names)
    return f"CASE WHEN requests IS NOT NULL THEN coalesce({', '.join(values)}) END"


def _bytes(size: str) -> str:
    """Return SQL for `size` in bytes. A small letter counts in thousands, and a capital in 1024s."""
    return f"""CASE WHEN right({size}, 1) IN ('k', 'm', 'g', 't')
        THEN try_cast(left({size}, -1) AS DOUBLE) * pow(1000, instr('kmgt', right({size}, 1)))
        ELSE binary_bytes({size}, 1) END"""


def with_requests(jobs: str) -> str:
    """Return SQL for the table `jobs` with its `time_limit` and `slot_memory`.

    They come from its column `requests`, which has the hard requests as ',name=value,name=value'.
    """
    # In steps, since DuckDB copies an expression into each use of its name within one SELECT.
    return f"""
        SELECT *, {_bytes("memory_request")} AS slot_memory, clock_seconds(time_request) AS time_limit FROM (
            SELECT *, {_request(*MEMORY_REQUESTS)} AS memory_request, {_request("h_rt", "s_rt")} AS time_request
            FROM {jobs}
        )"""


# A count may be followed by the devices' ids or traits. A flag gives no count.
GPUS = rf"regexp_replace({_request(*GPU_REQUESTS)}, '(?i)[(\[].*|^(true|false)$', '')"
ID_AND_ARRAY = """
    CASE WHEN task_number > 0 THEN job_number || '.' || task_number ELSE job_number::VARCHAR END AS job_id,
    CASE WHEN task_number > 0 THEN job_number::VARCHAR END AS array_id"""


@cache
def job_records(*, colons: bool, in_json: bool, local_clock: bool) -> str:
    """Return SQL for job records, from the table `lines`. The arguments are those of `fields`.

    Lines with a negative position are tasks from an earlier batch: they add to their job, and are not counted again.
    """

    time = partial(from_seconds, local_clock=local_clock)
    return f"""
        WITH fields AS MATERIALIZED ({fields(colons=colons, in_json=in_json, local_clock=local_clock)}), {RUNS},
        joined AS (
            SELECT *, start_time > 0 AS ran, run_start IS NOT NULL AS has_parts,
                coalesce(run_start, start_time) AS started, coalesce(run_end, end_time) AS ended,
                ',' || before(string_split(before(category, '-soft'), '-l ')[2], ' ') AS requests
            FROM fields LEFT JOIN runs USING (text) WHERE position >= 0
        ), requested AS ({with_requests("joined")}), judged AS (
            SELECT *, nullif(slot_memory, 0) * slots AS memory,
                -- Grid Engine writes 0 for a job that failed.
                CASE WHEN ran AND NOT has_parts AND ru_wallclock > 0 THEN ru_wallclock END AS wall,
                nullif(1024 * coalesce(run_ru_maxrss, ru_maxrss), 0) AS largest_process,
                CASE
                    WHEN has_parts THEN run_rss
                    WHEN maxrss > 0 THEN greatest(maxrss, largest_process)
                    WHEN slots = 1 THEN largest_process
                END AS rss,
                CASE
                    WHEN failed IN {_RESCHEDULED} THEN 'requeued'
                    WHEN failed IN {_TIME_LIMITS} THEN 'timeout'
                    WHEN failed IN {_MEMORY_LIMITS} THEN 'out_of_memory'
                    WHEN failed = 0 AND exit_status = 0 THEN 'completed'
                    WHEN failed IS NULL OR failed = 0 AND exit_status IS NULL THEN 'unknown'
                    WHEN failed NOT IN ({_LIMIT}, {_AFTER_JOB}) THEN 'failed'
                    -- A daemon names itself when it enforces a limit.
                    WHEN NOT regexp_matches(deleted_by, '^(NONE$|execd@|qmaster@)') THEN 'cancelled'
                    WHEN coalesce(wall, ended - started) >= nullif(time_limit, 0) THEN 'timeout'
                    WHEN maxvmem >= memory AND contains(requests, '_vmem=') THEN 'out_of_memory'
                    WHEN maxrss >= memory AND contains(requests, '_rss=') THEN 'out_of_memory'
                    WHEN failed = {_LIMIT} THEN 'timeout'
                    WHEN exit_status = 137 THEN 'cancelled'
                    ELSE 'failed'
                END AS state
            FROM requested
        )
        SELECT position, raw, problem, concat_ws('; ', flaw, {all_unreadable(_REQUESTS)}) AS flaw,
            CASE WHEN is_task OR folded THEN 'parallel tasks, counted with their jobs' END AS skipped,
            {ID_AND_ARRAY}, nullif(arid, '0') AS reservation,
            state, 'failed ' || failed AS native_state, CASE WHEN ran THEN exit_status END AS exit_code,
            CASE WHEN failed <> 0 THEN native_state WHEN exit_status <> 0 THEN 'exit code ' || exit_status END
                AS failure_reason,
            owner AS user_name, nullif(qname, 'UNKNOWN') AS queue, job_name,
            coalesce(nullif(project, 'NONE'), nullif(account, 'sge'), "group") AS group_name,
            {time("submission_time")} AS submitted_at, {time("started")} AS started_at, {time("ended")} AS ended_at,
            wall AS wall_s, CASE WHEN has_parts THEN run_cpu WHEN ran THEN cpu END AS cpu_s,
            nullif(time_limit, 0) AS time_limit_s, slots AS cores,
            CASE WHEN has_parts THEN [hostname] || [name FOR name IN run_hosts IF name <> hostname]
                WHEN hostname NOT IN ('UNKNOWN', '') THEN [hostname] END AS hosts,
            {GPUS} AS gpus, rss AS max_rss_bytes, memory AS requested_memory_bytes,
            CASE WHEN rss IS NULL AND largest_process > 0 THEN ['max_rss_bytes'] END AS withdrawn,
            CASE WHEN ran THEN {_BLOCK_BYTES} * coalesce(run_inblock, ru_inblock) END AS disk_read_bytes,
            CASE WHEN ran THEN {_BLOCK_BYTES} * coalesce(run_oublock, ru_oublock) END AS disk_write_bytes,
            CASE WHEN granted_pe <> 'NONE' OR withdrawn IS NOT NULL THEN without_nulls(json_object(
                'parallel_environment', nullif(granted_pe, 'NONE'),
                'largest_process_rss_bytes', CASE WHEN rss IS NULL THEN try_cast(largest_process AS BIGINT) END
            )) END AS extra
        FROM judged"""
