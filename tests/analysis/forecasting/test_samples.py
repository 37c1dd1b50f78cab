"""Which forecasts the daemon keeps. All jobs are synthetic."""

from datetime import timedelta

import pytest

import gridharvest
from gridharvest.analysis.forecasting.samples import sample_forecasts, sites_with_new_jobs
from tests.support.stored_forecasts import NOW, load_forecasts, load_score, record


def queued(job_id, user="ann", ago_s=10, **columns):
    submitted_at = NOW - timedelta(seconds=ago_s)
    job = {"job_id": str(job_id), "user_name": user, "cores": 1, "time_limit_s": 600, "submitted_at": submitted_at}
    return job | columns


@pytest.fixture
def show(store):
    """Let the queue have these jobs, at a site whose forecasts of ten hours ago missed."""
    load_score(store, hits=10, misses=10)
    return lambda jobs: load_forecasts(store, [record(99, ago_s=7200, submitted_at=None)], live=jobs)


@pytest.mark.long
def test_the_stored_forecast_is_the_one_that_users_are_given(store, show):
    later = queued("later", "bob", eligible_at=NOW + timedelta(hours=1))
    show([*(queued(number, f"user{number}") for number in range(40)), later])
    with store.connect() as connection:
        sample = sample_forecasts(connection, "lab").set_index("job_id")
        given, plain = (gridharvest.forecast(connection, widen=widen).set_index("job_id") for widen in (None, 1))
    shared = ["start_at", "start_low", "start_high", "forecast_at", "widened_by"]
    assert sample[shared].to_dict() == given[shared].to_dict()
    assert sample["unwidened_high"].to_dict() == plain["start_high"].to_dict() != given["start_high"].to_dict()
    assert sample["earliest_at"]["later"] == later["eligible_at"]


@pytest.mark.long
def test_no_array_crowds_out_other_submissions(store, show):
    array = [queued(f"7_{task}") for task in range(300)]
    show([*array, *(queued(number, f"user{number}") for number in range(100, 195))])
    with store.connect() as connection:
        sample = sample_forecasts(connection, "lab")
    assert (len(sample), sample["submission"].nunique()) == (100, 96)
    show(array)
    with store.connect() as connection:
        assert len(sample_forecasts(connection, "lab")) == 10


def test_only_jobs_that_came_since_the_last_round_are_taken(store, show):
    passed_over = queued("old", ago_s=7300)
    taken_before = queued(99, submitted_at=None)
    others = [passed_over, taken_before, queued("held", state="held"), queued("runs", state="running", started_at=NOW)]
    show(others)
    with store.connect() as connection:
        assert sites_with_new_jobs(connection) == []
    show([*others, queued("new"), queued("no size", cores=None), queued("no date", submitted_at=None)])
    with store.connect() as connection:
        assert sites_with_new_jobs(connection) == ["lab"]
        assert {"new", "no date"} <= set(sample_forecasts(connection, "lab")["job_id"]) <= {"new", "no date", "no size"}
