"""What the fields of an APEL job record mean, whether they came as a message or as CAR XML."""

from gridharvest.adapters.contract import UNFINISHED
from gridharvest.adapters.sql.expressions import (
    Cell,
    all_unreadable,
    first_unreadable,
    host_of,
    hs23,
    overlong_wall_time,
    scale_factor,
)
from gridharvest.adapters.sql.local_time import utc_instant
from gridharvest.common.quoting import literal, lookup

# The first three rows are as messages name them. The other fields come only from CAR.
FIELDS = (
    *("Site", "SubmitHost", "MachineName", "Queue", "LocalJobId", "LocalUserId", "GlobalUserName", "FQAN", "VO"),
    *("WallDuration", "CpuDuration", "Processors", "NodeCount", "StartTime", "EndTime", "MemoryReal"),
    *("InfrastructureDescription", "ServiceLevelType", "ServiceLevel"),
    *("GlobalJobId", "JobName", "Status", "ExitStatus", "Host", "MemoryUnit", "SystemDuration"),
    *("EligibleTime", "Unloaded"),
)
_STATES = {"failed": "failed", "aborted": "cancelled"}
_ACTIVE = ("started", "queued", "held", "suspended", "in-progress")


def _seconds(text: str) -> str:
    """Return SQL that reads plain seconds or an ISO 8601 duration. As in APEL, a year has 365 days and a month 30."""
    number = r"(?:([\d.]+){})?"
    pattern = f"^P{''.join(map(number.format, 'YMWD'))}(?:T{''.join(map(number.format, 'HMS'))})?$"
    units = {"y": 365 * 86400, "mo": 30 * 86400, "w": 7 * 86400, "d": 86400, "h": 3600, "mi": 60, "s": 1}
    found = f"regexp_extract(replace({text}, ',', '.'), '{pattern}', {list(units)})"
    terms = ", ".join(f"try_cast({found}.{name} AS DOUBLE) * {unit}" for name, unit in units.items())
    return f"CASE WHEN starts_with({text}, 'P') THEN list_sum([{terms}]) ELSE try_cast({text} AS DOUBLE) END"


def _instant(text: str) -> str:
    """Return SQL that reads Unix seconds or an ISO time as Unix seconds. APEL's times are in UTC."""
    return f"coalesce(try_cast({text} AS DOUBLE), epoch({utc_instant(text)}))"


def job_records(fields: str, *, scaled: bool) -> str:
    """Return SQL for job records, from the query `fields`, which has `position`, `raw` and each of `FIELDS` as text."""
    # APEL's database has no NULL, and writes None.
    known = ", ".join(f"CASE WHEN {name} NOT IN ('', 'None') THEN {name} END AS {name}" for name in FIELDS)
    score = "try_cast(coalesce(nullif(level.score, ''), ServiceLevel) AS DOUBLE)"
    essential = {"WallDuration": "wall", "StartTime": "start", "EndTime": "finish"}
    optional = {
        "CpuDuration": "own_cpu",
        "SystemDuration": "system_cpu",
        "MemoryReal": "memory",
        "EligibleTime": "eligible",
        "ServiceLevel": score,
    }
    faults = first_unreadable(Cell(name, name, value) for name, value in essential.items())
    flaws = all_unreadable(Cell(name, name, value) for name, value in optional.items())
    return rf"""
        WITH measured AS (
            SELECT *, {_seconds("WallDuration")} AS wall,
                {_seconds("CpuDuration")} AS own_cpu, {_seconds("SystemDuration")} AS system_cpu,
                own_cpu + if(SystemDuration IS NULL, 0, system_cpu) AS cpu,
                binary_bytes(MemoryReal || rtrim(coalesce(MemoryUnit, 'KB'), 'iBb'), 1) AS memory,
                {_instant("EligibleTime")} AS eligible, try_cast(Processors AS DOUBLE) AS processor_count,
                regexp_extract(InfrastructureDescription, '^APEL-.*-(\w+)$', 1) AS parser,
                {_instant("StartTime")} AS start, {_instant("EndTime")} AS finish,
                -- ARC gives the submission as StartTime, and zeros for a run that it did not see.
                coalesce(starts_with(InfrastructureDescription, 'JURA-ARC'), false) AS from_arc,
                CASE WHEN from_arc THEN wall IS DISTINCT FROM 0 OR Status = 'completed' ELSE start > 0 END AS ran,
                CASE WHEN start > 0 THEN finish - start END AS span,
                -- APEL's parsers for these two take the span as the wall time, and then apply any factor.
                NOT from_arc AND ({scaled} OR parser IN ('LSF', 'SGE')) AS known_scaled,
                {scale_factor("wall", "span", "known_scaled")} AS factor,
                -- Version 0.4 has one field: {{hepspec: 11.4, HEPscore23: 15.3}}.
                regexp_extract(ServiceLevel, '(?i)^\{{(?:.*(hepscore23)|\s*(\w+))\W+([\d.]+)', ['new', 'old', 'score'])
                    AS level,
                -- From Grid Engine, APEL takes memory multiplied by CPU time; its unloader does not say from where.
                -- Slurm's figure is one task's peak, and ARC's may be one process's.
                CASE WHEN parser = 'SGE' OR Unloaded IS NOT NULL THEN false
                    WHEN parser = 'SLURM' OR from_arc THEN coalesce(processor_count, 0) = 1
                    ELSE true END AS memory_is_peak,
                -- APEL's script for Slurm reports CPUTimeRAW, the time allocated, unless the site has changed it.
                parser = 'SLURM' AND cpu = wall * processor_count AND cpu > 0 AS cpu_is_allocation
            FROM (SELECT position, raw, {known} FROM ({fields}))
        )
        SELECT position, raw,
            coalesce({faults}, CASE WHEN coalesce(finish, 0) = 0 AND lower(coalesce(Status, '')) NOT IN {_ACTIVE}
                THEN 'no EndTime' END) AS problem,
            {flaws} AS flaw, ['state', 'cpu_s', 'max_rss_bytes'] AS withdrawn,
            CASE WHEN lower(Status) IN {_ACTIVE} THEN {literal(UNFINISHED)} END AS skipped,
            Site AS site, coalesce(regexp_extract(GlobalJobId, '([^/]+)/?$', 1), LocalJobId) AS job_id,
            -- Several CEs may feed the one batch server, and it gives the id.
            coalesce({host_of("MachineName")}, {host_of("SubmitHost")},
                CASE WHEN contains(GlobalJobId, '://') THEN {host_of("GlobalJobId")} END) AS cluster,
            CASE WHEN lower(Status) <> 'completed' THEN {lookup("lower(Status)", _STATES)}
                -- APEL's unloader calls every job completed, and gives no exit status.
                WHEN Status IS NULL OR ExitStatus IS NULL AND NOT from_arc THEN NULL
                -- An ARC job may name another exit status than 0 as its success.
                WHEN try_cast(ExitStatus AS BIGINT) <> 0 AND NOT from_arc THEN 'failed'
                ELSE 'completed'
            END AS state, Status AS native_state,
            CASE WHEN ran THEN ExitStatus END AS exit_code,
            CASE WHEN state = 'failed' THEN 'exit code ' || nullif(exit_code, '0') END AS failure_reason,
            coalesce(nullif(GlobalUserName, 'withheld'), LocalUserId) AS user_name,
            coalesce(VO, string_split(FQAN, '/')[2]) AS group_name, Queue AS queue, JobName AS job_name,
            nullif(start, 0) AS submitted_at, finish AS ended_at, NULL::DOUBLE AS wait_s,
            nullif(eligible, 0) AS eligible_at,
            CASE WHEN ran AND from_arc THEN greatest(start, finish - wall) WHEN ran THEN start END AS started_at,
            CASE WHEN ran THEN CASE WHEN factor IS NULL THEN wall ELSE span END END AS wall_s,
            CASE WHEN ran AND cpu_is_allocation IS NOT TRUE THEN cpu / coalesce(factor, 1) END AS cpu_s,
            {overlong_wall_time("wall", "span")} AS suspect,
            Processors AS cores, NodeCount AS nodes, string_split(Host, ' ') AS hosts,
            CASE WHEN memory_is_peak THEN nullif(memory, 0) END AS max_rss_bytes,
            -- With scaled durations, the published score is that of the reference machine.
            coalesce({hs23("ServiceLevelType", "ServiceLevel")}, {hs23("level.new || level.old", "level.score")})
                * coalesce(factor, 1) AS hs23,
            without_nulls(json_object(
                'local_job_id', LocalJobId, 'local_user', LocalUserId, 'endpoint', SubmitHost,
                'machine', MachineName, 'fqan', FQAN, 'time_scale', factor,
                'reported_memory_bytes', CASE WHEN NOT memory_is_peak THEN try_cast(nullif(memory, 0) AS BIGINT) END
            )) AS extra
        FROM measured"""
