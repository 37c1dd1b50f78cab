import json
import time

from tests.support.samples import Sample

T0 = 1_750_000_000  # 2025-06-15 15:06:40 UTC
QUEUED = {
    "user": "ada",
    "group": "staff",
    "jobname": "fold_7",
    "queue": "long",
    "ctime": T0,
    "qtime": T0,
    "Resource_List.mem": "2gb",
    "Resource_List.ncpus": 2,
    "Resource_List.walltime": "01:00:00",
}
STARTED = QUEUED | {"start": T0 + 60, "exec_host": "a/0*2"}
ENDED = STARTED | {
    "end": T0 + 180,
    "Exit_status": 0,
    "resources_used.cput": "00:03:00",
    "resources_used.mem": "1024kb",
    "resources_used.walltime": "00:02:00",
}


def line(record_type, job_id, attributes, stamp="06/15/2025 17:09:40"):
    message = " ".join(f"{key}={value}" for key, value in attributes.items() if value is not None)
    return f"{stamp};{record_type};{job_id};{message}\n"


def ended(job_id="41.srv", record_type="E", **changes):
    """`used_x` stands for `resources_used.x`, and `asked_x` for `Resource_List.x`."""
    named = {k.replace("used_", "resources_used.").replace("asked_", "Resource_List."): v for k, v in changes.items()}
    return line(record_type, job_id, ENDED | named)


def clock(seconds):
    return time.asctime(time.gmtime(T0 + seconds))


def job(**changes):
    """The job of `ended()`, as qstat shows it in UTC. None takes an attribute out."""
    attributes = {
        **{"Job_Name": "fold_7", "Job_Owner": "ada@login", "egroup": "staff", "queue": "long", "job_state": "F"},
        **{"ctime": clock(0), "stime": clock(60), "obittime": clock(180), "mtime": clock(182), "Exit_status": 0},
        "resources_used": {"cput": "00:03:00", "mem": "1024kb", "walltime": "00:02:00"},
        "Resource_List": {"mem": "2gb", "ncpus": 2, "walltime": "01:00:00"},
        "exec_host": "a/0*2",
        "Variable_List": {"KEY": "hush"},
    } | changes
    return {name: value for name, value in attributes.items() if value is not None}


def qstat(jobs):
    return json.dumps({"timestamp": T0, "pbs_version": "23.06", "pbs_server": "srv", "Jobs": jobs}, indent=4) + "\n"


JOBS = {"41.srv": job(), "42.srv": job(Exit_status=1)}
LOG = line("Q", "41.srv", QUEUED) + line("S", "41.srv", STARTED) + ended() + ended("42.srv", Exit_status=1)
SAMPLES = [
    Sample("pbs", "pbs", LOG, 2, LOG + ended("43.srv", used_walltime="soon"), 5),
    Sample("pbs-qstat", "pbs", qstat(JOBS), 2, qstat(JOBS | {"43.srv": job(stime="soon")}), 3),
]
