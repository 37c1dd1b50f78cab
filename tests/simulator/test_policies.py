import sys

import pytest

from gridharvest.common.errors import SimulationError
from gridharvest.simulator.running import run_jobs
from tests.support.sites import jobs_of, site_of, starts, synthetic_jobs


class InOrder:
    def schedule(self, cluster):
        for job in cluster.waiting:
            if not cluster.fits(job):
                break
            cluster.start(job)


class Doing:
    def __init__(self, schedule):
        self.schedule = schedule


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
        (lambda cluster: cluster.wake_at(cluster.now), "not after"),
        (lambda cluster: list(cluster.waiting), "returns nothing"),
        (lambda cluster: None, "left 2 job"),
    ],
)
def test_decisions_are_checked(schedule, message):
    with pytest.raises(SimulationError, match=message):
        run_jobs(jobs_of((0, 10, 1), (0, 10, 1)), site_of(1), Doing(schedule))


def test_limits_bind_a_python_policy():
    site = site_of(4, limits=[{"jobs": 1}])
    assert starts(site, (0, 10, 1), (0, 10, 1), policy=InOrder()) == [0, 10]
    with pytest.raises(SimulationError, match="a limit holds it"):
        starts(site, (0, 10, 1), (0, 10, 1), policy=Doing(lambda c: [c.start(job) for job in c.waiting]))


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
