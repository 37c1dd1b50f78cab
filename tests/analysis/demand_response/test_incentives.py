"""Money, and what is owed to declarations, on cases that can be worked out on paper."""

import json
import shlex

import pytest

from gridharvest.analysis.demand_response.declarations import accepting_share
from gridharvest.analysis.demand_response.indexes import flattened
from gridharvest.common.errors import AnalysisError, InputError, SimulationError
from gridharvest.harvester.user_files.demand_response import read_demand_response
from gridharvest.simulator.model.scenario import DemandResponse
from tests.support.demand_response import compared, window
from tests.support.docs import code_blocks
from tests.support.store import run_cli

KWH = 3.6e6
PAGE = "docs/incentives.md"


def test_declarations_spare_the_others_what_the_cut_alone_would_cost_them():
    """One of two nodes stops for an hour. The declared job came first, so the cut alone delays the other."""
    prices = {"tariff": 1, "reward_per_kwh": 2, "price_per_core_hour": 10, "delay_cost_per_core_hour": 3}
    rows = (0, 3600, 1), (0, 3600, 1)
    cut = [window(0, 3600, "stop", share=0.5)]
    figures = compared(2, cut, *rows, scenario=prices | {"discount": 0.05}, declared=[True, False]).figures
    saved = 0.095 + 2 * 0.295
    assert (figures["tariff_saved"], figures["reward"], figures["money_saved"]) == pytest.approx((0.095, 0.59, saved))
    assert (figures["delay_cost"], figures["discount_paid"]) == (0, 0.5)
    assert figures["net_benefit"] == pytest.approx(saved - 0.5)
    assert figures["delay_spared_s"] == 3600
    keys = ("money_saved", "delay_cost", "net_break_even_discount")
    assert [figures["cut_alone"][key] for key in keys] == pytest.approx([saved, 3, (saved - 3) / 10])
    assert [figures["declarations_add"][key] for key in keys] == pytest.approx([0, -3, 0.3])


def test_at_the_net_break_even_discount_nothing_is_left():
    def figures_at(discount):
        scenario = {"tariff": 1, "reward_per_kwh": 20, "price_per_core_hour": 10, "discount": discount}
        rows = (0, 3600, 1), (0, 3600, 1), (0, 7200, 1)
        return compared(3, [window(0, 3600, "stop")], *rows, scenario=scenario, declared=[False, True, True]).figures

    unpaid = figures_at(0)
    assert unpaid["delay_cost"] == 10
    assert 0 < unpaid["net_break_even_discount"] < unpaid["break_even_discount"]
    assert figures_at(unpaid["net_break_even_discount"])["net_benefit"] == pytest.approx(0, abs=1e-9)


def test_a_node_that_an_undeclared_job_keeps_awake_counts_against_declarations():
    scenario = {"notice_s": 0, "reward_per_kwh": 1}
    figures = compared(1, [window(3600, 7200, "saving")], (0, 10_800, 1), scenario=scenario).figures
    assert figures["shortfall_avoided_node_s"] == -3600
    assert figures["cut_alone"]["undeclared_mean_run_increase_s"] == figures["delay_spared_s"] == 1800
    assert figures["declarations_add"]["money_saved"] == pytest.approx(-0.15)
    assert figures["net_benefit"] is None


def test_energy_above_a_cap_is_charged():
    """Even stopped, two nodes draw 10 W."""
    cut = [window(3600, 7200, "stop", cap_w=4)]
    figures = flattened(compared(2, cut, (0, 10, 1), (9000, 10, 1), scenario={"penalty_per_kwh": 100}).figures)
    assert figures["shortfall_above_cap_j"] / KWH == pytest.approx(0.006)
    assert (figures["penalty"], figures["money_saved"]) == pytest.approx((0.6, -0.6))


@pytest.mark.parametrize("curve", ["{0.3: 0.9, 0: 0.1, 0.1: 0.5}", "curve.csv"])
def test_acceptance_follows_the_curve(tmp_path, curve):
    (tmp_path / "curve.csv").write_bytes(b"\xef\xbb\xbfDiscount;Share\r\n0;0,1\r\n0,3;0,9\r\n0,1;0,5\r\n")
    (path := tmp_path / "cut.yaml").write_text(f"accept: {{curve: {curve}}}\ndiscount: 0.2")
    scenario = read_demand_response(path)
    assert accepting_share(scenario) == pytest.approx(0.7)
    for discount, message in ((0.4, "only goes from 0 to 0.3"), (None, "needs a discount")):
        with pytest.raises(AnalysisError, match=message):
            accepting_share(scenario.model_copy(update={"discount": discount}))


@pytest.mark.parametrize(
    ("text", "rows", "message"),
    [
        ("accept: {share: 0.5, curve: {0: 0, 1: 1}}", "", "give share or curve, not both"),
        ("accept: {curve: {0: 0, 10: 0.5}}", "", "less than or equal to 1"),
        ("accept: {curve: rows.csv}", "discount,share\n0,0\n10,0.5\n", "line 3: discount must be from 0 to 1"),
        ("accept: {curve: rows.csv}", "discount,share\n0,0\n0,0.5\n", "line 3: this discount has two shares"),
        ("accept: {curve: rows.csv}", "discount,share\n0.1,0.5\n", "at least two discounts"),
        ("shifting: {max_delay_s: 40d}", "", "at most 30 days"),
    ],
)
def test_mistakes_are_named(tmp_path, text, rows, message):
    (tmp_path / "rows.csv").write_text(rows)
    (path := tmp_path / "cut.yaml").write_text(text)
    with pytest.raises((SimulationError, InputError), match=message):
        read_demand_response(path)


def test_a_scenario_survives_being_written_and_read(tmp_path):
    scenario = DemandResponse(accept={"curve": {0: 0, 0.25: 0.5}}, discount=0.1, shifting={"max_delay_s": "2h"})
    (path := tmp_path / "cut.yaml").write_text(scenario.model_dump_json())
    assert read_demand_response(path).model_dump() == scenario.model_dump()


@pytest.mark.long
def test_the_manual_s_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "site.yaml").write_text(code_blocks("docs/demand-response.md", "yaml")[0])
    for name, text in zip(("offer.yaml", "green.yaml"), code_blocks(PAGE, "yaml"), strict=True):
        (tmp_path / name).write_text(text)
    offer, green = (shlex.split(block.replace("\\\n", ""))[1:] for block in code_blocks(PAGE, "sh"))
    swept = json.loads(run_cli(*offer, "--generate=2", "--seeds=1", "--json").stdout)
    (best,) = swept["best"]
    assert swept["aim"] == "net_benefit" and best in swept["front"]
    assert {"discount", "method", "windows.share"} < set(best)
    assert json.loads(run_cli(*green, "--json").stdout)["co2_saved_kg"] > 0
    assert "held_s" in (tmp_path / "jobs.csv").read_text().partition("\n")[0]
