import json
import shlex

import pytest
import yaml

from gridharvest.analysis.demand_response.example import summer_afternoon_cap
from gridharvest.analysis.simulation.inputs import Generate
from gridharvest.analysis.simulation.simulate import simulate
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.model.site import Site
from tests.support.demand_response import POWER, nodes_of
from tests.support.docs import code_blocks
from tests.support.shared import shared
from tests.support.sites import load_history, site_of, synthetic_jobs
from tests.support.store import run_cli

PAGE = "docs/demand-response.md"
SITE, CAP, EVERY_KEY = code_blocks(PAGE, "yaml")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "site.yaml").write_text(SITE)
    (tmp_path / "cap.yaml").write_text(CAP)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def commands(page):
    return [shlex.split(line)[1:] for line in code_blocks(page, "sh")[0].splitlines()]


@pytest.mark.long
def test_the_worked_example_gives_what_the_manual_prints(folder, capsys):
    exec(code_blocks(PAGE, "python")[0], names := {})
    assert capsys.readouterr().out == code_blocks(PAGE, "text")[0]
    result = json.loads(run_cli(*commands(PAGE)[0], "--json").stdout)
    assert result["break_even_discount"] == pytest.approx(names["example"].simulation.document()["break_even_discount"])
    assert result["in_windows"]["peak_w"] <= 40_000 < result["in_windows"]["baseline_peak_w"]


def test_the_example_runs_on_recorded_winter_jobs_with_no_power_figures(store):
    load_history(store, synthetic_jobs(500, 600), 0)
    with store.connect() as connection:
        example = summer_afternoon_cap(connection, site_of(32))
    assert example.simulation.document()["in_windows"]["energy_saved_j"] > 0
    assert "summer" not in example.sentences[0]
    assert "assumed power figures" in example.sentences[-1]


def test_the_other_files_in_the_manual_run():
    site = Site(**yaml.safe_load(code_blocks("docs/simulation.md", "yaml")[-1]))
    site.nodes[0] = site_of({"name": "standard", "count": 40, "cores": 32, "power": POWER}).nodes[0]
    result = simulate(None, site, demand_response=DemandResponse(**yaml.safe_load(EVERY_KEY)), generate=Generate(2))
    assert result.document()["co2_saved_kg"] > 0


@pytest.mark.long
@pytest.mark.parametrize("command", commands("docs/sweeps.md"))
def test_the_manual_s_sweeps_run(folder, command):
    assert len(json.loads(run_cli(*command, "--json").stdout)["runs"]) == 20


@pytest.mark.parametrize("method", ["stop", "saving"])
def test_shielding_halves_the_added_wait_on_the_kth_log(store, method):
    store.load(shared("data/swf/kth-sp2.swf.gz"))
    site, cut = site_of(nodes_of(100)), {"accept": {"share": 0.5}}
    site.timezone, cut["windows"] = "Europe/Stockholm", [{"hours": [13, 17], "method": method, "share": 0.25}]
    with store.connect() as connection:
        shielded, blind = (
            simulate(connection, site, demand_response=DemandResponse(**cut, shielding={"enabled": enabled})).document()
            for enabled in (True, False)
        )
    assert shielded["in_windows"]["energy_saved_j"] > 0.95 * blind["in_windows"]["energy_saved_j"]
    assert shielded["undeclared"]["mean_wait_increase_s"] < 0.5 * blind["undeclared"]["mean_wait_increase_s"]


@pytest.mark.parametrize("method", ["stop", "saving", "both"])
def test_under_a_cap_shielding_spares_undeclared_jobs_on_the_sdsc_log(store, method):
    store.load(shared("data/swf/sdsc-blue.swf.gz"))
    windows = [{"hours": [13, 17], "method": method, "cap_w": 0.75 * 144 * 300}]
    cut = DemandResponse(accept={"share": 0.25}, windows=windows)
    with store.connect() as connection:
        figures = simulate(connection, site_of(nodes_of(144, 8)), demand_response=cut, until="2001-01-01").document()
    assert figures["shortfall"]["energy_share"] <= 0.01
    assert figures["delay_spared_s"] > 0
