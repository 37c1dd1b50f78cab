"""What the fields of an APEL job record mean, whether they came as a message or as CAR XML."""

from gridharvest.adapters.contract import UNFINISHED
from gridharvest.adapters.sql.normalised_time import hs23, overlong, scale_factor
from gridharvest.adapters.sql.quoting import literal, lookup

# As the message format names them. The rest are CAR's own.
FIELDS = (
    *("Site", "SubmitHost", "MachineName", "Queue", "LocalJobId", "LocalUserId", "GlobalUserName", "FQAN", "VO"),
    *("WallDuration", "CpuDuration", "Processors", "NodeCount", "StartTime", "EndTime", "MemoryReal"),
    *("InfrastructureDescription", "ServiceLevelType", "ServiceLevel"),
    *("GlobalJobId", "JobName", "Status", "ExitStatus", "Host", "MemoryUnit", "SystemDuration"),
)
_STATES = {"completed": "completed", "failed": "failed", "aborted": "cancelled"}
_ACTIVE = ("started", "queued", "held", "suspended", "in-progress")


def _seconds(text: str) -> str:
    """Plain seconds, or an ISO 8601 duration. A year counts 365 days and a month 30, as in APEL."""
    number = r"(?:([\d.]+){})?"
    pattern = f"^P{''.join(map(number.format, 'YMWD'))}(?:T{''.join(map(number.format, 'HMS'))})?$"
    units = {"y": 365 * 86400, "mo": 30 * 86400, "w": 7 * 86400, "d": 86400, "h": 3600, "mi": 60, "s": 1}
    found = f"regexp_extract(replace({text}, ',', '.'), '{pattern}', {list(units)})"
    terms = ", ".join(f"try_cast({found}.{name} AS DOUBLE) * {unit}" for name, unit in units.items())
    return f"CASE WHEN starts_with({text}, 'P') THEN list_sum([{terms}]) ELSE try_cast({text} AS DOUBLE) END"


def _instant(text: str) -> str:
    """Unix seconds or an ISO time. APEL's times are in UTC."""
    return f"""coalesce(try_cast({text} AS DOUBLE), CASE WHEN regexp_matches({text}, ':.*(Z|[-+][0-9:]+)$')
        THEN epoch(try_cast({text} AS TIMESTAMPTZ)) ELSE epoch(try_cast({text} AS TIMESTAMP)) END)"""


def job_records(fields: str, *, scaled: bool) -> str:
    """SQL for job records, from SQL with `position`, `raw` and each of `FIELDS` as text."""
    # APEL's database has no NULL, and writes None.
    known = ", ".join(f"CASE WHEN {name} NOT IN ('', 'None') THEN {name} END AS {name}" for name in FIELDS)
    values = {"WallDuration": "wall", "CpuDuration": "cpu", "StartTime": "start", "EndTime": "finish"}
    faults = " ".join(
        f"WHEN {value} IS NULL AND {name} IS NOT NULL THEN unreadable('{name}', {name})"
        for name, value in values.items()
    )
    return rf"""
        WITH measured AS (
            SELECT *, {_seconds("WallDuration")} AS wall,
                {_seconds("CpuDuration")} + coalesce({_seconds("SystemDuration")}, 0) AS cpu,
                {_instant("StartTime")} AS start, {_instant("EndTime")} AS finish,
                -- ARC gives the submission as StartTime, and zeros for a run that it did not see.
                coalesce(starts_with(InfrastructureDescription, 'JURA-ARC'), false) AS from_arc,
                CASE WHEN from_arc THEN wall IS DISTINCT FROM 0 OR Status = 'completed' ELSE start > 0 END AS ran,
                CASE WHEN start > 0 THEN finish - start END AS span,
                -- APEL's parsers for these two take the span as the wall time, and then apply any factor.
                NOT from_arc AND ({scaled} OR regexp_matches(InfrastructureDescription, '^APEL-.*-(LSF|SGE)$'))
                    AS known_scaled,
                {scale_factor("wall", "span", "known_scaled")} AS factor,
                -- Version 0.4 has one field: {{hepspec: 11.4, HEPscore23: 15.3}}.
                regexp_extract(ServiceLevel, '(?i)^\{{(?:.*(hepscore23)|\s*(\w+))\W+([\d.]+)', ['new', 'old', 'score'])
                    AS level
            FROM (SELECT position, raw, {known} FROM ({fields}))
        )
        SELECT position, raw,
            CASE {faults} WHEN finish IS NULL AND lower(coalesce(Status, '')) NOT IN {_ACTIVE} THEN 'no EndTime' END
                AS problem,
            CASE WHEN lower(Status) IN {_ACTIVE} THEN {literal(UNFINISHED)} END AS skipped,
            Site AS site, coalesce(regexp_extract(GlobalJobId, '([^/]+)/?$', 1), LocalJobId) AS job_id,
            {lookup("lower(Status)", _STATES)} AS state, Status AS native_state,
            CASE WHEN ran THEN ExitStatus END AS exit_code,
            CASE WHEN state = 'failed' THEN 'exit code ' || nullif(exit_code, '0') END AS failure_reason,
            coalesce(nullif(GlobalUserName, 'withheld'), LocalUserId) AS user_name,
            coalesce(VO, string_split(FQAN, '/')[2]) AS group_name, Queue AS queue, JobName AS job_name,
            nullif(start, 0) AS submitted_at, nullif(finish, 0) AS ended_at, NULL::DOUBLE AS wait_s,
            CASE WHEN ran AND from_arc THEN greatest(start, finish - wall) WHEN ran THEN start END AS started_at,
            CASE WHEN ran THEN CASE WHEN factor IS NULL THEN wall ELSE span END END AS wall_s,
            CASE WHEN ran THEN cpu / coalesce(factor, 1) END AS cpu_s, {overlong("wall", "span")} AS suspect,
            Processors AS cores, NodeCount AS nodes, string_split(Host, ' ') AS hosts,
            nullif(binary_bytes(MemoryReal || rtrim(coalesce(MemoryUnit, 'KB'), 'iBb'), 1), 0) AS max_rss_bytes,
            -- With scaled durations, the published score is that of the reference machine.
            coalesce({hs23("ServiceLevelType", "ServiceLevel")}, {hs23("level.new || level.old", "level.score")})
                * coalesce(factor, 1) AS hs23,
            without_nulls(json_object(
                'local_job_id', LocalJobId, 'local_user', LocalUserId, 'endpoint', SubmitHost,
                'machine', MachineName, 'fqan', FQAN, 'time_scale', factor
            )) AS extra
        FROM measured"""
