import json

import numpy as np
import pytest

import gridharvest
from benchmarks.forecast_trials import CAMPUS, OUR_RUNS, compared, forecast
from tests.support.queues import NOW, capped_log, lab, load_history, load_log
from tests.support.shared import shared

pytestmark = pytest.mark.long


def test_a_cap_that_the_model_lacks_is_learnt_from_earlier_forecasts(store):
    jobs = capped_log()
    load_log(store, jobs)
    with store.connect() as connection:
        starts = gridharvest.forecast(connection, at=NOW, site_file=lab(16))
    real = jobs.loc[(jobs["submitted_at"] <= NOW) & (jobs["started_at"] > NOW), "started_at"]
    assert len(starts) == len(real) >= 8
    # The model alone has room for all of them at once.
    assert (starts["start_at"] - NOW).mean() / (real - NOW).mean() == pytest.approx(1, abs=0.25)


def test_validate_scores_forecasts_beside_both_baselines(store):
    load_log(store, capped_log())
    result = json.loads(store.cli("validate", "--forecasts", "--json").stdout)
    scores = {row["answer"]: row for row in result["scores"] if row["jobs"] == "waiting"}
    assert scores["forecast"]["log_error"] < scores["time limits"]["log_error"] / 2
    assert scores["forecast"]["log_error"] < scores["recent median"]["log_error"]
    assert 0.7 < scores["forecast"]["coverage"] < 0.92
    assert scores["recent median"]["coverage"] is None
    assert result["without_forecast"] == 0


def test_a_log_without_waits_cannot_be_backtested(store):
    load_history(store, [1000] * 5)
    with store.connect() as connection, pytest.raises(gridharvest.AnalysisError, match="needs jobs that waited"):
        gridharvest.backtest(connection)


def test_backtest_of_a_real_slurm_with_its_rules_scores_only_the_chosen_jobs(store):
    run = OUR_RUNS / "regional"
    store.load(run / "sacct.txt.gz", site="trial")
    gridharvest.import_rules(list((run / "rules").iterdir()), store.path, site="trial")
    with store.connect() as connection:
        result = gridharvest.backtest(connection, queue="serial")
    serial = {row["job_id"] for row in store.rows("SELECT job_id FROM jobs WHERE queue = 'serial'")}
    assert set(result.waits["job_id"]) <= serial
    errors = result.scores.query("jobs == 'waiting'").set_index("answer")["log_error"]
    assert errors["forecast"] < errors.drop("forecast").min() / 2


@pytest.mark.parametrize("centre", ["campus", "capability", "institute", "regional"])
def test_saved_queues_of_a_real_slurm_are_forecast_twice_as_well_as_by_any_one_guess(centre):
    run = shared(f"data/slurm-trials/{CAMPUS.name}") if centre == "campus" else OUR_RUNS / centre
    errors = []
    for queue in sorted(run.glob("queue-*")):
        jobs = compared(run, queue, forecast(run, queue, whole_log=False))
        errors += jobs[["start_at", "guess"]].sub(jobs["real"], axis=0).abs().to_numpy().tolist()
    ours, guess = np.mean(errors, axis=0)
    assert len(errors) > 80
    assert ours <= guess / 2
