import json
import re
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

import gridharvest
from gridharvest.analysis.demand_response.indexes import flattened
from gridharvest.analysis.simulation.inputs import Generate
from gridharvest.analysis.simulation.simulate import simulate
from gridharvest.analysis.sweeps.sweep import sweep
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.model.work import Work
from gridharvest.simulator.site_files import write_site_file
from tests.support.demand_response import nodes_of
from tests.support.sites import load_history, site_of, synthetic_jobs
from tests.support.store import Store

pytestmark = pytest.mark.long

SITE = site_of(nodes_of(8, 4))
SCENARIO = DemandResponse(
    accept={"share": 0.5}, windows=[{"hours": [13, 17], "method": "stop", "share": 0.25}], tariff=1
)
VARY = {"method": ["stop", "saving"], "nodes.type0.count": [8, 10]}


@pytest.fixture(scope="module")
def centre(tmp_path_factory):
    load_history(store := Store(tmp_path_factory.mktemp("sweep")), synthetic_jobs(500, 600), 0)
    return store


def swept(centre, site=SITE, **options):
    with gridharvest.connect(centre.path) as connection:
        return sweep(connection, site, **{"vary": VARY, "demand_response": SCENARIO, **options})


def test_each_run_has_the_schedule_that_simulate_gives_and_intervals_are_over_seeds(centre):
    result = swept(centre, seeds=3)
    scenario = SCENARIO.model_copy(deep=True)
    scenario.windows[0].method, scenario.accept.seed = "saving", 3
    with centre.connect() as connection:
        alone = flattened(simulate(connection, site_of(nodes_of(10, 4)), demand_response=scenario).document())
    last = result.runs.iloc[-1].to_dict()
    assert [last.pop(key) for key in (*VARY, "replicate")] == ["saving", 10, 3]
    on_jobs = [name for name in last if "wait" in name or name.startswith(("declared", "undeclared", "makespan"))]
    assert len(on_jobs) > 30 and all(last[name] == alone[name] for name in on_jobs)
    values = result.runs["energy_saved_j"][-3:]
    row = result.summary[result.summary["figure"] == "energy_saved_j"].iloc[-1]
    assert (row["low"], row["high"]) == pytest.approx(stats.t.interval(0.95, 2, values.mean(), stats.sem(values)))
    assert row["low"] < row["high"]


def test_an_interrupted_sweep_goes_on_where_it_stopped(centre, tmp_path):
    def interrupt(state):
        if state.startswith("7 "):
            raise KeyboardInterrupt

    journal = tmp_path / "journal.jsonl"
    with pytest.raises(KeyboardInterrupt):
        swept(centre, journal=journal, progress=interrupt)
    journal.write_bytes(journal.read_bytes()[:-40])
    resumed = swept(centre, journal=journal)
    assert resumed.resumed == 6
    assert_frame_equal(resumed.runs, swept(centre).runs, check_exact=True)
    assert swept(centre, journal=journal).resumed == 20
    assert swept(centre, site_of(nodes_of(8, 5)), journal=journal, seeds=1).resumed == 0


def test_local_processes_give_the_same_results(centre):
    assert_frame_equal(swept(centre, workers=2).runs, swept(centre, workers=1).runs, check_exact=True)


@pytest.mark.server
def test_a_dask_cluster_gives_the_same_results_though_a_worker_is_lost(centre):
    from distributed import LocalCluster

    with ExitStack() as stack:
        cluster = stack.enter_context(LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0"))
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        workers = []
        for name in "ab":
            options = ["--no-nanny", "--no-dashboard", "--nthreads", "1", "--host", "127.0.0.1", "--name", name]
            workers.append(stack.enter_context(subprocess.Popen([*command, *options], cwd=centre.folder)))
            stack.callback(workers[-1].kill)
        cluster.wait_for_workers(2, timeout=300)
        lost_tasks = []

        def lose_a_worker(state):
            if not lost_tasks:
                busiest = max(cluster.scheduler.workers.values(), key=lambda worker: len(worker.processing))
                lost_tasks.append(len(busiest.processing))
                workers["ab".index(busiest.name)].kill()

        result = swept(centre, seeds=10, dask=cluster.scheduler_address, progress=lose_a_worker)
        assert lost_tasks[0] > 0
        assert len(cluster.scheduler.workers) == 1
    assert_frame_equal(result.runs, swept(centre, seeds=10).runs, check_exact=True)


def test_generated_jobs_differ_by_seed_and_load():
    work = Work(profiles=[{"name": "a", "jobs_per_day": 500, "cores": {2: 1}, "wall_s": [600] * 8}])
    site = SITE.model_copy(update={"work": work})
    result = sweep(None, site, vary={"load": np.array([1, 2])}, generate=Generate(2))
    assert result.synthetic
    assert result.runs["jobs"].nunique() > 5
    assert result.runs.groupby("load")["jobs"].mean().tolist() == pytest.approx([1000, 2000], rel=0.05)


def test_the_command_writes_tables_and_a_page(centre, tmp_path):
    write_site_file(SITE.model_copy(update={"name": "<b>x"}), tmp_path / "site.yaml")
    (tmp_path / "cut.yaml").write_text(SCENARIO.model_dump_json())
    options = ["--vary", "windows.cap_w=1500,2000", "--vary", "policy=easy,fcfs", "--seeds", 2, "--out", tmp_path]
    run = centre.cli("sweep", tmp_path / "site.yaml", "--demand-response", tmp_path / "cut.yaml", *options, "--json")
    assert len(json.loads(run.stdout)["runs"]) == 8
    runs = pd.read_csv(tmp_path / "runs.csv")
    assert (runs["in_windows_peak_w"][runs["shortfall_share"] == 0] <= 2000).all()
    assert runs["policy"].tolist() == ["easy", "easy", "fcfs", "fcfs"] * 2
    assert list(pd.read_csv(tmp_path / "summary.csv"))[2:] == ["figure", "seeds", "mean", "low", "high"]
    page = (tmp_path / "sweep.html").read_text()
    assert "Undeclared: added wait" in page
    assert "<b>x" not in page


def test_varied_values_mean_what_they_would_in_the_file(centre, tmp_path):
    write_site_file(SITE, tmp_path / "site.yaml")
    (tmp_path / "cut.yaml").write_text(SCENARIO.model_dump_json())
    options = ["--vary=method=STOP", "--vary=windows.hours=[01:00,13:30],[1,13.5]", "--vary=notice_s=010", "--json"]
    run = centre.cli("sweep", tmp_path / "site.yaml", "--demand-response", tmp_path / "cut.yaml", "--seeds=1", *options)
    by_clock, by_number = json.loads(run.stdout)["runs"]
    assert by_clock["notice_s"] == 10
    assert by_clock | {"windows.hours": None} == by_number | {"windows.hours": None}


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({"accept.share": [0.5, 2]}, "accept.share=2: accept.share: Input should be less than or equal to 1"),
        ({"nodes.old.count": [1]}, "the file has nothing at old.count"),
        ({"windows.shore": [1]}, "windows.0.shore"),
        ({"depth": [1]}, "unknown setting depth"),
        ({"load": [0]}, "the load is a positive number"),
        ({"accept.extra.qos": ["green"]}, "cannot be varied"),
        ({"accept.seed": range(1000), "notice_s": range(1000)}, "5,000,000 runs"),
    ],
)
def test_mistakes_are_named_before_anything_runs(vary, message):
    with pytest.raises(AnalysisError, match=re.escape(message)):
        sweep(None, SITE, vary=vary, demand_response=SCENARIO)
