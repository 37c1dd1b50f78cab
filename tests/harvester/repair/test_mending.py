"""Stores of format 1, with the rows that release 0.2.0 wrote for each of its faults."""

import json

import duckdb
import pytest

import gridharvest
from tests.support.store import assert_has, utc
from tests.test_released_formats import migration

pytestmark = pytest.mark.long

DUMP = (
    "JobID|User|State|Submit|Start|End|Elapsed|AllocCPUS|QOS\n"
    "101|ana|COMPLETED|2026-03-14T08:00:03|2026-03-14T08:10:07|2026-03-14T09:10:07|01:00:00|4|high\n"
)
ROW = {
    "source": "import",
    "backend": "slurm",
    "site": "north",
    "job_id": "101",
    "attempt": 1,
    "kind": "job",
    "counted": True,
    "state": "completed",
    "user_name": "ana",
    "submitted_at": utc("2026-03-14 08:00:03"),
    "started_at": utc("2026-03-14 08:10:07"),
    "ended_at": utc("2026-03-14 09:10:07"),
    "wall_s": 3600,
    "cpu_s": None,
    "cores": 4,
    "max_rss_bytes": None,
    "extra": None,
}
IN_BERLIN = {name: ROW[name].replace(hour=ROW[name].hour - 1) for name in ROW if name.endswith("_at")}


def write_format_1(store, *changes):
    with duckdb.connect(store.path) as old:
        old.execute(migration("001.sql").decode())
        old.execute("INSERT INTO store_info VALUES (1, 'earlier views')")
        old.executemany(
            f"INSERT INTO job_records ({', '.join(ROW)}) VALUES ({', '.join('?' * len(ROW))})",
            [list((ROW | change).values()) for change in changes],
        )


def test_it_is_read_as_format_2_without_being_changed(store):
    write_format_1(store, {"extra": '{"cluster": "alpha", "qos": "high", "eligible_delay_s": 4}'})
    before = store.path.read_bytes()
    assert_has(store.job(), cluster="alpha", qos="high", eligible_at=utc("2026-03-14 08:00:07"), billing=None)
    assert store.path.read_bytes() == before


@pytest.mark.parametrize(("timezone", "hour"), [(None, 8), ("Europe/Berlin", 7)])
def test_a_repeated_import_fills_the_new_columns_of_the_same_job(store, timezone, hour):
    write_format_1(store, {})
    store.load_text(DUMP, timezone=timezone)
    assert_has(store.job(), qos="high", site="north", started_at=utc(f"2026-03-14 0{hour}:10:07"))
    assert gridharvest.mend(store.path) == []


@pytest.mark.parametrize(
    ("second_row", "mended"),
    [
        (IN_BERLIN, IN_BERLIN),
        ({"submitted_at": None, "attempt": 2}, {"submitted_at": ROW["submitted_at"]}),
        ({"source": "slurm", "site": "slurm"}, {"site": "north", "source": "slurm"}),
    ],
    ids=["zone", "columns", "default site"],
)
def test_doubles_are_listed_and_merged_only_when_asked(store, second_row, mended):
    write_format_1(store, {}, second_row, {"job_id": "102"})
    listed = json.loads(store.cli("mend", "--json").stdout)[0]
    assert (listed["rows"], listed["examples"], len(store.jobs())) == (1, ["101"], 3)
    gridharvest.mend(store.path, apply=True)
    assert_has(store.job("101"), attempt=1, **mended)
    assert not any(finding.mendable for finding in gridharvest.mend(store.path))


def test_a_requeue_and_another_sites_job_are_no_doubles(store):
    later = {name: ROW[name].replace(hour=ROW[name].hour + 2) for name in IN_BERLIN}
    write_format_1(store, {"state": "requeued"}, later | {"attempt": 2}, {"site": "south"})
    gridharvest.mend(store.path, apply=True)
    assert len(store.jobs()) == 3


def test_the_pieces_of_a_clipped_job_are_joined(store):
    edge = utc("2026-03-14 08:40:07")
    piece = {"source": "rest", "cpu_s": 14000, "wall_s": 1800}
    write_format_1(store, piece | {"ended_at": edge}, piece | {"started_at": edge, "attempt": 2})
    gridharvest.mend(store.path, apply=True)
    assert_has(store.job(), wall_s=3600, cpu_s=14000, started_at=ROW["started_at"], ended_at=ROW["ended_at"])


def test_an_impossible_job_leaves_the_totals(store):
    write_format_1(store, {"cores": 10**9}, {"job_id": "102"})
    assert "1 jobs of impossible size" in store.cli("mend", "--apply").stdout
    assert store.value("SELECT sum(core_hours) FROM usage_daily") == 4


def test_rows_that_no_new_reading_can_be_matched_with_must_be_removed_first(store):
    write_format_1(store, dict.fromkeys(IN_BERLIN) | {"backend": "csv", "job_id": "7bcd8bc4b65fa526-1"})
    assert "remove-source" in gridharvest.mend(store.path)[0].remedy


def test_peoples_own_tables_and_views_make_way_for_the_new_ones(store):
    write_format_1(store, {})
    with duckdb.connect(store.path) as old:
        old.execute("CREATE TABLE origins AS SELECT 7 AS n; CREATE VIEW job_sources AS SELECT 8 AS n")
    store.load_text(DUMP)
    assert (store.value("FROM origins_own"), store.value("FROM job_sources_own")) == (7, 8)
    assert store.value("SELECT source FROM job_sources") == "import"
