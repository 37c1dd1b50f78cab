"""Caps worked out on paper. A node draws 5 W off, 100 to 300 W normally, and 60 to 150 W at half speed."""

import pytest

from gridharvest.analysis.demand_response.comparison import compare
from gridharvest.simulator.model.scenario import DemandResponse
from tests.simulator.paper import Doing, every_policy, site_with, start_what_fits, two_tiers
from tests.support.demand_response import POWER, compared, nodes_of, window
from tests.support.sites import MONDAY, jobs_of

HOUR = 3600
NEVER_SLOW_OTHERS = {"shielding": {"slow_others": False}}


def times(result):
    return list(zip(result.outcome.start_s.tolist(), result.outcome.end_s.tolist(), strict=True))


def watts(result):
    """Return each time at which the site's draw changes, with the new draw."""
    power = result.power
    changed = power["power_w"].diff() != 0
    return dict(zip(power["start_s"][changed], power["power_w"][changed], strict=True))


def test_a_site_that_is_below_the_cap_is_left_alone():
    result = compared(4, [window(0, 999, "both", cap_w=800)], (0, 100, 1), (0, 100, 1), declared=[True, False])
    assert times(result) == [(0, 100), (0, 100)]
    assert watts(result) == {0: 800}


@pytest.mark.long
@every_policy
def test_only_as_many_idle_nodes_stop_as_the_cap_needs(policy):
    result = compared(10, [window(100, 200, "stop", cap_w=1150)], (0, 300, 2), policy=policy)
    assert times(result) == [(0, 300)]
    assert watts(result) == {0: 1400, 100: 1400 - 3 * 95, 200: 1400}


@every_policy
def test_a_declared_job_is_slowed_only_while_the_cap_needs_it(policy):
    rows = (0, 100, 1), (0, 200, 1)
    result = compared(2, [window(0, 999, "saving", cap_w=450)], *rows, declared=[False, True], policy=policy)
    assert times(result) == [(0, 100), (0, 250)]
    assert watts(result) == {0: 300 + 150, 100: 60 + 300}
    assert result.outcome.job_energy_j.tolist() == [100 * 200, 100 * 90 + 150 * 200]


def test_an_undeclared_job_may_use_any_node_while_there_is_power_for_it():
    result = compared(4, [window(0, 999, "saving", cap_w=990)], (0, 100, 3))
    assert (times(result), watts(result)) == ([(0, 100)], {0: 900 + 60})


@pytest.mark.parametrize("policy", ["easy", "conservative", "slurm", Doing(start_what_fits)])
def test_a_start_is_held_when_nothing_else_makes_room(policy):
    result = compared(2, [window(0, 999, "both", cap_w=250)], (0, 60, 1), (0, 60, 1), policy=policy)
    assert times(result) == [(0, 120), (120, 240)]


def test_a_job_is_judged_by_its_limit_before_a_window():
    windows, rows = [window(100, 200, "stop", cap_w=10)], [(0, 50, 1), (0, 50, 1)]
    assert times(compared(2, windows, *rows, limit_s=[100, 101])) == [(0, 50), (200, 250)]


def test_the_job_that_loses_least_is_slowed_first():
    columns = {"declared": True, "cpu_efficiency": [1, 0.25]}
    result = compared(2, [window(0, 999, "saving", cap_w=450)], (0, 200, 1), (0, 100, 1), **columns)
    assert times(result) == [(0, 200), (0, 125)]


def test_a_shared_node_saves_only_when_all_of_its_jobs_are_slowed():
    rows = (0, 100, 2), (0, 200, 2)
    result = compared([nodes_of(1, 4)], [window(0, 999, "saving", cap_w=250)], *rows, declared=[False, True])
    assert watts(result) == {0: 100 + 100 + 45, 100: 200}
    result = compared([nodes_of(1, 4)], [window(0, 999, "saving", cap_w=150)], *rows, declared=True)
    assert watts(result) == {0: 150, 200: 60 + 45}


def test_a_job_that_agreed_is_suspended_before_a_start_is_held():
    case = 2, [window(100, 999, "saving", cap_w=370)], (0, 200, 1), (150, 100, 1)
    assert times(compared(*case, declared=[True, False], scenario=NEVER_SLOW_OTHERS)) == [(0, 200), (200, 300)]
    result = compared(*case, declared=[True, False], scenario={"interrupt": "suspend"})
    assert times(result) == [(0, 300), (150, 250)]
    assert watts(result) == {0: 400, 100: 360}
    others = NEVER_SLOW_OTHERS | {"interrupt": {"how": "suspend", "users": ["bob"]}}
    assert times(compared(*case, declared=[True, False], user="ann", scenario=others)) == [(0, 200), (200, 300)]


def test_a_job_that_agreed_is_requeued_once():
    windows = [window(start, start + 50, "stop", cap_w=5) for start in (100, 200)]
    result = compared(1, windows, (0, 120, 1), declared=True, scenario={"interrupt": "requeue"})
    assert (times(result), result.outcome.attempts.tolist()) == ([(250, 370)], [2])
    assert watts(result) == {0: 300, 100: 5, 150: 100, 200: 5, 250: 300}


def test_an_undeclared_job_is_slowed_last_and_that_counts_as_its_delay():
    case = 2, [window(0, 999, "saving", cap_w=450)], (0, 100, 1), (0, 100, 1)
    assert times(compared(*case, declared=[False, True])) == [(0, 100), (0, 150)]
    result = compared(*case)
    assert (times(result), result.figures["undeclared"]["mean_run_increase_s"]) == ([(0, 150), (0, 100)], 25)


@pytest.mark.parametrize("scenario", [NEVER_SLOW_OTHERS, {"stretch_limits": False}])
def test_an_undeclared_job_is_held_if_it_may_not_be_slowed_or_could_be_killed(scenario):
    result = compared(2, [window(0, 999, "saving", cap_w=450)], (0, 100, 1), (0, 100, 1), scenario=scenario)
    assert times(result) == [(0, 100), (100, 200)]


def test_a_woken_node_boots_before_its_job_starts():
    steps = {"shutdown": {"time_s": 10, "energy_j": 700}, "boot": {"time_s": 30, "energy_j": 6000}}
    nodes = [nodes_of(4, power=POWER | steps)]
    rows = (0, 10, 1), (150, 10, 1), (300, 10, 1)
    result = compared(nodes, [window(100, 200, "stop", cap_w=50)], *rows)
    assert times(result) == [(0, 10), (230, 240), (300, 310)]
    assert watts(result) == {0: 600, 10: 400, 90: 280, 100: 20, 200: 800, 230: 600, 240: 400, 300: 600}
    result = compared(nodes, [window(100, 400, "stop", cap_w=320)], rows[0], (150, 10, 1))
    assert times(result) == [(0, 10), (160, 170)]


@pytest.mark.parametrize("policy", ["easy", "conservative", "slurm"])
def test_a_wide_job_keeps_its_claim_on_power(policy):
    rows = sorted([(70, 60, 3), *((60 * number, 120, 1) for number in range(20))])
    result = compared(8, [window(0, 9999, "stop", cap_w=3 * 300 + 5 * 5)], *rows, policy=policy)
    assert result.outcome.start_s[:4].tolist() == [0, 60, 180, 240]


def test_a_job_too_big_for_the_cap_waits_for_a_gap_or_else_runs_alone():
    daily = [{"hours": [13, 17], "method": "stop", "cap_w": 700}]
    assert compared(4, daily, (MONDAY, 14 * HOUR, 3)).outcome.wait_s.tolist() == [17 * HOUR]
    result = compared(4, daily, (MONDAY, 30 * HOUR, 3), (MONDAY + 12 * HOUR, 2 * HOUR, 1))
    assert result.outcome.wait_s.tolist() == [0, 5 * HOUR]
    assert result.figures["shortfall"]["above_cap_j"] == 205 * 4 * HOUR


def test_a_job_goes_to_another_type_if_only_that_has_power_for_it():
    frugal = POWER | {"busy_w": 200}
    result = compared([nodes_of(1), nodes_of(1, power=frugal)], [window(0, 99, "stop", cap_w=210)], (0, 10, 1))
    assert (times(result), result.outcome.pools[result.outcome.pool[0]].nodes.name) == ([(0, 10)], "type1")


def test_a_job_is_planned_by_its_workload_and_metered_by_its_own_draw():
    site = site_with(nodes_of(2), loads={"light": {"cores": 0.5}}, pue=1.5)
    scenario = DemandResponse(windows=[window(0, 999, "stop", cap_w=1.5 * 400)])
    jobs = jobs_of((0, 100, 1), (0, 100, 1), workload="light", load=[0.5, 1])
    result = compare(jobs, [site], scenario)
    assert times(result) == [(0, 100), (0, 100)]
    assert result.figures["shortfall"]["peak_above_cap_w"] == 1.5 * 100


def test_a_job_may_preempt_for_power():
    site = site_with(nodes_of(2), partitions=two_tiers("suspend"))
    scenario = DemandResponse(windows=[window(0, 999, "stop", cap_w=310)])
    result = compare(jobs_of((0, 100, 1), (50, 20, 1), queue=["low", "high"]), [site], scenario)
    assert times(result) == [(0, 120), (50, 70)]
    assert result.figures["in_windows"]["peak_w"] == 305


def test_the_lowest_of_overlapping_caps_holds():
    windows = [window(100, 400, "stop", cap_w=350), window(200, 300, "stop", cap_w=250)]
    result = compared(4, windows, (0, 10, 1), (500, 10, 1))
    assert watts(result) == {0: 600, 10: 400, 100: 305, 200: 210, 400: 400, 500: 600}


@pytest.mark.parametrize(("depth", "excess_w"), [({"cap_w": 700}, 905 - 700), ({"share": 0.5}, 300 - 5)])
def test_the_output_says_what_part_of_a_miss_no_schedule_avoids(depth, excess_w):
    # Its 53 hours span three windows where it is, and at least two wherever it is put.
    result = compared(
        4,
        [{"hours": [13, 17], "method": "stop", **depth}],
        (MONDAY + 12 * HOUR, 53 * HOUR, 3),
        (MONDAY + 200 * HOUR, 1, 1),
    )
    shortfall = result.figures["shortfall"]
    assert (shortfall["energy_j"], shortfall["unavoidable_j"]) == (excess_w * 12 * HOUR, excess_w * 8 * HOUR)
    assert any("No schedule can miss it by less than" in note for note in result.notes)


def test_a_cap_below_the_idle_draw_cannot_be_met():
    shortfall = compared(2, [window(100, 200, "saving", cap_w=100)], (0, 1, 1), (300, 1, 1)).figures["shortfall"]
    assert shortfall["energy_j"] == shortfall["unavoidable_j"] == 20 * 100
