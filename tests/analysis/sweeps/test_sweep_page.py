import numpy as np

from gridharvest.analysis.sweeps.figures import headline
from gridharvest.analysis.sweeps.findings import findings
from gridharvest.analysis.sweeps.page import write_sweep_page
from gridharvest.analysis.sweeps.ranking import Ranking
from tests.support.sweeps import KWH, RESPONSE_FIGURES, made_up_sweep

METHODS = ["saving", "stop", "both"]
PLAIN = {"energy_j": np.array([80, 90, 100]) * KWH, "mean_wait_s": [6000, 600, 60], "utilization": [0.9, 0.8, 0.7]}


def said(result):
    return [str(finding) for finding in findings(Ranking(result))]


def test_the_best_is_named_by_energy_overall_with_its_interval():
    best, in_windows, wasteful = said(made_up_sweep(METHODS, **RESPONSE_FIGURES))
    # Three seeds that are 1% apart give a margin of 4.303 * 0.01 / sqrt(3).
    assert best.startswith(
        "The best is method=both: it saves most overall (2 kWh, 95% from 1.95 kWh to 2.05 kWh), delays undeclared"
    )
    assert "north, 24 h, 100 simulated jobs; means over 3 seeds" in best
    assert in_windows.startswith("method=saving saves most in the windows") and "saved overall -7 kWh" in in_windows
    assert "In 1 of 3 combinations the site clearly uses more energy" in wasteful


def test_a_lead_within_chance_is_called_so():
    result = made_up_sweep(METHODS, **RESPONSE_FIGURES)
    result.runs.loc[3:5, "energy_saved_j"] = np.array([3, 0.2, -2.6]) * KWH
    assert "its lead over method=stop may be chance" in said(result)[0]


def test_without_demand_response_energy_is_held_against_wait(tmp_path):
    result = made_up_sweep([80, 90, 100], "nodes.a.count", **PLAIN)
    frugal, quick = said(result)
    assert frugal.startswith("nodes.a.count=80 uses least energy (80 kWh") and "mean wait 1.7 h" in frugal
    assert quick.startswith("nodes.a.count=100 has the shortest mean wait (60 s")
    write_sweep_page(result, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "Mean wait against energy" in page and "Lower and further left is better" in page


def test_the_last_digits_of_energy_decide_nothing():
    figures = PLAIN | {"energy_j": np.array([1000, 1000.2, 1300]) * KWH, "mean_wait_s": [6000, 60, 600]}
    (best,) = said(made_up_sweep(["fcfs", "easy", "mine"], "policy", **figures))
    assert best.startswith("The best is policy=easy: it uses least energy") and "so does policy=fcfs" in best


def test_doing_less_work_wins_nothing():
    found = said(made_up_sweep([80, 90, 100], "nodes.a.count", unfit_jobs=[4, 0, 0], **PLAIN))
    assert found[0].startswith("nodes.a.count=90 uses least energy") and "up to 4 with nodes.a.count=80" in found[-1]
    assert said(made_up_sweep([0.8, 0.9, 1.0], "load", **PLAIN)) == []


def test_a_group_with_no_jobs_has_no_added_wait(tmp_path):
    result = made_up_sweep([0, 0.5, 1], "accept.share", **RESPONSE_FIGURES | {"undeclared_jobs": [100, 50, 0]})
    assert headline(result)["Undeclared: added wait (min)"].isna().tolist() == [False, False, True]
    write_sweep_page(result, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "Declared jobs are those whose owners agreed" in page and "Shortfall (%). The share of the planned" in page


def with_money(saved, delay_core_hours, **figures):
    """A core-hour of delay costs 1, and no discount is paid."""
    net = np.subtract(saved, delay_core_hours)
    money = {"money_saved": saved, "delay_cost": delay_core_hours, "undeclared_delay_core_hours": delay_core_hours}
    return made_up_sweep(METHODS, aim="net_benefit", **RESPONSE_FIGURES | money | {"net_benefit": net} | figures)


def test_the_best_has_the_highest_net_benefit_for_a_range_of_costs_of_delay():
    result = with_money([130, 100, 60], [60, 10, 0], energy_saved_j=np.array([1, 2, 3]) * KWH)
    assert Ranking(result).best == [1]
    assert said(result)[0].startswith("The best is method=stop: it has the highest net benefit (90,")
    assert "a core-hour of delay is above 0.6 and below 4." in said(result)[1]


def test_using_more_energy_or_missing_the_cap_wins_nothing():
    wasteful = with_money([500, 100, 60], [0, 0, 0])
    assert Ranking(wasteful).best == [1] and "of those that are not left out" in said(wasteful)[0]
    over = with_money([500, 100, 60], [0, 0, 0], shortfall_above_cap_j=np.array([0, 0.7, 0.6]) * KWH)
    assert Ranking(over).best == [2]
    assert any("In 1 of 3 combinations the cap is missed" in sentence for sentence in said(over))


def test_the_front_is_what_no_other_combination_beats_on_all_three(tmp_path):
    costs = np.random.default_rng(1).integers(1, 9, (60, 3))
    names = ("energy_saved_j", "undeclared_mean_delay_s", "declared_mean_delay_s")
    figures = dict(zip(names, (costs * [-KWH, 60, 60]).T, strict=True))
    result = made_up_sweep(list(range(60)), "notice_s", declared_jobs=[1] * 60, undeclared_jobs=[1] * 60, **figures)
    beaten = [((costs <= own).all(axis=1) & (costs < own).any(axis=1)).any() for own in costs]
    assert sorted(Ranking(result).front) == np.flatnonzero(~np.array(beaten)).tolist()
    write_sweep_page(result, tmp_path / "page.html")
    assert "The trade-off front" in (tmp_path / "page.html").read_text()


def test_where_energy_is_level_the_best_has_the_shortest_wait():
    level = PLAIN | {"energy_j": np.array([90, 90, 90]) * KWH}
    ranking = Ranking(made_up_sweep(["fcfs", "easy", "sjf"], "policy", **level))
    assert ranking.best == ranking.front == [2]
