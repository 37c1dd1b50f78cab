import json
import signal
import subprocess
import sys

import pytest
import requests

import gridharvest
from tests.support.clients import Client, plain_query
from tests.support.daemons import PbsLog, configure_daemon, running_daemon, wait_for
from tests.support.store import assert_has

pytestmark = pytest.mark.long

COUNT = "SELECT count(*) FROM jobs"

# The log grows by tens, so any other count is a torn read. Only a lock may refuse a plain client.
READER = """
import duckdb, select, sys
counts = set()
while not select.select([sys.stdin], [], [], 0.03)[0]:
    try:
        connection = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "True")
    except duckdb.IOException as error:
        assert "lock" in str(error), error
        continue
    with connection:
        jobs, ids, wall_s = connection.sql(
            "SELECT count(*), count(DISTINCT job_id), sum(wall_s) FROM jobs WHERE source = 'pbs'").fetchall()[0]
    assert jobs % 10 == 0 and ids == jobs and wall_s == 600 * jobs and jobs >= max(counts, default=0)
    counts.add(jobs)
print(len(counts))
"""


def test_readers_and_an_import_beside_the_daemon_and_no_second_daemon(store):
    log = PbsLog(store.folder)
    log.add(10)
    configure_daemon(store, log.source)
    with running_daemon(store) as daemon:
        daemon.wait_until_added(10)
        readers = [
            subprocess.Popen([sys.executable, "-c", READER, store.path, mode], stdin=-1, stdout=-1, text=True)
            for mode in ("True", "False")
        ]
        try:
            for cycle in range(8):
                log.add(10)
                store.load_text(f"job_id,started_at,wall_s\nown-{cycle},2026-01-01T10:00:00Z,5\n")
                daemon.wait_until_added(log.jobs)
        finally:
            versions_seen = [reader.communicate("stop")[0] for reader in readers]
        assert [reader.returncode for reader in readers] == [0, 0]
        assert min(map(int, versions_seen)) > 1
        second = store.cli("daemon")
        assert (second.returncode, "another daemon is already running" in second.stderr) == (1, True)

        with Client(store.path) as client:
            client.run("CREATE VIEW mine AS SELECT count(*) FROM jobs")
            wait_for(lambda: plain_query(store.path, "FROM mine") == [(98,)])
            client.run("CREATE TABLE later AS SELECT 7")
        wait_for(lambda: plain_query(store.path, "FROM later") == [(7,)])
    assert [entry for entry in daemon.events() if entry["level"] == "error"] == []
    assert not list(store.folder.glob("*.work-*"))


def test_reload_monitoring_and_refreshed_files(store):
    log, other = PbsLog(store.folder), PbsLog(store.folder, "other")
    log.add(3)
    log.write("01/01/2026 12:00:00;E;9.server;user=ana start=soon end=later\n")
    other.add(2)
    files = [{"out": "sites/pbs.yaml", "site": "pbs"}, {"out": "none.yaml", "site": "nowhere"}]
    configuration = configure_daemon(store, log.source, site_files=files, reports=[{"out": "report.html"}])
    with running_daemon(store) as daemon:
        url = daemon.events("listening")[0]["url"]
        daemon.expect("harvested", added=3, rejected=1)
        metrics = requests.get(f"{url}/metrics", timeout=60).text
        assert 'gridharvest_jobs_added_total{source="pbs"} 3.0' in metrics
        assert requests.get(f"{url}/health", timeout=60).status_code == 200

        published = store.path.stat()
        daemon.expect("refreshed", "pbs.yaml")
        daemon.expect("refresh failed; the old file stays", "no site 'nowhere'")
        assert "name: pbs" in (store.folder / "sites/pbs.yaml").read_text()
        assert "<html" in (store.folder / "report.html").read_text()
        assert daemon.events("nothing new")
        assert (store.path.stat().st_ino, store.path.stat().st_ctime_ns) == (published.st_ino, published.st_ctime_ns)

        configuration.write_text("sources: [{name: pbs, type: pbss}]")
        daemon.process.send_signal(signal.SIGHUP)
        daemon.expect("reload failed; the old configuration stays", "unknown type 'pbss'")
        log.add()
        daemon.expect("harvested", source="pbs", added=1)

        missing = {"name": "gone", "type": "pbs", "path": "no/such/log"}
        configure_daemon(store, other.source | {"cron": "0 3 * * 0"}, missing)
        daemon.process.send_signal(signal.SIGHUP)
        daemon.expect("reloaded")
        daemon.wait_until_added(6)
        daemon.expect("harvest failed", "no such file", source="gone")
        states = {"other": "ok", "gone": "failing"}
        wait_for(lambda: requests.get(f"{url}/health", timeout=60).json()["sources"] == states)
        assert requests.get(f"{url}/health", timeout=60).status_code == 503
        result = store.cli("status", "--json")
    assert result.returncode == 1
    found = {entry["source"]: entry for entry in json.loads(result.stdout)}
    assert_has(found["other"], state="ok", jobs=2, last_error=None)
    assert_has(found["pbs"], state="not configured", jobs=4, rejects=1)
    assert "no such file" in found["gone"]["last_error"]
    assert gridharvest.sql(COUNT, store.path).iloc[0, 0] == 6


def test_a_program_that_calls_daemon_exits_cleanly_when_stopped_in_a_harvest(tmp_path):
    (tmp_path / "jobs.csv").write_text("job_id,started_at,wall_s\n1,2026-01-01T10:00:00Z,5\n")
    (tmp_path / "gridharvest.yaml").write_text(
        "sources: [{name: table, type: file, path: jobs.csv}]\ndaemon: {listen: off}\n"
    )
    program = [sys.executable, "-c", "import gridharvest; gridharvest.daemon()"]
    with subprocess.Popen(program, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "harvested" in line)
        process.terminate()
        assert json.loads(process.stderr.read().splitlines()[-1])["event"] == "stopped"
    assert process.returncode == 0
