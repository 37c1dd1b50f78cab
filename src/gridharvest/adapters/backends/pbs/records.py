"""What the attributes of a job that has ended mean, whether they came from the log or from `qstat`."""

from functools import partial

from gridharvest.adapters.sql.expressions import (
    Cell,
    all_unreadable,
    distinct_hosts,
    first_unreadable,
    overlong_wall_time,
    scale_factor,
)
from gridharvest.adapters.sql.local_time import from_seconds

_NUMBER = "try_cast({0} AS DOUBLE)"
_COUNT = "try_cast({0} AS INTEGER)"
# Some Torque releases write plain seconds in one field and hh:mm:ss in the next.
_DURATION = "clock_seconds({0})"
# '30b', '756960kb', '12.27M', or '4mw' in words of 8 bytes.
_SIZE = "binary_bytes(rtrim({0}, 'bBwW'), 1) * CASE WHEN ends_with(lower({0}), 'w') THEN 8 ELSE 1 END"
_JOULES_IN_KWH = 3.6e6

# Each column's attribute, as the log spells it. A measure also has the SQL that reads it.
TIMES = {"ctime": "ctime", "start": "start", "finish": "end", "etime": "etime"}
_MEASURES = {
    "status": ("Exit_status", _COUNT),
    "wall": ("resources_used.walltime", _DURATION),
    "cpu": ("resources_used.cput", _DURATION),
    "rss": ("resources_used.mem", _SIZE),
    "kwh": ("resources_used.energy", _NUMBER),
    "joules": ("resources_used.energy_used", _NUMBER),
    "time_limit": ("Resource_List.walltime", _DURATION),
    "memory": ("Resource_List.mem", _SIZE),
    "memory_each": ("Resource_List.pmem", _SIZE),
    "ngpus": ("Resource_List.ngpus", _COUNT),
}
_ESSENTIAL = ("ctime", "start", "finish", "wall")
_LABELS = {
    "owner": "user",
    "queue_name": "queue",
    "account": "account",
    "project": "project",
    "unix_group": "group",
    "name": "jobname",
    "exec_host": "exec_host",
    "exec_vnode": "exec_vnode",
    "reservation": "resvID",
    "node_requests": "Resource_List.nodes",
    "chunk_requests": "Resource_List.select",
    "ncpus": "Resource_List.ncpus",
    "procs": "Resource_List.procs",
    "ncpus_used": "resources_used.ncpus",
    "nodect": "Resource_List.nodect",
    "gpus_asked": "Resource_List.gpus",
    "gpu_asked": "Resource_List.gpu",
    "gpu_type": "Resource_List.gpu_type",
    "qos": "Resource_List.qos",
    "feature": "Resource_List.feature",
}
_READ = TIMES | {name: key for name, (key, _) in _MEASURES.items()}
ATTRIBUTES = {f"{name}_text": key for name, key in _READ.items()} | _LABELS


def _total(requests: str, resource: str, default: int) -> str:
    """Return SQL for the sum of `resource` over a request, in which a chunk that does not name it has `default`.

    Torque writes `nodes=2:ppn=8:gpus=1+bigmem:ppn=4`, and PBS Pro `select=2:ncpus=8:ngpus=1+ncpus=4`.
    """
    return f"""list_sum([
        coalesce(try_cast(before(request, ':') AS DOUBLE), 1)
            * coalesce(try_cast(before(string_split(':' || request, ':{resource}=')[2], ':') AS DOUBLE), {default})
        FOR request IN string_split({requests}, '+')
    ])"""


# Whose job it is and what it asked for, from the columns of `measured`. It holds for a job in the queue too.
DESCRIPTION = r"""
    job_id, server AS cluster, owner AS user_name, queue_name AS queue, name AS job_name,
    coalesce(account, nullif(project, '_pbs_project_default'), unix_group) AS group_name,
    cores, gpus, nullif(coalesce(memory, memory_each * cores), 0) AS requested_memory_bytes,
    CASE WHEN gpus > 0 THEN coalesce(gpu_type, regexp_extract(chunk_requests, ':gpu_type=([^:+]+)', 1)) END
        AS gpu_model,
    qos, reservation, feature AS constraints,
    CASE WHEN contains(job_id, '[') THEN before(job_id, '[') END AS array_id, array_limit,
    -- 'afterok:1.srv@srv:2[].srv,beforeany:3.srv'. A colon before a port is escaped.
    CASE WHEN depend IS NOT NULL THEN regexp_extract_all(
        regexp_replace(',' || depend, ',(?:before|on|runone|sync)[^,]*|\\:\d+', '', 'g'), ':(\d+(?:\[\d+\])?)', 1
    ) END AS depends_on"""


def measured(attributes: str, *, scaled: bool, local_clock: bool) -> str:
    """Return SQL for the query `attributes` with their values read. The arguments are those of `job_records`."""
    measures = ", ".join(f"{reader.format(f'{name}_text')} AS {name}" for name, (_, reader) in _MEASURES.items())
    # A wall time that is an hour longer than the clocks say is no scaled one: they were put back.
    span = (
        "CASE WHEN abs(wall - (ended - start) - 3600) > 60 THEN ended - start END" if local_clock else "ended - start"
    )
    return rf"""
        WITH typed AS (
            SELECT *, {measures}, before(full_id, '.') AS short_id FROM ({attributes})
        )
        SELECT *, type IN ('D', 'A') AS deleted, coalesce(start > 0, wall > 0 AND type = 'E', false) AS ran,
            coalesce(nullif(finish, 0), CASE WHEN ran THEN start + wall END, logged) AS ended,
            CASE WHEN ran THEN {span} END AS span, {scale_factor("wall", "span", str(scaled))} AS factor,
            -- 'a/0+a/1', 'a/0-2,7' or 'a/0*8+b/0*8'
            CASE WHEN exec_host <> '' THEN string_split(exec_host, '+') END AS chunks,
            [before(chunk, '/') FOR chunk IN chunks] AS chunk_hosts,
            {distinct_hosts("chunk_hosts")} AS hosts,
            CASE WHEN NOT regexp_matches(exec_host, '\*|/\d+[-,]') THEN len(chunks) ELSE list_sum([
                CASE WHEN contains(chunk, '*') THEN try_cast(string_split(chunk, '*')[2] AS DOUBLE)
                    ELSE coalesce(range_count(string_split(chunk, '/')[2]), 1) END
                FOR chunk IN chunks
            ]) END AS slots,
            coalesce(nullif(slots, 0), {_total("node_requests", "ppn", 1)}, {_COUNT.format("ncpus")},
                {_COUNT.format("procs")}, {_COUNT.format("ncpus_used")}) AS cores,
            coalesce(
                ngpus, {_COUNT.format("gpus_asked")}, {_COUNT.format("gpu_asked")},
                nullif({_total("chunk_requests", "ngpus", 0)}, 0), {_total("node_requests", "gpus", 0)}
            ) AS gpus,
            CASE WHEN contains(short_id, '-') THEN regexp_replace(short_id, '^(\d+)-(\d+)$', '\1[\2]')
                ELSE short_id END AS job_id,
            -- A client may add '@' and the server that has the job now.
            nullif(before(full_id[strlen(short_id) + 2:], '@'), '') AS server
        FROM typed"""


def job_records(attributes: str, *, scaled: bool = False, local_clock: bool = False) -> str:
    """Return SQL for job records, from the query `attributes`.

    `attributes` has a text column for each of `ATTRIBUTES`, NULL where it is absent, and the seconds of each of
    `TIMES`. With `local_clock` those count as if the clock showed UTC. It also has:

    - `position`, `raw`, `problem`, `skipped`, `native_state`, `array_limit`, and `full_id` with the server's name;
    - `type`, the letter of a log record, and `depend`, the job's dependencies;
    - `logged` and `queued`, the seconds to use where the job has no end or no ctime.
    """

    time = partial(from_seconds, local_clock=local_clock)
    cells = {name: Cell(key, f"nullif({name}_text, '')", name) for name, key in _READ.items()}
    essential = [cells.pop(name) for name in _ESSENTIAL]
    return f"""
        SELECT position, raw, coalesce(problem, {first_unreadable(essential)}) AS problem,
            {all_unreadable(cells.values())} AS flaw,
            coalesce(skipped, CASE
                WHEN ends_with(short_id, '[]') THEN 'summaries of job arrays, whose tasks have their own records'
                WHEN type = 'R' AND NOT ran THEN 'rerun notices that name no start'
            END) AS skipped,
            {DESCRIPTION}, {_state()} AS state, native_state, status AS exit_code,
            CASE
                WHEN deleted THEN CASE type WHEN 'D' THEN 'deleted' ELSE 'aborted' END || ' before its start'
                WHEN status > 256 THEN 'signal ' || status - 256
                WHEN status < 0 THEN 'PBS exit status ' || status
                WHEN status > 0 THEN 'exit code ' || status
            END AS failure_reason,
            {time("coalesce(nullif(ctime, 0), queued)")} AS submitted_at,
            {time("nullif(etime, 0)")} AS eligible_at,
            {time("CASE WHEN start > 0 THEN start END")} AS started_at, {time("ended")} AS ended_at,
            CASE WHEN ran THEN CASE WHEN factor IS NULL THEN wall ELSE span END END AS wall_s,
            CASE WHEN ran THEN cpu / coalesce(factor, 1) END AS cpu_s,
            nullif(time_limit, 0) / coalesce(factor, 1) AS time_limit_s,
            {overlong_wall_time("wall", "span")} AS suspect,
            hosts, CASE WHEN hosts IS NULL THEN try_cast(before(nodect, ':') AS INTEGER) END AS nodes,
            nullif(rss, 0) AS max_rss_bytes,
            nullif(coalesce({_JOULES_IN_KWH} * kwh, joules), 0) AS energy_j,
            without_nulls(json_object('server', server, 'time_scale', factor)) AS extra
        FROM ({measured(attributes, scaled=scaled, local_clock=local_clock)})"""


def _state() -> str:
    """Return SQL for the state. A negative status is the server's own, which PBS Pro and Torque number differently."""
    return """CASE
        WHEN deleted THEN 'cancelled'
        WHEN type = 'R' THEN 'requeued'
        WHEN status = 0 THEN 'completed'
        WHEN status BETWEEN 1 AND 128 THEN 'failed'
        WHEN status IN (-26, -27) THEN 'out_of_memory'
        WHEN status IN (-28, -29) THEN 'timeout'
        WHEN status IN (-4, -5, -6) THEN 'node_fail'
        WHEN status IN (-10, -11, -12) AND exec_vnode IS NULL
        THEN CASE status WHEN -10 THEN 'out_of_memory' ELSE 'timeout' END
        -- SIGKILL and SIGTERM, as the server and as a shell report them.
        WHEN status IN (137, 143, 265, 271) AND coalesce(wall, span) >= nullif(time_limit, 0) THEN 'timeout'
        WHEN status IN (265, 271) THEN 'cancelled'
        WHEN status IS NOT NULL THEN 'failed'
    END"""
