"""One example of each rule in docs/identity.md."""

import pytest

import gridharvest
from tests.support.daemons import PbsLog
from tests.support.sources import configure, harvest
from tests.support.store import assert_has, utc

pytestmark = pytest.mark.long

COUNT = "SELECT count(*) FROM jobs"
JOB = {
    "JobID": "101",
    "User": "ana",
    "Cluster": "alpha",
    "State": "COMPLETED",
    "Submit": "2026-03-14T08:00:03",
    "Start": "2026-03-14T08:10:07",
    "End": "2026-03-14T09:10:07",
    "Elapsed": "01:00:00",
    "AllocCPUS": "4",
}
NO_TIMES = {"Submit": None, "Start": None, "End": None}
ARRAY = "job_id,submitted_at,started_at,ended_at\n" + "".join(
    f"700,2026-01-01 09:00,2026-01-01 10:00,2026-01-01 {hour}:00\n" for hour in (11, 12, 14)
)


def sacct(**changes):
    """A dump of one job. A field that is set to None is left out."""
    fields = {name: value for name, value in (JOB | changes).items() if value is not None}
    return "|".join(fields) + "\n" + "|".join(fields.values()) + "\n"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"Cluster": "beta"}),
        ({"Cluster": None}, {"Cluster": None, "User": "ben", "AllocCPUS": "8"}),
        ({"Submit": None, "Start": None}, {"Submit": None, "Start": None, "End": "2027-02-01T10:00:00"}),
        (NO_TIMES, NO_TIMES | {"User": "ben"}),
    ],
    ids=["two clusters", "two users", "an id used again", "two users and no times"],
)
@pytest.mark.parametrize("together", [False, True])
def test_jobs_that_share_an_id_stay_apart(store, first, second, together):
    paths = [store.folder / "first", store.folder / "second"]
    paths[0].write_text(sacct(**first))
    paths[1].write_text(sacct(**second))
    for _ in range(2):
        for files in [paths] if together else [[path] for path in paths]:
            store.load(*files)
        assert store.rows("SELECT attempt, counted FROM jobs") == [{"attempt": 1, "counted": True}] * 2


def test_two_logs_jobs_that_were_submitted_apart_stay_apart(store):
    store.load_text(sacct(), "first")
    assert store.load_text(sacct(Submit="2026-03-14T08:00:15"), "second").added == 1


def test_a_copy_for_another_named_site_is_that_sites_and_a_note_says_so(store):
    store.load_text(sacct(Cluster=None), "north.txt", site="north")
    summary = store.load_text(sacct(Cluster=None), "south.txt", site="south")
    assert (store.value(COUNT), "--site north" in summary.notes[0]) == (2, True)


def test_the_rows_of_an_array_stay_apart_and_come_again_unchanged(store):
    assert store.load_text(ARRAY).added == 3
    assert store.load_text(ARRAY.replace(",", ";"), "other.csv").unchanged == 3
    assert store.value("SELECT list(wall_s ORDER BY wall_s) FROM jobs") == [3600, 7200, 14400]


@pytest.mark.parametrize("lacking", ["Submit", "Start", "End", "Cluster", "User"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_dump_with_one_more_column_completes_the_other(store, lacking, order):
    for number, dump in enumerate([sacct(**{lacking: None}), sacct()][::order]):
        store.load_text(dump, f"dump-{number}")
    assert_has(store.job(), user_name="ana", wait_s=604, ended_at=utc("2026-03-14 09:10:07"), attempt=1)


@pytest.mark.parametrize("name", ["first.txt", "copy.txt"])
def test_naming_the_zone_afterwards_corrects_the_job_for_good(store, name):
    store.load_text(sacct(), "first.txt")
    assert store.load_text(sacct(), name, timezone="Europe/Berlin").updated == 1
    store.load_text(sacct(JobName="fold"), "later.txt")
    assert_has(store.job(), started_at=utc("2026-03-14 07:10:07"), job_name="fold")


def test_a_reharvest_corrects_the_zone(store):
    (path := store.folder / "sacct.txt").write_text(sacct())
    source = {"name": "dumps", "type": "file", "site": "north", "path": str(path)}
    harvest(store, source)
    configuration = configure(store, source, sites={"north": {"timezone": "Asia/Tokyo"}})
    gridharvest.reharvest(utc("2026-01-01"), None, configuration)
    assert store.job()["started_at"] == utc("2026-03-13 23:10:07")


def test_a_better_mapping_replaces_the_earlier_reading(store):
    table = "job_id,a,b,cores\n1,2026-01-01 09:00,2026-01-01 10:00,4\n"
    store.load_text(table, columns={"a": "started_at", "b": "ended_at"})
    store.load_text(table, columns={"a": "submitted_at", "b": "started_at"})
    assert_has(store.job(), wait_s=3600, wall_s=None, ended_at=None)


def test_a_log_that_is_harvested_and_imported_is_stored_once_and_outlasts_either(store):
    (log := PbsLog(store.folder)).add(3)
    del log.source["site"]
    harvest(store, log.source)
    log.add(1)
    assert store.load(log.path).added == 1
    assert store.value("SELECT histogram(source) FROM job_sources") == {"import": 4, "pbs": 3}
    assert (gridharvest.remove_source("import", store.path), store.value(COUNT)) == (1, 3)
    store.load(log.path)
    assert (gridharvest.remove_source("pbs", store.path), store.value(COUNT)) == (0, 4)


def test_a_removed_source_takes_its_values_with_it(store):
    (path := store.folder / "sacct.txt").write_text(sacct())
    harvest(store, {"name": "dumps", "type": "file", "path": str(path)})
    store.load_text(sacct(State="FAILED", JobName="fold"))
    assert_has(store.job(), state="failed", job_name="fold", source="dumps")
    gridharvest.remove_source("import", store.path)
    assert_has(store.job(), state="completed", job_name=None)


def test_a_corrected_row_with_no_id_replaces_the_old_one(store):
    path = store.folder / "jobs.csv"
    for wall_s in (100, 1000):
        path.write_text(f"user_name,started_at,wall_s\nana,2026-01-01 10:00,{wall_s}\nben,2026-01-01 10:00,7\n")
        harvest(store, {"name": "table", "type": "file", "path": str(path)})
    assert store.value("SELECT list(wall_s ORDER BY user_name) FROM jobs") == [1000, 7]


def test_rows_with_no_id_are_found_again_with_more_columns_and_another_zone(store):
    rows = [f"ana,2026-01-01 10:0{n},2026-01-01 11:0{n}" for n in (1, 1, 2)]
    store.load_text("user_name,started_at,ended_at\n" + "\n".join(rows))
    wider = "user_name,started_at,ended_at,cores\n" + "\n".join(f"{row},4" for row in rows)
    store.load_text(wider, "wider.csv", timezone="Europe/Paris")
    assert store.rows("SELECT cores, hour(started_at) AS hour FROM jobs") == [{"cores": 4, "hour": 9}] * 3


@pytest.mark.parametrize(
    ("stored", "record", "reason"),
    [
        ([sacct(**NO_TIMES)], sacct(**NO_TIMES, State="FAILED"), "no time shows"),
        ([sacct(), sacct(Cluster="beta")], sacct(Cluster=None), "fits 2 stored jobs"),
        ([sacct()], sacct(Submit=None, Start="1773472207", End="1773475907", Elapsed=None), "name the time zone"),
    ],
    ids=["no times", "two clusters fit", "corrected and an hour off"],
)
def test_doubts(store, stored, record, reason):
    for number, dump in enumerate(stored):
        store.load_text(dump, f"dump-{number}")
    before = store.jobs()
    summary = store.load_text(record)
    assert (store.jobs(), summary.rejected) == (before, 1)
    assert "input.log, line 2: job 101" in summary.problems[0]
    assert reason in store.value("SELECT reason FROM rejects")


def test_a_job_that_runs_every_hour_under_one_id_keeps_each_run(store):
    for hour in range(10, 14):
        times = {"Submit": None, "Start": f"2026-03-14T{hour}:00:00", "End": f"2026-03-14T{hour}:05:00"}
        store.load_text(sacct(**times, Elapsed="00:05:00", State="REQUEUED"), f"dump-{hour}")
    assert store.value(COUNT) == 4
