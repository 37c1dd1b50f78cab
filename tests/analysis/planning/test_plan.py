import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from gridharvest import Selection
from gridharvest.analysis.planning.plan import plan
from gridharvest.analysis.planning.sample import read_sample, total_cost
from gridharvest.common.errors import AnalysisError
from tests.support.job_tables import load_jobs
from tests.support.shared import shared


def errors_and_cover(costs, amounts):
    random, results = np.random.default_rng(0), []
    for _ in range(500):
        drawn = random.choice(len(costs), 30, replace=False)
        estimate = total_cost(costs[drawn], amounts[drawn], amounts.sum())
        results.append((abs(estimate.value / costs.sum() - 1), estimate.at(0.05) < costs.sum() < estimate.at(0.95)))
    return np.transpose(results)


def test_thirty_jobs_size_the_real_panda_tasks(store):
    store.load(shared("data/panda"))
    by_count = []
    for task in ("13332803", "13743294", "14287024", "14773217"):
        with store.connect() as connection:
            jobs = read_sample(connection, Selection(workload=task))
        costs = (jobs["wall_s"] * jobs["cores"]).to_numpy()
        errors, covered = errors_and_cover(costs, np.ones(len(jobs)))
        by_count.append(errors)
        assert 0.8 < covered.mean() < 0.98
        # Half of this task is tiny merge jobs, so its cost depends on how many of those are drawn.
        assert np.median(errors) < (0.15 if task == "13332803" else 0.1)
        errors, covered = errors_and_cover(costs, jobs["work_units"].to_numpy())
        assert np.median(errors) < 0.1 and covered.mean() > 0.8
    assert np.median(by_count) < 0.1


@pytest.mark.long
def test_thirty_jobs_size_a_synthetic_production_with_failures(store):
    random = np.random.default_rng(0)
    failed = random.random(9000) < 0.05
    wall = 7200 * random.lognormal(0, 0.4, 9000) * np.where(failed, random.random(9000), 1)
    jobs = pd.DataFrame({"wall_s": wall, "cores": 8, "state": np.where(failed, "failed", "completed")})
    load_jobs(store, jobs[:900].assign(workload=[f"trial-{row // 30}" for row in range(900)]))
    truth = 8 * wall.sum() / 3600
    with store.connect() as connection:
        plans = [plan(connection, workload=f"trial-{trial}", jobs=int((~failed).sum())) for trial in range(30)]
    assert np.median([abs(each.core_hours / truth - 1) for each in plans]) < 0.1
    assert np.mean([each.core_hours_low < truth < each.core_hours_high for each in plans]) >= 0.8


@pytest.fixture
def two_sites(store):
    """The trial ran only at `slow`. Other work shows that `fast` is twice as quick; it has half the memory needed."""
    noise = np.random.default_rng(0).lognormal(0, 0.01, 90)
    jobs = pd.DataFrame(
        {
            "workload": np.repeat(["trial", "other", "other"], 30),
            "site": np.repeat(["slow", "slow", "fast"], 30),
            "wall_s": noise * np.repeat([3600, 1000, 500], 30),
        }
    )
    load_jobs(
        store, jobs.assign(cores=1, max_rss_bytes=3_600_000_000, net_rx_bytes=3600 * 900, net_tx_bytes=3600 * 100)
    )
    (store.folder / "hosts.csv").write_text("site,host,cores,memory_bytes\nslow,s,100,4e11\nfast,f,200,4e11\n")
    assert store.cli("import-hosts", "hosts.csv").returncode == 0
    return store


def test_speed_memory_and_network_at_each_site_and_the_split(two_sites):
    arguments = ("plan", "--workload", "trial", "--jobs", 30000)
    result = json.loads(two_sites.cli(*arguments, "--json").stdout)
    fast, slow = result["sites"]
    assert (slow["core_hours"], fast["core_hours"]) == approx((30000, 15000), rel=0.02)
    assert (slow["memory_fit"], fast["memory_fit"]) == approx((1, 0.5), rel=0.02)
    assert (slow["elapsed_s"], slow["network_bytes_per_s"]) == approx((300 * 3600, 100 * 1000), rel=0.02)
    assert {row["site"]: row["jobs"] for row in result["split"]} == approx({"fast": 20000, "slow": 10000}, rel=0.02)
    assert result["elapsed_s_low"] < result["elapsed_s"] == approx(100 * 3600, rel=0.02)
    assert result["elapsed_s"] < result["elapsed_s_high"]
    assert "The split that ends first" in two_sites.cli(*arguments).stdout


def test_given_cores_choose_the_sites_and_an_unknown_speed_is_marked(two_sites):
    with two_sites.connect() as connection:
        sites = plan(connection, workload="trial", jobs=1000, cores={"slow": 10, "new": 10}).sites.set_index("site")
        halved = plan(connection, workload="trial", jobs=1000, share=0.5).sites.set_index("site")
        assert plan(connection, workload="*", jobs=10).sample_jobs == 90
        with pytest.raises(AnalysisError, match=r"--workload .* the largest are: other, trial"):
            plan(connection, jobs=10)
        with pytest.raises(AnalysisError, match="no workload 'typo'"):
            plan(connection, jobs=10, workload="typo")
        with pytest.raises(AnalysisError, match="counts its work units"):
            plan(connection, jobs=10, workload="trial", work_units=1e6)
    assert sites["speed_basis"].to_dict() == {"slow": "the sample ran here", "new": "assumed"}
    assert sites.loc["new", "core_hours_high"] > 1.5 * sites.loc["slow", "core_hours_high"]
    assert halved["cores"].to_dict() == {"slow": 50, "fast": 100}


def test_each_site_costs_what_the_sample_s_own_jobs_took_there(store):
    store.load(shared("data/panda"))
    with store.connect() as connection:
        result = plan(connection, workload=14287024, jobs=100_000, cores={"BNL_PROD": 1000, "DESY-HH_UCORE": 1000})
    hours = result.sites.set_index("site")["core_hours"].to_dict()
    assert hours == approx({"BNL_PROD": 12_240, "DESY-HH_UCORE": 10_134}, rel=0.001)


def test_other_work_scales_wall_time_by_its_wall_time(store):
    noise = np.random.default_rng(0).lognormal(0, 0.01, 90)
    jobs = {"workload": np.repeat(["trial", "merge", "merge"], 30), "site": np.repeat(["a", "a", "slow-disk"], 30)}
    times = {"wall_s": noise * np.repeat([360, 300, 450], 30), "cpu_s": noise * np.repeat([120, 100, 70], 30)}
    load_jobs(store, jobs | times)
    with store.connect() as connection:
        site = plan(connection, workload="trial", jobs=1000).sites.set_index("site").loc["slow-disk"]
    assert site["core_hours"] == approx(150, rel=0.02)
    # The trial mostly waits, and nothing shows that it waits for the same things.
    assert site["core_hours_high"] > 1.3 * site["core_hours"]


@pytest.mark.parametrize("sign_of_size", ["work_units", "disk_read_bytes"])
def test_a_fast_site_that_got_the_large_inputs_is_not_called_slow(store, sign_of_size):
    random = np.random.default_rng(0)
    size = np.round(random.lognormal(0, 0.3, 200) * np.repeat([1e6, 4e6], 100))
    wall_s = size / np.repeat([1000, 2000], 100) * random.lognormal(0, 0.02, 200)
    load_jobs(store, {"workload": "w", "site": np.repeat(["slow", "fast"], 100), "wall_s": wall_s, sign_of_size: size})
    with store.connect() as connection:
        fast = plan(connection, jobs=200).sites.set_index("site").loc["fast"]
    assert fast["core_hours_low"] < size.sum() / 2000 / 3600 < fast["core_hours_high"]


def test_a_speed_that_says_next_to_nothing_only_widens_the_plan(store):
    wall_s = np.append(np.full(30, 3600), np.random.default_rng(1).lognormal(np.repeat([7, 8], 8), 1.5))
    sites = ["a"] * 38 + ["b"] * 8
    load_jobs(store, {"workload": ["trial"] * 30 + ["wild"] * 16, "site": sites, "wall_s": wall_s})
    with store.connect() as connection:
        site = plan(connection, workload="trial", jobs=1000).sites.set_index("site").loc["b"]
    assert (site["speed"], site["speed_basis"]) == (1, "assumed")
    assert site["core_hours_high"] > 1.7 * site["core_hours"]
