"""Cases small enough to work out on paper."""

import math

import numpy as np
import pytest

from gridharvest.common.errors import SimulationError
from gridharvest.simulator.running import run_jobs
from tests.support.sites import MONDAY, jobs_of, site_of, starts

GIB = 2**30
HOUR = 3600
every_policy = pytest.mark.parametrize("policy", ["fcfs", "easy", "conservative", "sjf", "multifactor"])


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("fcfs", [0, 100, 200, 300, 300]),
        # The fourth job leaves the second alone but delays the third, which only conservative prevents.
        ("easy", [0, 100, 303, 3, 200]),
        ("conservative", [0, 100, 200, 300, 4]),
    ],
)
def test_policies_differ_in_whom_they_protect(policy, expected):
    rows = (0, 100, 3), (1, 100, 3), (2, 100, 4), (3, 300, 1), (4, 50, 1)
    assert starts(site_of(4), *rows, policy=policy) == expected


def test_shortest_first_goes_by_limit():
    assert starts(site_of(1), (0, 10, 1), (1, 5, 1), (2, 8, 1), policy="sjf", limit_s=[10, 99, 20]) == [0, 18, 10]


def test_limits_steer_backfill_and_kill_nothing():
    rows = (0, 100, 1), (1, 10, 2), (2, 10, 1)
    assert starts(site_of(2), *rows) == [0, 100, 2]
    assert starts(site_of(2), *rows, limit_s=[5, 10, 200]) == [0, 100, 110]
    assert starts(site_of(2, default_time_limit_s=500), *rows, limit_s=[100, 10, np.nan]) == [0, 100, 110]


@pytest.mark.parametrize(
    ("placement", "expected"), [("shared", [0, 0, 0, 10]), ("whole", [0, 0, 10, 10]), ("pooled", [0, 0, 0, 0])]
)
def test_placement(placement, expected):
    site = site_of({"count": 2, "cores": 5, "placement": placement})
    assert starts(site, (0, 10, 3), (0, 10, 3), (0, 10, 1), (0, 10, 3)) == expected


def test_memory_holds_jobs_back_while_cores_are_free():
    site = site_of({"count": 1, "cores": 8, "memory_gib": 16})
    assert starts(site, *[(0, 10, 1)] * 3, memory_bytes=[10 * GIB, 10 * GIB, 6 * GIB]) == [0, 10, 0]


def test_run_time_follows_the_slowest_node_and_an_unknown_cpu_has_the_reference_speed():
    site = site_of({"count": 1, "cores": 1, "speed": 0.5}, {"count": 1, "cores": 1, "speed": 2})
    jobs = jobs_of((0, 100, 1), (0, 100, 1), (1000, 100, 2), (2000, 100, 1), speed=[1, 1, 1, np.nan])
    assert run_jobs(jobs, site).wall_s.tolist() == [50, 200, 200, 50]
    assert run_jobs(jobs, site.model_copy(update={"reference_speed": 4})).wall_s[3] == 200
    assert run_jobs(jobs, site.model_copy(update={"recorded_speeds": {"a": 1, "b": 3, "c": 9}})).wall_s[3] == 150


def test_node_types_can_be_kept_for_queues():
    site = site_of({"count": 1, "cores": 1, "queues": ["gpu"]}, 1)
    assert starts(site, *[(0, 10, 1)] * 3, queue=["cpu", None, "gpu"]) == [0, 10, 0]


@every_policy
def test_a_job_that_never_fits_is_reported_and_blocks_nobody(policy):
    site = site_of({"count": 2, "cores": 2, "memory_gib": 1})
    outcome = run_jobs(jobs_of((0, 9, 5), (0, 9, 1), (1, 9, 4), memory_bytes=[0, 2 * GIB, 0]), site, policy)
    assert (outcome.summary().jobs, outcome.summary().unfit_jobs, outcome.start_s[2]) == (1, 2, 1)


@every_policy
def test_nothing_starts_in_downtime_and_running_jobs_finish(policy):
    site = site_of(2, downtime=[(50, 150), (140, 200)])
    outcome = run_jobs(jobs_of((0, 100, 1), (50, 10, 1), (200, 10, 1)), site, policy)
    assert outcome.end_s.tolist() == [100, 210, 210]


@every_policy
def test_draining_lets_only_short_jobs_start(policy):
    site = site_of(3, downtime=[(100, 200)], drain_s=60)
    assert starts(site, (0, 500, 1), (50, 51, 1), (50, 50, 1), policy=policy) == [0, 200, 50]


def test_dispatch_delay_holds_the_cores_and_respects_downtime():
    site = site_of(1, dispatch_delay_s=5, downtime=[(100, 200)])
    assert starts(site, (0, 10, 1), (0, 10, 1), (97, 1, 1)) == [5, 20, 205]


def test_nodes_come_and_go():
    site = site_of({"count": 1, "cores": 1, "until": 15}, {"count": 1, "cores": 1, "since": 100})
    assert starts(site, *[(0, 10, 1)] * 3) == [0, 10, 100]


@every_policy
def test_limits_delay_and_never_reject(policy):
    site = site_of(8, limits=[{"per": "user", "cores": 2}])
    rows = (0, 10, 2), (0, 10, 4), (0, 10, 1), (0, 10, 2), (0, 10, 2)
    assert starts(site, *rows, policy=policy, user=["a", "a", "b", None, None]) == [0, 10, 0, 0, 0]
    assert starts(site_of(8, capacity=[{"share": 0.25}]), *rows[:2], policy=policy) == [0, 10]


@every_policy
def test_limits_lapse(policy):
    rows = [(0, 100, 1)] * 3
    assert starts(site_of(4, limits=[{"jobs": 1, "at_most_s": 130}]), *rows, policy=policy) == [0, 100, 130]


def test_a_limit_gives_way_to_a_long_backlog():
    assert starts(site_of(4, limits=[{"jobs": 1, "at_most_waiting": 2}]), *[(0, 100, 1)] * 4) == [0, 0, 100, 200]


def test_long_jobs_wait_for_the_local_evening_on_weekdays():
    rule = {"longer_than_s": HOUR, "jobs": 0, "days": ["mon"], "hours": [8, 17]}
    site = site_of(4, limits=[rule]).model_copy(update={"timezone": "Europe/Paris"})
    noon = MONDAY + 11 * HOUR
    rows = (noon, 2 * HOUR, 1), (noon, HOUR, 1), (noon + 24 * HOUR, 2 * HOUR, 1)
    assert starts(site, *rows) == [noon + 5 * HOUR, noon, noon + 24 * HOUR]


def test_capacity_changes():
    site = site_of(2, capacity=[{"share": 0.5}, {"since": 5, "share": 1}])
    assert starts(site, (0, 10, 1), (0, 10, 1)) == [0, 5]


def test_multifactor_weighs_queue_and_recent_use():
    rows = (0, 100, 1), (1, 10, 1), (2, 10, 1)
    assert starts(site_of(1, policy="multifactor"), *rows, user=["a", "a", "b"]) == [0, 110, 100]
    for lead_s, expected in ((5, [0, 110, 100]), (0.5, [0, 100, 110])):
        site = site_of(1, policy="multifactor", priority={"queues": {"high": lead_s}})
        assert starts(site, *rows, queue=["low", "low", "high"]) == expected


def test_fair_share_forgets_old_use():
    rows = (0, 1000, 1), (10**6, 10, 1), (10**6 + 1, 1, 1), (10**6 + 2, 1, 1)
    site = site_of(1, policy="multifactor", priority={"half_life_s": 100})
    assert starts(site, *rows, user=["a", "b", "b", "a"])[2:] == [10**6 + 11, 10**6 + 10]


def test_holds_delay_a_share_of_the_jobs():
    jobs = jobs_of(*[(second, 1, 1) for second in range(20_000)])
    wait_s = run_jobs(jobs, site_of(100, holds=[{"share": 0.2, "mean_s": 1000}])).wait_s
    assert (wait_s > 0).mean() == pytest.approx(0.2, rel=0.05)
    assert wait_s.mean() == pytest.approx(200, rel=0.05)


def test_energy_is_linear_in_busy_cores():
    site = site_of({"count": 2, "cores": 4, "power": {"idle_w": 100, "busy_w": 300}})
    outcome = run_jobs(jobs_of((1000, 10, 1), (1000, 20, 6)), site)
    assert outcome.job_energy_j.tolist() == [500, 6000]
    assert outcome.summary().energy_j == 2 * 100 * 20 + 6500
    assert outcome.summary(until_s=1030).energy_j == 2 * 100 * 30 + 6500
    assert outcome.summary().utilization == 130 / 160
    assert run_jobs(jobs_of((0, 1, 1)), site_of(1)).summary().energy_j is None


def test_a_broker_binds_late_and_no_job_spans_sites():
    sites = [site_of(2, name="north", downtime=[(5, 100)]), site_of(2, name="south")]
    outcome = run_jobs(jobs_of((0, 10, 2), (0, 30, 2), (1, 10, 2), (1, 10, 3)), sites)
    assert outcome.pool.tolist() == [0, 1, 1, -1]
    assert outcome.start_s[2] == 30 and math.isnan(outcome.start_s[3])


@pytest.mark.parametrize("row", [(0, 0, 1), (0, 1, 0), (np.nan, 1, 1), (0, np.inf, 1)])
def test_unsound_jobs_are_refused(row):
    with pytest.raises(SimulationError, match="positive run time"):
        jobs_of(row)
