import json
import sqlite3
import time
from contextlib import closing

import pytest

from gridharvest.adapters.backends.arc import database
from gridharvest.common.errors import InputError
from tests.adapters.arc.samples import DUMP, SCHEMA, T0, job
from tests.support.shared import shared
from tests.support.sources import check, harvest
from tests.support.store import Store, assert_has, utc

pytestmark = pytest.mark.long

RUNNING = {"EndTime": 0, "ExitCode": 1, "StatusID": 1, "UsedWalltime": 0, "events": {}}


@pytest.fixture
def live(store):
    """A database that its writer holds open, as A-REX does."""
    with closing(sqlite3.connect(store.folder / "accounting.db", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL;" + SCHEMA)
        yield db, {"name": "ce", "type": "arc", "path": "accounting.db"}


def test_each_field(store):
    information = {"jobname": "ada%27s run", "nodenames": "b:b:a", "benchmark": "HEPSPEC:12.5", "localuser": "p1:grid"}
    store.load_text(SCHEMA + job(1, information=information))
    found = store.job("job1")
    assert_has(found, kind="job", state="completed", user_name="/O=Test/CN=ada", group_name="wind", queue="grid")
    assert_has(found, job_name="ada's run", hosts=["b", "a"], hs23=12.5, cores=2, max_rss_bytes=None)
    assert_has(found, wait_s=60, wall_s=120, cpu_s=205, ended_at=utc("2025-06-15 15:09:40"))
    assert json.loads(found["extra"]) == {"local_job_id": "900", "local_user": "p1", "reported_memory_bytes": 2**21}


def test_memory_is_the_peak_of_a_job_with_one_core(store):
    store.load_text(SCHEMA + job(1, CPUCount=1))
    assert store.job()["max_rss_bytes"] == 2**21


def test_the_ce_is_the_cluster_and_staging_in_comes_before_eligibility(store):
    events = {"ACCEPTED": T0, "SUBMIT": T0 + 45, "LRMSSTART": T0 + 60, "LRMSEND": T0 + 180, "FINISHED": T0 + 200}
    endpoint = "INSERT INTO Endpoints VALUES (1, 'https://CE.example.org:443/arex');\n"
    store.load_text(SCHEMA + endpoint + job(1, "Asia/Kolkata", events))
    assert_has(store.job(), cluster="ce.example.org", wait_s=60, queued_s=15)


def test_an_unreadable_optional_value_costs_only_itself(store):
    assert store.load_text(SCHEMA + job(1, UsedCPUUserTime="much", UsedMemory="?", CPUCount=1)).rejected == 0
    assert_has(store.job(), wall_s=120, cpu_s=None, max_rss_bytes=None)
    assert "UsedCPUUserTime" in json.loads(store.job()["extra"])["unreadable"]


def test_times_of_1970_are_unknown(store):
    events = {"LRMSSTART": -1, "LRMSEND": 0, "FINISHED": T0 + 200}
    store.load_text(SCHEMA + job(1, "Asia/Kolkata", events, SubmitTime=0))
    assert_has(store.job(), submitted_at=None, wait_s=None, wall_s=120, ended_at=utc("2025-06-15 15:10:00"))


def test_events_in_local_time_need_no_configured_zone_even_across_a_clock_change(store):
    change = int(utc("2025-10-26 01:00").timestamp())
    times = {"SubmitTime": change - 9000, "EndTime": change + 9000}
    runs = [(change - 600, change + 600), (change + 600, change + 1200)]
    events = [
        {"ACCEPTED": times["SubmitTime"], "LRMSSTART": start, "LRMSEND": end, "FINISHED": times["EndTime"]}
        for start, end in runs
    ]
    jobs = [
        job(n, "Europe/Berlin", events[n], UsedWalltime=end - start, **times) for n, (start, end) in enumerate(runs)
    ]
    store.load_text(SCHEMA + "".join(jobs) + job(2, "Asia/Kolkata"))
    spans = [(found["started_at"].timestamp(), found["ended_at"].timestamp()) for found in store.jobs()]
    assert spans == [*runs, (T0 + 60, T0 + 180)]


@pytest.mark.parametrize(("zone", "offset"), [("Asia/Kolkata", 19800), ("America/Chicago", -18000)])
def test_a_back_end_that_adds_the_offset_twice(store, zone, offset):
    events = {"ACCEPTED": T0 - 90000, "LRMSSTART": T0 + 60 + offset, "LRMSEND": T0 + 180 + offset, "FINISHED": T0 + 200}
    store.load_text(SCHEMA + job(1, zone, events, SubmitTime=T0 - 90000))
    assert_has(store.job(), started_at=utc("2025-06-15 15:07:40"), ended_at=utc("2025-06-15 15:09:40"))


def test_the_benchmark_table_of_arc_7(store):
    upgrade = """
        ALTER TABLE AAR ADD COLUMN BenchmarkID DEFAULT 1;
        CREATE TABLE Benchmarks (ID, Name); INSERT INTO Benchmarks VALUES (1, 'HEPscore23:15.5');"""
    with closing(sqlite3.connect(store.folder / "v2.db")) as db:
        db.executescript(SCHEMA + job(1) + upgrade)
    store.load(store.folder / "v2.db")
    assert store.job()["hs23"] == 15.5


def test_a_running_job_arrives_when_it_has_ended_and_only_once(store, live, monkeypatch):
    db, source = live
    monkeypatch.setattr(database, "PAGE_ROWS", 2)
    db.executescript(job(1, **RUNNING) + job(2) + job(3) + job(4))
    assert "4 jobs" in check(store, source).message
    assert harvest(store, source).added == 3

    end = int(time.time())
    db.executescript("DELETE FROM AAR WHERE RecordID = 1;" + job(1, EndTime=end, events={}))
    assert harvest(store, source).added == 0
    db.executescript("DELETE FROM AAR WHERE RecordID = 1;" + job(1, EndTime=end))
    db.execute("BEGIN IMMEDIATE")
    db.execute("UPDATE AAR SET UsedWalltime = 1")
    outcome = harvest(store, source)
    assert (outcome.added, outcome.updated, outcome.error) == (1, 0, None)
    assert store.job("job1")["wall_s"] == 120


def test_an_end_in_the_future_hides_no_later_job(store, live):
    db, source = live
    db.executescript(job(1) + job(2, EndTime=int(time.time()) + 10**8))
    assert harvest(store, source).added == 2
    db.executescript(job(3, EndTime=T0 + 900))
    assert harvest(store, source).added == 1


def test_import_sees_a_live_database_and_leaves_a_copy_alone(store, live):
    db, _ = live
    db.executescript(job(1) + job(2, **RUNNING))
    summary = store.load(store.folder / "accounting.db")
    assert (summary.added, sum(summary.skipped.values())) == (1, 1)
    db.close()
    assert store.load(store.folder / "accounting.db").jobs == 1
    assert [path.name for path in store.folder.glob("accounting*")] == ["accounting.db"]


def test_a_wrong_path_makes_no_file(store):
    assert "no such file" in harvest(store, {"name": "ce", "type": "arc", "path": "typo.db"}).error
    assert not (store.folder / "typo.db").exists()


def test_a_dump_is_only_data(store):
    store.load_text(DUMP + f"ATTACH '{store.folder}/other.db' AS other;\n")
    assert not (store.folder / "other.db").exists()
    faults = {"INSERT INTO Queues SELECT 9, 'q';\n": "not authorized", "INSERT INTO": "ends inside", "\0;": "NUL"}
    for ending, message in faults.items():
        with pytest.raises(InputError, match=f"line {DUMP.count(chr(10)) + 1}: .*{message}"):
            store.load_text(DUMP + ending)


@pytest.fixture(scope="module")
def captured(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("captured"))
    assert store.load(shared("servers/arc/captures/accounting.sql")).added == 4
    return {found["job_name"]: found for found in store.jobs()}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("completed", {"started_at": utc("2027-01-02 05:58:10"), "ended_at": utc("2027-01-02 05:58:16"), "cpu_s": 2}),
        ("completed", {"state": "completed", "host": "localhost", "hs23": None, "group_name": None}),
        ("failed", {"state": "failed", "exit_code": 3}),
        ("two-cores", {"cores": 2, "wait_s": 1, "wall_s": 2}),
        ("cancelled", {"state": "cancelled", "exit_code": None, "wall_s": None, "cpu_s": None, "max_rss_bytes": None}),
    ],
)
def test_traps_in_the_capture(captured, name, expected):
    assert_has(captured[name], **expected)
