import heapq
import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from gridharvest import Selection
from gridharvest.analysis.errors import AnalysisError
from gridharvest.analysis.planning.plan import plan
from gridharvest.analysis.planning.sample import read_sample, total_cost
from gridharvest.analysis.planning.schedule import RunTimes, Sites, elapsed_s, fastest_split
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


@pytest.mark.parametrize(("jobs", "slots"), [(5000, 100), (300, 100), (40, 100), (200, 1)])
def test_elapsed_time_matches_running_the_jobs_one_after_another(jobs, slots):
    random, ends = np.random.default_rng(0), []
    seen = random.lognormal(8, 0.4, 5000)
    for _ in range(20):
        free = [0.0] * slots
        for run in random.choice(seen, jobs):
            heapq.heapreplace(free, free[0] + run)
        ends.append(max(free))
    site = Sites(np.array([slots]), np.zeros(1), np.ones(1))
    assert elapsed_s(np.array([jobs]), site, RunTimes(seen, seen.mean()))[0] == approx(np.mean(ends), rel=0.1)


def test_no_other_split_ends_sooner():
    sites = Sites(np.array([4.0, 7, 50]), np.array([0.0, 500, 1e6]), np.array([1.0, 1.5, 1]))
    times = RunTimes(np.array([900.0, 1000, 1100]), 1000)
    split = fastest_split(200, sites, times)
    best = min(elapsed_s(np.array([first, 200 - first, 0]), sites, times).max() for first in range(201))
    assert (split.sum(), split[2]) == (200, 0)
    assert elapsed_s(split, sites, times).max() == approx(best)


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
