"""Cases worked out on paper. A node draws 5 W off, 100 to 300 W normally, and 60 to 150 W at half speed."""

import pytest

from gridharvest.common.errors import SimulationError
from gridharvest.simulator.policies import BUILT_IN
from tests.support.demand_response import POWER, compared, nodes_of, window
from tests.support.sites import MONDAY

HOUR, DAY = 3600, 86_400
ONE_DAY_S_PATIENCE = {"shielding": {"patience_s": DAY}}


def times(result):
    return list(zip(result.outcome.start_s.tolist(), result.outcome.end_s.tolist(), strict=True))


def energies(result):
    return result.figures["energy_j"], result.figures["baseline_energy_j"]


@pytest.mark.parametrize("policy", BUILT_IN)
def test_a_declared_job_changes_speed_at_both_edges(policy):
    result = compared(1, [window(100, 300, "saving")], (0, 400, 1), declared=True, policy=policy)
    assert times(result) == [(0, 500)]
    assert energies(result) == (300 * 300 + 200 * 150, 400 * 300 + 100 * 100)
    assert result.outcome.job_energy_j.tolist() == [300 * 200 + 200 * 90]


def test_only_the_time_on_the_cpu_stretches():
    result = compared(1, [window(0, 999, "saving")], (0, 100, 1), declared=True, cpu_efficiency=0.25)
    assert times(result) == [(0, 75 + 2 * 25)]


def test_a_limit_that_does_not_stretch_kills():
    scenario = {"stretch_limits": False}
    rows = (0, 100, 1), (0, 70, 1)
    result = compared(2, [window(0, 999, "saving")], *rows, declared=True, limit_s=150, scenario=scenario)
    assert (times(result), result.figures["declared"]["killed_jobs"]) == ([(0, 150), (0, 140)], 1)


@pytest.mark.parametrize("policy", BUILT_IN)
@pytest.mark.parametrize("declared", [False, True])
def test_nodes_drain_before_they_stop(policy, declared):
    result = compared(1, [window(100, 300, "stop")], (0, 50, 1), (0, 60, 1), declared=declared, policy=policy)
    assert times(result) == [(0, 50), (300, 360)]
    assert energies(result) == (110 * 300 + 50 * 100 + 200 * 5, 110 * 300 + 250 * 100)


def test_declared_jobs_take_the_saving_nodes_and_the_others_keep_off_them():
    result = compared(2, [window(0, 999, "saving", share=0.5)], *[(0, 100, 1)] * 3, declared=[False, False, True])
    assert times(result) == [(0, 100), (100, 200), (0, 200)]
    assert energies(result) == (200 * 300 + 200 * 150, 300 * 300 + 100 * 100)


def test_a_declared_job_is_steered_to_a_slower_type_only_if_it_meets_the_window():
    types = [nodes_of(1, speed=2), nodes_of(1)]
    result = compared(types, [window(500, 999, "saving", nodes=["type1"])], (0, 9, 1), (500, 9, 1), declared=True)
    assert [result.outcome.pools[pool].nodes.name for pool in result.outcome.pool] == ["type0", "type1"]


def test_declared_jobs_bear_the_waiting():
    case = 1, [window(0, 100, "stop")], (0, 10, 1), (50, 10, 1)
    assert times(compared(*case, declared=[True, False])) == [(110, 120), (100, 110)]
    blind = {"shielding": {"enabled": False}}
    assert times(compared(*case, declared=[True, False], scenario=blind)) == [(100, 110), (110, 120)]


@pytest.mark.parametrize("weights", [{}, {"size": 5000}, {"age": 1, "size": 5000}])
@pytest.mark.parametrize("depth", [{"share": 1}, {"cap_w": 10}])
def test_declared_jobs_yield_however_little_age_weighs(weights, depth):
    case = 2, [window(0, 100, "stop", **depth)], (0, 10, 2), (50, 10, 1)
    result = compared(*case, declared=[True, False], policy="weighted+easy", weights=weights)
    assert times(result) == [(110, 120), (100, 110)]
    assert result.figures["delay_spared_s"] == 10


def test_an_undeclared_job_that_needs_saving_nodes_runs_at_full_speed_and_is_a_shortfall():
    result = compared(4, [window(0, 100, "saving", share=0.5)], (0, 100, 3))
    assert times(result) == [(0, 100)]
    assert energies(result) == (100 * (900 + 60), 100 * (900 + 100))
    shortfall = result.figures["shortfall"]
    assert [shortfall[key] for key in ("node_s", "share", "above_cap_j", "peak_above_cap_w")] == [100, 0.5, None, None]
    assert (shortfall["energy_j"], shortfall["energy_share"]) == (100 * 150, 150 / 960)


@pytest.mark.parametrize("fixed_nodes", [True, False])
def test_without_notice_running_jobs_keep_their_shared_node_on(fixed_nodes):
    windows, rows = [window(100, 300, "stop", cap_w=10, fixed_nodes=fixed_nodes)], [(0, 200, 1), (0, 150, 1)]
    result = compared([nodes_of(2, 4)], windows, *rows, scenario={"notice_s": 0})
    assert times(result) == [(0, 200), (0, 150)]
    assert energies(result)[0] == 350 * 50 + 200 * 100 + 100 * 100 + 100 * 5
    shortfall = {"node_s": 100, "share": 0.5, "above_cap_j": 50 * 195 + 50 * 145, "peak_above_cap_w": 195}
    assert result.figures["shortfall"].items() >= shortfall.items()


def test_a_job_too_long_for_the_gaps_between_windows_is_not_starved():
    daily = [{"hours": [13, 17], "method": "stop", "share": 1}]
    result = compared(2, daily, (MONDAY, 30 * HOUR, 1), (MONDAY, 14 * HOUR, 1))
    assert result.outcome.wait_s.tolist() == [0, 17 * HOUR]


def test_a_wide_job_that_keeps_missing_its_gap_is_let_through():
    daily = [{"hours": [13, 17], "method": "stop", "share": 0.5}]
    stream = [(MONDAY + day * DAY, DAY, 1) for day in range(9)]
    result = compared(2, daily, *stream, (MONDAY + 1, 19 * HOUR, 2), scenario=ONE_DAY_S_PATIENCE)
    assert result.outcome.start_s[-1] == MONDAY + 2 * DAY


def test_transitions_take_time_and_energy():
    steps = {"shutdown": {"time_s": 10, "energy_j": 700}, "boot": {"time_s": 30, "energy_j": 6000}}
    result = compared([nodes_of(1, power=POWER | steps)], [window(100, 200, "stop")], (0, 95, 1))
    assert times(result) == [(230, 325)]
    assert energies(result)[0] == 90 * 100 + 700 + 100 * 5 + 6000 + 95 * 300
    switching = POWER | {"saving": POWER["saving"] | {"switch": {"time_s": 5, "energy_j": 600}}}
    result = compared([nodes_of(1, power=switching)], [window(100, 200, "saving")], (0, 250, 1), declared=True)
    assert energies(result)[0] == 200 * 200 + 190 * 100 + 2 * 600 + 100 * 150


@pytest.mark.parametrize(
    ("method", "depth", "idle_w"),
    [
        ("stop", {"share": 0.25}, 3 * 5 + 7 * 100),
        ("stop", {"cap_w": 2410}, 2 * 5 + 8 * 100),
        ("saving", {"cap_w": 2410}, 4 * 60 + 6 * 100),
        ("saving", {"cap_w": 0}, 10 * 60),
        ("both", {"share": 0.4}, 2 * 5 + 2 * 60 + 6 * 100),
        ("both", {"cap_w": 400}, 8 * 5 + 2 * 60),
        ("stop", {"cap_w": 3000}, 10 * 100),
    ],
)
def test_how_many_of_ten_nodes_fall_back(method, depth, idle_w):
    result = compared(10, [window(100, 200, method, fixed_nodes=True, **depth)], (0, 10, 1), (300, 10, 1))
    assert result.figures["in_windows"]["energy_j"] == 100 * idle_w


def test_recurring_windows_keep_to_their_days_months_and_dates():
    recurring = {"hours": [22, 2], "days": ["sat"], "months": [1, 3], "end": "2026-03-08T01:00:00Z"}
    result = compared(1, [{**recurring, "method": "stop", "share": 1}], (MONDAY, 1, 1), (MONDAY + 99 * DAY, 1, 1))
    assert result.figures["in_windows"]["seconds"] == (4 * 4 + 3) * HOUR


def test_a_window_on_an_unknown_node_type_is_refused():
    with pytest.raises(SimulationError, match="'old'; the site has type0"):
        compared(1, [window(0, 9, "stop", nodes=["old"])], (0, 1, 1))


def test_a_policy_sees_declarations_and_node_states():
    seen = []

    class Watching:
        def schedule(self, cluster):
            (nodes,) = cluster.node_types
            for job in cluster.waiting:
                seen.append((job.declared, nodes.cores, nodes.saving_cores, nodes.stopped_cores, cluster.window))
                cluster.start(job, on="type0")

    windows, rows = [window(100, 200, "both", share=0.75)], [(0, 10, 4), (100, 10, 2)]
    result = compared(4, windows, *rows, declared=[False, True], policy=Watching())
    assert seen[2:4] == [(False, 4, 0, 0, (100, 200)), (True, 4, 1, 2, (100, 200))]
    assert times(result) == [(0, 10), (100, 120)]


@pytest.mark.parametrize("method", ["stop", "saving"])
def test_a_job_that_only_later_windows_shut_out_is_let_through_too(method):
    daily = [{"hours": [6, 7], "method": method, "share": 0.25}, {"hours": [13, 17], "method": method, "share": 0.75}]
    assert compared(4, daily, (MONDAY, 30 * HOUR, 2), scenario=ONE_DAY_S_PATIENCE).outcome.wait_s.tolist() == [
        31 * HOUR
    ]


def test_retired_nodes_neither_fall_back_nor_count_as_room():
    daily = [{"hours": [13, 17], "method": "stop", "share": 0.5}]
    result = compared([nodes_of(8, until=MONDAY - DAY), nodes_of(2)], daily, (MONDAY, 30 * HOUR, 2))
    assert (result.outcome.wait_s.tolist(), result.figures["shortfall"]["node_s"]) == ([0], 4 * HOUR)
