"""What the fields of accounting(5) mean, and which lines make one job."""

from functools import cache

_FEWEST_FIELDS = 43
_CATEGORY = 40
_TEXTS = {"qname": 1, "hostname": 2, "unix_group": 3, "owner": 4, "job_name": 5, "account": 7, "project": 32}
_TEXTS |= {"granted_pe": 34}
_WHOLE_NUMBERS = {"job_number": 6, "submission_time": 9, "start_time": 10, "end_time": 11, "failed": 12}
_WHOLE_NUMBERS |= {"exit_status": 13, "slots": 35, "task_number": 36}
_FRACTIONS = {"ru_wallclock": 14, "ru_maxrss": 17, "ru_inblock": 25, "ru_oublock": 26, "cpu": 37}
_NUMBERS = _WHOLE_NUMBERS | _FRACTIONS

# Values of `failed`. Univa's execd has codes of its own for the limits that it enforces.
_RESCHEDULED = (24, 25)
_LIMIT, _AFTER_JOB = 37, 100
_TIME_LIMITS, _MEMORY_LIMITS = (44, 45), (46, 52)
# Each is a request for one slot.
_MEMORY_REQUESTS = ("h_vmem", "m_mem_free", "h_rss", "mem_free", "virtual_free", "s_vmem")
_BLOCK_BYTES = 512


def _seconds(time: str) -> str:
    """Univa 8.2 and later count milliseconds. Zero stands for never."""
    return f"CASE WHEN {time} > 1e14 THEN {time} / 1e6 WHEN {time} > 1e11 THEN {time} / 1e3 ELSE nullif({time}, 0) END"


def _request(*names: str) -> str:
    values = (f"nullif(before(string_split(requests, ',{name}=')[2], ','), 'INFINITY')" for name in names)
    return f"CASE WHEN requests IS NOT NULL THEN coalesce({', '.join(values)}) END"


def _bytes(size: str) -> str:
    """A small letter counts in thousands, a capital in 1024s."""
    return f"""CASE WHEN right({size}, 1) IN ('k', 'm', 'g', 't')
        THEN try_cast(left({size}, -1) AS DOUBLE) * pow(1000, instr('kmgt', right({size}, 1)))
        ELSE binary_bytes({size}, 1) END"""


def _fields() -> str:
    columns = [f"parts[{place}] AS {name}" for name, place in _TEXTS.items()]
    columns += [f"try_cast(parts[{place}] AS BIGINT) AS {name}" for name, place in _WHOLE_NUMBERS.items()]
    columns += [f"try_cast(parts[{place}] AS DOUBLE) AS {name}" for name, place in _FRACTIONS.items()]
    faults = " ".join(
        f"WHEN {name} IS NULL THEN unreadable('{name}', parts[{place}])"
        for name, place in sorted(_NUMBERS.items(), key=lambda field: field[1])
    )
    return rf"""
        SELECT position, text, {", ".join(columns)},
            CASE WHEN len(parts) < {_FEWEST_FIELDS}
                THEN 'expected {_FEWEST_FIELDS} or more fields, found ' || len(parts) {faults} END AS problem,
            CASE WHEN last = {_CATEGORY} THEN parts[last] ELSE array_to_string(parts[{_CATEGORY}:last], ':') END
                AS category,
            coalesce(parts[last + 2] NOT IN ('NONE', ''), false) AS is_task,
            try_cast(parts[last + 3] AS DOUBLE) AS maxvmem,
            -- Only Univa has these two.
            parts[last + 7] <> 'NONE' AS deleted, try_cast(parts[last + 8] AS DOUBLE) AS maxrss
        FROM (
            -- The category may hold colons. Its last part comes before iow, pe_taskid and maxvmem.
            SELECT *, string_split(text, ':') AS parts, CASE WHEN parts[{_CATEGORY + 2}] = 'NONE' THEN {_CATEGORY}
                ELSE {_CATEGORY} - 1 + len(string_split(regexp_extract(
                    text, '^(?:[^:]*:){{{_CATEGORY - 1}}}(.*?):[\d.]+:(?:NONE|\d+\.[^ ,=:]+):[\d.]+(?::|$)', 1
                ), ':')) END AS last
            FROM lines WHERE regexp_matches(text, '^[ \t]*[^ \t#]')
        )"""


def _runs() -> str:
    """For the jobs with several lines: the line that leads each line's run, and that run's totals.

    A run is a job's own line, the tasks that overlap it, and lines of the same submission on other hosts.
    """
    return """
        several AS MATERIALIZED (
            SELECT DISTINCT ON (text) * FROM fields SEMI JOIN (
                SELECT job_number, task_number FROM fields GROUP BY ALL HAVING count(*) > 1
            ) USING (job_number, task_number)
            WHERE problem IS NULL AND start_time > 0
        ), own AS MATERIALIZED (
            SELECT *, first(text) OVER (PARTITION BY job_number, task_number, run ORDER BY start_time, text) AS leader
            FROM (
                SELECT *, count(*) FILTER (continues IS NOT TRUE) OVER (
                    PARTITION BY job_number, task_number ORDER BY start_time, text
                ) AS run
                FROM (
                    SELECT *, lag(submission_time) OVER earlier = submission_time
                        AND lag(hostname) OVER earlier <> hostname
                        AND (lag(failed) OVER earlier = 0 OR lag(end_time) OVER earlier > start_time) AS continues
                    FROM several WHERE NOT is_task
                    WINDOW earlier AS (PARTITION BY job_number, task_number ORDER BY start_time, text)
                )
            )
        ), members AS MATERIALIZED (
            SELECT * EXCLUDE (continues, run) FROM own
            UNION ALL BY NAME
            SELECT DISTINCT ON (task.text) task.*, own.leader FROM several task JOIN own USING (job_number, task_number)
            WHERE task.is_task AND task.start_time <= own.end_time AND task.end_time >= own.start_time
        ), runs AS (
            SELECT leader AS text, min(start_time) AS run_start, max(end_time) AS run_end,
                round(sum(cpu), 6) AS run_cpu,
                max(ru_maxrss) AS run_rss, sum(ru_inblock) AS run_inblock, sum(ru_oublock) AS run_oublock,
                list_sort(list(DISTINCT hostname)) AS run_hosts, false AS folded
            FROM members GROUP BY leader HAVING count(*) > 1
            UNION ALL BY NAME
            SELECT text, true AS folded FROM own WHERE text <> leader
        )"""


@cache
def job_records() -> str:
    """SQL over `lines`. Those with a negative position are tasks that an earlier batch has counted."""
    return f"""
        WITH fields AS MATERIALIZED ({_fields()}), {_runs()},
        requested AS (
            SELECT *, start_time > 0 AS ran,
                {_seconds("coalesce(run_start, start_time)")} AS started, {_seconds("coalesce(run_end, end_time)")}
                    AS ended,
                -- The hard requests, as ',name=value,name=value'.
                ',' || before(string_split(before(category, '-soft'), '-l ')[2], ' ') AS requests,
                {_request(*_MEMORY_REQUESTS)} AS memory_request, clock_seconds({_request("h_rt", "s_rt")}) AS time_limit
            FROM fields LEFT JOIN runs USING (text) WHERE position >= 0
        ), judged AS (
            SELECT *, nullif({_bytes("memory_request")}, 0) * slots AS memory,
                -- Grid Engine writes 0 for a job that failed.
                CASE WHEN ran AND run_start IS NULL AND ru_wallclock > 0 THEN ru_wallclock ELSE ended - started END
                    AS wall,
                CASE
                    WHEN failed IN {_RESCHEDULED} THEN 'requeued'
                    WHEN failed = 0 AND exit_status = 0 THEN 'completed'
                    WHEN failed IN {_TIME_LIMITS} THEN 'timeout'
                    WHEN failed IN {_MEMORY_LIMITS} THEN 'out_of_memory'
                    WHEN failed NOT IN ({_LIMIT}, {_AFTER_JOB}) THEN 'failed'
                    WHEN deleted THEN 'cancelled'
                    WHEN wall >= time_limit THEN 'timeout'
                    WHEN maxvmem >= memory AND contains(requests, '_vmem=') THEN 'out_of_memory'
                    WHEN failed = {_LIMIT} THEN 'timeout'
                    WHEN exit_status = 137 THEN 'cancelled'
                    ELSE 'failed'
                END AS state
            FROM requested
        )
        SELECT position, text AS raw, problem,
            CASE WHEN is_task OR folded THEN 'parallel tasks, counted with their jobs' END AS skipped,
            CASE WHEN task_number > 0 THEN job_number || '.' || task_number ELSE job_number::VARCHAR END AS job_id,
            state, 'failed ' || failed AS native_state, CASE WHEN ran THEN exit_status END AS exit_code,
            CASE WHEN failed <> 0 THEN native_state WHEN exit_status <> 0 THEN 'exit code ' || exit_status END
                AS failure_reason,
            owner AS user_name, nullif(qname, 'UNKNOWN') AS queue, job_name,
            coalesce(nullif(project, 'NONE'), nullif(account, 'sge'), unix_group) AS group_name,
            {_seconds("submission_time")} AS submitted_at, started AS started_at, ended AS ended_at, wall AS wall_s,
            CASE WHEN ran THEN coalesce(run_cpu, cpu) END AS cpu_s, time_limit AS time_limit_s, slots AS cores,
            CASE WHEN run_hosts IS NOT NULL THEN [hostname] || [name FOR name IN run_hosts IF name <> hostname]
                WHEN hostname NOT IN ('UNKNOWN', '') THEN [hostname] END AS hosts,
            try_cast({_request("gpu", "gpus", "ngpus")} AS INTEGER) AS gpus,
            nullif(greatest(1024 * coalesce(run_rss, ru_maxrss), maxrss), 0) AS max_rss_bytes,
            memory AS requested_memory_bytes,
            CASE WHEN ran THEN {_BLOCK_BYTES} * coalesce(run_inblock, ru_inblock) END AS disk_read_bytes,
            CASE WHEN ran THEN {_BLOCK_BYTES} * coalesce(run_oublock, ru_oublock) END AS disk_write_bytes,
            CASE WHEN granted_pe <> 'NONE' THEN json_object('parallel_environment', granted_pe) END AS extra
        FROM judged"""
