"""What LSF's reasons, requests and dependencies mean, whether they came from lsb.acct or from `bjobs`."""

from gridharvest.adapters.sql.expressions import distinct_hosts
from gridharvest.common.quoting import lookup

# exitInfo, as lsbatch.h numbers it.
REASONS = {
    1: ("TERM_PREEMPT", "preempted"),
    2: ("TERM_WINDOW", "preempted"),
    3: ("TERM_LOAD", "preempted"),
    4: ("TERM_OTHER", "failed"),
    5: ("TERM_RUNLIMIT", "timeout"),
    6: ("TERM_DEADLINE", "timeout"),
    7: ("TERM_PROCESSLIMIT", "failed"),
    8: ("TERM_FORCE_OWNER", "cancelled"),
    9: ("TERM_FORCE_ADMIN", "cancelled"),
    10: ("TERM_REQUEUE_OWNER", "requeued"),
    11: ("TERM_REQUEUE_ADMIN", "requeued"),
    12: ("TERM_CPULIMIT", "timeout"),
    13: ("TERM_CHKPNT", "preempted"),
    14: ("TERM_OWNER", "cancelled"),
    15: ("TERM_ADMIN", "cancelled"),
    16: ("TERM_MEMLIMIT", "out_of_memory"),
    17: ("TERM_EXTERNAL_SIGNAL", "failed"),
    18: ("TERM_RMS", "failed"),
    19: ("TERM_ZOMBIE", "node_fail"),
    20: ("TERM_SWAP", "out_of_memory"),
    21: ("TERM_THREADLIMIT", "failed"),
    22: ("TERM_SLURM", "node_fail"),
    23: ("TERM_BUCKET_KILL", "cancelled"),
    24: ("TERM_CTRL_PID", "failed"),
    25: ("TERM_CWD_NOTEXIST", "failed"),
    # Removed because its host was gone.
    26: ("TERM_REMOVE_HUNG_JOB", "node_fail"),
    # Removed because its dependency can no longer be met.
    27: ("TERM_ORPHAN_SYSTEM", "cancelled"),
    28: ("TERM_PRE_EXEC_FAIL", "failed"),
    29: ("TERM_DATA", "failed"),
    # Sent back to the cluster that forwarded it.
    30: ("TERM_MC_RECALL", "requeued"),
    31: ("TERM_RC_RECLAIM", "requeued"),
    32: ("TERM_CSM_ALLOC", "failed"),
    33: ("TERM_KUBE", "failed"),
    34: ("TERM_RC", "preempted"),
}


def exit_state(reason: str, ran: str) -> str:
    """Return SQL for the state of a job with the status EXIT. `reason` is SQL for its keyword, such as TERM_OWNER."""
    return lookup(reason, dict(REASONS.values()), f"CASE WHEN {ran} THEN 'failed' ELSE 'cancelled' END")


# SQL for `hosts` and `slot_count`, from `slots`, which has one entry for each slot, or '16*name' for several.
ALLOCATION = f"""
    [CASE WHEN contains(slot, '*') THEN string_split(slot, '*')[2] ELSE slot END FOR slot IN slots] AS slot_hosts,
    {distinct_hosts("slot_hosts")} AS hosts,
    list_sum([
        CASE WHEN contains(slot, '*') THEN try_cast(before(slot, '*') AS INTEGER) ELSE 1 END FOR slot IN slots
    ]) AS slot_count"""


def _reserved(*resources: str) -> str:
    """Return SQL for what the column `request` reserves of one of `resources`, as text: '2G' or '512/task'."""
    names = "|".join(resources)
    return rf"""CASE WHEN contains(request, 'rusage[')
        THEN nullif(regexp_extract(request, 'rusage\[(?:[^\]]*?[:, ])??(?:{names})=([\d.]+\w*(?:/\w+)?)', 1), '') END"""


RESERVED_MEMORY = _reserved("mem")
RESERVED_GPUS = _reserved("ngpus_physical", "ngpus_excl_p", "ngpus_excl_t", "ngpus_shared")


def total(reservation: str, unit: int) -> str:
    """Return SQL for the whole job's amount of a `reservation`, whose bare numbers count in `unit`.

    A reservation is for each host, unless it says otherwise. The query must have `cores` and `hosts`.
    """
    return f"""coalesce(try_cast({reservation} AS DOUBLE) * {unit},
        binary_bytes(rtrim(before({reservation}, '/'), 'B'), {unit})) * CASE WHEN ends_with({reservation}, '/task')
        THEN cores WHEN ends_with({reservation}, '/job') THEN 1 ELSE greatest(len(hosts), 1) END"""


def dependencies(condition: str) -> str:
    """Return SQL for the job ids in a condition such as `done(7) && exit(8[2], > 1)`. Job names are left out."""
    ids_only = f"""regexp_replace({condition}, '"[^"]*"|''[^'']*''|,[^)]*|\\[\\*\\]', '', 'g')"""
    return rf"""CASE WHEN {condition} <> '' THEN [
        word FOR word IN regexp_split_to_array({ids_only}, '[()&|! ]+') IF regexp_full_match(word, '\d+(\[\d+\])?')
    ] END"""


def constraints(request: str) -> str:
    """Return SQL for the text within `select[...]` of a resource request."""
    return rf"CASE WHEN contains({request}, 'select[') THEN regexp_extract({request}, 'select\[([^\]]*)\]', 1) END"


# SQL for the id and the array's columns, from `job_number`, `task` and a `job_name` such as 'fold[1-90]%10'.
ID_AND_ARRAY = r"""
    CASE WHEN task > 0 THEN job_number || '[' || task || ']' ELSE job_number::VARCHAR END AS job_id,
    CASE WHEN task > 0 THEN job_number::VARCHAR END AS array_id,
    CASE WHEN task > 0 THEN regexp_extract(job_name, '\]%(\d{1,9})', 1) END AS array_limit,
    CASE WHEN task > 0 THEN name_stem(before(job_name, '[')) END AS workload"""
