"""What DIRAC's job attributes and parameters mean, under their own names."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from gridharvest.adapters.backends.dirac.attempts import (
    MINOR_STATUSES_AFTER_PAYLOAD,
    PARAMETERS,
    STATUSES_AFTER_PAYLOAD,
    USAGE_PARAMETERS,
)
from gridharvest.adapters.contract import UNFINISHED, Batch
from gridharvest.adapters.sql.local_time import utc_instant, utc_text
from gridharvest.adapters.tables.reading import Kind, Table, table_of
from gridharvest.common.quoting import identifier, literal, lookup

KINDS = {
    **dict.fromkeys(("JobID", "NumberOfProcessors", "CPUTime", "ExecTime"), Kind.NUMBER),
    **dict.fromkeys(("Site", "Status", "MinorStatus", "Owner", "OwnerGroup", "VO"), Kind.TEXT),
    **dict.fromkeys(("JobName", "JobGroup", "JobType", "CPUModel"), Kind.TEXT),
    **dict.fromkeys(("SubmissionTime", "StartExecTime", "EndExecTime"), Kind.TIME),
    **dict.fromkeys(("RescheduleTime", "HeartBeatTime", "LastUpdateTime"), Kind.TIME),
    # Of the other parameters, the memory figure may be a sentence.
    **dict.fromkeys(PARAMETERS, Kind.TEXT),
    **dict.fromkeys(("CPUNormalizationFactor", "TotalCPUTime(s)", "WallClockTime(s)"), Kind.NUMBER),
    # Not DIRAC's: these come from `attempts` and `monitoring`.
    "Attempt": Kind.NUMBER,
    "Superseded": Kind.TEXT,
    "ProcessorsOfFamily": Kind.NUMBER,
    "EligibleTime": Kind.TIME,
    "Inherited": Kind.TEXT,
}
OPTIONAL = ("CPUNormalizationFactor", "TotalCPUTime(s)", "CPUTime", "HeartBeatTime", "LastUpdateTime", "EligibleTime")
_FROM_PARAMETERS = [
    *("wall_s", "cpu_s", "cores", "nodes", "host", "hosts", "cpu_model", "cpu_model_raw", "db12", "queue", "extra"),
]
_STATES = {"done": "completed", "failed": "failed", "killed": "cancelled", "deleted": "unknown"}
# DIRAC's job group when the user sets none.
_NO_GROUP = ("00000000", "NoGroup")
_BATCH_JOBS = 50_000

# Whose job it is and where it ran. It holds for a job in the queue too.
DESCRIPTION = f"""
    try_cast(JobID AS BIGINT) AS job_id, 'payload' AS kind, Status AS native_state,
    -- Until a job is matched, these stand for a choice of sites.
    CASE WHEN Site NOT IN ('ANY', 'Multiple', 'MultipleInput') AND Site NOT LIKE 'Group.%' THEN Site END AS site,
    Owner AS user_name, OwnerGroup AS group_name, CEQueue AS queue, JobName AS job_name, JobType AS qos,
    CASE WHEN JobGroup NOT IN {_NO_GROUP} THEN JobGroup END AS workload, HostName AS host"""
# The keys and values of `extra` that say where the job belongs, and lead to its pilot's records.
LINKS = """
    'ce', nullif(GridCE, 'Unknown'), 'job_type', JobType, 'vo', VO, 'local_job_id', LocalJobID,
    'pilot_reference', nullif(Pilot_Reference, 'Unknown')"""


def job_batches(pages: Iterable[Sequence[Mapping[str, object]]], origin: str) -> Iterator[Batch]:
    """Yield batches for pages of jobs under DIRAC's own names. The jobs are numbered from 1 across all pages."""
    first = 1
    for page in pages:
        for offset in range(0, len(page), _BATCH_JOBS):
            jobs = page[offset : offset + _BATCH_JOBS]
            yield job_batch(table_of(jobs, KINDS, origin, first, OPTIONAL))
            first += len(jobs)


def job_batch(table: Table) -> Batch:
    """Return the batch for a table that has some of the columns of `KINDS`."""
    own_parameters = ", ".join(
        f"CASE WHEN {'usage_is_own' if name in USAGE_PARAMETERS else 'node_is_own'} THEN {identifier(name)} END "
        f"AS {identifier(name)}"
        for name in PARAMETERS
    )
    query = f"""
        WITH timed AS (
            SELECT *,
                -- A rescheduled job keeps the times of its earlier attempt. Without its logging records
                -- the last attempt's start is unknown.
                {utc_instant("StartExecTime")} <= {utc_instant("RescheduleTime")} AS start_stale,
                {utc_instant("EndExecTime")} <= {utc_instant("RescheduleTime")} AS end_stale,
                CASE WHEN start_stale THEN RescheduleTime ELSE SubmissionTime END AS submission,
                CASE WHEN start_stale IS NOT TRUE THEN StartExecTime END AS first_moment,
                CASE WHEN end_stale THEN LastUpdateTime ELSE EndExecTime END AS last_moment,
                -- It keeps that attempt's parameters too, until the last one gets far enough to send its own.
                start_stale IS NOT TRUE OR Status IS NULL OR Status IN {STATUSES_AFTER_PAYLOAD}
                    OR MinorStatus IN {MINOR_STATUSES_AFTER_PAYLOAD} AS usage_is_own,
                usage_is_own OR {utc_instant("HeartBeatTime")} > {utc_instant("RescheduleTime")} AS node_is_own
            FROM ({table.query})
        ), measured AS (
            SELECT *,
                -- Both of DIRAC's "wall" figures are elapsed time multiplied by processors.
                coalesce("WallClockTime(s)", ExecTime) AS core_s,
                coalesce("TotalCPUTime(s)", CPUTime) AS cpu_s,
                epoch({utc_instant("last_moment")})
                    - epoch({utc_instant("if(start_stale, RescheduleTime, StartExecTime)")}) AS span,
                -- The span also covers moving data, so the quotient falls short of the count. The small
                -- allowances are for times in whole seconds.
                coalesce(NumberOfProcessors, ProcessorsOfFamily, CASE WHEN span > 0 AND core_s > 0
                    THEN greatest(1, ceil(core_s / (span + 2) - 0.1)) END) AS known_cores,
                -- A job has one processor unless it asked for more. Accounting records mix both kinds.
                coalesce(known_cores, CASE WHEN "WallClockTime(s)" IS NOT NULL THEN 1 END) AS cores,
                CASE WHEN Superseded IS NOT NULL THEN 'requeued' ELSE {lookup("lower(Status)", _STATES)} END AS state,
                regexp_matches(MinorStatus, '(?i)stall(ed|ing)') AS stalled,
                -- DIRAC gives a silent job hours before it declares it failed.
                CASE WHEN stalled AND {utc_instant("HeartBeatTime")} > {utc_instant("first_moment")}
                    THEN epoch({utc_instant("HeartBeatTime")}) - epoch({utc_instant("first_moment")}) END AS heard_s
            FROM (SELECT * REPLACE ({own_parameters}) FROM timed)
        )
        SELECT position, problem, flaw, raw,
            {DESCRIPTION}, Attempt AS attempt,
            CASE
                WHEN Status IS NOT NULL AND state IS NULL THEN {literal(UNFINISHED)}
                -- Under another site it could be stored twice.
                WHEN state = 'requeued' AND Site IS NULL THEN 'earlier attempts whose site is unknown'
            END AS skipped,
            CASE WHEN Inherited IS NOT NULL OR usage_is_own IS NOT TRUE THEN {_FROM_PARAMETERS} END AS withdrawn,
            state, CASE WHEN state IN ('failed', 'cancelled', 'requeued') THEN MinorStatus END AS failure_reason,
            {utc_text("submission")} AS submitted_at, {utc_text("first_moment")} AS started_at,
            {utc_text("last_moment")} AS ended_at, {utc_text("EligibleTime")} AS eligible_at,
            coalesce(core_s / nullif(cores, 0), heard_s) AS wall_s, cpu_s, cores,
            coalesce(ModelName, CPUModel) AS cpu_model_raw, coalesce(CPUModel, ModelName) AS cpu_model,
            nullif(CPUNormalizationFactor, 0) AS db12,
            CASE
                WHEN stalled AND ExecTime = CPUTime THEN 'stalled: its elapsed time was filled in from its CPU time'
                WHEN stalled AND core_s IS NULL THEN 'stalled: it sent no final times'
                WHEN cpu_s > 2.2 * (core_s + 30) THEN 'more CPU time than its cores allow'
            END AS suspect,
            without_nulls(json_object(
                {LINKS},
                'core_s', CASE WHEN cores IS NULL THEN core_s END,
                'cores_assumed', CASE WHEN known_cores IS NULL AND cores IS NOT NULL THEN true END,
                'cores_inferred', CASE WHEN NumberOfProcessors IS NULL AND known_cores > 1 THEN true END,
                -- The difference between the last and the first sample, which is no peak.
                'memory_growth_bytes', try_cast(coalesce(
                    try_cast("MemoryUsed(MB)" AS DOUBLE) * {2**20}, try_cast("MemoryUsed(kb)" AS DOUBLE) * 1024
                ) AS BIGINT)
            )) AS extra
        FROM measured"""
    assumed = "WallClockTime(s)" in table.present and not table.present & {"NumberOfProcessors", "EndExecTime"}
    notes = ["DIRAC job parameters give no processor count: 1 is assumed."] if assumed else []
    return table.batch("dirac", query, notes)
