"""Made-up running and waiting jobs."""

from tests.adapters.lsf.samples import job


def pending(number, **changes):
    fields = {"STAT": "PEND", "START_TIME": "", "EXEC_HOST": "", "EFFECTIVE_RESREQ": "", "RUN_TIME": "0 second(s)"}
    return job(JOBID=str(number), **fields | {"MIN_REQ_PROC": "4", "COMBINED_RESREQ": "rusage[mem=100]"} | changes)
