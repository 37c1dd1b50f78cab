import numpy as np
import pandas as pd
import pytest

from benchmarks.support.planted_speeds import SPEEDS, against_truth, connection_to, planted_jobs
from gridharvest.analysis.performance.model import network
from gridharvest.analysis.performance.speeds import perf
from tests.analysis.performance.samples import THREE, jobs_on, measure, relative


def test_speeds_are_right_where_naive_means_rank_backwards():
    jobs = planted_jobs(0, host_sd=0.02, rare_jobs=220, slow_share=0.05)
    assert jobs.groupby("cpu_model")["wall_s"].mean().idxmax() == "model-f"
    table = measure(jobs).table
    assert list(table["cpu_model"]) == list(SPEEDS)[::-1]
    assert table["jobs"].min() < 250
    assert against_truth(table)["error"].abs().max() < 0.03


@pytest.mark.long
def test_intervals_cover_the_truth():
    rows = pd.concat(
        against_truth(measure(planted_jobs(seed, jobs=1500, hosts_per_model=6)).table) for seed in range(40)
    )
    assert 0.9 <= rows["covered"].mean() <= 0.985


def test_more_jobs_on_the_same_hosts_do_not_shrink_the_interval_to_nothing():
    def width(**shape):
        table = against_truth(measure(planted_jobs(1, host_sd=0.08, jobs=12000, **shape)).table)
        return np.log(table["high"] / table["low"]).mean()

    assert width(hosts_per_model=3) > 2 * width(hosts_per_model=60)


def test_a_model_that_differs_by_site_gets_an_interval_that_spans_its_sites():
    sites = [
        jobs_on({"slow": 1, "fast": speed}, site=f"site-{seed}", seed=seed, hosts=12)
        for seed, speed in enumerate([1.6, 2.4, 1.7, 2.3])
    ]
    speeds = measure(*sites, reference="slow")
    fast = speeds.table.iloc[0]
    assert fast["low"] < 1.8 < 2.15 < fast["high"]
    assert "count sites" in speeds.notes[0]


def test_a_site_is_the_mix_of_its_models_whichever_work_they_got():
    mixed = [
        jobs_on({"slow": 1}, "a", site="mixed"),
        jobs_on({"fast": 4}, "b", site="mixed"),
        jobs_on({"slow": 1, "fast": 4}, "c", site="mixed", jobs=20),
    ]
    table = measure(*mixed, jobs_on({"slow": 1}, "a", site="plain", seed=1), by="site").table
    assert relative(table, "plain", "site")["mixed"] == pytest.approx(2, rel=0.03)


def test_hosts_of_one_name_at_two_sites_are_two_hosts():
    table = measure(jobs_on({"x": 1}, site="a", hosts=1), jobs_on({"x": 2}, site="b", hosts=1), by="host").table
    assert list(table["site"]) == ["b", "a"]
    assert table["speed"][0] / table["speed"][1] == pytest.approx(2, rel=0.02)


def test_host_intervals_of_a_large_store_match_the_exact_ones(monkeypatch):
    bridge = jobs_on({"slow": 1, "fast": 2}, "bridge", jobs=4)
    connection = connection_to(jobs_on({"slow": 1}, "a"), jobs_on({"fast": 2}, "b"), bridge)
    exact = perf(connection, by="host").table
    monkeypatch.setattr(network, "MOST_DENSE_ROWS", 0)
    estimated = perf(connection, by="host").table
    assert list(estimated["high"] / estimated["speed"] - 1) == pytest.approx(
        list(exact["high"] / exact["speed"] - 1), rel=0.4
    )


def test_the_order_of_the_records_changes_nothing():
    jobs = jobs_on(THREE)
    pd.testing.assert_frame_equal(measure(jobs).table, measure(jobs.sample(frac=1, random_state=0)).table, rtol=1e-4)
