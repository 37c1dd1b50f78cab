import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.support.planted_speeds import START, connection_to
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.performance.benchmark_scores import compare_benchmarks
from gridharvest.analysis.performance.breakdowns import perf_by_workload, perf_over_time
from gridharvest.analysis.performance.findings.summary import perf_findings
from gridharvest.analysis.performance.model.fit import fit_jobs
from gridharvest.analysis.performance.speeds import perf
from gridharvest.common.errors import AnalysisError
from tests.analysis.performance.samples import THREE, jobs_on, measure, relative

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_models_are_grouped_by_the_work_they_share_directly_or_through_others():
    chain = [jobs_on({"slow": 1, "middle": 1.5}, "a"), jobs_on({"middle": 1.5, "fast": 2}, "b", seconds=77)]
    speeds = measure(*chain, jobs_on({"p": 1, "q": 3}, "c"), jobs_on({"alone": 5}, "d"))
    groups = speeds.table.groupby("group")["cpu_model"].agg(set).to_dict()
    assert groups == {1: set(THREE), 2: {"p", "q"}, 3: {"alone"}}
    assert relative(speeds.table.query("group == 1")) == pytest.approx(THREE, rel=0.02)
    assert speeds.references == speeds.table.query("speed == 1").set_index("group")["cpu_model"].to_dict()


def test_too_few_jobs_give_no_figure():
    speeds = measure(jobs_on(THREE), jobs_on({"rare": 3}, jobs=4))
    assert set(speeds.table["cpu_model"]) == set(THREE)
    assert speeds.unmeasured.to_dict("records") == [{"cpu_model": "rare", "jobs": 4}]


def test_a_speed_that_could_be_anything_is_no_figure():
    speeds = measure(jobs_on(THREE), jobs_on({"slow": 1, "vague": 2}, "wild", jobs=6, noise=1.5))
    assert list(speeds.unmeasured["cpu_model"]) == ["vague"]


def test_one_host_per_model_cannot_give_a_narrow_interval():
    speeds = measure(jobs_on(THREE, hosts=1, jobs=2000), reference="slow")
    assert relative(speeds.table) == pytest.approx(THREE, rel=0.01)
    assert speeds.table["high"][0] / speeds.table["speed"][0] > 1.05
    assert "assumed" in speeds.notes[0]


@pytest.mark.parametrize("shape", [{"host": None}, {"hosts": 10_000}, {"noise": 0}, {"jobs": 5, "noise": 0.005}])
def test_speeds_need_no_hosts_no_repeats_and_no_noise(shape):
    assert relative(measure(jobs_on(THREE, **shape)).table) == pytest.approx(THREE, rel=0.015)


def test_workloads_of_one_job_per_model():
    parts = [jobs_on(THREE, f"task-{number}", seconds=50 * number, jobs=1, hosts=1) for number in range(1, 60)]
    assert relative(measure(*parts).table) == pytest.approx(THREE, rel=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"selection": Selection(site="nowhere")}, "no site"),
        ({"by": "queue"}, "not by 'queue'"),
        ({"workload": "other"}, "workload 'other'"),
        ({"reference": "other"}, "reference 'other'"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(AnalysisError, match=message):
        measure(jobs_on(THREE), **options)


def _one_of(*values):
    return st.sampled_from(values)


_JOB = st.fixed_dictionaries(
    {
        "workload": _one_of("a", "b", None),
        "cpu_model": _one_of("x", "y", None),
        "host": _one_of("h", "i", "j", None),
        "site": _one_of("s", "t", None),
        "user_name": _one_of("u", None),
        "state": _one_of("completed", "unknown", "completed", "failed", "timeout"),
        "wall_s": _one_of(100.0, 130.0, 1.0, 1e9, None),
        "cpu_s": _one_of(None, 90.0, 0.0),
        "cores": _one_of(1, 1, 8, None),
        "work_units": _one_of(None, 10.0),
        "db12": _one_of(None, 10.0),
        "started_at": _one_of(START, START + pd.Timedelta(days=9), None),
    }
)


@pytest.mark.long
@settings(max_examples=20)
@given(st.lists(st.tuples(_JOB, _one_of(6, 1, 20)), min_size=1, max_size=12))
def test_any_small_store_is_answered_and_every_job_accounted_for(batches):
    jobs = pd.DataFrame([job for job, copies in batches for _ in range(copies)])
    connection = connection_to(jobs)
    fit = fit_jobs(connection)
    perf_findings(connection, fit=fit)
    for by in ("cpu_model", "host", "site"):
        speeds = perf(connection, by=by, fit=fit)
        assert speeds.table.eval("0 < low <= speed <= high").all()
        assert sum(part["jobs"].sum() for part in (speeds.table, speeds.left_out, speeds.unmeasured)) == len(jobs)
        for view in (perf_by_workload, perf_over_time, compare_benchmarks):
            assert set(view(connection, by=by, fit=fit)[by]) <= set(speeds.table[by])
