"""Shifting declared jobs to better hours. A job adds 200 W to its node, and times count from midnight."""

import numpy as np
import pytest

from gridharvest.analysis.simulation.simulate import simulate
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.model.scenario import DemandResponse
from tests.support.demand_response import compared, nodes_of, window
from tests.support.shared import shared
from tests.support.sites import site_of

HOUR = 3600
# 02:00 to 03:00 is the best single hour, and 04:00 to 07:00 the best three.
CARBON = [400, 400, 50, 400, 100, 100, 100, *[400] * 17]


def shifted(*rows, hours=6, nodes=8, windows=(), series=None, **columns):
    scenario = (series or {"carbon": CARBON}) | {"shifting": {"max_delay_s": hours * HOUR}}
    return compared(nodes, list(windows), *rows, scenario=scenario, **{"declared": True, **columns})


def start_hours(result):
    return (result.outcome.start_s / HOUR).tolist()


def test_a_declared_job_moves_to_the_cleanest_hour_and_that_is_its_added_wait():
    result = shifted((0, HOUR, 1), (0, HOUR, 1), limit_s=HOUR, declared=[True, False])
    assert start_hours(result) == [2, 0]
    assert result.jobs[["held_s", "wait_increase_s"]].to_numpy().tolist() == [[2 * HOUR, 2 * HOUR], [0, 0]]
    figures = result.figures
    assert figures["energy_saved_j"] == 0
    assert figures["co2_saved_kg"] == pytest.approx(0.2 * (400 - 50) / 1000)
    assert figures["declarations_add"]["co2_saved_kg"] == figures["co2_saved_kg"]
    assert figures["shifting"] == {"jobs": 1, "mean_held_s": 2 * HOUR, "late_jobs": 0}


def test_prices_are_followed_where_there_is_no_carbon_series_even_below_zero():
    result = shifted((0, HOUR, 1), limit_s=HOUR, series={"tariff": [-0.1, 0.2, 0.2, -0.3, *[0.2] * 20]})
    assert start_hours(result) == [3]
    assert result.figures["money_saved"] == pytest.approx(0.2 * 0.2)


@pytest.mark.parametrize("run_s", [60, HOUR, 3 * HOUR])
def test_a_job_s_own_run_time_is_never_looked_at(run_s):
    assert start_hours(shifted((0, run_s, 1), limit_s=3 * HOUR)) == [4]


def test_the_workload_s_past_beats_the_limit_once_it_is_known():
    rows = (-2 * HOUR, HOUR, 1), (-HOUR / 2, HOUR, 1), (0, 3 * HOUR, 1), (0, 3 * HOUR, 1)
    columns = {"workload": list("abab"), "declared": [False, False, True, True], "limit_s": 3 * HOUR}
    assert start_hours(shifted(*rows, **columns))[2:] == [2, 4]


def test_no_job_is_held_for_longer_than_it_accepts_or_for_a_trifle():
    assert start_hours(shifted((0, HOUR, 1), limit_s=HOUR, hours=1.6)) == [1.5]
    assert start_hours(shifted((0, HOUR, 1), limit_s=HOUR, series={"carbon": [400, *[390] * 23]})) == [0]


def test_shifted_jobs_take_a_quarter_of_the_cores_at_most():
    assert start_hours(shifted(*[(0, HOUR, 1)] * 5, limit_s=HOUR, nodes=4)) == [2, 4, 5, 6, 0]


def test_no_job_is_moved_into_a_window():
    windows = [window(2 * HOUR, 3 * HOUR, "saving", share=0.5)]
    assert start_hours(shifted((0, HOUR, 1), limit_s=HOUR, windows=windows)) == [4]


def test_a_job_that_another_waits_for_stays():
    result = shifted((0, HOUR, 1), (0, HOUR, 1), limit_s=HOUR, declared=[True, False], depends_on=[(1, 0)])
    assert start_hours(result) == [0, 1]


def test_a_job_that_queues_beyond_what_it_accepts_is_reported():
    result = shifted((0, HOUR, 1), (HOUR, 9 * HOUR, 4), nodes=4, limit_s=[HOUR, 9 * HOUR], declared=[True, False])
    assert start_hours(result) == [10, 1]
    assert result.figures["shifting"]["late_jobs"] == 1
    assert "exceeds the accepted 6 h" in result.notes[-1]


def test_shifting_needs_a_series():
    with pytest.raises(AnalysisError, match="shifting needs carbon or tariff"):
        shifted((0, HOUR, 1), series={"reward_per_kwh": 1})


def test_on_the_kth_log_the_saving_is_that_of_the_jobs_own_hours(store):
    store.load(shared("data/swf/kth-sp2.swf.gz"))
    carbon = [100] * 6 + [400] * 18
    scenario = DemandResponse(accept={"share": 0.5}, carbon=carbon, shifting={"max_delay_s": "12h"})
    with store.connect() as connection:
        response = simulate(connection, site_of(nodes_of(100)), demand_response=scenario).response

    def clean_kwh(run):
        until = [time // 86_400 * 6 * HOUR + np.minimum(time % 86_400, 6 * HOUR) for time in (run.start_s, run.end_s)]
        return ((until[1] - until[0]) * run.jobs.cores).sum() * 0.2 / HOUR

    moved_kwh = clean_kwh(response.outcome) - clean_kwh(response.baseline)
    assert moved_kwh > 0.02 * clean_kwh(response.baseline)
    assert response.figures["co2_saved_kg"] == pytest.approx(moved_kwh * 0.3)
    jobs = response.jobs
    assert jobs["held_s"].max() <= 12 * HOUR and not jobs["held_s"][~jobs["declared"]].any()
    assert (response.outcome.wait_s >= jobs["held_s"] - 1e-6).all()
