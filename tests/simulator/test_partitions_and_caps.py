"""Partitions and caps, worked out on paper. A row is a job's submission, run time and cores."""

import numpy as np
import pytest

from gridharvest.simulator.running import run_jobs
from tests.simulator.paper import GIB, every_policy, site_with, two_tiers
from tests.support.sites import jobs_of, starts

ONE_CORE = (0, 100, 1)
OVERLAPPING = site_with(
    {"count": 2, "names": "c[1-2]"},
    partitions=[{"name": "left", "nodes": "c1"}, {"name": "right", "nodes": "c2", "default": True}, {"name": "both"}],
)


@every_policy
def test_a_full_partition_does_not_block_an_idle_one(policy):
    rows = (0, 100, 1), (1, 100, 1), (2, 500, 1)
    queue = ["left", "left", "right"]
    apart = OVERLAPPING.model_copy(update={"partitions": OVERLAPPING.partitions[:2]})
    assert starts(apart, *rows, queue=queue, policy=policy) == [0, 100, 2]
    by_queues = site_with({"name": "a", "queues": ["left"]}, {"name": "b", "queues": ["right"]})
    assert starts(by_queues, *rows, queue=queue, policy=policy) == [0, 100, 2]


@every_policy
def test_nor_does_it_where_a_third_partition_has_the_nodes_of_both(policy):
    rows = (0, 100, 1), (1, 100, 1), (2, 500, 1)
    assert starts(OVERLAPPING, *rows, queue=["left", "left", "right"], policy=policy) == [0, 100, 2]


@every_policy
def test_a_waiting_job_keeps_its_nodes_from_a_partition_that_overlaps(policy):
    rows = (0, 120, 1), (1, 100, 2), (2, 200, 1)
    assert starts(OVERLAPPING, *rows, queue=["left", "both", "right"], policy=policy) == [0, 120, 220]


@pytest.mark.parametrize(("policy", "expected"), [("fcfs", 220), ("easy", 2), ("conservative", 2), ("slurm", 30)])
def test_a_short_job_is_backfilled_across_partitions(policy, expected):
    rows = (0, 120, 1), (1, 100, 2), (2, 50, 1)
    assert starts(OVERLAPPING, *rows, queue=["left", "both", "right"], policy=policy) == [0, 120, expected]


@every_policy
def test_a_higher_tier_goes_first_but_takes_no_conservative_booking_away(policy):
    rows = (0, 100, 1), (1, 10, 1), (2, 50, 1)
    found = starts(site_with(partitions=two_tiers(None)), *rows, queue=["low", "low", "high"], policy=policy)
    assert found == ([0, 100, 110] if policy == "conservative" else [0, 150, 100])


@every_policy
def test_a_job_that_names_several_partitions_runs_once_in_the_first_that_has_room(policy):
    jobs = jobs_of((0, 100, 1), (1, 50, 1), (2, 70, 1), queue="left,right")
    outcome = run_jobs(jobs, OVERLAPPING, policy)
    assert outcome.start_s.tolist() == [0, 1, 51]
    assert list(outcome.partition) == ["left", "right", "right"]
    assert outcome.attempts.tolist() == [1, 1, 1]


def test_a_job_with_no_partition_takes_the_default_and_one_with_an_unknown_one_never_fits():
    outcome = run_jobs(jobs_of(*[ONE_CORE] * 3, queue=[None, "gone", "gone,left"]), OVERLAPPING)
    np.testing.assert_equal(outcome.start_s, [0, np.nan, 0])
    assert list(outcome.partition[[0, 2]]) == ["right", "left"]


@every_policy
def test_an_account_s_cap_counts_all_the_accounts_below_it(policy):
    accounts = [
        {"name": "science", "limits": [{"cores": 7}]},
        {"name": "physics", "parent": "science", "limits": [{"cores": 4}]},
        {"name": "atlas", "parent": "physics"},
        {"name": "cms", "parent": "physics"},
        {"name": "biology", "parent": "science"},
    ]
    site = site_with({"count": 32}, accounts=accounts)
    # The second job would make 5 cores for physics, and the fifth 8 for science.
    rows = [(0, 100, cores) for cores in (3, 2, 1, 3, 1, 9)]
    group = ["atlas", "cms", "cms", "biology", "biology", "arts"]
    assert starts(site, *rows, group=group, policy=policy) == [0, 100, 0, 0, 100, 0]


@every_policy
def test_the_default_qos_caps_each_user_s_gpus(policy):
    qos = [{"name": "normal", "default": True, "limits": [{"per": "user", "gpus": 3}]}]
    site = site_with({"cores": 8, "gpus": 16}, qos=qos)
    asked = {"gpus": [2, 2, 2, 2, 0], "user": list("aabaa"), "qos": [None, "normal", None, "high", None]}
    assert starts(site, *[ONE_CORE] * 5, **asked, policy=policy) == [0, 100, 0, 0, 0]


@pytest.mark.parametrize("cap", [{"nodes": 3}, {"memory_gib": 3}, {"resources": {"matlab": 3}}])
def test_a_partition_caps_any_resource(cap):
    partitions = [{"name": "debug", "limits": [cap]}, {"name": "batch"}]
    site = site_with({"count": 8, "cores": 4}, partitions=partitions, licences={"matlab": 99})
    asked = {"nodes": 2, "memory_bytes": 2 * GIB, "resources": {"matlab": 2}, "queue": ["debug", "debug", "batch"]}
    assert starts(site, *[(0, 100, 2)] * 3, **asked) == [0, 100, 0]


@pytest.mark.parametrize("written", ["a100", "A100"])
def test_a_cap_on_a_gpu_model_leaves_the_others_alone(written):
    site = site_with({"cores": 8, "gpus": 8}, scheduler={"limits": [{"gpu_model": written, "gpus": 1}]})
    assert starts(site, *[ONE_CORE] * 3, gpus=1, gpu_model=["a100", "a100", "v100"]) == [0, 100, 0]


def test_a_partition_of_whole_nodes_shares_none_of_them():
    site = site_with({"cores": 4}, partitions=[{"name": "shared"}, {"name": "alone", "whole_nodes": True}])
    rows = (0, 100, 1), (0, 100, 1), (1, 100, 1), (150, 100, 1)
    assert starts(site, *rows, queue=["shared", "shared", "alone", "shared"]) == [0, 0, 100, 200]


@every_policy
def test_a_cap_holds_only_between_its_dates(policy):
    site = site_with({"count": 9}, scheduler={"limits": [{"jobs": 1, "since": 200, "until": 450}]})
    rows = ONE_CORE, ONE_CORE, *[(300, 100, 1)] * 4
    assert starts(site, *rows, policy=policy) == [0, 0, 300, 400, 450, 450]


@every_policy
def test_a_cap_counts_the_jobs_for_which_it_is_waived_and_does_not_hold_them(policy):
    site = site_with({"count": 9}, scheduler={"limits": [{"jobs": 1, "waived_qos": "high"}]})
    rows = ONE_CORE, (0, 300, 1), (1, 10, 1)
    assert starts(site, *rows, qos=["normal", "high", "normal"], policy=policy) == [0, 0, 300]
