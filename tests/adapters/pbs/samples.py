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


LOG = line("Q", "41.srv", QUEUED) + line("S", "41.srv", STARTED) + ended() + ended("42.srv", Exit_status=1)
SAMPLES = [Sample("pbs", "pbs", LOG, 2, LOG + ended("43.srv", used_walltime="soon"), 5)]
