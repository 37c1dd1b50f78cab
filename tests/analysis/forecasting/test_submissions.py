"""Jobs that are not submitted yet, on sites small enough to work out on paper."""

import json

import pandas as pd
import pytest

import gridharvest
from gridharvest import AnalysisError, forecast_submission
from tests.support.queues import NOW, load_history, running, store_queue, waiting

pytestmark = pytest.mark.long

HOUR = 3600
CENTRE = gridharvest.Site(
    name="lab",
    nodes=[{"name": "big", "count": 1, "cores": 8}, {"name": "small", "count": 1, "cores": 2}],
    partitions=[{"name": "main", "nodes": ["big"]}, {"name": "side", "nodes": ["small"]}],
)
# Like jobs take an hour, so half of the big node is busy for 50 minutes more, and then all of it for an hour.
QUEUE = [running("1", 600, queue="main"), waiting("2", queue="main", cores=8)]


@pytest.fixture
def ask(store):
    load_history(store, [HOUR] * 30, queue="main", state="completed")

    def answer(*jobs, **options):
        with store.connect() as connection:
            table = forecast_submission(
                connection, jobs=jobs, saved_queue=pd.DataFrame(QUEUE), site_file=CENTRE, **options
            )
        return table.assign(**{name: (table[name] - NOW).dt.total_seconds() for name in ("start_at", "end_at")})

    return answer


def test_a_small_free_partition_beats_a_large_busy_one_unless_the_job_runs_much_longer_there(ask):
    table = ask("partition=main cores=8 run=30min", "partition=side cores=2 run=2h")
    assert table["job"][0] == "partition=side cores=2 run=2h"
    assert table["end_at"].tolist() == pytest.approx([2 * HOUR, 110 * 60 + 30 * 60], rel=0.05)
    assert 0.5 < table["chance_first"][0] < 1 and table["chance_first"].sum() == pytest.approx(1)
    assert ask("partition=main cores=8 run=30min", "partition=side cores=2 run=4h")["job"][0].startswith(
        "partition=main"
    )


def test_a_shorter_limit_is_backfilled_but_does_the_same_work(ask):
    table = ask("cores=4 time=5h", "cores=4 time=20min")
    assert table["job"].tolist() == ["cores=4 time=20min", "cores=4 time=5h"]
    assert table["start_at"].tolist() == pytest.approx([0, 110 * 60], rel=0.05, abs=10)
    assert set(zip(table["run_s"], table["run_basis"], strict=True)) == {(1200, "assumed from the limit")}


def test_like_jobs_give_the_run_time_and_show_a_limit_that_is_too_short(ask):
    table = ask("cores=4 time=2h", "cores=4 time=30min", "cores=2 time=3h", user="ann", workload="fit").set_index("job")
    assert table.loc["cores=4 time=2h", ["run_s", "run_basis"]].tolist() == [HOUR, "median of 30 like jobs"]
    assert table.loc["cores=2 time=3h", "run_basis"] == "assumed from the limit"
    assert "would be killed at its limit" in table.loc["cores=4 time=30min", "reason"]
    assert table.loc["cores=4 time=30min", ["end_at", "chance_first"]].isna().all()


def test_the_interval_of_the_end_has_the_spread_of_like_jobs(store):
    load_history(store, [HOUR, 2 * HOUR, 3 * HOUR] * 10, state="completed")
    with store.connect() as connection:
        table = forecast_submission(connection, jobs="name=fit cores=4 time=4h", at=NOW, site_file=CENTRE)
    ends = table.loc[0, ["end_low", "end_at", "end_high"]]
    assert [(end - NOW).total_seconds() for end in ends] == pytest.approx([HOUR, 2 * HOUR, 3 * HOUR], abs=30)


@pytest.mark.parametrize(("job", "reason"), [("cores=64 time=1h", "can never hold"), ("gpus=1 time=1h", "has no GPUs")])
def test_a_job_that_cannot_run_has_no_forecast(ask, job, reason):
    (row,) = ask(job).to_dict("records")
    assert pd.isna(row["start_at"]) and reason in row["reason"]


@pytest.mark.parametrize(
    "job",
    ["--Partition=side, CPUs=2, time=1:30:00", "queue = side; cores=2; limit=90 min", {"queue": "side", "time": 5400}],
)
def test_a_job_may_be_spelled_in_several_ways(ask, job):
    assert ask(job)["end_at"][0] == pytest.approx(5400, abs=10)


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ("partition=gpu time=1h", "lab has no partition 'gpu'; it has main, side"),
        ("cores=4", "give each job its limit"),
        ("time=60", "time: give a unit"),
        ("time=1h mem=4000", "mem: give a unit"),
        ("time=soon", "time: write a duration"),
        ("time=1h threads=4", "threads: it is none of site, partition, cores"),
        ("gpu 4h", "describe a job by keys and values"),
        ("cores=0 time=1h", "cores: Input should be greater"),
    ],
)
def test_a_mistake_in_a_description_is_named(ask, job, message):
    with pytest.raises(AnalysisError, match=message):
        ask(job)


def test_the_command_compares_jobs_against_the_live_queue(store):
    load_history(store, [HOUR] * 30, queue="main")
    store_queue(store, QUEUE)
    gridharvest.write_site_file(CENTRE, site_file := store.folder / "lab.yaml")
    options = "forecast", "--site-file", site_file, "--job", "cores=8 time=3h", "--job", "partition=side time=3h"
    assert "First to end is 'partition=side time=3h', at about 2026-03-02 15:00" in store.cli(*options).stdout
    assert [row["chance_first"] for row in json.loads(store.cli(*options, "--json").stdout)] == [1, 0]
