"""Slurm's queue: `read_queue` on what scontrol and squeue print, and harvests of real clusters."""

import gzip
import json
import time
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

import gridharvest
from gridharvest import InputError, read_queue
from gridharvest.adapters.record import LIVE_COLUMNS
from tests.adapters.slurm.clusters import CLUSTERS
from tests.adapters.slurm.queue_samples import shown_job
from tests.adapters.slurm.rule_samples import SECRET
from tests.support.batch_servers import until
from tests.support.shared import shared
from tests.support.sources import configure
from tests.support.store import assert_has

RUNNING = shown_job(1, state="RUNNING", start="2026-03-02T10:05:00", run="00:10:00", hosts="n[1-2]")


@pytest.fixture
def read(tmp_path):
    """Return each job of a text by its id, with None for what is unknown."""

    def read(text, **options):
        (tmp_path / "queue").write_bytes(text.encode())
        frame = read_queue(tmp_path / "queue", **options)
        assert list(frame) == list(LIVE_COLUMNS)
        return json.loads(frame.set_index("job_id").to_json(orient="index", date_format="iso", date_unit="s"))

    return read


@pytest.mark.parametrize(
    "retyped",
    [str, lambda text: "\ufeff" + text.replace("\n", "\r\n"), lambda text: text.replace("\n   ", " ")],
    ids=["plain", "windows", "oneliner"],
)
def test_running_and_waiting_jobs_are_read_and_ended_ones_are_not(read, retyped):
    waiting = shown_job(
        2, reason="Resources", start="2026-03-02T12:00:00", partition="gpu,main", more="TresPerNode=gres:gpu:2"
    )
    jobs = read(retyped(RUNNING + waiting + shown_job(3, state="COMPLETING")), timezone="Europe/Berlin")
    assert list(jobs) == ["1", "2"]
    assert_has(jobs["1"], state="running", started_at="2026-03-02T09:05:00Z", seen_at="2026-03-02T09:15:00Z")
    assert_has(jobs["1"], wall_s=600, hosts=["n1", "n2"], cores=4, billing=6, requested_memory_bytes=2**31)
    assert_has(jobs["1"], user_name="ann", group_name="physics", workload="fold", time_limit_s=26 * 3600)
    assert_has(jobs["2"], state="waiting", reason="Resources", priority=100, queue="gpu", gpus=2, wall_s=None)
    assert_has(jobs["2"], started_at=None, expected_start_at="2026-03-02T11:00:00Z")
    assert json.loads(jobs["2"]["extra"]) == {"requested_queues": "gpu,main", "any_gpu_model": True}
    assert SECRET not in str(jobs)


def test_a_given_moment_is_read_on_the_files_clock_and_a_suspension_is_no_run_time(read):
    stopped = shown_job(
        2, state="SUSPENDED", start="2026-03-02T10:05:00", run="00:01:00", suspend="2026-03-02T10:06:00"
    )
    jobs = read(RUNNING + stopped, at="2026-03-02 10:25", timezone="Asia/Tokyo")
    assert_has(jobs["1"], seen_at="2026-03-02T01:25:00Z", wall_s=1200)
    assert_has(jobs["2"], state="suspended", wall_s=60, extra='{"suspended_s":1140}')


def test_each_waiting_task_has_a_row_with_its_own_dependency(read):
    jobs = read(shown_job(12, "3-7:2,40%4", dependency="aftercorr:9_*(unfulfilled),afterok:8_*(unfulfilled)"))
    assert list(jobs) == ["12_3", "12_5", "12_7", "12_40"]
    assert_has(jobs["12_5"], array_id="12", array_limit=4, depends_on=["9_5", "8"])
    assert list(read(shown_job(12, "1,4,9,1..."))) == ["12_[1,4,9,1...]"]


def test_a_job_that_needs_someone_to_act_is_held(read):
    reasons = ["DependencyNeverSatisfied", "QOSMaxWallDurationPerJobLimit", "QOSMaxJobsPerUserLimit", "BeginTime"]
    jobs = read(shown_job(9, priority=0) + "".join(shown_job(id, reason=reason) for id, reason in enumerate(reasons)))
    assert [job["state"] for job in jobs.values()] == ["held", "held", "held", "waiting", "waiting"]


def test_a_name_or_a_comment_that_looks_like_fields_stays_text(read):
    name = "a JobState=RUNNING UserId=bob(7) Account=other"
    (job,) = read(shown_job(1, name=name, more="Comment=x\nReservation=mine Priority=9")).values()
    assert_has(
        job, job_name=name, state="waiting", user_name="ann", group_name="physics", reservation=None, priority=100
    )


@pytest.mark.parametrize("text", ["No jobs in the system\n", '{"jobs": [], "meta": {"slurm": {}}, "errors": []}'])
def test_an_empty_queue_has_no_rows(read, text):
    assert read(text) == {}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RUNNING + shown_job(2)[:200], "queue, line 16: job 2 is cut short"),
        (shown_job(1, submit="Ystday"), 'line 1: submitted_at: cannot read "Ystday"'),
        (shown_job(1, "1-999999999"), "ArrayTaskId: cannot read"),
        ('{"meta": {"slurm": {}}, "jobs": [], "errors": [{"error": "Unable to contact"}]}', "Unable to contact"),
        ('{"jobs": [{"accrue_time": 0', "truncated"),
        ("JOBID PARTITION NAME USER ST\n", "not a list of running and waiting jobs"),
        ("", "not a list of running and waiting jobs"),
    ],
)
def test_a_file_that_is_not_a_whole_queue_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def comparable(frame):
    return frame.drop(columns=["cluster", "reason", "seen_at", "wall_s"]).sort_values("job_id", ignore_index=True)


@pytest.mark.parametrize("moment", [330, 570, 810])
def test_the_trials_queues_agree_with_each_other_and_with_the_finished_jobs(moment, store):
    base = shared("data/slurm-trials/base")
    saved = base / f"queue-{moment}"
    queue = read_queue(saved / "jobs.txt.gz")
    pd.testing.assert_frame_equal(comparable(queue), comparable(read_queue(saved / "squeue.json.gz")))
    assert queue["seen_at"][0].timestamp() == int((saved / "taken-at.txt").read_text())
    assert (queue["state"] == "running").sum() == gzip.decompress((saved / "jobs.txt.gz").read_bytes()).count(
        b"=RUNNING"
    )

    store.load(base / "sacct.txt.gz")
    last_attempts = {job["job_id"]: job for job in store.jobs()}
    same = ("user_name", "group_name", "queue", "qos", "workload", "cores", "gpus", "time_limit_s")
    for job in queue.to_dict("records"):
        assert_has(last_attempts[job["job_id"]], **{name: job[name] for name in (*same, "requested_memory_bytes")})


@pytest.mark.server
@pytest.mark.parametrize("cluster", CLUSTERS, ids=lambda cluster: cluster.release)
def test_every_form_that_a_real_slurm_prints_gives_the_same_jobs(cluster, tmp_path):
    def saved(*command):
        (tmp_path / "queue").write_text(cluster.run(*command))
        queue = read_queue(tmp_path / "queue")
        return queue[queue["job_id"].isin(ids) | queue["array_id"].isin(ids)]

    cluster.require()
    running = cluster.submit("alice", "sleep 200", "--time=5", "--job-name=a b=c")
    array = cluster.submit("alice", "true", "--hold", "--array=3-40%4", "--gres=gpu:a100:1")
    later = cluster.submit(
        "alice", "true", "--begin=now+1hour", "--ntasks=2", "--exclusive", "--nodelist=n2", "--comment=a\nb"
    )
    ids = [running, array, later, cluster.submit("alice", "true", f"--dependency=afterok:{array}")]
    try:
        until(lambda: cluster.run("squeue", "-h", "-o%T", "-j", running) == "RUNNING")
        queue = saved("squeue", "--json")
        for options in ((), ("-o",), ("-d",)):
            pd.testing.assert_frame_equal(comparable(saved("scontrol", *options, "show", "job")), comparable(queue))
    finally:
        cluster.run("scancel", *ids)
    jobs = {job["job_id"]: job for job in queue.to_dict("records")}
    assert len(jobs) == 3 + 38
    assert_has(jobs[running], state="running", job_name="a b=c", time_limit_s=300, user_name="alice")
    assert_has(jobs[f"{array}_40"], state="held", reason="JobHeldUser", array_limit=4, gpus=1, gpu_model="a100")
    assert abs(jobs[later]["eligible_at"] - jobs[later]["submitted_at"] - timedelta(hours=1)).total_seconds() < 5
    assert json.loads(jobs[later]["extra"]) == {"least_nodes": 1, "whole_nodes": True, "required_hosts": ["n2"]}
    assert list(jobs[ids[-1]]["depends_on"]) == [array]


@pytest.mark.server
@pytest.mark.parametrize("cluster", CLUSTERS, ids=lambda cluster: cluster.release)
def test_commands_and_rest_harvest_the_same_queue_and_its_jobs_end_up_once(cluster, store):
    def harvested(*sources):
        outcomes = gridharvest.harvest(configure(store, *sources))
        assert [(outcome.error, outcome.warnings) for outcome in outcomes] == [(None, [])] * len(sources)
        return store.rows(f"""
            SELECT * EXCLUDE (source, cluster, seen_at, wall_s) FROM live_jobs
            WHERE '{running}' IN (job_id, depends_on[1]) ORDER BY job_id""")

    cluster.require()
    since = datetime.now(UTC) - timedelta(seconds=2)
    commands, rest = (
        cluster.source(route, since, store.folder) | {"name": route, "site": "north", "rules": False}
        for route in ("sacct", "rest")
    )
    running = cluster.submit("alice", "sleep 200", "--time=5")
    array = cluster.submit("alice", "true", "--array=1-2", f"--dependency=afterok:{running}")
    try:
        until(lambda: cluster.run("squeue", "-h", "-o%r", "-j", array) == "Dependency")
        until(lambda: cluster.run("squeue", "-h", "-o%T", "-j", running) == "RUNNING")
        jobs = harvested(commands)
        assert {job["job_id"] for job in jobs} == {running, f"{array}_1", f"{array}_2"}
        for version in (cluster.oldest_api, None):
            time.sleep(1)
            assert harvested(rest | {"api_version": version}) == jobs
            assert store.value(f"SELECT source FROM live_jobs WHERE job_id = '{running}'") == "rest"
    finally:
        cluster.run("scancel", array, running)
    cluster.wait_until_accounted([running, array])
    time.sleep(1)
    # The other source's queue still has them.
    assert harvested(commands) == []
    assert store.value(f"SELECT count(*) FROM job_spans WHERE job_id = '{running}'") == 1
