"""Forecasts of synthetic queues whose outcome can be worked out by hand."""

import json

import numpy as np
import pandas as pd
import pytest

import gridharvest
from benchmarks.forecast_trials import OUR_RUNS
from gridharvest.analysis.forecasting.outlook import read_outlook
from tests.support.job_tables import load_jobs
from tests.support.queues import NOW, ago, forecast_of, lab, load_history, running, waiting


def near(seconds):
    return pytest.approx(seconds, rel=0.12, abs=5)


def test_jobs_run_as_long_as_their_like_and_not_to_their_limits(store):
    load_history(store, [1000] * 30)
    load_history(store, [6000] * 30, user_name="bob")
    starts = forecast_of(store, [running("1", 400), waiting("2"), waiting("3")])
    assert starts["start_at"].tolist() == [near(600), near(1600)]
    assert (starts["start_low"] < starts["start_at"]).all()
    assert (starts["start_at"] < starts["start_high"]).all()
    assert "busy" in starts.loc["2", "reason"]


def test_a_job_that_outlived_the_short_ones_is_a_long_one(store):
    load_history(store, [100, 100, 100, 5000] * 7)
    assert forecast_of(store, [running("1", 10), waiting("2")]).loc["2", "start_at"] < 200
    assert forecast_of(store, [running("1", 1000), waiting("2")]).loc["2", "start_at"] == near(4000)


def test_like_jobs_that_still_run_count_against_the_few_that_ended_early(store):
    load_history(store, [100] * 3, cores=1)
    others = [running(f"r{number}", 3000, cores=1) for number in range(30)]
    queue = [*others, running("1", 10, cores=1), waiting("2", cores=1, depends_on=["1"])]
    assert forecast_of(store, queue, lab(64)).loc["2", "start_at"] > 2500


def test_with_no_history_a_job_may_end_at_any_time_up_to_its_limit(store):
    load_history(store, [50], user_name="bob", time_limit_s=None)
    start = forecast_of(store, [running("1", 3200), waiting("2")]).loc["2"]
    assert start["start_at"] == pytest.approx(2000, rel=0.25)
    assert start["start_low"] < 800
    assert 3000 < start["start_high"] < 5000


def test_the_jobs_that_usually_come_overtake_one_of_low_priority(store):
    times = ago(np.arange(15 * 144, 0, -1) * 600 + 300)
    rush = {"queue": "rush", "user_name": "bob", "submitted_at": times, "started_at": times, "wall_s": 300, "cores": 4}
    load_jobs(store, rush | {"time_limit_s": 300}, site="lab")
    load_history(store, [3000] * 30)
    queue = [running("1", 10), waiting("2")]
    favours_rush = lab(scheduler={"policy": "multifactor", "priority": {"queues": {"rush": 1e6}}})
    assert forecast_of(store, queue).loc["2", "start_at"] == near(3000)
    # They take half of the machine's time, so their backlog takes as long again.
    assert forecast_of(store, queue, favours_rush).loc["2", "start_at"] == near(6000)


def test_past_usage_decides_who_goes_first(store):
    load_history(store, [1000] * 30)
    load_history(store, [1000], user_name="bob")
    fair = lab(scheduler={"policy": "multifactor"})
    starts = forecast_of(store, [running("1", 400), waiting("2"), waiting("3", user_name="bob")], fair)
    assert starts.loc["3", "start_at"] < starts.loc["2", "start_at"]


def test_every_job_has_a_forecast_or_a_reason_why_not(store):
    load_history(store, [1000] * 30, cores=1)
    array = {"cores": 1, "user_name": "cat", "array_id": "7", "array_limit": 1}
    queue = [
        running("1", 400, cores=1),
        running("7_1", 400, **array),
        waiting("7_2", **array),
        waiting("capped", cores=1, submitted_at=ago(20)),
        waiting("after", cores=1, user_name="bob", depends_on=["7"]),
        waiting("tomorrow", cores=1, user_name="bob", eligible_at=ago(-86_400)),
        waiting("free", cores=1, user_name="dan"),
        waiting("held", state="held"),
        waiting("behind-held", depends_on=["held"]),
        waiting("huge", cores=999),
        waiting("behind-huge", depends_on=["huge"]),
        waiting("sizeless", cores=None),
    ]
    starts = forecast_of(store, queue, lab(8, scheduler={"limits": [{"user": "ann", "jobs": 1}]}))
    words = {
        "7_2": "array",
        "capped": "1 job for user ann",
        "after": "jobs 7_1 and 7_2",
        "tomorrow": "begin time",
        "free": "There is room",
        "held": "No forecast: it is held",
        "behind-held": "No forecast: it waits for job held",
        "huge": "never hold",
        "behind-huge": "No forecast: it waits for job huge",
        "sizeless": "how many cores",
    }
    assert list(starts.index) == list(words)
    for job, expected in words.items():
        assert expected in starts.loc[job, "reason"]
    assert starts["start_at"].isna().tolist() == starts["reason"].str.startswith("No forecast").tolist()
    assert starts.loc["tomorrow", "start_low"] >= 86_400
    assert starts.loc["free", "start_at"] == near(0)
    assert starts.loc["after", "start_at"] > starts.loc["7_2", "start_at"]


def test_a_queue_of_held_jobs_alone_and_an_empty_one(store):
    load_history(store, [1000])
    assert forecast_of(store, [waiting("1", state="held")])["start_at"].isna().tolist() == [True]
    assert forecast_of(store, [running("1", 5)]).empty
    assert forecast_of(store, pd.DataFrame([waiting("1")]).iloc[:0], at=NOW).empty


def test_filters_choose_the_rows_but_all_jobs_compete(store):
    load_history(store, [1000] * 30)
    queue = [running("1", 400), waiting("2"), waiting("3", user_name="bob")]
    assert forecast_of(store, queue, user="bob")["start_at"].to_dict() == {"3": near(1600)}
    with pytest.raises(gridharvest.AnalysisError, match="no user 'nobody'"):
        forecast_of(store, queue, user="nobody")


def test_widening_keeps_the_middle(store):
    load_history(store, [1000] * 30)
    plain, wide = (forecast_of(store, [running("1", 400), waiting("2")], widen=factor).loc["2"] for factor in (1, 2))
    assert wide["start_at"] == pytest.approx(plain["start_at"], abs=1)
    assert wide["start_low"] < plain["start_low"] < plain["start_high"] < wide["start_high"]


def test_added_jobs_get_starts_and_ends(store):
    load_history(store, [1000] * 30)
    with store.connect() as connection:
        outlook = read_outlook(connection, "lab", queue=pd.DataFrame([running("1", 400)]), site_file=lab())
    futures = outlook.sample(pd.DataFrame({"job_id": ["new"], "cores": [4], "run_s": [77.0]}), runs=40)
    assert futures.start_s.shape == (40, 2)
    assert np.median(futures.start_s, axis=0) - NOW.timestamp() == pytest.approx([-400, 600], rel=0.12)
    assert (futures.end_s - futures.start_s)[:, 1] == pytest.approx(77)


def test_the_copy_of_the_store_spills_nothing_into_the_working_folder(store, monkeypatch):
    load_history(store, [1000] * 30)
    (folder := store.folder / "work").mkdir()
    monkeypatch.chdir(folder)
    with store.connect() as connection:
        known = read_outlook(connection, "lab", at=NOW).known
    known.execute("SET memory_limit = '30MB'; SET threads = 1; CREATE TABLE large AS FROM range(10_000_000)")
    assert known.execute("FROM duckdb_temporary_files()").fetchall()
    assert not list(folder.iterdir())


def test_what_cannot_be_forecast_is_refused(store):
    load_history(store, [1000])
    with pytest.raises(gridharvest.AnalysisError, match="check --at and --timezone"):
        forecast_of(store, [waiting("1")], at=ago(3600))
    with store.connect() as connection:
        for options, message in [
            ({}, "no harvest has read this site's queue"),
            ({"site": "elsewhere"}, "its sites are lab"),
            ({"saved_queue": "jobs.txt"}, "read_queue"),
            ({"at": "2001-01-01"}, "neither this site's rules nor any job"),
        ]:
            with pytest.raises(gridharvest.AnalysisError, match=message):
                gridharvest.forecast(connection, **options)


def test_a_long_queue_under_slurm_s_rules_drains_at_the_site_s_pace(store):
    load_history(store, [1000] * 30, cores=1)
    queue = [waiting(str(number), cores=1) for number in range(1200)]
    starts = forecast_of(store, queue, lab(100, scheduler={"policy": "slurm"}))
    assert starts["start_at"].max() == pytest.approx(11_000, rel=0.2)
    assert (starts["start_at"] < 500).sum() == 100


@pytest.mark.long
def test_the_command_reads_a_saved_queue_on_the_given_clock(store):
    run = OUR_RUNS / "institute"
    gridharvest.import_rules(list((run / "rules").iterdir()), store.path, site="trial")
    saved = ["forecast", "--queue", run / "queue-540/jobs.txt.gz"]
    in_utc = json.loads(store.cli(*saved, "--json").stdout)
    assert all(row["start_low"] <= row["start_at"] <= row["start_high"] for row in in_utc)
    shown = store.cli(*saved, "--queue", "gpu", "--timezone", "Asia/Tokyo")
    assert f"As of {pd.Timestamp(in_utc[0]['forecast_at']):%F %T} Asia/Tokyo" in shown.stderr
    listed = {line.split()[0] for line in shown.stdout.splitlines()[2:]}
    assert listed == {row["job_id"] for row in in_utc if row["queue"] == "gpu"} != set()
    assert "no queue 'gpus'" in store.cli(*saved, "--queue", "gpus").stderr
    assert "jobs.txt: No such file" in store.cli("forecast", "--queue", "jobs.txt").stderr
