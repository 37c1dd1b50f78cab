"""Read the running and waiting jobs that `condor_q` prints with `-long`, `-json` or `-jsonl`.

A cluster with late materialisation has ads for only its first few jobs. Its factory makes the others later, numbered
on from `JobMaterializeNextProcId`, and they are listed here already.
"""

import re
from collections.abc import Iterator, Sequence

import pyarrow as pa

from gridharvest.adapters.backends.htcondor import formats, records
from gridharvest.adapters.backends.htcondor.ads import BANNER, read_ads
from gridharvest.adapters.contract import Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.sql.expressions import Cell, first_unreadable
from gridharvest.common.quoting import lookup

# A job that runs, or that was evicted and waits again, has these from its slot.
_SLOT_NUMBERS = ("CpusProvisioned", "GPUsProvisioned", "MachineAttrCpus0", "MachineAttrSlotWeight0")
_SLOT_TEXTS = (
    *("RemoteHost", "LastRemoteHost", "AllRemoteHosts", "MachineAttrGLIDEIN_Site0", "MATCH_GLIDEIN_Site"),
    *("MachineAttrGPUs_DeviceName0", "MachineAttrCUDADeviceName0"),
)
_ESSENTIAL = ("ClusterId", "ProcId", "JobStatus", "QDate", "JobCurrentStartDate")
_NUMBERS = (
    *_ESSENTIAL,
    *_SLOT_NUMBERS,
    *("ServerTime", "JobPrio", "DeferralTime", "HoldReasonCode", "JobUniverse", "MaxHosts"),
    *("TotalSubmitProcs", "JobMaterializeLimit", "JobMaterializeNextProcId", "JobMaterializePaused"),
    *("xcount", "RequestCpus", "RequestGPUs", "RequestMemory", "maxMemory"),
    *("AllowedExecuteDuration", "AllowedJobDuration", "MaxRuntime", "BatchRuntime", "maxWallTime"),
)
_TEXTS = (
    *_SLOT_TEXTS,
    *("GlobalJobId", "Owner", "AcctGroup", "AccountingGroup", "ProjectName", "x509UserProxyVOName"),
    *("JobBatchName", "Cmd", "LastRejMatchReason", "RouteName", "RoutedToJobId", "RoutedFromJobId", "GridJobId"),
)
ATTRIBUTES = (*_NUMBERS, *_TEXTS)

# HTCondor's word for each JobStatus of a job that has not ended, and its state.
_STATUSES = {
    1: ("Idle", "waiting"),
    2: ("Running", "running"),
    records.HELD: ("Held", "held"),
    6: ("Transferring Output", "running"),
    7: ("Suspended", "suspended"),
}
# HTCondor's names for the usual values of HoldReasonCode. HoldReason itself may hold paths and users' own words.
_HOLDS = {
    1: "UserRequest",
    3: "JobPolicy",
    6: "FailedToCreateProcess",
    7: "UnableToOpenOutput",
    8: "UnableToOpenInput",
    12: "TransferOutputError",
    13: "TransferInputError",
    14: "IwdError",
    15: "SubmittedOnHold",
    16: "SpoolingInput",
    21: "StartdHeldJob",
    26: "SystemPolicy",
    34: "JobOutOfResources",
    46: "JobDurationExceeded",
    47: "JobExecuteExceeded",
}
_SUBMITTED_ON_HOLD = 15
# From this value of JobMaterializePaused on, a factory has run out of items or was removed.
_NO_MORE_ITEMS = 2
_MOST_TO_COME = 1_000_000

_IN_THE_QUEUE = re.compile(r'\bServerTime"? *[=:] *\d|\bJobStatus"? *[=:] *[12567]\b')
# An epoch has the status that its job had while it ran.
_OF_A_HISTORY = re.compile(rf"^{re.escape(BANNER)}|\bEpochWriteDate\b", re.MULTILINE)


def _is_queue(source: Input) -> bool:
    return bool(_IN_THE_QUEUE.search(source.head)) and not _OF_A_HISTORY.search(source.head)


def _read_long(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    tables = [ads.table() for ads in read_ads(inputs, ATTRIBUTES)]
    return _one_batch(inputs, formats.long_ads(_TEXTS), "ads", tables)


def _read_json(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    tables = [table for table, _ in formats.json_tables(inputs)]
    return _one_batch(inputs, formats.json_ads(ATTRIBUTES, _TEXTS), "records", tables)


def _one_batch(inputs: Sequence[Input], ads: str, name: str, tables: list[pa.Table]) -> Iterator[Batch]:
    """Yield all `tables` in one batch, since a factory's jobs to come follow from all the ads of its cluster."""
    if tables:
        yield Batch("htcondor", _query(ads), {name: pa.concat_tables(tables)}, [source.name for source in inputs])


# Each job that a factory has yet to make is like the cluster's own ad, or else like its latest job.
_JOBS_TO_COME = f"""
    WITH factories AS (
        SELECT * REPLACE (max(schedd) OVER own AS schedd),
            try_cast(max(greatest(JobMaterializeNextProcId, ProcId + 1)) OVER own AS BIGINT) AS next_proc
        FROM typed WHERE JobMaterializeNextProcId IS NOT NULL AND fault IS NULL
        WINDOW own AS (PARTITION BY ClusterId, QDate)
        QUALIFY row_number() OVER (own ORDER BY is_factory DESC, ProcId DESC) = 1
    ), numbered AS (
        SELECT *, TotalSubmitProcs - next_proc > {_MOST_TO_COME} AS is_endless,
            unnest(range(next_proc, if(is_endless, next_proc + 1, try_cast(TotalSubmitProcs AS BIGINT)))) AS proc
        FROM factories WHERE coalesce(JobMaterializePaused, 0) < {_NO_MORE_ITEMS}
    )
    SELECT * REPLACE (
        ClusterId::BIGINT || '.' || proc AS id, proc AS ProcId, NULL AS RoutedToJobId, NULL AS GridJobId,
        if(JobMaterializePaused <> 0 OR HoldReasonCode = {_SUBMITTED_ON_HOLD}, 'Held', 'Idle') AS native_state,
        CASE WHEN is_endless THEN 'a factory with over {_MOST_TO_COME:,} jobs to come' END AS fault
    ), if(JobMaterializePaused <> 0, 'factory paused', 'not yet materialized') AS factory_reason
    FROM numbered"""


def _query(ads: str) -> str:
    """Return SQL for the queue, from a query of `formats` for its `ads`."""
    numbers = ", ".join(f"try_cast({name} AS DOUBLE) AS {name}" for name in _NUMBERS)
    essential = [Cell(name, f"trim({name})", f"try_cast({name} AS DOUBLE)") for name in _ESSENTIAL]
    of_its_slot = ", ".join(f"CASE WHEN ran THEN {name} END AS {name}" for name in (*_SLOT_NUMBERS, *_SLOT_TEXTS))
    status = "try_cast(JobStatus AS INTEGER)::VARCHAR"
    hold_code = "try_cast(HoldReasonCode AS INTEGER)::VARCHAR"
    words = {str(code): word for code, (word, _) in _STATUSES.items()}
    holds = {str(code): name for code, name in _HOLDS.items()}
    return f"""
        WITH typed AS MATERIALIZED (
            SELECT * REPLACE ({numbers}), {lookup(status, words)} AS native_state FROM (
                SELECT *, {records.ID_AND_SCHEDD}, id IS NULL AND JobMaterializeNextProcId IS NOT NULL AS is_factory,
                    coalesce(problem, {first_unreadable(essential)}, CASE
                        WHEN is_factory THEN NULL
                        WHEN id IS NULL THEN 'no ClusterId and ProcId: not a job''s ad'
                        WHEN JobStatus IS NULL THEN 'no JobStatus'
                    END) AS fault
                FROM ({ads})
            )
        ), to_come AS ({_JOBS_TO_COME}), jobs AS (
            SELECT *, {lookup("native_state", dict(_STATUSES.values()))} AS state,
                state IN ('running', 'suspended') AS ran
            FROM (SELECT * FROM typed WHERE NOT is_factory UNION ALL BY NAME SELECT * FROM to_come)
        )
        SELECT position, id AS job_id, schedd AS cluster, fault AS problem,
            CASE WHEN fault IS NOT NULL THEN coalesce(id, opening) END AS raw,
            CASE
                WHEN fault IS NOT NULL THEN NULL
                WHEN ProcId <= {records.FIRST_TRANSFER_PROC} THEN 'transfers of common files'
                WHEN state IS NULL THEN 'jobs that have ended'
            END AS skipped,
            state, native_state, JobPrio AS priority, ServerTime AS seen_at,
            CASE
                WHEN factory_reason IS NOT NULL THEN factory_reason
                WHEN state = 'held' THEN {lookup(hold_code, holds, f"'HoldReasonCode ' || {hold_code}")}
                -- Users name their own concurrency limits.
                WHEN state = 'waiting'
                THEN trim(regexp_replace(before(LastRejMatchReason, '|'), 'limit .* reached', 'limit reached'))
            END AS reason,
            {records.DESCRIPTION}, RouteName AS queue, nullif(JobCurrentStartDate, 0) AS started_at,
            CASE WHEN DeferralTime > QDate THEN DeferralTime END AS eligible_at,
            without_nulls(json_object({records.LINKS})) AS extra
        FROM (SELECT *, {records.SIZES}, {records.BATCH_JOB} FROM (SELECT * REPLACE ({of_its_slot}) FROM jobs))"""


LONG = Format("htcondor", lambda source: formats.LONG.recognises(source) and _is_queue(source), _read_long)
JSON = Format("htcondor", lambda source: formats.JSON.recognises(source) and _is_queue(source), _read_json)
QUEUES = [LONG, JSON]
