"""A real ARC CE, whose local time is not UTC, compared with arcctl."""

import json
import os
import re
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import unquote

import pytest

from tests.support.batch_servers import output, require_running, until
from tests.support.running_server import SERVERS
from tests.support.sources import check, harvest
from tests.support.store import assert_has

pytestmark = pytest.mark.server
CE = SERVERS / "arc"
SOURCE = {"name": "ce", "type": "arc", "path": str(CE / "control/accounting/accounting.db")}


def client(folder, *command):
    script = f'. {CE}/env.sh; exec "$@"'
    settings = {"HOME": str(folder), "PATH": os.defpath + ":/usr/sbin", "TZ": "UTC0"}
    return output("bash", "-c", script, "-", *command, cwd=folder, env=settings)


def submit(folder, name, script, more=""):
    (folder / "job.sh").write_text(f"#!/bin/sh\n{script}\n")
    description = f'&(executable="job.sh")(jobname="{name}")(queue="fork"){more}'
    command = ["arcsub", "-C", "https://localhost:18443/arex", "-T", "arcrest", "-Q", "NONE", "-e", description]
    return client(folder, *command).split()[-1]


def short(url):
    return url.rpartition("/")[2]


def has_event(url, event):
    query = f"SELECT count(*) FROM JobEvents JOIN AAR USING (RecordID) WHERE JobID = '{short(url)}' AND EventKey = "
    return output("sqlite3", "-cmd", ".timeout 60000", SOURCE["path"], f"{query}'{event}'") != "0"


def instant(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def test_harvested_jobs_agree_with_arcctl(store):
    require_running("arc", "run/arex.pid")
    folder, began = store.folder, datetime.now(UTC)
    # Cancelling stops only the fork back end's wrapper, so the job also ends when this file goes.
    flag = CE / "tmp" / f"running-{time.time_ns()}"
    flag.touch()
    try:
        cancelled = submit(folder, "cancelled", f"while [ -e {flag} ]; do sleep 1; done")
        busy = submit(folder, "it's 100% #1", "(ulimit -t 2; sha256sum /dev/zero); true", '(count="2")')
        failing = submit(folder, "failing", "sleep 2; exit 3")
        until(lambda: has_event(cancelled, "INLRMS"))
        assert check(store, SOURCE).ok
        assert harvest(store, SOURCE).error is None
        assert short(cancelled) not in {job["job_id"] for job in store.jobs()}
        client(folder, "arckill", "-k", cancelled)
        until(lambda: all(has_event(url, "FINISHED") for url in (cancelled, busy, failing)))
    finally:
        flag.unlink()

    outcome = harvest(store, SOURCE)
    assert (outcome.error, outcome.rejected) == (None, 0)
    for url, state in {busy: "completed", failing: "failed", cancelled: "cancelled"}.items():
        job = store.job(short(url))
        told = client(folder, "arcctl", "-c", CE / "arc.conf", "accounting", "job", "info", short(url))
        assert job["state"] == state
        compare(job, told)
        assert began - timedelta(seconds=2) <= (job["started_at"] or job["ended_at"]) <= datetime.now(UTC)
    assert store.job(short(busy))["cpu_s"] >= 1

    again = harvest(store, SOURCE)
    assert (again.added, again.updated, again.error) == (0, 0, None)


def test_a_job_that_outlasts_many_harvests_and_their_overlap_is_stored_once(store):
    require_running("arc", "run/arex.pid")
    source = SOURCE | {"since": datetime.now(UTC).isoformat(), "overlap": "1s"}
    # Two processes hold 100 MB each at the same time.
    holder = "dd if=/dev/zero bs=100M count=1 | sleep 6"
    url = submit(store.folder, "long", f"{holder} & {holder}; wait", '(count="2")')
    until(Path(SOURCE["path"]).exists)
    harvests = 0
    while not has_event(url, "FINISHED"):
        assert harvest(store, source).error is None
        harvests += 1
        assert harvests < 200
        time.sleep(1)
    assert harvests > 1
    for _ in range(2):
        assert harvest(store, source).error is None
    job = store.job(short(url))
    compare(job, client(store.folder, "arcctl", "-c", CE / "arc.conf", "accounting", "job", "info", short(url)))
    assert job["wall_s"] >= 6
    assert job["max_rss_bytes"] is None


def compare(job, told):
    def said(pattern):
        return re.search(pattern, told)[1]

    assert_has(
        job,
        job_name=unquote(said(r"Jobname: (.*)")),
        cluster="localhost",
        user_name=said(r'owned by "(.*?)"'),
        queue=said(r'to the "(.*?)" queue'),
        submitted_at=instant(said(r"submitted at (\S+ \S+)")),
        cores=int(said(r"Used CPUs: (\d+)")),
        nodes=int(said(r"on (\d+) node")),
    )
    assert json.loads(job["extra"])["local_job_id"] == said(r'"(\w+)" LRMS ID')
    assert job["submitted_at"] <= job["ended_at"] <= instant(said(r"timeframe: .* - (.*)"))
    if job["state"] != "cancelled":
        assert_has(
            job,
            host=said(r"Nodenames: (.*)"),
            exit_code=int(said(r"exit code (\d+)")),
            wall_s=int(said(r"WallTime: (\d+)")),
            cpu_s=int(said(r"CPUTime: (\d+)")),
        )
        memory = job["max_rss_bytes"] if job["cores"] == 1 else json.loads(job["extra"])["reported_memory_bytes"]
        # arcctl takes the database's kB for bytes.
        assert memory / 2**20 == pytest.approx(float(said(r"physical memory: ([\d.]+)K")), abs=0.06)
        assert job["submitted_at"] <= job["eligible_at"] <= job["started_at"]
        assert (job["ended_at"] - job["started_at"]).total_seconds() == pytest.approx(job["wall_s"], abs=2)
