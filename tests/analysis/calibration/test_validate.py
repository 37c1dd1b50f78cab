import json

import numpy as np
import pytest

from gridharvest.analysis.calibration.history import History
from gridharvest.analysis.calibration.scoring import accuracy, wait_ks
from gridharvest.analysis.calibration.validate import validate
from gridharvest.common.errors import AnalysisError
from gridharvest.common.instants import instant_at
from gridharvest.simulator.running import run_jobs
from gridharvest.simulator.site_files import write_site_file
from tests.support.replays import job, load_jobs
from tests.support.shared import shared
from tests.support.sites import jobs_of, load_history, site_of, synthetic_jobs
from tests.support.store import Store

pytestmark = pytest.mark.long

JOBS = synthetic_jobs(1500, 400)
WAIT_S = run_jobs(JOBS, site_of(48, limits=[{"per": "user", "jobs": 3}])).wait_s


def validated(store):
    with store.connect() as connection:
        return validate(connection)


def test_the_figures_follow_their_definitions():
    assert accuracy(np.array([1.0, 2, 11, 12]), np.array([1.0, 11, 12, np.nan]), 10) == 0.75
    assert wait_ks(np.array([0.0, 10, 20, 500]), np.array([300.0, 300, 300, 500])) == 0
    assert wait_ks(np.array([0.0, 400, 400, 500]), np.array([0.0, 0, 0, np.nan])) == 0.5


def test_downtime_is_two_hours_or_more_with_nothing_running():
    history = History(jobs_of((0, 100, 1), (0, 10, 1), (50, 1, 1), (14_500, 1, 1)), np.array([0, 0, 7250, np.nan]))
    assert [(span.start.timestamp(), span.end.timestamp()) for span in history.downtime()] == [(100, 7300)]


def test_the_model_beats_both_baselines_and_the_series_add_up(store):
    load_history(store, JOBS, WAIT_S)
    result = validated(store)
    assert result.model.wait_ks < 0.05 < result.easy.wait_ks < result.no_queue.wait_ks
    assert result.daily_completions.drop(columns="day").sum().tolist() == [500] * 4
    assert result.wait_distribution.drop(columns="wait_s").iloc[-1].tolist() == [1] * 4
    printed = json.loads(store.cli("validate", "--site", "test", "--json").stdout)
    assert printed["wait_ks"] == result.model.wait_ks
    assert printed["baselines"]["no_queue"]["mean_wait_ratio"] == 0


def test_the_fit_never_sees_the_scored_jobs(store, tmp_path_factory):
    load_history(store, JOBS, WAIT_S)
    other = Store(tmp_path_factory.mktemp("other"))
    load_history(other, JOBS, np.where(np.arange(len(JOBS)) < 1000, WAIT_S, 0))
    fitted = [validated(each).site.model_dump(exclude={"downtime"}) for each in (store, other)]
    assert fitted[0] == fitted[1]


def test_what_jobs_waited_for_is_an_input_of_the_model_and_of_both_baselines(store):
    jobs = []
    for number in range(0, 300, 3):
        at = 1000 * number
        jobs.append(job(str(number), at, start=at + 600, eligible=at + 600, wall_s=400))
        jobs.append(job(str(number + 1), at, start=at + 1000, eligible=at + 1000, depends_on=str(number)))
        jobs.append(job(str(number + 2), at, eligible=at, wall_s=2900))
    load_jobs(store, *jobs)
    result = validated(store)
    assert [each.mean_wait_ratio for each in (result.model, result.easy, result.no_queue)] == [1, 1, 1]
    assert not result.site.scheduler.holds


def test_a_log_without_waits_is_scored_on_completions_alone(store):
    store.load(shared("data/swf/nasa-ipsc-1993.swf.gz"))
    result = validated(store)
    assert (result.model.wait_ks, result.model.mean_wait_ratio, result.no_queue.daily_accuracy) == (None, None, 1)
    assert result.causes is None
    assert str(result.verdict).endswith("can be trusted for: no waits are recorded.")


def test_records_without_times_cannot_be_validated(store):
    store.load_text("job_id,wall_s,cores\n1,10,1\n2,10,1\n3,10,1\n", "jobs.csv")
    with pytest.raises(AnalysisError, match="submission or start times"):
        validated(store)


def test_a_users_own_file_is_scored_as_it_is_on_the_same_jobs(store):
    jobs = synthetic_jobs(3600, 400)
    wait_s = run_jobs(jobs, site_of(48, limits=[{"per": "user", "jobs": 3}])).wait_s
    load_history(store, jobs, wait_s)
    load_history(store, JOBS.take(slice(10)), 0, site="other")
    printed = {}
    for name, most in (("true", 3), ("wrong", 8)):
        write_site_file(site_of(48, limits=[{"per": "user", "jobs": most}]), path := store.folder / f"{name}.yaml")
        printed[name] = json.loads(store.cli("validate", "--site-file", path, "--json").stdout)
    true, wrong = printed.values()
    assert (true["site"], true["scored_jobs"], true["mean_wait_ratio"], true["wait_ks"]) == ("test", 1200, 1, 0)
    assert true["baselines"] == wrong["baselines"]
    for queue in true["queues"]:
        real_s = wait_s[2400:][jobs.queue[2400:] == queue["queue"]]
        assert (queue["jobs"], queue["real_mean_wait_s"]) == (len(real_s), pytest.approx(real_s.mean()))
        assert queue["mean_wait_s"] == pytest.approx(real_s.mean())
    assert (true["grade"], wrong["grade"]) == ("good", "poor")
    assert true["verdict"].startswith("Trust this model for what-ifs about nodes and load (not caps or shares) in the")
    assert "do not trust it in the queue short" in wrong["verdict"]
    assert wrong["verdict"] in store.cli("validate", "--site-file", store.folder / "wrong.yaml").stdout


def test_a_period_is_validated_from_the_state_in_which_it_began(store):
    load_history(store, JOBS, WAIT_S)
    with store.connect() as connection:
        site = site_of(48, limits=[{"per": "user", "jobs": 3}])
        result = validate(connection, site_file=site, since=instant_at(JOBS.submit_s[np.argmax(WAIT_S)]))
    assert (result.model.mean_wait_ratio, result.causes.unexplained) == pytest.approx((1, 0), abs=0.001)
