import json
import shutil
import threading
from datetime import UTC, datetime, timedelta
from typing import ClassVar

import pytest

import gridharvest
from gridharvest.adapters.backends.pbs.sources import PbsSource
from gridharvest.adapters.fetching.following import pieces as following_pieces
from gridharvest.adapters.fetching.windows import WindowedSource
from gridharvest.common.errors import HarvesterError
from gridharvest.harvester.configuration.scheduling import cron_trigger, longest_pause
from gridharvest.harvester.harvesting import publisher, runs
from gridharvest.harvester.harvesting.publisher import Pace
from gridharvest.harvester.harvesting.status import status
from gridharvest.store import publication
from tests.support.daemons import PbsLog
from tests.support.sources import configure
from tests.support.store import assert_has, utc

pytestmark = pytest.mark.long

COUNT = "SELECT count(*) FROM jobs"


@pytest.fixture
def copies(monkeypatch):
    """One entry for each time that harvesting copies the store."""
    made = []
    copy_store = publication.copy_store

    def counting(store, target):
        made.append(target)
        return copy_store(store, target)

    monkeypatch.setattr(publication, "copy_store", counting)
    monkeypatch.setattr("gridharvest.harvester.harvesting.one_pass._SHORTEST_BETWEEN_S", 3600)
    return made


def test_sources_share_one_publication_and_known_records_cause_none(store, copies):
    logs = [PbsLog(store.folder, name) for name in "abc"]
    configuration = configure(store, *(log.source for log in logs))
    gridharvest.harvest(configuration)
    for count, log in enumerate(logs, 1):
        log.add(count)
    copies.clear()
    assert ([outcome.added for outcome in gridharvest.harvest(configuration)], len(copies)) == ([1, 2, 3], 1)
    logs[0].write(logs[0].path.read_text())
    assert [[outcome.jobs for outcome in gridharvest.harvest(configuration)] for _ in "12"] == [[1, 0, 0], [0, 0, 0]]
    assert len(copies) == 1


def test_a_restored_backup_is_caught_up_from_its_own_cursor(store):
    configuration = configure(store, (log := PbsLog(store.folder)).source)
    log.add(2)
    gridharvest.harvest(configuration)
    assert store.cli("backup", "--out", "saved.duckdb").stdout == "Wrote saved.duckdb: 2 jobs.\n"
    assert "exists already" in store.cli("backup", "--out", "saved.duckdb").stderr
    log.add(3)
    gridharvest.harvest(configuration)
    shutil.move(store.folder / "saved.duckdb", store.path)
    assert gridharvest.harvest(configuration)[0].added == 3


def test_a_long_history_goes_in_parts_and_a_failed_part_is_fetched_again(store, monkeypatch):
    monkeypatch.setattr(following_pieces, "STEP_BYTES", 1000)
    monkeypatch.setattr(publisher, "MOST_WAITING_JOBS", 1)
    good, bad = PbsLog(store.folder, "good"), PbsLog(store.folder, "bad")
    good.add(6), bad.add(15)
    merge, merged = publisher.merge, []

    def failing(draft, batches):
        if batches and batches[0].options.source == "bad" and draft.bytes_copied:
            merged.append(1)
            if len(merged) > 1:
                raise HarvesterError("cannot be merged")
        return merge(draft, batches)

    configuration = configure(store, good.source, bad.source)
    with monkeypatch.context() as patch:
        patch.setattr(publisher, "merge", failing)
        first = gridharvest.harvest(configuration)
    assert (first[0].added, first[0].error, first[1].error) == (6, None, "cannot be merged")
    assert 0 < first[1].added < 15
    assert gridharvest.harvest(configuration)[1].jobs == 15 - first[1].added
    assert store.value(COUNT) == 21


def test_a_source_that_hangs_past_all_its_timeouts_is_given_up(store, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(runs, "HANG_GRACE_S", 0)
    monkeypatch.setattr(PbsSource, "fetch", lambda *arguments: released.wait() and [])
    (outcome,) = gridharvest.harvest(configure(store, PbsLog(store.folder).source | {"timeout": "0.01s"}))
    released.set()
    assert "hung" in outcome.error


def test_status_follows_plain_harvests(store):
    configuration = configure(store, (log := PbsLog(store.folder)).source)
    assert status(configuration)[0].state == "never harvested"
    log.path.unlink()
    gridharvest.harvest(configuration)
    result = store.cli("status")
    assert (result.returncode, "pbs failed 1 time(s)" in result.stdout) == (1, True)
    log.add(2)
    gridharvest.harvest(configuration)
    result = store.cli("status", "--json")
    (found,) = json.loads(result.stdout)
    assert_has(found, state="ok", jobs=2, last_error=None, newest_job_at="2026-01-01T10:10:01Z")
    assert (result.returncode, 0 <= found["lag_s"] < 600, "no such file" in found["earlier_error"]) == (0, True, True)
    assert status(configuration, max_lag=timedelta(microseconds=1))[0].state == "late"


@pytest.mark.parametrize(("megabytes", "per_day"), [(5, 1440), (100, 200), (500, 40), (5000, 24)])
def test_the_more_a_publication_writes_the_rarer_it_is(megabytes, per_day):
    now = published = 0
    pace = Pace(20e9, 0, lambda: now)
    for now in range(0, 10 * 86400, 60):  # noqa: B007
        if pace.allows():
            pace.spent(1, megabytes * 10**6)
            published += 1
    assert published / 10 == pytest.approx(per_day, rel=0.02)


@pytest.mark.parametrize(
    ("line", "due"),
    [
        ("0 6 * * 0", "2026-01-04 05:00"),
        ("0 6 * * 7", "2026-01-04 05:00"),
        ("0 6 * * 1-5", "2026-01-02 05:00"),
        ("0 6 * * sat-sun", "2026-01-03 05:00"),
        ("0 6 15 * mon", "2026-01-05 05:00"),
        ("*/20 * * * *", "2026-01-01 12:20"),
        ("@monthly", "2026-01-31 23:00"),
    ],
)
def test_cron_lines_mean_what_they_do_in_a_crontab(line, due):
    assert cron_trigger(line, "Europe/Berlin").get_next_fire_time(None, utc("2026-01-01 12:01")) == utc(due)


def test_a_weekend_is_no_lag_for_a_schedule_of_working_days():
    assert longest_pause(timedelta(1), "*/5 8-17 * * 1-5") == timedelta(days=2, hours=15)


@pytest.mark.parametrize("schedule", [{"cron": "* * *"}, {"cron": "0 0 * * 8"}, {"cron": "@daily", "every": "1h"}])
def test_a_bad_schedule_is_refused_with_its_line(store, schedule):
    with pytest.raises(HarvesterError, match=r"line \d+.*cron"):
        gridharvest.check(configure(store, PbsLog(store.folder).source | schedule))


def test_a_period_missed_while_the_clock_was_ahead_is_asked_for_again():
    class Server(WindowedSource):
        asked: ClassVar = []

        def check(self): ...

        def fetch_window(self, start, end):
            self.asked.append(start)

    source, cursor, start = Server(name="a", type="a"), {}, datetime(2026, 1, 1, tzinfo=UTC)
    for minutes in range(0, 620, 10):
        wrong = timedelta(hours=2) if 100 <= minutes < 600 else timedelta(0)
        if minutes == 600:
            source.asked.clear()
        *_, step = source.fetch(cursor, start + timedelta(minutes=minutes) + wrong)
        cursor = step.cursor
    assert source.asked == [start + timedelta(minutes=60), start + timedelta(minutes=570)]
