"""What the attributes of a job's ClassAd mean, in whichever form they came."""

from gridharvest.adapters.contract import UNFINISHED
from gridharvest.adapters.sql.expressions import Cell, all_unreadable, first_unreadable
from gridharvest.common.quoting import literal

# An ad in which one of these is no number is rejected.
_ESSENTIAL = (
    *("ClusterId", "ProcId", "QDate", "JobStartDate", "JobCurrentStartDate", "CompletionDate"),
    *("EnteredCurrentStatus", "EpochWriteDate", "RemoteWallClockTime", "LastRemoteWallClockTime"),
)
# HTCondor writes these as numbers too, but the job is kept without them.
_MEASURED = (
    *("JobStatus", "RemoteUserCpu", "RemoteSysCpu", "ExitCode", "ResidentSetSize_RAW", "ResidentSetSize"),
    *("GPUsProvisioned", "GPUsMemoryUsage", "BlockReadKbytes", "BlockWriteKbytes"),
)
# The others may be expressions, and are then unknown.
NUMBERS = (
    *_ESSENTIAL,
    *_MEASURED,
    *("JobUniverse", "LastJobStatus", "JobRunCount", "NumJobStarts", "NumJobCompletions", "LastVacateTime"),
    *("ExitSignal", "LastHoldReasonCode", "MaxHosts", "TotalSubmitProcs", "JobMaterializeLimit"),
    *("CpusProvisioned", "xcount", "RequestCpus", "MachineAttrCpus0", "MachineAttrSlotWeight0"),
    *("RequestGPUs", "GPUsAverageUsage", "GPUsUsage", "RequestMemory", "maxMemory", "MemoryProvisioned", "MemoryUsage"),
    *("AllowedExecuteDuration", "AllowedJobDuration", "MaxRuntime", "BatchRuntime", "maxWallTime"),
    *("BytesRecvd", "BytesSent"),
)
# These may hold spaces or commas.
FREE_TEXTS = (
    *("JobBatchName", "Cmd", "AllRemoteHosts", "RemoveReason", "LastHoldReason", "RouteName", "GridJobId"),
    *("MachineAttrCPUModel0", "MachineAttrGPUs_DeviceName0", "MachineAttrCUDADeviceName0"),
    *("MachineAttrGLIDEIN_Site0", "MATCH_GLIDEIN_Site"),
)
TEXTS = (
    *("GlobalJobId", "EpochAdType", "Owner", "AcctGroup", "AccountingGroup", "ProjectName", "x509UserProxyVOName"),
    *("RemoteHost", "LastRemoteHost", "RoutedToJobId", "RoutedFromJobId"),
    *FREE_TEXTS,
)
ATTRIBUTES = (*NUMBERS, *TEXTS, "ExitBySignal")

_REMOVED = 3
_COMPLETED = 4
HELD = 5
_SCHEDULER = 7
_GRID = 9
_PARALLEL = 11
_LOCAL = 12
_OUT_OF_RESOURCES = 34
_OUT_OF_TIME = (46, 47)
# A CE removes a job that is past its limit without holding it. Sites' own rules often use the second wording.
_REMOVED_FOR_TIME = "(?i)exceeded allowed wall ?time|wall ?time exceeded"
# From 25.10 on, a shadow that only transfers a cluster's common files has this ProcId or a lower one.
FIRST_TRANSFER_PROC = -1000


def _cells(*names: str) -> list[Cell]:
    """Return the cells of attributes that should be numbers. One that is `undefined` counts as absent."""
    text = "CASE WHEN {0} NOT ILIKE '%undefined%' THEN trim({0}) END".format
    return [Cell(name, text(name), f"try_cast({name} AS DOUBLE)") for name in names]


def _machine(slot: str) -> str:
    return f"regexp_extract({slot}, '[^@]*$')"


# The rest of this SQL holds for a job in the queue too. This part reads the attributes as text.
ID_AND_SCHEDD = """
    coalesce(
        try_cast(ClusterId AS BIGINT) || '.' || try_cast(ProcId AS BIGINT), nullif(split_part(GlobalJobId, '#', 2), '')
    ) AS id,
    CASE WHEN contains(GlobalJobId, '#') THEN before(GlobalJobId, '#') END AS schedd"""

SIZES = f"""
    CASE WHEN JobUniverse = {_PARALLEL} AND MaxHosts > 0 THEN MaxHosts ELSE 1 END AS slots,
    coalesce(nullif(CpusProvisioned, 0), xcount, RequestCpus, MachineAttrCpus0) * slots AS allocated,
    coalesce(GPUsProvisioned, RequestGPUs) * slots AS devices"""

# From 'slurm/date/id@cluster', with or without the cluster, 'pbs/date/id.server' or 'condor/id/queue/pool'.
BATCH_JOB = r"""
    CASE WHEN starts_with(GridJobId, 'batch ') THEN nullif(coalesce(
        nullif(regexp_extract(GridJobId, ' condor/(\d+)/[^ ]*$', 1), ''), regexp_extract(GridJobId, '/([^/ ]+)$', 1)
    ), '') END AS batch_job"""

# Whose job it is, what it asked for and where it ran. It reads the columns above, and `ran`.
DESCRIPTION = rf"""
    Owner AS user_name,
    coalesce(AcctGroup, regexp_replace(AccountingGroup, '\.[^.]*$', ''), ProjectName, x509UserProxyVOName)
        AS group_name,
    coalesce(JobBatchName, regexp_extract(Cmd, '[^/\\]*$')) AS job_name,
    coalesce(MachineAttrGLIDEIN_Site0, MATCH_GLIDEIN_Site) AS site, nullif(QDate, 0) AS submitted_at,
    nullif(coalesce(AllowedExecuteDuration, AllowedJobDuration, MaxRuntime, BatchRuntime, 60 * maxWallTime), 0)
        AS time_limit_s,
    allocated AS cores, devices AS gpus, CASE WHEN ran THEN MachineAttrSlotWeight0 * slots END AS billing,
    nullif(coalesce(maxMemory, RequestMemory), 0) * slots * {2**20} AS requested_memory_bytes,
    CASE WHEN TotalSubmitProcs > 1 AND slots = 1 OR ProcId > 0 THEN before(id, '.') END AS array_id,
    -- A factory with no limit of the user's has the count of its jobs.
    CASE WHEN JobMaterializeLimit < TotalSubmitProcs THEN JobMaterializeLimit END AS array_limit,
    CASE WHEN devices > 0 THEN coalesce(MachineAttrGPUs_DeviceName0, MachineAttrCUDADeviceName0) END AS gpu_model,
    CASE
        WHEN slots > 1 AND AllRemoteHosts IS NOT NULL
        THEN list_sort(list_distinct([{_machine("slot")} FOR slot IN string_split(AllRemoteHosts, ',')]))
        WHEN ran THEN nullif([{_machine("coalesce(RemoteHost, LastRemoteHost, '')")}], [''])
    END AS hosts,
    -- DAGMan and local jobs hold no slot. A CE's copy for another batch system repeats the CE's own job.
    (JobUniverse IN ({_SCHEDULER}, {_LOCAL}) OR JobUniverse = {_GRID} AND RoutedFromJobId IS NOT NULL) IS NOT TRUE
        AS counted"""

# The keys and values of `extra` that lead to the job's records in other layers.
LINKS = """
    'schedd', schedd, 'routed_from_job_id', RoutedFromJobId,
    'local_job_id', coalesce(before(batch_job, '@'), RoutedToJobId),
    'local_cluster', CASE WHEN contains(GridJobId, ' slurm/') THEN string_split(batch_job, '@')[2] END"""


def job_records(ads: str) -> str:
    """Return SQL for job records, from the query `ads`.

    `ads` has `position`, `opening` (its first words), `problem`, `flaw`, `ad_type` (from the banner) and a text column
    for each of `ATTRIBUTES`, which for `TEXTS` is unquoted.
    """
    numbers = ", ".join(f"try_cast({name} AS DOUBLE) AS {name}" for name in NUMBERS)
    # A reject keeps only the attributes in use: a job's environment and arguments may hold secrets.
    used = ", ".join(f"'{name} = ' || trim({name})" for name in ATTRIBUTES)
    return rf"""
        WITH checked AS (
            SELECT *, {ID_AND_SCHEDD},
                coalesce(EpochAdType, ad_type, 'EPOCH') <> 'EPOCH'
                    OR (try_cast(ProcId AS BIGINT) <= {FIRST_TRANSFER_PROC}) IS TRUE AS side_record,
                concat_ws('; ', flaw, {all_unreadable(_cells(*_MEASURED))}) AS flaws,
                -- Without its system time, the user time would pass for all.
                {first_unreadable(_cells("RemoteSysCpu"))} IS NULL AS has_whole_cpu,
                coalesce(problem, {first_unreadable(_cells(*_ESSENTIAL))}, CASE
                    WHEN id IS NULL THEN 'no ClusterId and ProcId: not a job''s ad'
                    WHEN coalesce(JobStatus, CompletionDate, EpochWriteDate) IS NULL
                    THEN 'no JobStatus or CompletionDate, so the job may not have ended'
                    WHEN (try_cast(CompletionDate AS DOUBLE) > 0) IS NOT TRUE
                    THEN {first_unreadable(_cells("JobStatus"))}
                END) AS fault
            FROM ({ads})
        ), typed AS (
            SELECT * REPLACE ({numbers}),
                CASE WHEN fault IS NOT NULL THEN coalesce(nullif(concat_ws(chr(10), {used}), ''), opening) END AS raw
            FROM checked
        ), runs AS (
            SELECT *, JobStatus IN ({_REMOVED}, {_COMPLETED}) AS final,
                -- An epoch is written as a run ends, before the job's status and totals are brought up to date.
                EpochWriteDate > 0 AND final IS NOT TRUE AS epoch,
                coalesce(CompletionDate > 0, false) AS has_completion,
                CASE WHEN has_completion AND epoch IS NOT TRUE THEN CompletionDate
                    ELSE coalesce(nullif(EpochWriteDate, 0), nullif(EnteredCurrentStatus, 0)) END AS ended,
                greatest(JobRunCount, NumJobStarts) AS run_count,
                run_count > 1 OR JobCurrentStartDate > JobStartDate AND JobStartDate > 0
                    OR RemoteWallClockTime > LastRemoteWallClockTime AND LastRemoteWallClockTime > 0 AS restarted,
                coalesce(
                    nullif(JobCurrentStartDate, 0),
                    CASE WHEN restarted THEN ended - nullif(LastRemoteWallClockTime, 0) END,
                    nullif(JobStartDate, 0)
                ) AS started,
                started IS NOT NULL OR coalesce(RemoteWallClockTime > 0, false) AS ran,
                CASE
                    WHEN epoch THEN ended - started
                    WHEN LastRemoteWallClockTime > 0 THEN LastRemoteWallClockTime
                    WHEN restarted AND JobCurrentStartDate > 0
                    THEN least(ended - started, nullif(RemoteWallClockTime, 0))
                    ELSE nullif(RemoteWallClockTime, 0)
                END AS wall,
                coalesce(ExitBySignal ILIKE '%true%', false) AS signalled,
                CASE
                    WHEN epoch THEN (ExitCode IS NOT NULL OR signalled)
                        AND NumJobCompletions IS DISTINCT FROM 0 AND (LastVacateTime > started) IS NOT TRUE
                    -- A CE's job waits in the queue after it ends, until its owner removes it.
                    ELSE JobStatus = {_COMPLETED} OR LastJobStatus = {_COMPLETED}
                        OR has_completion AND ExitCode IS NOT NULL
                END AS exited,
                CASE WHEN has_whole_cpu THEN RemoteUserCpu + coalesce(RemoteSysCpu, 0) END AS cpu,
                -- The plain attribute is rounded up once the schedd has it. In an epoch it is the fresh one.
                nullif(coalesce(
                    1024 * CASE WHEN epoch IS NOT TRUE THEN ResidentSetSize_RAW END, 1024 * ResidentSetSize,
                    {2**20} * MemoryUsage
                ), 0) AS rss,
                CASE WHEN LastJobStatus = {HELD} THEN LastHoldReasonCode END AS hold_code, {SIZES}, {BATCH_JOB}
            FROM typed
        )
        SELECT position, id AS job_id, CASE WHEN NOT side_record THEN fault END AS problem, raw,
            flaws AS flaw, schedd AS cluster,
            CASE
                WHEN side_record THEN 'records of file transfers and starts'
                WHEN NOT final AND epoch IS NOT TRUE THEN {literal(UNFINISHED)}
            END AS skipped,
            CASE
                WHEN exited AND (signalled OR ExitCode <> 0) THEN 'failed'
                -- JobStatus 4 only means ended, so an ad trimmed of its exit attributes has no outcome.
                WHEN exited THEN CASE WHEN ExitCode = 0 OR ExitBySignal IS NOT NULL AND NOT contains(flaws, 'ExitCode')
                    THEN 'completed' ELSE 'unknown' END
                -- An epoch does not say whether its job was evicted or removed. A later run does.
                WHEN epoch AND started < last_start THEN 'requeued'
                WHEN JobStatus IS DISTINCT FROM {_REMOVED} THEN 'unknown'
                WHEN hold_code IN {_OUT_OF_TIME} OR regexp_matches(RemoveReason, '{_REMOVED_FOR_TIME}') THEN 'timeout'
                WHEN hold_code = {_OUT_OF_RESOURCES} AND LastHoldReason ILIKE '%memory%' THEN 'out_of_memory'
                ELSE 'cancelled'
            END AS state,
            CASE JobStatus WHEN {_COMPLETED} THEN 'Completed' WHEN {_REMOVED} THEN 'Removed' END AS native_state,
            CASE WHEN exited AND NOT signalled THEN ExitCode END AS exit_code,
            CASE
                WHEN exited AND signalled THEN concat_ws(' ', 'signal', try_cast(ExitSignal AS INTEGER))
                WHEN exited THEN 'exit code ' || nullif(try_cast(ExitCode AS INTEGER), 0)
                WHEN state = 'requeued' THEN 'evicted'
                WHEN hold_code IS NOT NULL THEN coalesce(LastHoldReason, RemoveReason)
                WHEN final THEN RemoveReason
            END AS failure_reason,
            {DESCRIPTION}, coalesce(RouteName, copy_route) AS queue,
            started AS started_at, ended AS ended_at, wall AS wall_s,
            CASE WHEN ran AND NOT (cpu >= 2e9 AND cpu > 1000 * coalesce(wall * coalesce(allocated, 1), 0)) THEN cpu END
                AS cpu_s,
            -- The usage counts busy GPUs. The memory is that of the fullest one.
            CASE WHEN devices > 0 AND slots = 1 THEN coalesce(GPUsAverageUsage, GPUsUsage) / devices END
                AS gpu_utilization,
            CASE WHEN devices = 1 THEN {2**20} * nullif(GPUsMemoryUsage, 0) END AS gpu_memory_bytes,
            MachineAttrCPUModel0 AS cpu_model_raw,
            -- In the parallel universe it is the peak of one slot.
            CASE WHEN slots = 1 THEN rss END AS max_rss_bytes,
            CASE WHEN slots > 1 AND rss > 0 THEN ['max_rss_bytes'] END AS withdrawn,
            -- Zero is what a pool without cgroups shows.
            1024 * nullif(BlockReadKbytes, 0) AS disk_read_bytes,
            1024 * nullif(BlockWriteKbytes, 0) AS disk_write_bytes,
            without_nulls(json_object(
                {LINKS},
                'largest_slot_rss_bytes', CASE WHEN slots > 1 THEN try_cast(rss AS BIGINT) END,
                'runs', CASE WHEN restarted THEN try_cast(run_count AS BIGINT) END,
                'earlier_runs_wall_s', CASE WHEN restarted AND final THEN nullif(RemoteWallClockTime - wall, 0) END,
                'evicted', CASE WHEN epoch AND NOT exited THEN true END,
                'provisioned_memory_bytes', try_cast(MemoryProvisioned * {2**20} AS BIGINT),
                'staged_in_bytes', try_cast(CASE WHEN final THEN nullif(BytesRecvd, 0) END AS BIGINT),
                'staged_out_bytes', try_cast(CASE WHEN final THEN nullif(BytesSent, 0) END AS BIGINT)
            )) AS extra
        FROM runs LEFT JOIN (
            SELECT id AS rerun_id, QDate AS rerun_queued, schedd AS rerun_schedd, max(started) AS last_start
            FROM runs WHERE restarted GROUP BY ALL
        ) ON id = rerun_id AND QDate = rerun_queued AND schedd IS NOT DISTINCT FROM rerun_schedd
        LEFT JOIN (
            -- Only the routed copy of a CE's job names the route.
            SELECT id AS copy_id, RoutedFromJobId AS copy_of, min(RouteName) AS copy_route
            FROM runs WHERE RoutedFromJobId IS NOT NULL GROUP BY ALL
        ) ON id = copy_of AND RoutedToJobId = copy_id"""
