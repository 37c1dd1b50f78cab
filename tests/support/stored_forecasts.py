"""Synthetic forecasts, as the daemon would have stored them, and the queue in which their jobs may still be."""

from datetime import UTC, datetime, timedelta

from gridharvest.store.forecasts import store_forecasts
from gridharvest.store.publication import publishing
from gridharvest.store.small_tables import Replacement
from tests.support.job_tables import load_jobs

NOW = datetime.now(UTC).replace(microsecond=0)
HOUR = 3600


def record(job_id, ago_s=10 * HOUR, waits_s=(1000, 2000, 4000), unwidened_s=None, **columns):
    """A row of `forecast_records`, made `ago_s`. The waits are its low end, its middle and its high end."""
    at = NOW - timedelta(seconds=ago_s)
    low_s, _, high_s = unwidened_s or waits_s
    names = ["start_low", "start_at", "start_high", "unwidened_low", "unwidened_high"]
    times = {name: at + timedelta(seconds=s) for name, s in zip(names, [*waits_s, low_s, high_s], strict=True)}
    job = {"source": "batch", "site": "lab", "job_id": str(job_id), "user_name": "ann", "submitted_at": at}
    return job | times | {"forecast_at": at, "earliest_at": at, "submission": job_id, "widened_by": 1} | columns


def job_of(record, **columns):
    return {name: record[name] for name in ("site", "job_id", "user_name", "submitted_at")} | columns


def ran(record, wait_s, **columns):
    start = record["forecast_at"] + timedelta(seconds=wait_s)
    times = {"started_at": start, "ended_at": start + timedelta(seconds=60)}
    return job_of(record, **{"state": "completed", "cores": 1} | times | columns)


def cancelled(record, wait_s):
    return job_of(record, state="cancelled", ended_at=record["forecast_at"] + timedelta(seconds=wait_s))


def load_forecasts(store, records, finished=(), live=(), seen_at=NOW):
    """Store the forecasts, the `finished` jobs, and a queue with the `live` ones."""
    if finished:
        load_jobs(store, finished, f"finished-{len(list(store.folder.iterdir()))}.csv")
    read = {"source": "batch", "site": records[0]["site"], "seen_at": seen_at}
    queue = [
        read,
        *(read | {"place": place, "state": "waiting", "counted": True} | job for place, job in enumerate(live)),
    ]
    with publishing(store.path) as draft:
        Replacement("live_records", queue, "source = 'batch'").apply(draft)
        store_forecasts(draft, records)


def load_score(store, hits, misses, **columns):
    """Store so many forecasts whose jobs started 100 s after the middle, and so many whose jobs waited 8,000 s."""
    records = [record(number, **columns) for number in range(hits + misses)]
    load_forecasts(store, records, [ran(each, 2100 if each["submission"] < hits else 8000) for each in records])
