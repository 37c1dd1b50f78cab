"""Made-up running and waiting jobs."""

from tests.adapters.htcondor.samples import QUEUED, job

ENDED = ("CompletionDate", "ExitCode", "RemoteWallClockTime", "JobStartDate", "JobCurrentStartDate", "LastRemoteHost")


def queued(cluster, **changes):
    return job(cluster, **dict.fromkeys(ENDED) | {"JobStatus": 1, "ServerTime": QUEUED + 600, "JobPrio": 0} | changes)


def running(cluster, **changes):
    slot = {"RemoteHost": "slot1_2@n1", "CpusProvisioned": 4, "JobCurrentStartDate": QUEUED + 60}
    return queued(cluster, **{"JobStatus": 2} | slot | changes)
