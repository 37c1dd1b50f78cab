"""The running and waiting jobs, from made-up XML and from a real cell."""

import json
import time

import pytest

from gridharvest import InputError
from tests.adapters.sge.queue_samples import entry, on, qstat
from tests.adapters.sge.test_server import ACCOUNTING, CELL, in_cell, listed, submit
from tests.support.batch_servers import fake_tool, require_running, until
from tests.support.queue_rows import harvested_jobs, saved_jobs
from tests.support.store import assert_has


@pytest.mark.parametrize("retyped", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["plain", "windows"])
def test_states_requests_and_the_hosts_of_a_parallel_job(tmp_path, retyped):
    requests = '<hard_request name="h_rt" resource_contribution="0.0">3600</hard_request>'
    requests += '<hard_request name="h_vmem">2G</hard_request><hard_request name="gpu">1</hard_request>'
    granted = '<JB_project>wind</JB_project><granted_pe name="mpi">3</granted_pe>'
    slots = [on("a", "SLAVE") + granted + requests, on("b") + granted + requests, on("b", "SLAVE"), on("b", "SLAVE")]
    running = "".join(entry(1, "r", more) for more in slots) + entry(2, "S", on("a"))
    queues = "<hard_req_queue>long.q@a</hard_req_queue><hard_req_queue>short.q</hard_req_queue>"
    waiting = entry(3, more=requests + queues, slots=4) + entry(4, "Eqw") + entry(5, "hqw")
    jobs = saved_jobs(tmp_path, retyped(qstat(running, waiting)), timezone="Europe/Berlin")
    assert [row["state"] for row in jobs.values()] == ["running", "suspended", "waiting", "held", "held"]
    assert_has(jobs["1"], cores=3, hosts=["b", "a"], queue="long.q", group_name="wind", job_name="r&d_7")
    assert_has(jobs["1"], started_at="2026-03-02T09:00:00Z", submitted_at=None, requested_memory_bytes=6 * 2**30)
    assert_has(jobs["3"], cores=4, gpus=1, time_limit_s=3600, priority=0.555, queue="long.q", reason=None)
    assert json.loads(jobs["3"]["extra"]) == {"requested_queues": "long.q,short.q"}
    assert (jobs["4"]["reason"], jobs["5"]["reason"]) == ("error state", "hold state")


def test_an_array_has_a_row_for_each_task_and_each_waits_for_its_own(tmp_path):
    awaited = "<predecessor_jobs>1</predecessor_jobs><ad_predecessor_jobs>2</ad_predecessor_jobs>"
    jobs = saved_jobs(tmp_path, qstat(waiting=entry(3, "hqw", f"<tasks>1,5-9:2</tasks>{awaited}")))
    assert list(jobs) == ["3.1", "3.5", "3.7", "3.9"]
    assert_has(jobs["3.7"], state="waiting", reason="job dependencies", depends_on=["1", "2.7"], array_id="3")


def test_the_full_listing_names_the_queues_apart_from_their_jobs(tmp_path):
    queue = "<Queue-List><name>long.q@{}</name>{}</Queue-List>".format
    running = queue("idle", "") + queue("a", entry(1, "r", slots=2) + entry(2, "r")) + queue("b", entry(1, "r"))
    jobs = saved_jobs(tmp_path, qstat(running, entry(3)))
    assert [(row["cores"], row["hosts"]) for row in jobs.values()] == [(3, ["a", "b"]), (1, ["a"]), (1, None)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (qstat(waiting=entry(1)).removesuffix("</job_info>\n"), "not the whole"),
        (qstat(waiting=entry(1, more="<tasks>1-2000000000:1</tasks>")), "tasks: cannot read"),
        (qstat(waiting=entry("x")), "no job id"),
        (qstat(waiting=entry(1).replace("JB_submission_time", "JB_deadline")), "together with -pri"),
    ],
    ids=["cut short", "endless", "no number", "no time"],
)
def test_what_cannot_be_read_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        saved_jobs(tmp_path, text)


def test_an_empty_queue_has_no_jobs(tmp_path):
    assert saved_jobs(tmp_path, qstat()) == {}


@pytest.fixture
def cell(store):
    """A source for the real cell. Its zone is not the one in which qstat is asked."""
    require_running("gridengine", "spool/qmaster/qmaster.pid")
    ACCOUNTING.touch()
    fake_tool(store.folder, "qstat", f'SGE_QMASTER_PORT=16444 exec {CELL}/bin/in-cell qstat "$@"')
    settings = {"tools": str(store.folder), "rules": False, "timezone": "Asia/Kolkata"}
    return {"name": "cell", "type": "sge", "path": str(ACCOUNTING)} | settings


@pytest.mark.server
def test_jobs_are_followed_from_waiting_to_finished_and_never_doubled(store, cell):
    marker = CELL / "jobs" / f"go-{time.time_ns()}"
    script = f"until [ -e {marker} ]; do sleep 1; done"
    array = submit("alice", "fold", script, "-t", "2-6:2", "-tc", "1", "-pe", "smp", "2", "-l", "h_rt=300,h_vmem=500M")
    after = submit("bob", "sum", "true", "-hold_jid", array, "-q", "all.q", "-v", "KEY=hush")
    ids = [f"{array}.2", f"{array}.4", f"{array}.6", after]
    try:
        until(lambda: array in listed("-s", "r") and "max_aj_instances" in in_cell("qstat", "-j", array))
        live = harvested_jobs(store, cell)
        saved = saved_jobs(store.folder, in_cell("qstat", "-xml", "-u", "*", "-r", "-ext", "-pri"))
    finally:
        marker.touch()
    for jobs in (live, saved):
        assert [jobs[job_id]["state"] for job_id in ids] == ["running", "waiting", "waiting", "waiting"]
        assert_has(jobs[ids[0]], hosts=["node1"], queue="all.q", cores=2)
        assert_has(jobs[after], depends_on=[array], reason="job dependencies", queue="all.q")
    assert live[ids[1]]["array_limit"] == 1
    assert "hush" not in str(live)

    def all_have_ended():
        still_live = harvested_jobs(store, cell).keys() & ids
        finished = {row["job_id"] for row in store.jobs()}.intersection(ids)
        assert not still_live & finished
        return len(finished) == len(ids)

    until(all_have_ended)
    same = ["site", "user_name", "job_name", "cores", "time_limit_s", "requested_memory_bytes", "array_id"]
    for job_id in ids:
        assert_has(store.job(job_id), **{name: live[job_id][name] for name in same})
    assert store.job(after)["submitted_at"] == live[after]["submitted_at"]
    # The accounting file has the start on the host, and qstat the dispatch.
    assert 0 <= (store.job(ids[0])["started_at"] - live[ids[0]]["started_at"]).total_seconds() < 30


@pytest.mark.server
def test_what_keeps_each_job_of_a_real_cell(store, cell):
    wide = submit("bob", "wide", "true", "-pe", "smp", "20")
    later = submit("bob", "later", "true", "-a", "206801011200")
    both = submit("bob", "both", "true", "-hold_jid", wide, "-t", "1-2")
    try:
        in_cell("qhold", f"{both}.2")
        until(lambda: "cannot run in PE" in in_cell("qstat", "-j", wide))
        live = harvested_jobs(store, cell)
    finally:
        in_cell("qdel", both, later, wide)
    assert_has(live[wide], state="waiting", cores=20)
    assert "slots combined under PE" in live[wide]["reason"]
    assert_has(live[later], state="held", reason="execution time not reached")
    assert_has(live[f"{both}.1"], state="waiting", depends_on=[wide])
    assert_has(live[f"{both}.2"], state="held", reason="hold state")
    assert not harvested_jobs(store, cell).keys() & {wide, later, f"{both}.1"}
