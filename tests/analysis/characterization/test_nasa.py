"""The findings of Feitelson and Nitzberg's study of the NASA Ames iPSC/860."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from gridharvest import Selection
from tests.support.shared import shared
from tests.support.store import Store


@pytest.fixture(scope="module")
def nasa(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("nasa"))
    store.load(shared("data/swf/nasa-ipsc-1993.swf.gz"))
    return store


@pytest.fixture(scope="module")
def found(nasa):
    return json.loads(nasa.cli("characterize", "--json").stdout)


@pytest.fixture(scope="module")
def without_staff(nasa):
    return json.loads(nasa.cli("characterize", "--json", "--not-staff").stdout)


@pytest.fixture(scope="module")
def users_lines():
    """The log's own lines of group 1, read without the product."""
    log = pd.read_csv(shared("data/swf/nasa-ipsc-1993.swf.gz"), sep=r"\s+", comment=";", header=None)
    log = log.rename(columns={1: "submit_s", 3: "run_s", 4: "nodes", 12: "group", 13: "application", 14: "queue"})
    return log[log["group"] == 1]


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


def test_the_jobs_that_ran_are_as_many_as_the_archive_gives(nasa, without_staff):
    assert without_staff["jobs"] == 14952
    ran = [
        nasa.value(f"SELECT count(*) FROM {Selection(not_staff=flag).jobs} WHERE wall_s > 0") for flag in (False, True)
    ]
    assert ran == approx([42050, 14794], abs=1)


def test_without_staff_the_machine_is_the_same(found, without_staff):
    for key in ("cores", "start", "end", "downtime_s"):
        assert without_staff[key] == found[key]
    assert without_staff["whole_load_utilization"] == approx(found["utilization"])
    assert without_staff["utilization"] == approx(0.459, abs=0.0005)
    assert without_staff["utilization_without_downtime"] == approx(0.505, abs=0.0005)


def test_users_jobs_are_small_by_day_and_large_batch_jobs_fill_the_night(without_staff):
    periods = by(without_staff, "by_period", "period")
    assert [round(periods[period]["mean_cores"]) for period in ("day", "night")] == [15, 29]
    used = {(row["period"], row["class"]): row["utilization"] for row in without_staff["by_period_and_class"]}
    assert [round(100 * used["night", name]) for name in ("batch", "interactive")] == [42, 13]
    assert [round(100 * used["day", name]) for name in ("batch", "interactive")] == [7, 36]


def test_the_distributions_agree_with_the_logs_own_lines(without_staff, users_lines):
    def counts(values, bounds):
        return np.histogram(values, [*bounds, np.inf])[0].tolist()

    def column(table, name):
        return [row[name] for row in without_staff[table]]

    bounds = [10, 60, 600, 3600, 21600, 86400]
    assert column("by_run_time", "jobs") == counts(users_lines["run_s"], [0, *bounds])
    assert column("by_interarrival", "jobs") == counts(np.diff(users_lines["submit_s"]), [0, 1, *bounds])
    runs = users_lines.query("application > 0")["application"].value_counts()
    assert column("by_application_runs", "applications") == counts(runs, [1, 2, 5, 10, 100, 1000])
    assert without_staff["median_wall_s"] == approx(users_lines["run_s"].median(), rel=0.01)

    local = pd.to_datetime(749458803 + users_lines["submit_s"], unit="s", utc=True).dt.tz_convert("US/Pacific").dt
    period = np.select([local.day_of_week >= 5, local.hour.between(8, 19)], ["weekend", "day"], "night")
    expected = users_lines.groupby([period, np.where(users_lines["queue"], "batch", "interactive")]).size()
    assert {(row["period"], row["class"]): row["jobs"] for row in without_staff["by_period_and_class"]} == dict(
        expected
    )
