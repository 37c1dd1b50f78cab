"""Dependencies and array limits that only the queue shows: on real Slurms, and with a stand-in for rare turns."""

import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from gridharvest.adapters.backends.slurm import queue_notes
from gridharvest.adapters.backends.slurm.sources import Sacct
from tests.adapters.slurm.clusters import CLUSTERS
from tests.adapters.slurm.queue_samples import shown_job
from tests.adapters.slurm.rule_samples import SECRET
from tests.support import fake_slurm
from tests.support.batch_servers import fake_tool, until
from tests.support.sources import harvest
from tests.support.store import Store

pytestmark = pytest.mark.long

NOW_S = int(time.time())


def queued(id, dependency="(null)", state="PENDING", tasks=None):
    return shown_job(id, tasks, name="a Dependency=afterok:99", state=state, dependency=dependency, submit=NOW_S - 100)


@pytest.fixture
def show(store):
    """Make the stand-ins show a queue and the ids of ended jobs, and return the source's settings."""
    slurm = fake_slurm.FakeSlurm(store.folder)

    def show(queue, ended=(), end_s=NOW_S - 10):
        rows = [fake_slurm.ended(id, submit=end_s - 9, start=end_s - 5, end=end_s) for id in ended]
        return slurm.show(*queue, ended=rows)

    return show


def test_a_fulfilled_dependency_is_kept_and_a_lifted_one_is_not(store, show):
    others = [
        queued(5, "after:1(unfulfilled)"),
        queued(6, "afterok:1(unfulfilled)?afterok:2(unfulfilled)"),
        queued(8, "aftercorr:7_*(unfulfilled)", tasks="1-2%2"),
    ]
    harvest(store, show([queued(1), queued(2), queued(4, "afterok:1(unfulfilled),afterok:2(unfulfilled)"), *others]))
    harvest(store, show([queued(1, state="COMPLETING"), queued(2, state="RUNNING"), queued(4, "afterany:3_1")]))
    harvest(store, show([], ["4", "5", "6", "8_2"]))
    found = {job["job_id"]: (job["depends_on"], job["array_limit"]) for job in store.jobs()}
    assert found == {"4": (["1", "3_1"], None), "5": (None, None), "6": (None, None), "8_2": (["7_2"], 2)}


def test_an_earlier_job_with_the_same_id_gets_nothing(store, show):
    harvest(store, show([queued(4, "afterok:1(unfulfilled)")], ["4"], end_s=NOW_S - 86400))
    assert store.job("4")["depends_on"] is None


def test_a_queue_that_cannot_be_read_costs_neither_jobs_nor_notes(store, show):
    harvest(store, show([queued(4, "afterok:1(unfulfilled)")]))
    source = show([], ["4"])
    fake_tool(Path(source["tools"]), "scontrol", 'case "$*" in *job) echo "Unable to contact" >&2; exit 1;; esac')
    assert harvest(store, source).error is None
    assert store.job("4")["depends_on"] == ["1"]


def test_the_notes_are_bounded_and_go_once_no_record_can_come(show, monkeypatch, caplog):
    def noted(cursor, queue, hours):
        source, now = Sacct(**show(queue)), datetime.now(UTC) + timedelta(hours=hours)
        *_, last = source.fetch_after_queue(list(source.fetch_queue(now)), cursor, now)
        return last.cursor

    monkeypatch.setattr(queue_notes, "MOST_NOTED_IDS", 6)
    cursor = noted({}, [queued(id, "afterok:1(unfulfilled)") for id in range(2, 7)], hours=0)
    assert list(cursor["queue"]) == ["2", "3", "4"]
    assert "2 queued job(s) were too many" in caplog.text
    for hours, is_kept in ((1, True), (2, True), (3, False)):
        cursor = noted(cursor, [], hours)
        assert ("queue" in cursor) == is_kept


@pytest.mark.server
@pytest.mark.parametrize("cluster", CLUSTERS, ids=lambda cluster: cluster.release)
def test_what_a_script_or_an_update_sets_reaches_the_records(cluster, tmp_path_factory):
    def submit_script(*options):
        script = cluster.folder / "jobs/queue-test.sh"
        script.write_text("\n".join(["#!/bin/sh", *(f"#SBATCH {option}" for option in options), "true\n"]))
        sbatch = ("sbatch", "--parsable", "-D", cluster.state / "jobs", "-o", "/dev/null")
        return cluster.run("runuser", "-u", "alice", "--", *sbatch, cluster.state / "jobs" / script.name, SECRET)

    def harvest_both():
        for route, store in stores.items():
            source = cluster.source(route, since, store.folder) | {"rules": False}
            assert harvest(store, source).error is None

    cluster.require()
    since = datetime.now(UTC) - timedelta(seconds=2)
    stores = {route: Store(tmp_path_factory.mktemp(route)) for route in ("sacct", "rest")}
    first, second = (cluster.submit("alice", "true", "--hold") for _ in range(2))
    array = submit_script("--array=1-3%1", f"--dependency=afterok:{first}")
    last = submit_script(f"--dependency=afterany:{array}:{second}")
    updated = cluster.submit("alice", "true", "--hold")
    cluster.run("scontrol", "update", f"job={updated}", f"dependency=afterok:{second}")
    cluster.run("scontrol", "update", f"job={array}", "ArrayTaskThrottle=2")
    harvest_both()
    cluster.run("scontrol", "release", f"{first},{second},{updated}")
    # Slurm 22.05 writes the records of an array's other tasks a few seconds late.
    until(lambda: {f"{array}_{task}" for task in (1, 2, 3)} <= {row.JobID for row in cluster.sacct([array], "JobID")})
    cluster.wait_until_accounted([first, second, array, last, updated])
    time.sleep(1)
    harvest_both()

    expected = {first: (None, None), last: ({array, second}, None), updated: ({second}, None)}
    expected |= {f"{array}_{task}": ({first}, 2) for task in (1, 2, 3)}
    for store in stores.values():
        jobs = {id: store.job(id) for id in expected}
        assert {
            id: (job["depends_on"] and set(job["depends_on"]), job["array_limit"]) for id, job in jobs.items()
        } == expected
        assert not any(SECRET.encode() in file.read_bytes() for file in store.folder.rglob("*") if file.is_file())
