"""Synthetic jobs of unlike sizes. `benchmarks/perf_sizes.py` runs these shapes with many more seeds."""

import json

import numpy as np
import pandas as pd
import pytest

from benchmarks.support.unlike_jobs import larger_on_faster, on_gpus, one_steady_workload, scored, two_kinds
from tests.analysis.performance.samples import THREE, jobs_on, measure, reasons, relative
from tests.support.job_tables import load_jobs
from tests.support.shared import shared

pytestmark = [pytest.mark.filterwarnings("error::RuntimeWarning"), pytest.mark.long]


def errors(make, by="cpu_model", **shape):
    runs = [make(seed, **shape) for seed in range(3)]
    return pd.concat(scored(measure(jobs, by=by).table, jobs, by) for jobs in runs)


@pytest.mark.parametrize(
    ("make", "by"),
    [
        (one_steady_workload, "cpu_model"),
        (one_steady_workload, "host"),
        (larger_on_faster, "cpu_model"),
        (larger_on_faster, "host"),
        (two_kinds, "cpu_model"),
        (lambda seed: on_gpus(larger_on_faster(seed)), "gpu_model"),
    ],
)
def test_each_machine_gets_its_speed_with_a_useful_interval(make, by):
    rows = errors(make, by)
    assert (len(rows), rows["covered"].all()) == (18, True)
    assert rows["error"].abs().mean() < 0.05
    assert (rows["high"] / rows["speed"]).max() < 1.25


@pytest.mark.parametrize(
    "shape", [{"sign": None}, {"sign": None, "strictness": 100}, {"sign": "max_rss_bytes", "sign_sd": 0.5}]
)
def test_where_the_size_is_not_well_known_the_interval_says_so(shape):
    rows = errors(larger_on_faster, **shape)
    assert rows["error"].abs().mean() > 0.2
    assert rows["covered"].all()


def test_steady_work_narrows_what_work_of_unknown_size_leaves_open():
    wild = jobs_on(THREE, "wild", noise=0.6, jobs=600)
    alone, beside = (measure(wild, *more, reference="slow") for more in ([], [jobs_on(THREE, jobs=30)]))
    assert "nothing shows that the machines got like ones" in alone.notes[-1]
    assert alone.table["low"][0] < 1 < 1.6 < beside.table["low"][0]


def test_workloads_that_disagree_count_by_their_jobs_however_steady_they_are():
    steady, usual = jobs_on({"slow": 1, "fast": 3}, "steady", noise=0.005), jobs_on({"slow": 1, "fast": 1.2}, jobs=480)
    (fast, _) = measure(steady, usual, reference="slow").table.itertuples()
    assert fast.speed == pytest.approx(3**0.2 * 1.2**0.8, rel=0.02)
    assert fast.low < 1.2


def test_output_that_grows_with_time_is_no_sign_of_size():
    jobs = jobs_on(THREE, noise=0.05)
    assert relative(measure(jobs.assign(disk_write_bytes=1e4 * jobs["wall_s"])).table) == pytest.approx(THREE, rel=0.02)


def test_jobs_without_the_sign_do_not_spoil_those_with_it():
    jobs = larger_on_faster(0)
    jobs.loc[np.random.default_rng(0).random(len(jobs)) < 0.3, "disk_read_bytes"] = None
    rows = scored(measure(jobs).table, jobs)
    assert (rows["error"].abs().mean() < 0.1, rows["covered"].all()) == (True, True)


def test_a_host_three_times_as_slow_is_no_kind_of_job():
    jobs = jobs_on(THREE)
    jobs.loc[jobs["host"].str.endswith("-0"), "wall_s"] *= 3
    speeds = relative(measure(jobs, by="host").table, "fast-1", "host")
    assert speeds["fast-0"] == pytest.approx(1 / 3, rel=0.05)


def test_the_site_that_got_only_heavy_jobs_is_not_slow(store):
    store.load(shared("data/panda/task-13743294.csv"))
    rows = {row["site"]: row for row in json.loads(store.cli("perf", "--by", "site", "--json").stdout)}
    assert rows["INFN-ROMA1_MCORE"]["low"] < 0.84 < rows["INFN-ROMA1_MCORE"]["high"] < 1.1


def test_gpu_models_are_compared_by_wall_time_on_the_jobs_that_used_them(store):
    jobs = on_gpus(jobs_on(THREE))
    idle = on_gpus(jobs_on({"fast": 0.1}, jobs=200)).assign(gpu_utilization=0.0)
    assert reasons(measure(jobs, idle, jobs_on(THREE), by="gpu_model")) == {
        "used no GPU": 360,
        "left its GPUs idle": 200,
    }
    load_jobs(store, jobs)
    table = pd.DataFrame(json.loads(store.cli("perf", "--by", "gpu_model", "--json").stdout))
    assert relative(table, by="gpu_model") == pytest.approx(THREE, rel=0.02)


def test_a_sign_that_depends_on_the_machine_does_not_mislead_where_all_ran_the_same_jobs():
    size = np.tile(np.exp(np.random.default_rng(0).normal(0, 1, 120)), len(THREE))
    jobs = [jobs_on(THREE, name) for name in "abc"]
    jobs = pd.concat(part.assign(wall_s=part["wall_s"] * size, disk_read_bytes=1e9 * size) for part in jobs)
    jobs["disk_read_bytes"] *= np.where((jobs["workload"] == "a") & (jobs["cpu_model"] == "fast"), 2, 1)
    assert relative(measure(jobs).table) == pytest.approx(THREE, rel=0.02)


def test_workloads_that_disagree_elsewhere_do_not_widen_an_unrelated_group():
    elsewhere = [jobs_on({"p": 1, "q": speed}, f"other-{speed}") for speed in (1.2, 2, 3)]
    alone, beside = (measure(jobs_on(THREE), *more).table.set_index("cpu_model") for more in ([], elsewhere))
    assert beside.loc["slow", "high"] == pytest.approx(alone.loc["slow", "high"], rel=0.01)
