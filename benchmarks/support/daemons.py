"""A store of synthetic jobs, and a real daemon that follows a synthetic PBS log into it."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from gridharvest.store.publication import publishing
from support.measuring import GRIDHARVEST

FIRST_SUBMISSION = 1_600_000_000


def fill(store: Path, jobs: int, first_submission: int = FIRST_SUBMISSION) -> None:
    """One job a second. Straight into the store's table, since an import would take most of the run."""
    with publishing(store) as draft:
        draft.connection.execute(f"""
            CREATE TEMP MACRO draw(n, salt, count) AS (hash(n * 31 + salt) % count)::BIGINT;
            INSERT INTO job_records BY NAME
            SELECT 'synthetic' AS source, 'pbs' AS backend, 'synthetic' AS site, range || '.server' AS job_id,
                1 AS attempt, 'job' AS kind, true AS counted,
                if(draw(range, 1, 10) = 0, 'failed', 'completed') AS state,
                'user' || draw(range, 2, 300) AS user_name, 'project' || draw(range, 2, 30) AS group_name,
                'app' || draw(range, 3, 200) AS workload, workload || '_' || draw(range, 4, 50) AS job_name,
                to_timestamp({first_submission} + range) AS submitted_at, draw(range, 5, 7200) AS wait_s,
                1 + draw(range, 6, 100000) AS wall_s, to_timestamp({first_submission} + range + wait_s) AS started_at,
                to_timestamp({first_submission} + range + wait_s + wall_s) AS ended_at,
                1 << draw(range, 7, 6) AS cores, wall_s * cores * (50 + draw(range, 8, 50)) // 100 AS cpu_s,
                'n' || draw(range, 9, 900) AS host, [host] AS hosts, 1024 * draw(range, 10, 2000000) AS max_rss_bytes
            FROM range({jobs})""")


class Daemon:
    def __init__(self, process: subprocess.Popen[str], log: Path, next_job: int) -> None:
        self.process, self.log, self.next_job = psutil.Process(process.pid), log, next_job
        self.url = ""
        self._events = map(json.loads, process.stderr or ())

    def wait_for(self, event: str) -> dict[str, object]:
        for entry in self._events:
            if entry["level"] == "error":
                break
            if entry["event"] == event:
                return dict(entry)
        raise SystemExit(f"the daemon failed before it logged {event!r}")

    def cycle(self, jobs: int, *, again: int = 0) -> float:
        """Seconds from writing `jobs` new records, after `again` known ones, until they are published."""
        lines = [_line(job) for job in range(self.next_job - again, self.next_job + jobs)]
        self.next_job += jobs
        started = time.perf_counter()
        with self.log.open("a") as log:
            log.write("".join(lines))
        while jobs:
            jobs -= int(str(self.wait_for("harvested")["added"]))
        return time.perf_counter() - started

    def cpu_s(self) -> float:
        return float(sum(self.process.cpu_times()[:2]))

    def bytes_written(self) -> int:
        """All that it passed to write(), including its log and staging files that never reach the disk."""
        return int(self.process.io_counters().write_chars)


def _line(job: int) -> str:
    start = FIRST_SUBMISSION + job + 60
    return (
        f"01/01/2026 12:00:00;E;{job}.server;user=user{job % 300} group=project{job % 30} jobname=app{job % 200}_1 "
        f"queue=long ctime={start - 60} qtime={start - 60} start={start} exec_host=n{job % 900}/0 "
        f"Resource_List.ncpus=1 end={start + 600} Exit_status=0 resources_used.cput=00:09:00 "
        "resources_used.walltime=00:10:00\n"
    )


@contextmanager
def running(folder: Path, stored_jobs: int, listen: str = "off") -> Iterator[Daemon]:
    """It looks at the log every 20 ms, with no limit on what it may write. A store in the folder is kept."""
    if not (folder / "jobs.duckdb").exists():
        fill(folder / "jobs.duckdb", stored_jobs)
    (log := folder / "pbs.log").touch()
    (folder / "gridharvest.yaml").write_text(
        "sources: [{name: synthetic, type: pbs, path: pbs.log}]\n"
        f"daemon: {{every: 0.02s, listen: '{listen}', write_gb_per_day: 1000000}}\n"
    )
    with subprocess.Popen([GRIDHARVEST, "daemon"], cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            daemon = Daemon(process, log, stored_jobs)
            if listen != "off":
                daemon.url = str(daemon.wait_for("listening")["url"])
            daemon.wait_for("started")
            yield daemon
        finally:
            process.terminate()
            process.communicate()
