"""Running and waiting jobs on their way into the store, with stand-ins for Slurm's tools."""

import itertools
import shutil
import time

import duckdb
import pytest

import gridharvest
from gridharvest.adapters.record import LIVE_COLUMNS
from tests.adapters.slurm.rule_samples import SECRET
from tests.support.daemons import configure_daemon, running_daemon, wait_for
from tests.support.fake_slurm import NOW_S, STARTED_S, SUBMITTED_S, FakeSlurm, ended, running, waiting
from tests.support.job_tables import load_jobs
from tests.support.sources import harvest

pytestmark = pytest.mark.long


@pytest.fixture
def slurm(store):
    return FakeSlurm(store.folder)


def live(store):
    return sorted((job["job_id"], job["state"]) for job in store.rows("FROM live_jobs"))


def plain_client(store, query):
    with duckdb.connect() as connection:
        connection.execute(f"ATTACH '{store.path}' AS store (READ_ONLY); USE store")
        return connection.sql(query).fetchall()


def bytes_beside(store):
    return b"".join(file.read_bytes() for file in store.folder.glob(f"{store.path.name}*") if file.is_file())


def test_each_harvest_replaces_the_queue_whole_with_one_fetch(store, slurm):
    outcome = harvest(store, slurm.show(running(1), waiting(2, tasks="1-2"), waiting(3, priority=0)))
    assert (outcome.error, outcome.warnings, outcome.added, slurm.queue_reads) == (None, [], 0, 1)
    assert live(store) == [("1", "running"), ("2_1", "waiting"), ("2_2", "waiting"), ("3", "held")]
    columns = store.rows("SELECT column_name, data_type FROM duckdb_columns() WHERE table_name = 'live_jobs'")
    assert [tuple(each.values()) for each in columns] == [
        (name, str(duckdb.sqltype(column.type))) for name, column in LIVE_COLUMNS.items()
    ]
    assert SECRET.encode() not in bytes_beside(store)

    harvest(store, slurm.show(running(3)))
    assert live(store) == plain_client(store, "SELECT job_id, state FROM live_jobs") == [("3", "running")]
    harvest(store, slurm.show())
    assert (live(store), store.rows("SELECT site, source FROM live_queues")) == (
        [],
        [{"site": "cluster", "source": "cluster"}],
    )
    harvest(store, slurm.show(running(3), ended=[ended(1)]) | {"watch_queue": False})
    assert store.rows("FROM live_queues") == []


def test_a_queue_in_which_nothing_happened_is_fresh_without_a_change_to_the_store(store, slurm):
    harvest(store, slurm.show(running(1), waiting(2)))
    before, seen_at = store.path.read_bytes(), store.value("SELECT seen_at FROM live_queues")
    time.sleep(1)
    harvest(store, slurm.show(running(1), waiting(2, priority=7)))
    assert store.path.read_bytes() == before
    assert store.value("SELECT seen_at FROM live_queues") > seen_at
    assert store.value("SELECT priority FROM live_jobs WHERE job_id = '2'") == 7
    assert store.value("SELECT count(*) FROM job_spans") == 1


@pytest.mark.parametrize("printed", [None, "", "<html>", "JobId=4 JobName=cut"])
def test_a_failed_read_keeps_the_last_queue_and_its_time(store, slurm, printed):
    harvest(store, slurm.show(running(1), waiting(2)))
    before = store.rows("FROM live_queues")
    source = slurm.show(ended=[ended(1)])
    (slurm.folder / "queue").unlink()
    if printed is not None:
        (slurm.folder / "queue").write_text(printed)
    outcome = harvest(store, source)
    assert (outcome.error, outcome.added) == (None, 1)
    assert "the queue was not read" in outcome.warnings[0]
    assert (live(store), store.rows("FROM live_queues")) == ([("2", "waiting")], before)


def test_one_unreadable_job_costs_only_itself(store, slurm):
    (warning,) = harvest(store, slurm.show(waiting(1), waiting(2, submit="soon"))).warnings
    assert 'scontrol, line 16: submitted_at: cannot read "soon"' in warning
    assert live(store) == [("1", "waiting")]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_no_job_is_doubled_whatever_the_order_and_the_sources(store, order):
    queue = (running(1), running(2), waiting(3), waiting(4))
    records = [ended(1), ended(3, "CANCELLED", "None", NOW_S - 1)]
    sources = [
        FakeSlurm(store.folder, "named", site="north").show(*queue),
        FakeSlurm(store.folder, "unnamed").show(*queue),
        FakeSlurm(store.folder, "books", watch_queue=False).show(ended=records),
    ]
    for place in order:
        harvest(store, sources[place])
    assert live(store) == [("2", "running"), ("4", "waiting")]
    assert store.value("SELECT list(job_id ORDER BY job_id) FROM job_spans") == ["1", "2", "3"]
    assert store.value("SELECT DISTINCT site FROM live_jobs") == "north"


def test_another_sites_job_or_an_earlier_run_with_the_same_id_hides_nothing(store):
    again = {"submit": STARTED_S + 1800}
    requeued = [ended(id, "REQUEUED") for id in (1, 2)]
    queue = (waiting(1, **again), running(2, start=STARTED_S + 1800, **again), running(3))
    harvest(store, FakeSlurm(store.folder, "a", site="north").show(*queue, ended=requeued))
    harvest(store, FakeSlurm(store.folder, "b", site="south").show(running(2), ended=[ended(3)]))
    assert live(store) == [("1", "waiting"), ("2", "running"), ("2", "running"), ("3", "running")]


def test_running_jobs_get_the_configured_workloads(store, slurm):
    harvest(store, slurm.show(running(1), waiting(2, name="mc")), workloads=[{"name": "protein", "job_name": "fold.*"}])
    assert store.value("SELECT list(workload ORDER BY job_id) FROM live_jobs") == ["protein", "mc"]


def test_a_running_job_whose_like_were_pilots_is_not_counted(store, slurm):
    payload = {
        "kind": "payload",
        "started_at": STARTED_S,
        "ended_at": STARTED_S + 900,
        "extra": '{"local_job_id": "1"}',
    }
    load_jobs(store, [payload], site="cluster")
    harvest(store, slurm.show(running(2, user="pilot"), running(3), ended=[ended(1, user="pilot")]))
    assert store.job("1")["kind"] == "pilot"
    assert store.value("SELECT list(counted ORDER BY job_id) FROM live_jobs") == [False, True]


@pytest.mark.parametrize("pseudonymize", [False, True])
def test_a_removed_user_leaves_the_queue_for_good_even_after_a_restore(store, slurm, pseudonymize):
    source = slurm.show(running(1, user="mgarcia", name="garcia_fold"), waiting(2))
    harvest(store, source)
    gridharvest.backup(store.folder / "backup", store.path)
    pseudonym = gridharvest.remove_user("mgarcia", store.path, pseudonymize=pseudonymize).pseudonym
    for step in (
        lambda: None,
        lambda: harvest(store, source),
        lambda: shutil.copy(store.folder / "backup", store.path),
    ):
        time.sleep(1)
        step()
        assert {job["user_name"] for job in store.rows("FROM live_jobs")} == {"ann", pseudonym} - {None}
        assert "garcia" not in str(store.rows("FROM live_records"))
        for file in store.folder.glob("*.parquet"):
            assert "garcia" not in str(duckdb.read_parquet(str(file)).fetchall())
    harvest(store, source)
    assert "garcia" not in str(plain_client(store, "FROM live_records"))


def test_a_removed_source_takes_its_queue_along(store, slurm):
    harvest(store, slurm.show(running(1)))
    gridharvest.remove_source("cluster", store.path)
    assert (store.rows("FROM live_queues"), list(store.folder.glob("*.parquet"))) == ([], [])


def test_a_damaged_file_or_that_of_a_deleted_store_is_ignored(store, slurm):
    harvest(store, slurm.show(running(1)))
    (file,) = store.folder.glob("*.parquet")
    assert file.stat().st_mode == store.path.stat().st_mode
    whole = file.read_bytes()
    file.write_bytes(whole[:100])
    assert live(store) == [("1", "running")]
    file.write_bytes(whole)
    store.path.unlink()
    load_jobs(store, {"wall_s": [5]})
    assert live(store) == []


def test_import_refuses_a_saved_queue_and_says_what_reads_it(store):
    with pytest.raises(gridharvest.InputError, match=r"`sacct .*saved queue, which `forecast --queue` reads"):
        store.load_text(running(1, submit=SUBMITTED_S))


@pytest.mark.parametrize("is_large", [False, True])
def test_the_daemon_keeps_the_queue_fresh_between_harvests_and_spares_a_large_store(store, slurm, is_large):
    configure_daemon(store, slurm.show(running(1), waiting(2)) | {"every": "1h", "queue_every": "1s"})
    small = "from gridharvest.harvester.harvesting import publisher; publisher.SPARE_FROM_BYTES = 0"
    with running_daemon(store, before=small * is_large) as daemon:
        daemon.expect("nothing new")
        before = store.path.read_bytes()
        slurm.show(running(2), waiting(3), ended=[ended(1)])
        wait_for(lambda: live(store) == [("2", "running"), ("3", "waiting")])
        # The job that has ended stays in the books until the next harvest brings its record.
        assert store.value("SELECT list(job_id ORDER BY job_id) FROM job_spans") == ["1", "2"]
        (slurm.folder / "queue").unlink()
        daemon.expect("queue is incomplete or out of date", "the queue was not read")
        assert live(store) == [("2", "running"), ("3", "waiting")]
        slurm.show(waiting(4))
        daemon.expect("queue recovered")
    assert live(store) == [("4", "waiting")]
    assert (store.path.read_bytes() == before) == is_large
    assert plain_client(store, "SELECT max(job_id) FROM live_jobs") == [("2" if is_large else "4",)]
