"""The end of a workload in progress. Its jobs take an hour each, and the site `lab` runs one at a time."""

import json

import pandas as pd
import pytest

from gridharvest import AnalysisError, forecast_finish, plan
from tests.support.queues import NOW, ago, load_history, running, store_queue, waiting

pytestmark = pytest.mark.long

HOUR = 3600


@pytest.fixture
def finish(store):
    load_history(store, [HOUR] * 30, state="completed")

    def answer(jobs, **options):
        store_queue(store, jobs)
        with store.connect() as connection:
            return forecast_finish(connection, workload="fit", **options)

    return answer


def hours_to(instant):
    return (instant - NOW).total_seconds() / HOUR


def test_it_is_done_when_its_slowest_site_is_and_others_jobs_count_only_by_being_ahead(finish):
    others = waiting("2", job_name="other", submitted_at=ago(20)), waiting("5", job_name="other", submitted_at=NOW)
    found = finish([running("1", 1800), *others, waiting("3"), running("9", 900, site="grid")])
    assert hours_to(found.end_at) == pytest.approx(2.5, rel=0.05)
    assert found.end_low < found.end_at < found.end_high
    assert found.sites[["site", "running", "waiting"]].to_numpy().tolist() == [["lab", 1, 1], ["grid", 1, 0]]
    assert hours_to(found.sites["end_at"][1]) == pytest.approx(0.75, abs=0.01)


def test_jobs_that_wait_at_a_broker_take_the_slots_of_those_that_run_anywhere(finish):
    started = running("1", 1800, site="north"), running("2", 1800, site="south")
    found = finish([*started, *(waiting(str(number), site="broker") for number in range(3, 9))])
    assert hours_to(found.end_at) == pytest.approx(3.5, rel=0.05)
    assert any("6 waiting jobs. They are assumed" in note for note in found.notes)


@pytest.mark.parametrize("stuck", [waiting("2", state="held"), waiting("2", site="broker")])
def test_the_end_is_withheld_while_a_job_has_no_forecast(finish, stuck):
    found = finish([running("1", 1800), waiting("3"), stuck])
    assert (found.end_at, found.sites["not_forecast"].sum()) == (None, 1)
    assert hours_to(found.sites["end_at"][0]) == pytest.approx(1.5, rel=0.05)
    assert "The end is not judged" in found.notes[-1]


def test_a_workload_with_no_job_in_the_queue_is_refused(finish):
    with pytest.raises(AnalysisError, match="none of these jobs is running or waiting"):
        finish([running("1", 1800, job_name="other")])


def test_the_command_forecasts_from_a_past_moment(store):
    load_history(store, [HOUR] * 30)
    options = "forecast", "--finish", "--user", "ann", "--at", ago(40 * 86_400 - 40 * HOUR - 600).isoformat()
    found = json.loads(store.cli(*options, "--json").stdout)
    assert pd.Timestamp(found["end_at"]) == ago(40 * 86_400 - 41 * HOUR)
    assert "The last of 1 job ends at about" in store.cli(*options).stdout


@pytest.mark.parametrize(("age_s", "basis", "wait_h"), [(0, "queue", 6), (2 * HOUR, "history", 0)])
def test_a_plan_with_a_deadline_waits_behind_the_queue_if_that_is_fresh(store, age_s, basis, wait_h):
    load_history(store, [HOUR] * 30, state="completed")
    seen_at = pd.Timestamp.now("UTC") - pd.Timedelta(seconds=age_s)
    store_queue(store, [waiting(str(number), submitted_at=seen_at) for number in range(6)], seen_at)
    with store.connect() as connection:
        (site,) = plan(connection, jobs=2, workload="fit", deadline="4h").sites.to_dict("records")
    assert (site["wait_basis"], site["wait_s"] / HOUR) == (basis, pytest.approx(wait_h, rel=0.05))
    assert (site["chance"] < 0.05, site["obstacle"] == "queue wait") == (basis == "queue",) * 2


def test_a_mistyped_name_is_refused_even_beside_a_good_one(finish):
    with pytest.raises(AnalysisError, match="the store has no user 'nobody'"):
        finish([running("1", 1800)], not_user="nobody")
