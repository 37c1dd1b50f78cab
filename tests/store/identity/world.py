"""Synthetic jobs of two clusters that share their ids, and the files in which they arrive."""

import csv
import io
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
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


def _text(rows, left_out, delimiter):
    """Each row maps a column's part, as in `OPTIONAL`, to its heading and value."""
    out = io.StringIO()
    writer = csv.writer(out, delimiter=delimiter, lineterminator="\n")
    writer.writerow(heading for part, (heading, _) in rows[0].items() if part not in left_out)
    writer.writerows([value for part, (_, value) in row.items() if part not in left_out] for row in rows)
    return out.getvalue()


def _sacct(time):
    def row(job):
        return {
            "id": ("JobID", job.job_id),
            "user": ("User", job.user),
            "name": ("JobName", "fold"),
            "cluster": ("Cluster", job.cluster),
            "state": ("State", job.state),
            "submit": ("Submit", time(job, job.submit)),
            "start": ("Start", time(job, job.start)),
            "end": ("End", time(job, job.end)),
            "wall": ("ElapsedRaw", job.wall_s),
            "cores": ("AllocCPUS", job.cores),
            "limit": ("TimelimitRaw", job.minutes),
        }

    return lambda jobs, left_out: _text([row(job) for job in jobs], left_out, "|")


def _table(time):
    def row(job):
        return {
            "id": ("job_id", job.job_id),
            "user": ("user_name", job.user),
            "name": ("job_name", "fold"),
            "cluster": ("cluster", job.cluster),
            "state": ("state", job.state.lower()),
            "submit": ("submitted_at", time(job, job.submit)),
            "start": ("started_at", time(job, job.start)),
            "end": ("ended_at", time(job, job.end)),
            "wall": ("wall_s", job.wall_s),
            "cores": ("cores", job.cores),
            "limit": ("time_limit_s", job.minutes * 60),
        }

    return lambda jobs, left_out: _text([row(job) for job in jobs], left_out, ",")


FORMATS = {
    "sacct": _sacct(_clock),
    "sacct with Unix times": _sacct(_unix),
    "table": _table(_clock),
    "table with offsets": _table(_instant),
}
STATE_THEIR_ZONE = ("sacct with Unix times", "table with offsets")
