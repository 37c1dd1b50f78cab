"""Synthetic queues, and the history before them, for forecasts."""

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
