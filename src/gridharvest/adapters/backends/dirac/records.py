"""What DIRAC's job attributes and parameters mean, under their own names."""

from gridharvest.adapters.contract import UNFINISHED, Batch
from gridharvest.adapters.quoting import literal, lookup
from gridharvest.adapters.tables.reading import Kind, Table

KINDS = {
    **dict.fromkeys(("Site", "Status", "MinorStatus", "Owner", "OwnerGroup", "JobName", "JobGroup"), Kind.TEXT),
    **dict.fromkeys(("JobType", "HostName", "ModelName", "CPUModel", "GridCE", "CEQueue"), Kind.TEXT),
    # The memory figure may be a sentence.
    **dict.fromkeys(("LocalJobID", "Pilot_Reference", "MemoryUsed(kb)", "MemoryUsed(MB)"), Kind.TEXT),
    **dict.fromkeys(("SubmissionTime", "StartExecTime", "EndExecTime"), Kind.TIME),
    **dict.fromkeys(("JobID", "NumberOfProcessors", "CPUNormalizationFactor"), Kind.NUMBER),
    **dict.fromkeys(("TotalCPUTime(s)", "WallClockTime(s)", "CPUTime", "ExecTime"), Kind.NUMBER),
}
_STATES = {"done": "completed", "failed": "failed", "killed": "cancelled", "deleted": "unknown"}
# DIRAC's job group when the user sets none.
_NO_GROUP = ("00000000", "NoGroup")


def job_batch(table: Table) -> Batch:
    def utc(column: str) -> str:
        return f"coalesce(try_cast({column} AS TIMESTAMPTZ)::VARCHAR, {column})"

    query = f"""
        WITH measured AS (
            SELECT *,
                -- Both of DIRAC's "wall" figures are elapsed time multiplied by processors.
                coalesce("WallClockTime(s)", ExecTime) AS core_s,
                coalesce("TotalCPUTime(s)", CPUTime) AS cpu_s,
                epoch(try_cast(EndExecTime AS TIMESTAMP)) - epoch(try_cast(StartExecTime AS TIMESTAMP)) AS span,
                coalesce(NumberOfProcessors, CASE WHEN span > 0 AND core_s > 0
                    THEN greatest(1, round(core_s / span)) END) AS known_cores,
                -- A job has one processor unless it asked for more. Accounting records mix both kinds.
                coalesce(known_cores, CASE WHEN "WallClockTime(s)" IS NOT NULL THEN 1 END) AS cores,
                {lookup("lower(Status)", _STATES)} AS state
            FROM ({table.query})
        )
        SELECT position, problem, raw, try_cast(JobID AS BIGINT) AS job_id, 'payload' AS kind,
            CASE WHEN Status IS NOT NULL AND state IS NULL THEN {literal(UNFINISHED)} END AS skipped,
            CASE WHEN Site NOT IN ('ANY', 'Multiple') THEN Site END AS site,
            state, Status AS native_state,
            CASE WHEN state IN ('failed', 'cancelled') THEN MinorStatus END AS failure_reason,
            Owner AS user_name, OwnerGroup AS group_name, CEQueue AS queue, JobName AS job_name,
            CASE WHEN JobGroup NOT IN {_NO_GROUP} THEN JobGroup END AS workload,
            {utc("SubmissionTime")} AS submitted_at, {utc("StartExecTime")} AS started_at,
            {utc("EndExecTime")} AS ended_at,
            core_s / nullif(cores, 0) AS wall_s, cpu_s, cores, HostName AS host,
            coalesce(ModelName, CPUModel) AS cpu_model_raw, coalesce(CPUModel, ModelName) AS cpu_model,
            nullif(CPUNormalizationFactor, 0) AS db12,
            CASE
                WHEN MinorStatus ILIKE '%stalled%' AND ExecTime = CPUTime
                THEN 'stalled: its elapsed time was filled in from its CPU time'
                WHEN cpu_s > 2.2 * (core_s + 30) THEN 'more CPU time than its cores allow'
            END AS suspect,
            without_nulls(json_object(
                'ce', GridCE, 'job_type', JobType, 'local_job_id', LocalJobID,
                'pilot_reference', Pilot_Reference,
                'core_s', CASE WHEN cores IS NULL THEN core_s END,
                'cores_assumed', CASE WHEN known_cores IS NULL AND cores IS NOT NULL THEN true END,
                -- The difference between the last and the first sample, which is no peak.
                'memory_growth_bytes', try_cast(coalesce(
                    try_cast("MemoryUsed(MB)" AS DOUBLE) * {2**20}, try_cast("MemoryUsed(kb)" AS DOUBLE) * 1024
                ) AS BIGINT)
            )) AS extra
        FROM measured"""
    counts_known = table.present & {"NumberOfProcessors", "EndExecTime"}
    notes = [] if counts_known else ["DIRAC job parameters give no processor count: 1 is assumed."]
    return table.batch("dirac", query, notes)
