"""Synthetic jobs of two clusters that share their ids, and the files in which they arrive."""

import csv
import io
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

ZONES = {"alpha": "Europe/Berlin", "beta": "Asia/Kolkata"}
# Summer time begins in Berlin three hours later.
_BEGIN = datetime(2026, 3, 28, 22, tzinfo=UTC)
OPTIONAL = ("submit", "start", "user", "cluster", "name")


@dataclass(frozen=True)
class TrueJob:
    """`minutes`, the time limit, is unique and plays no part in matching, so it shows which job a row is."""

    minutes: int
    cluster: str
    job_id: str
    user: str
    state: str
    submit: datetime
    start: datetime
    end: datetime
    cores: int
    in_tables_only: bool = False

    @property
    def wall_s(self):
        return int((self.end - self.start).total_seconds())

    @property
    def spans_a_clock_change(self):
        zone = ZoneInfo(ZONES[self.cluster])
        return self.submit.astimezone(zone).utcoffset() != self.end.astimezone(zone).utcoffset()

    def corrected(self, what):
        if what == "end":
            return replace(self, end=self.end + timedelta(seconds=7))
        return replace(self, state="FAILED" if self.state == "COMPLETED" else "COMPLETED")


def true_jobs():
    day = 86400
    # Cluster, id, user, state, then submission, wait and run time in seconds, and cores.
    rows = [
        ("alpha", "101", "ana", "COMPLETED", 0, 61, 3600, 4),
        ("alpha", "102", "ben", "FAILED", 17, 600, 20000, 8),
        ("alpha", "103", "ana", "REQUEUED", 40, 10, 500, 2),
        ("alpha", "103", "ana", "COMPLETED", 551, 120, 1000, 2),
        ("alpha", "101", "ana", "COMPLETED", 400 * day + 5, 61, 3600, 4),
        ("beta", "101", "ana", "COMPLETED", 333, 61, 3600, 4),
        ("beta", "102", "cy", "COMPLETED", 30, 600, 20000, 8),
        ("beta", "104", "cy", "TIMEOUT", 2 * day, 0, 900, 1),
        *(("beta", "700", "di", "COMPLETED", 5000, 30, run_s, 1) for run_s in (100, 200, 1000)),
    ]
    jobs = []
    for minutes, (cluster, job_id, user, state, submit_s, wait_s, run_s, cores) in enumerate(rows, 1):
        submit = _BEGIN + timedelta(seconds=submit_s)
        start = submit + timedelta(seconds=wait_s)
        end = start + timedelta(seconds=run_s)
        jobs.append(TrueJob(minutes, cluster, job_id, user, state, submit, start, end, cores, job_id == "700"))
    return jobs


def _clock(job, instant):
    return f"{instant.astimezone(ZoneInfo(ZONES[job.cluster])):%Y-%m-%dT%H:%M:%S}"


def _instant(job, instant):
    return instant.astimezone(ZoneInfo(ZONES[job.cluster])).isoformat()


def _unix(job, instant):
    return int(instant.timestamp())


# Each part of a row, as in `OPTIONAL`, with its heading in a sacct dump and in a table.
_HEADINGS = {
    "id": ("JobID", "job_id"),
    "user": ("User", "user_name"),
    "name": ("JobName", "job_name"),
    "cluster": ("Cluster", "cluster"),
    "state": ("State", "state"),
    "submit": ("Submit", "submitted_at"),
    "start": ("Start", "started_at"),
    "end": ("End", "ended_at"),
    "wall": ("ElapsedRaw", "wall_s"),
    "cores": ("AllocCPUS", "cores"),
    "limit": ("TimelimitRaw", "time_limit_s"),
}


def _values(job, time, as_table):
    return {
        "id": job.job_id,
        "user": job.user,
        "name": "fold",
        "cluster": job.cluster,
        "state": job.state.lower() if as_table else job.state,
        "submit": time(job, job.submit),
        "start": time(job, job.start),
        "end": time(job, job.end),
        "wall": job.wall_s,
        "cores": job.cores,
        "limit": job.minutes * 60 if as_table else job.minutes,
    }


def _text(jobs, left_out, *, time, as_table):
    """Return `jobs` as a table or a sacct dump, without the parts in `left_out`. `time` writes an instant."""
    headings = {
        part: in_table if as_table else in_sacct
        for part, (in_sacct, in_table) in _HEADINGS.items()
        if part not in left_out
    }
    out = io.StringIO()
    delimiter = "," if as_table else "|"
    writer = csv.DictWriter(out, list(headings), extrasaction="ignore", delimiter=delimiter, lineterminator="\n")
    writer.writerow(headings)
    writer.writerows(_values(job, time, as_table) for job in jobs)
    return out.getvalue()


FORMATS = {
    "sacct": partial(_text, time=_clock, as_table=False),
    "sacct with Unix times": partial(_text, time=_unix, as_table=False),
    "table": partial(_text, time=_clock, as_table=True),
    "table with offsets": partial(_text, time=_instant, as_table=True),
}
STATE_THEIR_ZONE = ("sacct with Unix times", "table with offsets")
