"""Small job logs and sites for tests of the replay. Times are seconds after the start of 2026."""

from datetime import UTC, datetime

import pandas as pd

from gridharvest.simulator.model.site import Site

NEW_YEAR = 1_767_225_600
PREEMPTING = {"qos": [{"name": "low"}, {"name": "high", "preempts": ["low"]}]}


def after(seconds):
    return datetime.fromtimestamp(NEW_YEAR + seconds, UTC)


def job(job_id, submit, start=None, eligible=None, wall_s=100, cores=1, state="completed", **columns):
    start = submit if start is None else start
    times = {"submitted_at": submit, "started_at": start, "ended_at": start + wall_s, "eligible_at": eligible}
    instants = {name: after(seconds).isoformat() for name, seconds in times.items() if seconds is not None}
    return {"job_id": job_id, **instants, "wall_s": wall_s, "cores": cores, "state": state, **columns}


def load_jobs(store, *jobs):
    store.load_text(pd.DataFrame(jobs, dtype=object).to_csv(index=False), "jobs.csv")


def small_site(count=2, cores=1, **keys):
    return Site.model_validate({"name": "small", "nodes": [{"name": "n", "count": count, "cores": cores}], **keys})


REQUEUED = [
    job("1", 0, start=10, eligible=0, wall_s=30, state="preempted", qos="low"),
    job("1", 40, start=170, eligible=161, wall_s=20, state="preempted", qos="low"),
    job("1", 190, start=300, eligible=300, qos="low"),
]
