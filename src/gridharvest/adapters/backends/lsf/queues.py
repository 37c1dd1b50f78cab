"""Read the running and waiting jobs that `bjobs -json` prints."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from gridharvest.adapters.backends.lsf import bjobs
from gridharvest.adapters.contract import Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.json_documents import DOCUMENT_START
from gridharvest.adapters.sql.expressions import Cell, all_unreadable, first_unreadable
from gridharvest.common.quoting import lookup

_OWN_FIELDS = ("PEND_REASON", "JOB_PRIORITY", "SPECIFIED_START_TIME", "ESTIMATED_START_TIME", "COMBINED_RESREQ")
# What a live source asks for.
FIELDS = (
    *("JOBID", "JOBINDEX", "STAT", "USER", "QUEUE", "JOB_NAME", "PROJ_NAME", "SERVICE_CLASS", "APPLICATION"),
    *("SUBMIT_TIME", "START_TIME", "RUN_TIME", "RUNTIMELIMIT", "DEPENDENCY", "EFFECTIVE_RESREQ"),
    *("EXEC_HOST", "NALLOC_SLOT", "MIN_REQ_PROC", *_OWN_FIELDS),
)
_STATES = {
    **dict.fromkeys(("PEND", "WAIT", "PROV"), "waiting"),
    "PSUSP": "held",
    # UNKWN is a running job whose host does not answer.
    **dict.fromkeys(("RUN", "UNKWN"), "running"),
    **dict.fromkeys(("USUSP", "SSUSP"), "suspended"),
}
_SIGNS = re.compile(r'"COMMAND"\s*:\s*"bjobs"|"JOBID"\s*:[^{}]*"STAT"\s*:|"STAT"\s*:[^{}]*"JOBID"\s*:')


def _recognises(source: Input) -> bool:
    return bool(DOCUMENT_START.search(source.head) and _SIGNS.search(source.head))


def _read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    return batches(inputs, local_clock=True)


def batches(inputs: Sequence[Input], *, local_clock: bool) -> Iterator[Batch]:
    """Yield the queue in `inputs`, whose times are in UTC unless they are on the `local_clock`."""
    return bjobs.batches(inputs, (*bjobs.FIELDS, *_OWN_FIELDS), _query(local_clock=local_clock))


@cache
def _query(*, local_clock: bool) -> str:
    def time(clock: str) -> str:
        return clock if local_clock else f"epoch({clock})"

    # A job has an effective request only once it is dispatched.
    jobs = bjobs.typed((*bjobs.FIELDS, *_OWN_FIELDS), "coalesce(EFFECTIVE_RESREQ_text, COMBINED_RESREQ_text)")
    essential = [Cell("JOBID", "JOBID_text", "job_number"), Cell("JOBINDEX", "JOBINDEX_text", "task")]
    optional = [Cell("RUNTIMELIMIT", "RUNTIMELIMIT_text", "time_limit"), Cell("RUN_TIME", "RUN_TIME_text", "run_time")]
    return f"""
        SELECT position, JOBID_text AS raw, {all_unreadable(optional)} AS flaw,
            {lookup("STAT_text", _STATES)} AS state,
            CASE
                WHEN ERROR_text IS NOT NULL THEN 'jobs that bjobs did not find'
                WHEN STAT_text IS NOT NULL AND state IS NULL THEN 'jobs that have ended'
            END AS skipped,
            CASE WHEN skipped IS NULL THEN coalesce(
                CASE WHEN JOBID_text IS NULL OR STAT_text IS NULL THEN 'no JOBID or no STAT' END,
                {first_unreadable(essential)}
            ) END AS problem,
            {bjobs.DESCRIPTION}, JOB_PRIORITY_text AS priority,
            -- Of several reasons the first is the main one. Its details may name a user or a limit.
            CASE WHEN state IN ('waiting', 'held') THEN trim(regexp_replace(PEND_REASON_text, '(?s)[;:(<].*', '')) END
                AS reason,
            {time("submitted_at")} AS submitted_at, {time("started_at")} AS started_at, run_time AS wall_s,
            {time(bjobs.clock("SPECIFIED_START_TIME_text"))} AS eligible_at,
            {time(bjobs.clock("ESTIMATED_START_TIME_text"))} AS expected_start_at
        FROM ({jobs})"""


QUEUES = [Format("lsf", _recognises, _read)]
