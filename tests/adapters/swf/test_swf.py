import gzip

import pytest

from tests.adapters.swf.samples import HEADER, JOBS
from tests.support.shared import shared
from tests.support.store import assert_has, utc


def test_a_job_and_its_site_come_from_line_and_header(store):
    store.load_text(HEADER + JOBS, site="north")
    assert_has(
        store.job("1"),
        site="north",
        state="completed",
        queue="long",
        workload="5",
        submitted_at=utc("2025-01-01 00:00:00"),
        started_at=utc("2025-01-01 00:00:20"),
        ended_at=utc("2025-01-01 00:05:20"),
        wait_s=20,
        time_limit_s=900,
        max_rss_bytes=8 * 2**20,
        requested_memory_bytes=16 * 2**20,
    )
    (site,) = store.rows("FROM sites")
    assert_has(
        site,
        site="north",
        timezone="America/Chicago",
        cores=32,
        staff_groups=["7"],
        interactive_queues=["shell"],
    )


def test_the_header_names_the_site_when_the_user_does_not(store):
    store.load_text(HEADER + JOBS)
    assert store.job("1")["site"] == store.value("SELECT site FROM sites") == "North Lab"


def test_fault_38_missing_fractional_and_per_processor_values(store):
    store.load_text("1 0 0 60.5 4 50 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1\n")
    assert_has(store.job(), wall_s=60.5, cpu_s=200, max_rss_bytes=None, user_name=None, state="unknown")


def test_without_waits_a_job_starts_at_submission(store):
    summary = store.load_text("1 100 -1 60 4 -1 -1 -1 -1 -1 1 1 1 -1 -1 -1 -1 -1\n")
    assert_has(store.job(), wait_s=None, started_at=utc("1970-01-01 00:01:40"))
    assert "assumed" in summary.notes[0]


def test_a_job_cancelled_in_the_queue_has_no_start(store):
    store.load_text("1 100 50 -1 -1 -1 -1 8 600 -1 5 1 1 -1 -1 -1 -1 -1\n")
    assert_has(store.job(), state="cancelled", started_at=None, wall_s=None, ended_at=utc("1970-01-01 00:02:30"))


def test_the_nasa_log_has_its_published_counts(store):
    store.load(shared("data/swf/nasa-ipsc-1993.swf.gz"))
    assert store.rows("SELECT count(*) AS jobs, count(*) FILTER (cores = 1) AS sequential FROM jobs") == [
        {"jobs": 42_264, "sequential": 28_960}
    ]
    assert_has(store.rows("FROM sites")[0], timezone="US/Pacific", cores=128, staff_groups=["2"])


@pytest.mark.parametrize(
    "log", ["cea-curie", "kth-sp2", "llnl-atlas", "llnl-thunder", "metacentrum-2009", "osc", "sdsc-blue"]
)
def test_every_line_of_a_real_log_becomes_a_job(store, log):
    path = shared(f"data/swf/{log}.swf.gz")
    with gzip.open(path, "rt", encoding="latin-1") as lines:
        records = [line.split() for line in lines if line.strip() and not line.startswith(";")]
    summary = store.load(path)
    assert (summary.added, summary.rejected) == (len(records), 0)
    core_seconds = sum(max(0, float(fields[3])) * max(0, int(fields[4])) for fields in records)
    assert store.value("SELECT sum(wall_s * cores) FROM jobs") == pytest.approx(core_seconds)


def test_preceding_jobs_and_partitions(store):
    header = "; MaxNodes: 8\n; MaxProcs: 8\n; Partition: 2 east\n"
    store.load_text(
        header + "1 0 0 60 4 -1 -1 4 -1 -1 1 1 1 -1 -1 2 -1 -1\n2 70 0 9 2 -1 -1 2 -1 -1 1 1 1 -1 3 2 1 10\n"
    )
    assert_has(store.job("1"), queue="east", cluster=None, depends_on=None, nodes=4)
    assert_has(store.job("2"), queue="3", cluster="east", depends_on=["1"])


def test_an_unreadable_optional_field_costs_only_itself(store):
    assert store.load_text(HEADER + JOBS.replace("2048", "2GB")).rejected == 0
    assert_has(store.job("1"), wall_s=300, max_rss_bytes=None, nodes=None)
    assert "field 7: cannot read" in store.job("1")["extra"]


def test_the_further_fields_of_aleas_logs(store):
    filled = "1 5 0 60 3 1 1024 3 600 4096 1 9 1 1 -1 1 1 1 {12,12,11} short 1:ppn=2:fast+1:ppn=1\n"
    store.load_text(filled + "2 5 0 60 1 50 8 1 600 4096 0 9 3 1 -1 -1 -1 -1 {11} long 1:ppn=1\n")
    assert_has(
        store.job("1"), queue="short", hosts=["12", "11"], nodes=2, constraints="fast", requested_memory_bytes=4096
    )
    assert_has(store.job("1"), cpu_s=None, max_rss_bytes=None, depends_on=None, cluster=None, state="unknown")
    assert_has(store.job("2"), cpu_s=50, group_name="3", state="failed", constraints=None)
