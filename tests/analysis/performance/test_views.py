import pandas as pd
import pytest

from benchmarks.support.planted_speeds import connection_to
from gridharvest.analysis.performance.benchmark_scores import compare_benchmarks
from gridharvest.analysis.performance.breakdowns import perf_by_workload, perf_over_time
from tests.analysis.performance.samples import THREE, jobs_on, measure, relative

MEMORY_BOUND = {"slow": 1.0, "middle": 1.4, "fast": 0.9}


def test_a_memory_bound_workload_ranks_the_models_its_own_way():
    jobs = [jobs_on(THREE, "cpu"), jobs_on(MEMORY_BOUND, "memory")]
    table = perf_by_workload(connection_to(*jobs))
    assert relative(table.query("workload == 'cpu'")) == pytest.approx(THREE, rel=0.02)
    assert relative(table.query("workload == 'memory'")) == pytest.approx(MEMORY_BOUND, rel=0.02)
    assert table["reference"].nunique() == 1
    assert relative(measure(*jobs, workload="memory").table) == pytest.approx(MEMORY_BOUND, rel=0.02)


def test_a_model_that_slows_down_shows_over_time():
    jobs = jobs_on(THREE, jobs=400)
    jobs.loc[(jobs["cpu_model"] == "fast") & (jobs["started_at"] >= "2026-04-01"), "wall_s"] *= 1.25
    table = perf_over_time(connection_to(jobs), period="month", reference="slow")
    speed = table.pivot_table("speed", "cpu_model", "period")
    assert list(speed.columns) == list(pd.to_datetime(["2026-03-01", "2026-04-01"], utc=True))
    assert list(speed.loc["fast"]) == pytest.approx([2, 1.6], rel=0.02)
    assert list(speed.loc["slow"]) == pytest.approx([1, 1], rel=0.02)


def test_a_benchmark_that_overrates_a_model_is_named_with_its_error():
    jobs = jobs_on(THREE)
    connection = connection_to(jobs.assign(db12=jobs["cpu_model"].map({"slow": 10, "middle": 15, "fast": 26})))
    scores = pd.DataFrame({"cpu_model": list(THREE), "hs23": [8, 12, 16]})
    table = compare_benchmarks(connection, scores=scores)
    assert len(table) == 6
    (wrong,) = table[table["misleads"]].itertuples()
    assert (wrong.cpu_model, wrong.benchmark) == ("fast", "db12")
    assert (wrong.measured, wrong.error) == pytest.approx((20, 0.3), rel=0.07)


def test_a_score_that_predicts_each_job_does_not_mislead_however_the_hosts_differ():
    jobs = jobs_on(THREE, noise=0.01)
    # One host is three times as fast as its like, runs most of the model's jobs, and scores accordingly.
    quick = jobs_on({"fast": 6}, hosts=1, jobs=600, noise=0.01, host="quick", db12=60)
    table = compare_benchmarks(connection_to(jobs.assign(db12=10 * jobs["cpu_model"].map(THREE)), quick))
    assert (len(table), table["error"].abs().max() < 0.01) == (3, True)
