"""The findings of Feitelson and Nitzberg's study of the NASA Ames iPSC/860."""

import json

import pytest
from pytest import approx

from tests.support.shared import shared
from tests.support.store import Store


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("nasa"))
    store.load(shared("data/swf/nasa-ipsc-1993.swf.gz"))
    return json.loads(store.cli("characterize", "--json").stdout)


def by(found, table, key):
    return {row[key]: row for row in found[table]}


def test_sequential_jobs_are_many_small_and_the_staffs(found):
    assert found["jobs"] == 42264
    assert found["sequential_job_share"] == approx(0.685, abs=0.0005)
    assert found["sequential_core_time_share"] == approx(0.0028, abs=0.00005)
    assert found["staff_share_of_sequential_jobs"] == approx(0.86, abs=0.005)


def test_run_time_grows_with_size(found):
    sizes = by(found, "by_size", "size")
    assert [round(sizes[size]["mean_wall_s"]) for size in ("1", "128")] == [45, 2527]


def test_the_day_brings_a_job_every_two_minutes(found):
    assert by(found, "by_period", "period")["day"]["jobs_per_hour"] == approx(30, abs=0.5)
    assert (found["timezone"], found["peak_hour"]) == ("US/Pacific", 11)
    assert 3600 / found["peak_jobs_per_hour"] == approx(120, abs=20)


def test_nights_have_few_large_jobs_and_high_utilization(found):
    day, night = (by(found, "by_period", "period")[period] for period in ("day", "night"))
    assert night["jobs_per_hour"] < day["jobs_per_hour"] / 2
    assert night["mean_parallel_cores"] > 1.3 * day["mean_parallel_cores"]
    assert night["utilization"] > day["utilization"] + 0.1


def test_weekends_are_quieter(found):
    assert [round(found[f"{days}_jobs_per_day"]) for days in ("weekend", "weekday")] == [356, 527]
    assert by(found, "by_period", "period")["weekend"]["utilization"] < found["utilization"]


def test_utilization_with_and_without_downtime(found):
    assert found["utilization"] == approx(0.467, abs=0.0005)
    assert found["utilization_without_downtime"] == approx(0.5, abs=0.02)


def test_about_two_thirds_of_applications_ran_again(found):
    assert found["repeated_application_share"] == approx(2 / 3, abs=0.06)


def test_a_log_without_waits_has_no_wait_figures(found):
    assert (found["mean_wait_s"], found["mean_slowdown"], found["by_wait"]) == (None, None, [])
