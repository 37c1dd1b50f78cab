"""What the engine gets of the store's jobs. Times are seconds after the start of 2026."""

import numpy as np
import pytest

from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.simulation import dependencies
from gridharvest.analysis.simulation.attempts import simulated_interruptions
from gridharvest.analysis.simulation.replay import read_replay
from gridharvest.common.errors import AnalysisError
from tests.support.replays import NEW_YEAR, PREEMPTING, REQUEUED, after, job, load_jobs, small_site

pytestmark = pytest.mark.long


def replayed(store, *jobs, selection=Selection(), **options):
    load_jobs(store, *jobs)
    with store.connect() as connection:
        return read_replay(connection, selection, **options)


def awaited_ids(replay):
    ids = replay.job_id.to_pylist()
    return sorted((ids[waiter], ids[awaited]) for waiter, awaited in replay.jobs.depends_on)


def begin_times(jobs):
    return [None if np.isnan(begin_s) else begin_s - NEW_YEAR for begin_s in jobs.begin_s]


def test_requests_are_carried_and_node_counts_only_where_the_site_keeps_them(store):
    requests = {"gpus": 2, "gpu_model": "a100", "qos": "high", "constraints": "ib&epyc", "reservation": "course"}
    replay = replayed(store, job("1", 0, cores=4, nodes=2, **requests), job("2", 1))
    jobs = replay.jobs_for([small_site()])
    labels = [jobs.gpu_model[0], jobs.qos[0], jobs.features[0], jobs.reservation[0]]
    assert (jobs.gpus.tolist(), labels) == ([2, 0], ["a100", "high", "ib&epyc", "course"])
    assert jobs.nodes.tolist() == [0, 0]
    assert replay.jobs_for([small_site(partitions=[{"name": "all"}])]).nodes.tolist() == [2, 0]
    assert replay.jobs_for([small_site(keep_node_counts=True)]).nodes.tolist() == [2, 0]


def test_an_id_means_the_latest_such_job_of_the_cluster_or_all_of_an_array(store):
    replay = replayed(
        store,
        job("1", 0, cluster="east"),
        job("1", 900_000, cluster="east"),
        job("1", 900_005, cluster="west"),
        job("2", 900_010, cluster="east", depends_on="1"),
        job("1", 1_800_000, cluster="east"),
        job("7_1", 1_800_010, cluster="east", array_id="7"),
        job("7_2", 1_800_010, cluster="east", array_id="7"),
        job("8", 1_800_010, cluster="east", depends_on="7"),
    )
    assert awaited_ids(replay) == [("2", "1"), ("8", "7_1"), ("8", "7_2")]
    assert replay.jobs.depends_on[0].tolist() == [3, 1]


def test_a_circle_of_dependencies_is_dropped(store):
    circle = [job("1", 0, depends_on="2"), job("2", 0, depends_on="1"), job("3", 0, depends_on="3,2")]
    assert awaited_ids(replayed(store, *circle)) == [("3", "2")]


def test_of_too_many_links_those_to_an_array_s_last_tasks_are_kept(store, monkeypatch):
    monkeypatch.setattr(dependencies, "_MOST_LINKS", 5)
    tasks = [job(f"1_{task}", 0, array_id="1") for task in range(4)]
    replay = replayed(store, *tasks, job("2", 5, depends_on="1"), job("3", 5, depends_on="1"))
    assert awaited_ids(replay) == [("2", "1_2"), ("2", "1_3"), ("3", "1_2"), ("3", "1_3")]


def test_eligibility_is_a_begin_time_only_where_nothing_simulated_explains_it(store):
    replay = replayed(
        store,
        job("1", 0, eligible=0),
        job("2", 1, start=50, eligible=50),
        job("3", 2, start=100, eligible=100, depends_on="1,99"),
        job("4", 3, start=70, eligible=70, depends_on="99"),
        job("5_1", 4, start=20, eligible=20, array_id="5", array_limit=1),
        job("5_2", 4, start=120, eligible=120, array_id="5", array_limit=1),
    )
    assert begin_times(replay.jobs) == [None, 50, None, 70, 20, 20]
    held = replay.jobs_for([small_site(scheduler={"holds": [{"share": 0.5, "mean_s": 10}]})])
    assert (begin_times(held), len(held.depends_on), held.array_limit.any()) == ([None] * 6, 0, False)


def test_without_preemption_each_attempt_is_replayed_after_the_one_before(store):
    replay = replayed(
        store, *REQUEUED, job("2", 5, depends_on="1"), lost_states=simulated_interruptions([small_site()])
    )
    assert replay.jobs.run_s.tolist() == [30, 100, 20, 100]
    assert sorted(replay.jobs.depends_on.tolist()) == [[1, 0], [1, 2], [1, 3], [2, 0], [3, 2]]
    assert (replay.earlier_attempts.tolist(), replay.lost_attempts) == ([[0, 3], [2, 3]], 0)


@pytest.mark.parametrize("until", [None, 20])
def test_with_preemption_a_job_is_submitted_once_and_needs_its_last_run(store, until):
    selection = Selection(until=until and after(until))
    lost_states = simulated_interruptions([small_site(**PREEMPTING)])
    replay = replayed(store, *REQUEUED, selection=selection, lost_states=lost_states)
    assert (replay.jobs.submit_s.tolist(), replay.jobs.run_s.tolist()) == ([NEW_YEAR], [100])
    assert (begin_times(replay.jobs), replay.lost_attempts, replay.real_wait_s.tolist()) == ([None], 2, [300])


def test_since_carries_over_what_ran_what_waited_and_what_was_used(store):
    replay = replayed(
        store,
        job("done", 0, user_name="ana", cores=2, gpus=1, queue="gpu"),
        job("running", 10, start=150, user_name="bob", host="n2"),
        job("waiting", 20, start=400, user_name="eve"),
        job("selected", 300, start=500),
        selection=Selection(since=after(200)),
        carry_over=True,
    )
    assert (replay.job_id.to_pylist(), replay.carried_over.tolist()) == (
        ["running", "waiting", "selected"],
        [True, True, False],
    )
    initial = replay.initial_for([small_site()])
    assert (initial.at_s, initial.running) == (NEW_YEAR + 200, [(0, NEW_YEAR + 150, ("n2",))])
    assert initial.usage == [("ana", None, NEW_YEAR + 50, 200), ("bob", None, NEW_YEAR + 175, 50)]
    billed = small_site(partitions=[{"name": "cpu"}, {"name": "gpu", "billing": {"cores": 1, "gpus": 30}}])
    assert [each.amount for each in replay.initial_for([billed]).usage] == [3200, 50]


def test_an_attempt_that_was_lost_later_is_running_at_since(store):
    options = {"lost_states": ["preempted"], "carry_over": True}
    replay = replayed(store, *REQUEUED, job("2", 20), selection=Selection(since=after(15)), **options)
    assert (replay.job_id.to_pylist(), replay.initial.running) == (["1", "2"], [(0, NEW_YEAR + 10, ())])


def test_a_job_is_carried_over_if_its_wait_shows_that_it_was_submitted_earlier(store):
    waited = {"job_id": "1", "started_at": after(600).isoformat(), "wait_s": 500, "wall_s": 100, "cores": 1}
    options = {"selection": Selection(since=after(300)), "carry_over": True}
    with pytest.raises(AnalysisError, match="submitted before that period"):
        replayed(store, waited, **options)
    later = waited | {"job_id": "2", "wait_s": 0}
    assert replayed(store, waited, later, **options).carried_over.tolist() == [True, False]


def test_a_since_before_all_jobs_changes_nothing(store):
    assert replayed(store, job("1", 500), selection=Selection(since=after(0)), carry_over=True).initial is None
