import numpy as np
import pytest

from benchmarks.support.planted_speeds import connection_to
from gridharvest.analysis.performance.model.fit import fit_jobs
from gridharvest.analysis.performance.speeds import perf
from tests.analysis.performance.samples import THREE, jobs_on, measure, reasons, relative

RIGHT = pytest.approx(THREE, rel=0.02)
EQUAL = dict.fromkeys(THREE, 1)
FIXED = "runs for a fixed time, whatever the hardware"


@pytest.mark.parametrize(
    ("columns", "reason"),
    [
        ({"state": "failed"}, "failed"),
        ({"state": "out_of_memory"}, "failed"),
        ({"exit_code": 1}, "failed"),
        ({"state": "timeout"}, "time limit"),
        ({"state": "completed", "time_limit_s": 100.0, "wall_s": 100.0}, "time limit"),
        ({"state": "preempted"}, "preempted"),
        ({"kind": "pilot"}, "pilot"),
        ({"kind": "pilot", "counted": False}, "pilot"),
        ({"counted": False}, "another record"),
        ({"kind": "vm"}, "virtual machine"),
        ({"suspect": "ends before it starts"}, "suspect"),
        ({"gpus": 1}, "GPU"),
        ({"wall_s": 0.0}, "no run time"),
        ({"work_units": 0.0}, "no work"),
    ],
)
def test_jobs_that_measure_nothing_are_left_out_and_counted(columns, reason):
    speeds = measure(jobs_on(THREE), jobs_on({"slow": 9}, jobs=300, **columns))
    assert relative(speeds.table) == RIGHT
    ((given, count),) = reasons(speeds).items()
    assert reason in given
    assert count == 300


@pytest.mark.parametrize("jitter", [0, 0.002, 0.03, 0.1])
def test_a_fixed_time_workload_does_not_flatten_the_speeds(jitter):
    speeds = measure(jobs_on(THREE, noise=0.05), jobs_on(EQUAL, "clocked", jobs=1000, noise=jitter))
    assert relative(speeds.table) == RIGHT
    assert speeds.left_out.to_dict("records") == [{"reason": FIXED, "jobs": 3000, "workloads": ["clocked"]}]


def test_many_fixed_time_workloads_on_two_models():
    two = {"slow": 1, "fast": 1.2}
    clocked = [jobs_on(dict.fromkeys(two, 1), f"clocked-{number}", noise=0.01) for number in range(6)]
    assert relative(measure(jobs_on(two), *clocked).table) == pytest.approx(two, rel=0.02)


def test_a_fixed_time_workload_does_not_hide_a_slow_host_of_the_only_model():
    real = jobs_on({"x": 1}, hosts=10, jobs=400)
    real.loc[real["host"] == "x-0", "wall_s"] *= 1.25
    table = measure(real, jobs_on({"x": 1}, "clocked", hosts=10, jobs=400, noise=0.003), by="host").table
    assert relative(table, "x-1", "host")["x-0"] == pytest.approx(0.8, rel=0.03)


def test_jobs_that_fill_slots_of_unequal_length():
    slots = jobs_on({"slow": 1, "middle": 0.5, "fast": 0.25}, "filler", seconds=6 * 3600, noise=0.0005)
    speeds = measure(jobs_on(THREE), slots)
    assert relative(speeds.table) == RIGHT
    assert reasons(speeds) == {FIXED: 360}


def test_fixed_time_work_alone_gives_no_figure():
    assert measure(jobs_on(EQUAL, noise=0.001)).table.empty


def test_fixed_time_work_that_counts_its_events_is_a_measure():
    jobs = jobs_on(THREE, time_limit_s=3600.0)
    assert relative(measure(jobs.assign(work_units=1e6 / jobs["wall_s"], wall_s=3600.0)).table) == RIGHT


def test_steady_work_on_nearly_one_model_is_not_taken_for_fixed_time():
    speeds = measure(jobs_on({"slow": 1}, jobs=900, noise=0.005), jobs_on(THREE, jobs=10, noise=0.005))
    assert relative(speeds.table) == RIGHT


def test_one_straggler_does_not_make_steady_work_look_fixed():
    home = [jobs_on({name: speed}, name, jobs=300) for name, speed in THREE.items()]
    visits = [jobs_on(THREE, name, jobs=2, seed=1) for name in THREE]
    visits[0].loc[5, "wall_s"] *= 100
    speeds = measure(*home, *visits)
    assert speeds.left_out.empty
    assert relative(speeds.table) == pytest.approx(THREE, rel=0.06)


def test_equal_models_stay_in_the_table():
    assert relative(measure(jobs_on(EQUAL, "a"), jobs_on(EQUAL, "b")).table) == pytest.approx(EQUAL, rel=0.02)


def test_survivors_of_a_time_limit_do_not_flatter_a_slow_model():
    jobs = jobs_on(THREE, "long", noise=0.2, jobs=600)
    over = jobs["wall_s"] > 850
    jobs = jobs.assign(state=np.where(over, "timeout", "completed"), wall_s=jobs["wall_s"].clip(upper=850))
    assert relative(measure(jobs, jobs_on(THREE, noise=0.1, jobs=300)).table) == pytest.approx(THREE, rel=0.03)


def test_cpu_time_is_used_for_jobs_that_sleep():
    jobs = jobs_on(THREE)
    connection = connection_to(jobs.assign(cpu_s=jobs["wall_s"], wall_s=jobs["wall_s"] + 5000))
    assert perf(connection).time_basis == "cpu"
    assert relative(perf(connection).table) == RIGHT
    by_wall = perf(connection, fit=fit_jobs(connection, time="wall"))
    assert by_wall.time_basis == "wall"
    assert relative(by_wall.table)["fast"] < 1.1


def test_a_site_with_no_cpu_time_is_compared_with_those_that_have_it():
    jobs = jobs_on(THREE, cores=8)
    speeds = measure(jobs.assign(cpu_s=(jobs["wall_s"] * 8 * 0.9).where(jobs["cpu_model"] != "fast")))
    assert speeds.time_basis == "mixed"
    assert relative(speeds.table) == RIGHT


def test_core_counts_that_scale_poorly_do_not_count_against_a_model():
    parts = [
        jobs_on(
            {name: speed}, cores=cores, seconds=8000 / cores**0.6, jobs=300 if (name == "fast") == (cores == 8) else 40
        )
        for name, speed in THREE.items()
        for cores in (1, 8)
    ]
    assert relative(measure(*parts).table) == RIGHT


def test_core_counts_on_different_models_are_linked_only_by_counted_work():
    one, eight = jobs_on({"slow": 1}, cores=1), jobs_on({"fast": 2}, cores=8)
    assert list(measure(one, eight).table["group"]) == [1, 2]
    table = measure(one.assign(work_units=100.0), eight.assign(work_units=800.0)).table
    assert relative(table) == pytest.approx({"slow": 1, "fast": 2}, rel=0.02)


def test_time_is_per_unit_of_work():
    jobs = jobs_on(THREE)
    events = np.random.default_rng(0).integers(1, 9, len(jobs)) * jobs["cpu_model"].map(THREE) ** 2
    assert relative(measure(jobs.assign(work_units=events, wall_s=jobs["wall_s"] * events)).table) == RIGHT


def test_a_site_that_reports_no_events_joins_a_production_of_equal_jobs():
    jobs = jobs_on(THREE, work_units=500.0)
    jobs.loc[jobs["cpu_model"] == "fast", "work_units"] = None
    assert relative(measure(jobs).table) == RIGHT


def test_a_job_on_several_nodes_counts_for_its_model_but_for_no_host():
    jobs = jobs_on(THREE, nodes=4, cores=128)
    assert relative(measure(jobs).table) == RIGHT
    assert reasons(measure(jobs, by="host")) == {"no host, or several": 360}


@pytest.mark.parametrize("name", ["run", "bash", None])
def test_a_generic_name_does_not_link_unrelated_users(name):
    table = measure(jobs_on({"slow": 1}, name, user_name="ann"), jobs_on({"fast": 2}, name, user_name="bo")).table
    assert table["group"].nunique() == 2


def test_users_whose_work_differs_under_one_name_are_told_apart():
    parts = [
        jobs_on({name: speed}, user_name=user, seconds=seconds, jobs=200 if (name == "fast") == (user == "bo") else 30)
        for name, speed in THREE.items()
        for user, seconds in (("ann", 1000), ("bo", 1700))
    ]
    assert relative(measure(*parts).table) == RIGHT


def test_a_production_links_sites_whose_accounts_differ():
    jobs = jobs_on(THREE)
    assert relative(measure(jobs.assign(user_name=jobs["cpu_model"])).table) == RIGHT


def test_application_numbers_of_two_swf_logs_are_unrelated():
    logs = [jobs_on({"x": speed}, "1", backend="swf", site=site) for site, speed in (("a", 1), ("b", 2))]
    assert measure(*logs, by="site").table["group"].nunique() == 2


def test_unrelated_jobs_with_no_name_give_no_figure():
    speeds = measure(jobs_on(THREE, None, noise=1.5))
    assert speeds.table.empty
    assert reasons(speeds) == {"times too unlike to be the same work": 360}
