"""What the store keeps of forecasts."""

import pytest

import gridharvest
from gridharvest.store import forecasts
from tests.support.stored_forecasts import HOUR, load_forecasts, ran, record

DAY = 24 * HOUR


def stored(store, column="job_id"):
    return [row[column] for row in store.rows("FROM forecasts ORDER BY job_id")]


def test_forecasts_go_a_month_after_their_interval_and_none_stays_for_years(store):
    far = (DAY, 2 * DAY, 400 * DAY)
    load_forecasts(
        store, [record(1, 29 * DAY), record(2, 31 * DAY), record(3, 80 * DAY, far), record(4, 91 * DAY, far)]
    )
    assert stored(store) == ["1", "3"]


def test_of_too_many_at_a_site_those_go_whose_intervals_ended_first(store, monkeypatch):
    monkeypatch.setattr(forecasts, "MOST_PER_SITE", 2)
    made = [record(1, 9 * DAY, (DAY, 2 * DAY, 20 * DAY)), record(2, 2 * DAY), record(3, DAY)]
    load_forecasts(store, [*made, record(4, 9 * DAY, site="other")])
    assert stored(store) == ["1", "3", "4"]


@pytest.mark.long
@pytest.mark.parametrize("pseudonymize", [False, True])
def test_a_removed_user_is_in_no_forecast_not_even_one_that_was_being_made(store, pseudonymize):
    hers = {"user_name": "mgarcia", "queue": "garcia-nodes"}
    made = [record(1, **hers), record(2)]
    load_forecasts(store, made, [ran(each, 2000) for each in made])
    removed = gridharvest.remove_user("mgarcia", store.path, pseudonymize=pseudonymize)
    assert removed.still_named_in == []
    load_forecasts(store, [record(3, **hers), record(4)])
    alias = [removed.pseudonym] if pseudonymize else []
    assert stored(store, "user_name") == 2 * [*alias, "ann"]
    assert b"garcia" not in store.path.read_bytes()


def test_a_removed_source_leaves_no_forecast(store):
    load_forecasts(store, [record(1), record(2, source="removed before")])
    assert stored(store) == ["1"]
    gridharvest.remove_source("batch", store.path)
    assert stored(store) == []
