import sys

import pytest

from gridharvest.common.errors import SimulationError
from gridharvest.simulator.running import run_jobs
from tests.simulator.paper import GIB, Doing, site_with, spans_of, start_what_fits
from tests.support.sites import jobs_of, site_of, starts, synthetic_jobs


class InOrder:
    def schedule(self, cluster):
        for job in cluster.waiting:
            if not cluster.fits(job):
                break
            cluster.start(job)


def test_a_python_policy_gives_what_the_built_in_one_does():
    jobs, site = synthetic_jobs(2000, 600), site_of({"count": 4, "cores": 8})
    assert run_jobs(jobs, site, InOrder()).wait_s.tolist() == run_jobs(jobs, site, "fcfs").wait_s.tolist()


def test_a_policy_sees_the_site_and_chooses_nodes_and_times():
    seen = []

    def schedule(cluster):
        (job,) = cluster.waiting
        if cluster.now < job.submit_s + 5:
            cluster.wake_at(job.submit_s + 5)
            return
        cluster.start(job, on="slow")
        seen.append((job.user, job.queue, cluster.free_cores, *cluster.running, cluster.node_types[1].free_cores))

    site = site_of({"count": 2, "cores": 1, "speed": 2}, {"name": "slow", "count": 3, "cores": 1, "speed": 0.5})
    assert starts(site, (100, 10, 2), policy=Doing(schedule), user=["a"], speed=1) == [105]
    ((user, queue, free, running, free_slow),) = seen
    assert (user, queue, free, running.expected_end_s, free_slow) == ("a", None, 3, 125, 1)


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        (lambda cluster: [cluster.start(job) for job in cluster.waiting], "there is no room"),
        (lambda cluster: [cluster.start(next(iter(cluster.waiting))) for _ in "12"], "which is not waiting"),
        (lambda cluster: cluster.start(next(iter(cluster.waiting))._replace(cores=0)), "which is not waiting"),
        (lambda cluster: cluster.start(next(iter(cluster.waiting)), on="gpu"), "node type 'gpu'"),
        (lambda cluster: cluster.start(next(iter(cluster.waiting)), partition="gpu"), "partition 'gpu'"),
        (lambda cluster: cluster.wake_at(cluster.now), "not after"),
        (lambda cluster: list(cluster.waiting), "returns nothing"),
        (lambda cluster: None, "left 2 job"),
    ],
)
def test_decisions_are_checked(schedule, message):
    with pytest.raises(SimulationError, match=message):
        run_jobs(jobs_of((0, 10, 1), (0, 10, 1)), site_of(1), Doing(schedule))


def test_caps_bind_a_python_policy():
    site = site_of(4, limits=[{"jobs": 1}])
    assert starts(site, (0, 10, 1), (0, 10, 1), policy=InOrder()) == [0, 10]
    with pytest.raises(SimulationError, match="a cap holds it"):
        starts(site, (0, 10, 1), (0, 10, 1), policy=Doing(lambda c: [c.start(job) for job in c.waiting]))


def test_a_policy_sees_requests_free_resources_and_the_site_and_chooses_the_partition():
    seen = {}

    def schedule(cluster):
        (job,) = cluster.waiting
        seen["fits"] = [cluster.fits(job, partition=name) for name in ("a", "b", "c")]
        cluster.start(job, partition="b")
        seen.update(job=job, running=list(cluster.running), nodes=cluster.node_types[0], site=cluster.site)

    nodes = {"count": 3, "cores": 4, "memory_gib": 8, "gpus": 2, "resources": {"scratch": 10}}
    site = site_with(nodes, partitions=[{"name": name} for name in "abc"], licences={"matlab": 2})
    resources = {"scratch": 3, "matlab": 1}
    jobs = jobs_of((0, 10, 2), queue="a,b", gpus=1, nodes=1, memory_bytes=2 * GIB, qos="high", resources=resources)
    assert list(run_jobs(jobs, site, Doing(schedule)).partition) == ["b"]
    job = seen["job"]
    assert (job.queue, job.gpus, job.nodes, job.qos, job.resources) == ("a,b", 1, 1, "high", resources)
    assert seen["fits"] == [True, True, False]
    assert seen["running"] == [(job, 0, 10, "b")]
    assert seen["nodes"].free == {"cores": 10, "memory": 22 * GIB, "gpus": 5, "scratch": 27}
    assert seen["nodes"].idle_nodes == 2
    assert seen["site"].licences == {"matlab": 2}


@pytest.mark.parametrize("by_node", [False, True])
def test_a_node_that_a_job_holds_whole_has_nothing_free(by_node):
    seen = []

    def schedule(cluster):
        start_what_fits(cluster)
        seen.append(cluster.node_types[0].free)

    site = site_with({"count": 3, "cores": 4, "gpus": 2}, scheduler={"by_node": by_node})
    starts(site, (0, 10, 1), (0, 10, 1), whole_nodes=[True, False], gpus=1, policy=Doing(schedule))
    assert seen == [{"cores": 7, "gpus": 3}]


@pytest.mark.parametrize(
    ("how", "spans"),
    [
        ("requeue", [(0, 30, "requeued"), (50, 150, "finished")]),
        ("cancel", [(0, 30, "cancelled")]),
        ("suspend", [(0, 30, "suspended"), (50, 120, "finished")]),
    ],
)
def test_a_policy_preempts(how, spans):
    suspended = {}

    def schedule(cluster):
        if any(job.qos == "urgent" for job in cluster.waiting):
            for each in cluster.running:
                cluster.preempt(each.job, how)
        start_what_fits(cluster)
        suspended[cluster.now] = [job.id for job in cluster.suspended]

    jobs = jobs_of((0, 100, 1), (30, 20, 1), (500, 1, 1), qos=[None, "urgent", None])
    outcome = run_jobs(jobs, site_with(scheduler={"by_node": True}), Doing(schedule))
    assert spans_of(outcome, 0) == spans
    assert outcome.start_s[1] == 30
    assert (suspended[30], suspended[500]) == ([0] if how == "suspend" else [], [])


def test_a_policy_may_preempt_far_more_often_than_there_are_jobs():
    def schedule(cluster):
        if cluster.now <= 1000:
            for each in [each for each in cluster.running if each.start_s < cluster.now]:
                cluster.preempt(each.job)
            cluster.wake_at(cluster.now + 1)
        start_what_fits(cluster)

    outcome = run_jobs(jobs_of((0, 10, 1), (0, 10, 1)), site_of(1), Doing(schedule))
    assert outcome.attempts.sum() == 1002
    assert outcome.last_end_s == 1020


@pytest.mark.parametrize(
    ("then", "message"),
    [
        (lambda cluster, job: cluster.preempt(job), "has only just started"),
        (lambda cluster, job: cluster.preempt(job, "pause"), "use one of requeue"),
        (lambda cluster, job: cluster.preempt(job, "suspend"), "by_node: true"),
        (lambda cluster, job: cluster.priority(job), "which is not waiting"),
    ],
)
def test_what_a_policy_does_with_a_running_job_is_checked(then, message):
    def schedule(cluster):
        (job,) = cluster.waiting
        cluster.start(job)
        then(cluster, job)

    with pytest.raises(SimulationError, match=message):
        starts(site_of(1), (0, 10, 1), policy=Doing(schedule))


def test_installed_policies_are_found_by_name(tmp_path, monkeypatch):
    (tmp_path / "last_in.py").write_text(
        "class LastIn:\n"
        "    def schedule(self, cluster):\n"
        "        for job in filter(cluster.fits, reversed(cluster.waiting)):\n"
        "            cluster.start(job)\n"
    )
    (folder := tmp_path / "last_in-1.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: last-in\nVersion: 1\n")
    (folder / "entry_points.txt").write_text("[gridharvest.policies]\nlifo = last_in:LastIn\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert starts(site_of(1), (0, 10, 1), (0, 10, 1), policy="lifo") == [10, 0]
    del sys.modules["last_in"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("esy", "use one of fcfs, easy"), ("nowhere:Policy", "No module named"), ("math:pi", "must be a class")],
)
def test_a_policy_that_cannot_be_loaded(name, message):
    with pytest.raises(SimulationError, match=message):
        starts(site_of(1), (0, 1, 1), policy=name)
