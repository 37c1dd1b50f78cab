"""Made-up running and waiting jobs."""

from tests.adapters.pbs.samples import job

NOT_ENDED = dict.fromkeys(["obittime", "Exit_status"])
NOT_STARTED = NOT_ENDED | dict.fromkeys(["stime", "resources_used", "exec_host"])


def waiting(state="Q", **changes):
    return job(**NOT_STARTED | {"job_state": state, "Hold_Types": "n"} | changes)


def running(state="R"):
    return job(**NOT_ENDED, job_state=state)
