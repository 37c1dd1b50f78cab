"""Running jobs in usage, statements and metrics. The queues are synthetic."""

from datetime import UTC, datetime, timedelta

import pytest

import gridharvest
from tests.support.fake_slurm import STARTED_S, FakeSlurm, ended, running, waiting
from tests.support.job_tables import load_jobs
from tests.support.sources import harvest
from tests.support.store import Store

pytestmark = pytest.mark.long

GPU_JOB = {"user": "mgarcia", "account": "garcia-lab", "partition": "gpu", "tres": "cpu=2,node=1,billing=9,gres/gpu=1"}


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """Each of three jobs began an hour ago. One ended after 30 minutes, and one was suspended after 10."""
    store = Store(tmp_path_factory.mktemp("busy"))
    stopped = running(3, state="SUSPENDED", run="00:10:00", suspend=STARTED_S + 600, **GPU_JOB)
    source = FakeSlurm(store.folder, site="north").show(running(2), stopped, waiting(4, tasks="1-3"), ended=[ended(1)])
    idle = FakeSlurm(store.folder, "idle").show()
    for each in (source, idle):
        harvest(store, each, rates=[{"per_core_hour": 2, "per_gpu_hour": 10}])
    load_jobs(store, [{"started_at": STARTED_S, "wall_s": 60, "cores": 1}], site="south")
    return store


def hours_seen(store):
    return (store.value("SELECT epoch(seen_at) FROM live_queues WHERE site = 'north'") - STARTED_S) / 3600


def test_running_jobs_are_counted_and_priced_up_to_when_they_were_seen(busy):
    hours = hours_seen(busy)
    with busy.connect() as connection:
        found = gridharvest.usage(connection, "north", by="user")
        cut = gridharvest.usage(connection, "north", user="ann", until=datetime.fromtimestamp(STARTED_S + 900, UTC))
        only_running = gridharvest.usage(connection, user="mgarcia")
    ann, garcia = ([row[name] for name in ("jobs", "core_hours", "gpu_hours", "cost")] for row in found.rows)
    assert ann == pytest.approx([2, 2 + 4 * hours, 0, 4 + 8 * hours])
    assert garcia == pytest.approx([1, 2 / 6, hours, 4 / 6 + 10 * hours])
    assert only_running.total["billing_hours"] == pytest.approx(9 * hours)
    assert (cut.total["jobs"], cut.total["core_hours"]) == (0, pytest.approx(2))
    assert not any("Running jobs" in note for note in cut.notes)
    in_views = {
        view: busy.value(f"SELECT sum(core_hours) FROM {view} WHERE site = 'north'")
        for view in ("usage_daily", "workload_daily", "hs23_monthly", "efficiency_monthly")
    }
    assert list(in_views.values()) == pytest.approx([found.total["core_hours"]] * 2 + [2, 2])


def test_running_jobs_are_said_to_be_missing_only_where_they_are(busy):
    with busy.connect() as connection:
        north, south, both = (" ".join(gridharvest.usage(connection, site).notes) for site in ("north", "south", None))
    assert "are missing" not in north
    assert "Running jobs are counted up to when they were last seen" in north
    assert "Running jobs are missing:" in south
    assert "last seen" not in south
    assert "Running jobs are missing at south:" in both


@pytest.mark.parametrize("filters", [{"user": "mgarcia"}, {"group": "garcia-lab"}, {"validate": False}], ids=str)
def test_a_page_hides_a_user_who_has_only_running_jobs(busy, tmp_path, filters):
    with busy.connect() as connection:
        gridharvest.report(connection, out=tmp_path / "page.html", pseudonymize=True, **filters)
    page = (tmp_path / "page.html").read_text()
    assert "last seen" in page
    assert "garcia" not in page


def figures(store, **options):
    with store.connect() as connection:
        found = gridharvest.metrics(connection, **options)
    assert "garcia" not in found.text()
    return {
        (sample.name.removeprefix("gridharvest_"), *sample.labels.values()): sample.value
        for family in found.families
        for sample in family.samples
    }


def test_the_metrics_have_each_queue_that_was_read_lately(busy):
    found = figures(busy)
    counts = {key[1:]: value for key, value in found.items() if key[0] == "site_live_jobs"}
    assert {key: value for key, value in counts.items() if value} == {
        ("north", "running"): 1,
        ("north", "suspended"): 1,
        ("north", "waiting"): 3,
    }
    assert (counts["idle", "waiting"], ("south", "waiting") in counts) == (0, False)
    assert found["queue_live_cores", "north", "main", "waiting"] == 12
    assert found["queue_live_gpus", "north", "gpu", "suspended"] == 1
    assert found["queue_longest_wait_seconds", "north", "main"] == pytest.approx(3600 * (1 + hours_seen(busy)))
    assert found["account_gpu_seconds", "north", "(personal)", "1d"] == pytest.approx(3600 * hours_seen(busy))

    later = figures(busy, at=datetime.now(UTC) + timedelta(hours=2))
    assert {key[0] for key in later if "live" in key[0] or "queue_time" in key[0]} == {"site_queue_timestamp_seconds"}


def test_a_store_with_only_a_queue_has_usage_and_metrics(store):
    harvest(store, FakeSlurm(store.folder).show(running(1)))
    done = store.cli("usage", "--format", "csv")
    assert (done.returncode, done.stdout.splitlines()[1].split(",")[:2]) == (0, ["physics", "1"])
    assert figures(store)["site_live_jobs", "cluster", "running"] == 1


def test_a_site_with_only_an_empty_queue_has_zeros(store):
    harvest(store, FakeSlurm(store.folder).show())
    assert figures(store)["site_live_jobs", "cluster", "running"] == 0
