"""What holds jobs back or stops them, worked out on paper. A row is a job's submission, run time and cores."""

import numpy as np
import pytest

from gridharvest.common.errors import SimulationError
from gridharvest.simulator.jobs import InitialState, RunningJob
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.running import run_jobs
from tests.simulator.paper import GIB, every_policy, site_with, spans_of, two_tiers
from tests.support.demand_response import POWER, window
from tests.support.sites import jobs_of, starts

TWO_NODES = {"count": 2, "names": "c[1-2]"}


@every_policy
def test_a_job_follows_the_simulated_end_of_the_last_job_that_it_depends_on(policy):
    site = site_with({"count": 4, "speed": 0.5})
    rows = (0, 100, 1), (0, 50, 1), (0, 10, 1), (0, 10, 1), (1, 10, 1)
    assert starts(site, *rows, depends_on=[(2, 0), (2, 1), (3, 2)], policy=policy) == [0, 0, 200, 220, 1]


def test_a_job_does_not_wait_for_one_that_can_never_fit():
    np.testing.assert_equal(starts(site_with(), (0, 10, 2), (0, 10, 1), depends_on=[(1, 0)]), [np.nan, 0])


@every_policy
def test_a_begin_time_holds_only_its_own_job(policy):
    outcome = run_jobs(jobs_of((0, 10, 1), (1, 10, 1), begin_s=[500, np.nan]), site_with(), policy)
    assert outcome.wait_s.tolist() == [500, 0]


@every_policy
def test_an_array_s_next_task_starts_when_one_ends(policy):
    rows = (0, 50, 1), *[(0, 100, 1)] * 4
    found = starts(site_with({"count": 8}), *rows, array=list("aaaab"), array_limit=2, policy=policy)
    assert found == [0, 0, 50, 100, 0]


@every_policy
@pytest.mark.parametrize(
    ("mode", "spans", "seconds_run", "last_end"),
    [
        ("requeue", [(0, 30, "requeued"), (50, 150, "finished")], 130, 150),
        ("cancel", [(0, 30, "cancelled")], 30, 50),
        ("suspend", [(0, 30, "suspended"), (50, 120, "finished")], 100, 120),
    ],
)
def test_energy_and_utilization_count_every_attempt_of_a_preempted_job(policy, mode, spans, seconds_run, last_end):
    site = site_with({"cores": 2, "power": {"idle_w": 100, "busy_w": 300}}, partitions=two_tiers(mode))
    outcome = run_jobs(jobs_of((0, 100, 1), (30, 20, 2), queue=["low", "high"]), site, policy)
    summary = outcome.summary()
    assert spans_of(outcome, 0) == spans
    assert outcome.start_s.tolist() == [50 if mode == "requeue" else 0, 30]
    assert outcome.attempts.tolist() == [2 if mode == "requeue" else 1, 1]
    assert outcome.killed.tolist() == [mode == "cancel", False]
    assert outcome.job_energy_j.tolist() == [100 * seconds_run, 200 * 20]
    assert summary.energy_j == 100 * last_end + 100 * seconds_run + 200 * 20
    assert summary.utilization == pytest.approx((seconds_run + 2 * 20) / (2 * last_end))
    assert summary.preempted_jobs == 1


@every_policy
def test_a_qos_preempts_only_those_that_it_lists_and_a_requeued_job_sits_out_the_delay(policy):
    qos = [{"name": "scavenger"}, {"name": "normal"}, {"name": "urgent", "preempts": ["scavenger"]}]
    site = site_with(qos=qos, scheduler={"requeue_delay_s": 121})
    rows = (0, 100, 1), (30, 20, 1)
    assert starts(site, *rows, qos=["scavenger", "urgent"], policy=policy) == [151, 30]
    assert starts(site, *rows, qos=["normal", "urgent"], policy=policy) == [0, 100]


def test_no_more_jobs_are_preempted_than_needed_and_the_oldest_goes_first():
    site = site_with({"count": 3}, partitions=two_tiers("cancel"))
    jobs = jobs_of((0, 100, 1), (1, 100, 1), (2, 100, 1), (30, 20, 2), queue=["low"] * 3 + ["high"])
    assert run_jobs(jobs, site).killed.tolist() == [True, True, False, False]


def test_slurms_backfill_preempts_too():
    site = site_with({"count": 2}, partitions=two_tiers("cancel"))
    jobs = jobs_of((0, 600, 1), (0, 900, 1), (1, 100, 2), (2, 50, 1), queue=["high", "low", "high", "high"])
    assert run_jobs(jobs, site, "slurm").start_s.tolist() == [0, 0, 600, 30]


def test_slurms_backfill_books_nodes_as_if_the_victims_were_gone():
    site = site_with({"count": 3}, partitions=two_tiers("cancel"))
    jobs = jobs_of((0, 600, 1), (0, 5000, 1), (1, 100, 3), (2, 2000, 1), queue=["high", "low", "high", "high"])
    assert run_jobs(jobs, site, "slurm").start_s.tolist() == [0, 0, 600, 700]


@pytest.mark.parametrize(
    ("asked", "expected"), [({"memory_bytes": 4 * GIB}, 30), ({"memory_bytes": 5 * GIB}, 100), ({"gpus": 1}, 100)]
)
def test_a_suspended_job_keeps_its_memory_and_gpus(asked, expected):
    site = site_with({"memory_gib": 8, "gpus": 1}, partitions=two_tiers("suspend"))
    assert starts(site, (0, 100, 1), (30, 20, 1), queue=["low", "high"], **asked) == [0, expected]


@pytest.mark.parametrize("policy", ["easy", "conservative", "slurm"])
@pytest.mark.parametrize("scenario", [None, DemandResponse()])
@pytest.mark.parametrize(("mode", "last_end"), [("requeue", 15_010 + 20_000), ("suspend", 20_000 + 300 * 10)])
def test_the_logs_grow_to_hold_many_times_more_attempts_than_jobs(policy, scenario, mode, last_end):
    site = site_with({"count": 4, "cores": 2, "power": {"idle_w": 0, "busy_w": 2}}, partitions=two_tiers(mode))
    rows = [(0, 20_000, 1)] * 8 + [(50 * turn, 10, 8) for turn in range(1, 301)]
    outcome = run_jobs(jobs_of(*rows, queue=["low"] * 8 + ["high"] * 300), site, policy, scenario=scenario)
    assert len(outcome.log) == 8 * 301 + 300
    assert outcome.end_s[:8].tolist() == [last_end] * 8
    assert outcome.summary().energy_j == 8 * last_end


@every_policy
def test_a_reservation_is_kept_for_its_jobs_and_others_must_end_before_it(policy):
    site = site_with({"count": 3}, reservations=[{"name": "course", "start": 100, "end": 200}])
    rows = (0, 100, 1), (0, 101, 1), (0, 50, 1)
    assert starts(site, *rows, reservation=[None, None, "course"], policy=policy) == [0, 200, 100]


@every_policy
def test_a_job_in_a_reservation_uses_only_its_nodes(policy):
    site = site_with(TWO_NODES, reservations=[{"name": "course", "start": 0, "end": 500, "nodes": "c1"}])
    rows = (0, 50, 1), (0, 50, 1), (1, 900, 1)
    assert starts(site, *rows, reservation=["course", "course", None], policy=policy) == [0, 50, 1]


def test_a_reservation_holds_no_job_back_before_it_is_known():
    site = site_with(TWO_NODES, reservations=[{"name": "repair", "start": 100, "end": 200, "known_from": 50}])
    assert starts(site, (0, 150, 1), (60, 150, 1)) == [0, 200]


@every_policy
def test_a_drained_node_finishes_its_job_and_takes_no_other(policy):
    site = site_with(TWO_NODES, downtime=[{"start": 50, "end": 200, "nodes": "c1"}])
    outcome = run_jobs(jobs_of((0, 100, 1), (110, 500, 1), (120, 10, 1)), site, policy)
    assert outcome.end_s.tolist() == [100, 610, 210]


@every_policy
@pytest.mark.parametrize(
    ("running_jobs", "spans"),
    [("requeue", [(0, 50, "requeued"), (110, 210, "finished")]), ("cancel", [(0, 50, "cancelled")])],
)
def test_an_outage_stops_only_the_jobs_on_its_nodes(policy, running_jobs, spans):
    site = site_with(TWO_NODES, downtime=[{"start": 50, "end": 900, "nodes": "c1", "running_jobs": running_jobs}])
    outcome = run_jobs(jobs_of((0, 100, 1), (10, 100, 1)), site, policy)
    assert spans_of(outcome, 0) == spans
    assert spans_of(outcome, 1) == [(10, 110, "finished")]


@every_policy
def test_a_run_begins_with_the_jobs_that_are_running_and_waiting(policy):
    site = site_with({"cores": 2, "power": {"idle_w": 100, "busy_w": 300}})
    initial = InitialState(1000, [RunningJob(0, start_s=100)])
    outcome = run_jobs(jobs_of((0, 1500, 1), (500, 400, 2)), site, policy, initial=initial)
    summary = outcome.summary()
    assert outcome.start_s.tolist() == [100, 1600]
    assert (summary.jobs, summary.mean_wait_s, summary.makespan_s) == (1, 1100, 1000)
    assert summary.utilization == pytest.approx((600 + 2 * 400) / 2000)
    assert summary.energy_j == 600 * 200 + 400 * 300


@pytest.mark.parametrize(("host", "expected"), [("c1", 1000), ("c2", 1600)])
def test_a_job_that_is_already_running_keeps_its_nodes(host, expected):
    site = site_with(TWO_NODES, partitions=[{"name": "all"}, {"name": "second", "nodes": "c2"}])
    jobs = jobs_of((0, 1500, 1), (500, 10, 1), queue=["all", "second"])
    assert (
        run_jobs(jobs, site, "slurm", initial=InitialState(1000, [RunningJob(0, 100, [host])])).start_s[1] == expected
    )


def test_a_job_that_has_ended_cannot_be_running_in_the_initial_state():
    with pytest.raises(SimulationError, match="not one that is running at 1000"):
        run_jobs(jobs_of((0, 10, 1)), site_with(), initial=InitialState(1000, [RunningJob(0, 100)]))


@every_policy
@pytest.mark.parametrize("asked", [{"gpus": [0, 1]}, {"queue": ["all", "gpu"]}])
def test_a_window_that_stops_the_gpu_nodes_delays_only_the_jobs_that_need_them(policy, asked):
    nodes = {"name": "cpu", "power": POWER}, {"name": "gpu", "gpus": 1, "power": POWER}
    site = site_with(*nodes, partitions=[{"name": "all"}, {"name": "gpu", "nodes": "gpu"}])
    scenario = DemandResponse(windows=[window(100, 300, "stop", nodes=["gpu"])])
    outcome = run_jobs(jobs_of((0, 200, 1), (0, 200, 1), **asked), site, policy, scenario=scenario)
    assert outcome.start_s.tolist() == [0, 300]
    assert outcome.summary().energy_j == (200 * 300 + 300 * 100) + (100 * 100 + 200 * 5 + 200 * 300)


@every_policy
@pytest.mark.parametrize(
    ("mode", "end_s", "energy_j"),
    [
        # By 150 s the first job has done 125 s of work, and from 200 s to 300 s it does 50 s.
        ("suspend", 525, 100 * 300 + 200 * 150 + 225 * 300),
        ("requeue", 650, 100 * 300 + 200 * 150 + 350 * 300),
        ("cancel", 150, 100 * 300 + 100 * 150),
    ],
)
def test_a_job_is_preempted_while_its_node_runs_at_half_speed(policy, mode, end_s, energy_j):
    site = site_with({"power": POWER}, partitions=two_tiers(mode))
    jobs = jobs_of((0, 400, 1), (150, 25, 1), queue=["low", "high"], declared=True)
    outcome = run_jobs(jobs, site, policy, scenario=DemandResponse(windows=[window(100, 300, "saving")]))
    assert outcome.end_s.tolist() == [end_s, 200]
    assert outcome.summary().energy_j == energy_j


@every_policy
def test_a_job_that_is_suspended_through_a_window_is_not_slowed_by_it(policy):
    site = site_with({"power": POWER}, partitions=two_tiers("suspend"))
    jobs = jobs_of((0, 400, 1), (50, 200, 1), queue=["low", "high"], declared=True)
    outcome = run_jobs(jobs, site, policy, scenario=DemandResponse(windows=[window(100, 300, "saving")]))
    assert outcome.end_s.tolist() == [700, 350]
