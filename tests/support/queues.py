"""Synthetic queues, and the history before them, for forecasts."""

import duckdb
import numpy as np
import pandas as pd

import gridharvest
from tests.support.job_tables import load_jobs

NOW = pd.Timestamp("2026-03-02 12:00Z")


def ago(seconds):
    return NOW - pd.to_timedelta(seconds, unit="s")


def lab(cores=4, **keys):
    return gridharvest.Site(name="lab", nodes=[{"name": "n", "count": 1, "cores": cores}], **keys)


def waiting(job_id, **columns):
    usual = {"user_name": "ann", "job_name": "fit", "cores": 4, "time_limit_s": 7200, "submitted_at": ago(10)}
    return {"job_id": job_id, "state": "waiting", "seen_at": NOW, **usual, **columns}


def running(job_id, for_s, **columns):
    return waiting(job_id, state="running", submitted_at=ago(for_s), started_at=ago(for_s), **columns)


def load_history(store, run_s, **columns):
    """Load jobs like those of `waiting`, which ran one after another and ended a month ago."""
    starts = ago([40 * 86_400 - 7200 * number for number in range(len(run_s))])
    usual = {"user_name": "ann", "job_name": "fit", "cores": 4, "time_limit_s": 7200}
    times = {"submitted_at": starts, "started_at": starts, "wall_s": run_s}
    load_jobs(store, usual | times | columns, f"history-{len(list(store.folder.iterdir()))}.csv", site="lab")


def forecast_of(store, jobs, site=None, **options):
    """Return the forecast by job id, with its times as seconds from now."""
    with store.connect() as connection:
        starts = gridharvest.forecast(connection, saved_queue=pd.DataFrame(jobs), site_file=site or lab(), **options)
    in_s = {name: (starts[name] - NOW).dt.total_seconds() for name in ("start_at", "start_low", "start_high")}
    return starts.assign(**in_s).set_index("job_id")


def capped_log():
    """Return twelve days of jobs, up to a day from now, on 16 cores of which a hidden rule gives each user only two."""
    random = np.random.default_rng(1)
    bursts_s = np.append(random.uniform(-11 * 86_400, 86_400, 150), -900).round()
    submit_s = NOW.timestamp() + np.repeat(np.sort(bursts_s), 10)
    user = np.repeat(random.choice(list("abcdefgh"), len(bursts_s)), 10)
    run_s = random.integers(1500, 2500, len(submit_s))
    site = lab(16, scheduler={"limits": [{"per": "user", "jobs": 2}]})
    start_s = gridharvest.run_jobs(gridharvest.Jobs.of(submit_s, run_s, 1, user=user), site).start_s
    times = {"submitted_at": submit_s, "started_at": start_s}
    columns = {name: pd.to_datetime(seconds, unit="s", utc=True) for name, seconds in times.items()}
    return pd.DataFrame(columns | {"wall_s": run_s, "cores": 1, "user_name": user, "time_limit_s": 7200})


def load_log(store, jobs):
    load_jobs(store, jobs, site="lab")


def store_queue(store, jobs, seen_at=NOW):
    """Store the jobs as the live queue that one source has read. Their site is `lab` unless they name another."""
    rows = pd.DataFrame([{"site": "lab", **job} for job in jobs])
    rows = rows.assign(source="made-up", seen_at=seen_at, place=range(len(rows)), counted=True, kind="job")
    with duckdb.connect(store.path) as connection:
        connection.append("live_records", rows.assign(workload=rows["job_name"]), by_name=True)
