"""`load` on a replay. Times are seconds after the start of 2026."""

import csv
import json

import numpy as np
import pandas as pd
import pytest

import gridharvest
from gridharvest import AnalysisError, simulate
from tests.support.replays import after, job, load_jobs, small_site
from tests.support.store import Store

pytestmark = pytest.mark.long

DAY_S = 86_400


@pytest.fixture(scope="module")
def poisson(tmp_path_factory):
    """Jobs of 100 s on average that arrive at random, and keep one core 50% busy."""
    random = np.random.default_rng(5)
    submit_s = random.exponential(200, 20_000).cumsum().round(3)
    run_s = random.exponential(100, len(submit_s)).round(3) + 0.001
    store = Store(tmp_path_factory.mktemp("poisson"))
    load_jobs(store, *(job(str(n), at, wall_s=run) for n, (at, run) in enumerate(zip(submit_s, run_s, strict=True))))
    with store.connect() as connection:
        yield connection


def grown(store, jobs, site=None, **options):
    load_jobs(store, *jobs)
    with store.connect() as connection:
        return simulate(connection, site or small_site(500), reruns=0, **options)


def test_a_load_of_one_is_the_replay_itself(poisson):
    plain = simulate(poisson, small_site(1))
    same = simulate(poisson, small_site(1), load=1.0, seed=7)
    assert same.document() == plain.document()
    pd.testing.assert_frame_equal(same.jobs, plain.jobs)


@pytest.mark.parametrize("load", [0.6, 1.3])
def test_the_waits_are_those_of_queueing_theory_at_that_load(poisson, load):
    result = simulate(poisson, small_site(1), load=load, reruns=0)
    busy = 0.5 * load
    assert result.summary.jobs == pytest.approx(20_000 * load, rel=0.002)
    assert result.summary.utilization == pytest.approx(result.before.utilization * load, rel=0.005)
    assert result.summary.mean_wait_s == pytest.approx(100 * busy / (1 - busy), rel=0.08)
    assert result.synthetic == (load > 1)


def test_a_seed_fixes_the_copies_and_a_greater_load_adds_to_them(poisson):
    def ids(**options):
        return set(simulate(poisson, small_site(9), reruns=0, **options).jobs["job_id"])

    assert ids(load=0.5) < ids() < ids(load=1.2) < ids(load=1.3) < ids(load=2.1)
    assert ids(load=1.2) == ids(load=1.2, seed=1) != ids(load=1.2, seed=2)


def test_copies_keep_the_weekday_and_hour_and_stay_in_the_period(poisson):
    jobs = simulate(poisson, small_site(9), load=1.3, reruns=0).jobs.set_index("job_id")
    copies = jobs[jobs["synthetic"]]["submitted_at"]
    originals = jobs["submitted_at"][copies.index.str.removeprefix("synthetic-1-")]
    weeks = (copies.to_numpy() - originals.to_numpy()) / pd.Timedelta(weeks=1)
    assert weeks.astype(float) == pytest.approx(weeks.astype(float).round())
    assert weeks.all()
    assert copies.between(*jobs[~jobs["synthetic"]]["submitted_at"].agg(["min", "max"])).all()


def test_chains_arrays_and_begin_times_are_copied_whole(store):
    jobs = [
        job("1", 0),
        job("2", 10, depends_on="1"),
        *(job(f"3_{task}", DAY_S, array_id="3", array_limit=1) for task in (1, 2)),
        job("4", 2 * DAY_S, start=2 * DAY_S + 40, eligible=2 * DAY_S + 40),
    ]
    result = grown(store, jobs, load=3)
    waits = dict(zip(result.jobs["job_id"], result.jobs["wait_s"], strict=True))
    expected = {"1": 0, "2": 90, "3_1": 0, "3_2": 100, "4": 40}
    assert waits == {
        f"{copy}{n}": wait for copy in ("", "synthetic-1-", "synthetic-2-") for n, wait in expected.items()
    }


def test_a_lower_load_never_breaks_a_chain(store):
    chains = [[job(f"{n}0", n * 1000), job(f"{n}1", n * 1000 + 1, depends_on=f"{n}0")] for n in range(1, 21)]
    jobs = grown(store, [each for chain in chains for each in chain], load=0.5).jobs
    assert sorted(jobs["wait_s"]) == [0] * 10 + [99] * 10


def test_copies_share_their_user_s_caps(store):
    site = small_site(9, scheduler={"limits": [{"per": "user", "jobs": 1}]})
    assert grown(store, [job("1", 0, user_name="ana")], site, load=2).jobs["wait_s"].tolist() == [0, 100]


def test_jobs_from_before_the_period_stay_as_they_are(store):
    jobs = [job("running", 150), job("selected", 210)]
    result = grown(store, jobs, small_site(1), load=2, since=after(200))
    assert result.jobs[["job_id", "wait_s"]].to_numpy().tolist() == [["selected", 40], ["synthetic-1-selected", 140]]


def test_the_command_labels_what_it_adds(store):
    load_jobs(store, *(job(str(n), n * 50) for n in range(100)))
    gridharvest.write_site_file(small_site(), store.folder / "site.yaml")
    run = store.cli("simulate", "site.yaml", "--load", "1.3", "--jobs-out", "out.csv", "--json")
    result = json.loads(run.stdout)
    assert (result["jobs"], result["before"]["jobs"], result["synthetic"]) == (pytest.approx(130, abs=1), 100, True)
    added = result["jobs"] - 100
    assert f"adds {added} jobs, {added}% of the core time. They are synthetic" in run.stderr
    rows = list(csv.DictReader((store.folder / "out.csv").read_text().splitlines()))
    assert [row["synthetic"] == "true" for row in rows] == [row["job_id"].startswith("synthetic-") for row in rows]


def test_a_sweep_varies_the_load_of_a_replay(poisson):
    result = gridharvest.sweep(poisson, small_site(1), vary={"load": [1, 1.3]}, seeds=2, workers=1)
    alone = [simulate(poisson, small_site(1), load=1.3, seed=seed, reruns=0) for seed in (1, 2)]
    expected = [alone[0].before.mean_wait_s] * 2 + [each.summary.mean_wait_s for each in alone]
    assert (result.runs["mean_wait_s"].tolist(), result.synthetic) == (expected, True)


@pytest.mark.parametrize(
    ("load", "message"), [(0, "positive"), (101, "up to 100"), (1e-9, "leaves none"), ("x", "1.3")]
)
def test_a_load_that_makes_no_sense_is_refused(poisson, load, message):
    with pytest.raises(AnalysisError, match=message):
        simulate(poisson, small_site(), load=load)
