"""Energy with GPUs, loads and cooling, on paper."""

import numpy as np
import pytest
import yaml

from gridharvest.common.errors import SimulationError
from gridharvest.simulator.draws import actual_loads, expected_loads, node_draw
from gridharvest.simulator.jobs import Jobs
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.running import run_jobs
from gridharvest.simulator.site_files import read_site_file, write_site_file
from tests.support.docs import code_blocks

SITE = Site(**yaml.safe_load(code_blocks("docs/power.md", "yaml")[0]))


def test_the_manual_s_job_adds_what_it_says():
    outcome = run_jobs(Jobs.of([0, 0], 100, 8, gpus=2, workload=["training", "unlisted"]), SITE)
    assert outcome.job_energy_j == pytest.approx([76_800, 1.2 * (80 + 500) * 100])
    assert outcome.energy_j() == pytest.approx(1.2 * 8 * 400 * 100 + 76_800 + 69_600)


def test_the_meter_agrees_with_a_plain_run():
    jobs = Jobs.of([0, 0, 30], 100, 8, gpus=[2, 1, 0], workload=["training", "unlisted", None], load=[np.nan, 2, 0.5])
    plain, metered = (run_jobs(jobs, SITE, scenario=scenario) for scenario in (None, DemandResponse()))
    assert metered.job_energy_j == pytest.approx(plain.job_energy_j)
    assert metered.energy_j() == pytest.approx(plain.energy_j())


def test_gpus_have_a_utilization_of_their_own():
    summary = run_jobs(Jobs.of([0, 0], [100, 50], 8, gpus=4), SITE).summary()
    assert (summary.utilization, summary.utilization_of_gpus) == (1200 / 25_600, 600 / 3200)
    without_gpus = Site(name="a", nodes=[{"name": "n", "count": 1, "cores": 1}])
    assert run_jobs(Jobs.of([0], 1, 1, gpus=1), without_gpus).summary().utilization_of_gpus is None


def test_every_state_is_drawn_with_the_cooling():
    at_the_node = [400, 10, 250, 360, 5, 150, 10, 400, 500, 400]
    assert node_draw(SITE, SITE.nodes[0]) == pytest.approx([1.2 * watts for watts in at_the_node])


def test_a_job_s_own_load_is_metered_but_not_foreseen():
    site = Site(**SITE.model_dump() | {"other_load": {"cores": 2}})
    jobs = Jobs.of([0, 0, 0], 1, 8, workload=["training", "training", None], load=[3, np.nan, np.nan])
    assert np.array(expected_loads(jobs, site)).tolist() == [[0.5, 0.5, 2], [1.2, 1.2, 1]]
    assert np.array(actual_loads(jobs, site)).tolist() == [[3, 0.5, 2], [3, 1.2, 1]]
    assert run_jobs(jobs, site).job_energy_j == pytest.approx([288, 48, 192])
    with pytest.raises(SimulationError, match="load"):
        Jobs.of([0], 1, 1, load=-1)


def test_behind_a_broker_each_site_has_its_own_cooling_and_loads():
    nodes = [{"name": "n", "count": 1, "cores": 1, "power": {"idle_w": 10, "busy_w": 30}}]
    sites = [Site(name="a", nodes=nodes, pue=1.5), Site(name="b", nodes=nodes, loads={"w": {"cores": 0.5}})]
    outcome = run_jobs(Jobs.of([0, 0], 10, 1, workload="w"), sites)
    assert sorted(outcome.job_energy_j) == [100, 300]
    assert outcome.energy_j() == 400 + 150 + 100


def test_a_request_for_gpus_draws_nothing_on_a_site_with_none():
    nodes = [{"name": "n", "count": 1, "cores": 1, "power": {"idle_w": 10, "busy_w": 30, "gpu_w": 200}}]
    assert run_jobs(Jobs.of([0], 10, 1, gpus=1), Site(name="a", nodes=nodes)).energy_j() == 300


def test_the_figures_come_back_from_a_file(tmp_path):
    site = Site(**SITE.model_dump() | {"loads": {"a: {b}, #c": {"gpus": 0}, "007": {"cores": 2}, "no": {"cores": 3}}})
    write_site_file(site, tmp_path / "site.yaml")
    assert read_site_file(tmp_path / "site.yaml").model_dump() == site.model_dump()
