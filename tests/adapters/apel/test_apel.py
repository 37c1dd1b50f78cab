import json

import pytest

from gridharvest.common.errors import InputError
from tests.adapters.apel.samples import HEADER, MESSAGE, car, record, usage
from tests.support.shared import shared
from tests.support.sources import check, harvest
from tests.support.store import assert_has, utc


def load_cases(store, cases):
    store.load_text(HEADER + "".join(record(LocalJobId=number, **case) for number, case in enumerate(cases)))
    return store.jobs()


def cpu(seconds, kind=None):
    attribute = f' u:usageType="{kind}"' if kind else ""
    return f"<u:CpuDuration{attribute}>PT{seconds}S</u:CpuDuration>"


def test_each_field_of_a_message(store):
    store.load_text(HEADER + record(), site="elsewhere")
    job = store.job("41")
    assert_has(job, site="NORTH", state="unknown", user_name="/O=Test/CN=ada", group_name="wind", queue="long")
    assert_has(job, started_at=utc("2025-06-15 15:06:40"), submitted_at=job["started_at"], wait_s=None, wall_s=1000)
    assert_has(job, cpu_s=1800, cores=2, nodes=None, max_rss_bytes=2**21, hs23=10)
    assert json.loads(job["extra"])["local_job_id"] == "41"


def test_service_levels(store):
    levels = [("Si2k", 2500), ("HEPSPEC", 1.0), ("custom", 3), (None, "{hepspec: 11.5, HEPscore23: 15.5}")]
    levels += [(None, "{si2k: 1000}")]
    jobs = load_cases(store, [{"ServiceLevelType": kind, "ServiceLevel": level} for kind, level in levels])
    assert [job["hs23"] for job in jobs] == [10, None, None, 15.5, 4]


def test_scaled_durations_are_undone_and_the_factor_kept(store):
    lsf = {"InfrastructureDescription": "APEL-CREAM-LSF"}
    slow = {"WallDuration": 500, "CpuDuration": 900}
    fast, known_slow, suspended = load_cases(store, [{"WallDuration": 2000, "CpuDuration": 3600}, slow | lsf, slow])
    assert_has(fast, wall_s=1000, cpu_s=1800, hs23=20)
    assert_has(known_slow, wall_s=1000, cpu_s=1800, hs23=5)
    assert_has(suspended, wall_s=500, cpu_s=900, hs23=10)
    assert [json.loads(job["extra"]).get("time_scale") for job in store.jobs()] == [2, 0.5, None]


def test_iso_durations(store):
    store.load_text(car(*(usage(number, wall) for number, wall in enumerate(["PT90.5S", "PT90,5S", "P1DT2M"]))))
    assert [job["wall_s"] for job in store.jobs()] == [90.5, 90.5, 86520]
    assert_has(store.job("0"), started_at=utc("2025-06-15 10:00"), group_name="wind", user_name="p1")


def test_cpu_durations_are_not_added_to_their_total(store):
    forms = [cpu(7, "user") + cpu(9, "all") + cpu(2, "system"), cpu(9), cpu(7, "user") + cpu(2, "system"), ""]
    store.load_text(car(*(usage(number, more=form) for number, form in enumerate(forms))))
    assert [job["cpu_s"] for job in store.jobs()] == [9, 9, 9, None]


def test_hosts_and_memory_of_a_car(store):
    more = """<u:Host>b</u:Host><u:Host u:primary="true">a</u:Host>
        <u:Memory u:type="Physical" u:storageUnit="MB">3</u:Memory><u:Memory u:type="Shared">9</u:Memory>"""
    store.load_text(car(usage(1, more=more)))
    assert_has(store.job(), hosts=["a", "b"], max_rss_bytes=3 * 2**20)


@pytest.mark.parametrize(
    ("description", "processors", "peak"),
    [
        ("APEL-CREAM-SGE", 1, None),
        ("APEL-CREAM-SLURM", 2, None),
        ("APEL-CREAM-SLURM", 1, 2**21),
        ("JURA-ARC-SLURM", 2, None),
        ("JURA-ARC-SGE", 1, 2**21),
        ("APEL-CREAM-PBS", 2, 2**21),
    ],
)
def test_memory_counts_only_where_it_is_the_whole_jobs_peak(store, description, processors, peak):
    (job,) = load_cases(store, [{"InfrastructureDescription": description, "Processors": processors}])
    assert job["max_rss_bytes"] == peak
    assert json.loads(job["extra"]).get("reported_memory_bytes") == (None if peak else 2**21)


def test_slurms_allocated_time_is_no_cpu_time(store):
    slurm = {"InfrastructureDescription": "APEL-CREAM-SLURM"}
    jobs = load_cases(store, [slurm | {"CpuDuration": 2000}, slurm, {"CpuDuration": 2000}])
    assert [job["cpu_s"] for job in jobs] == [None, 1800, 2000]


def test_completed_needs_an_exit_status_to_be_believed(store):
    exits = ["", "<u:ExitStatus>0</u:ExitStatus>", "<u:ExitStatus>3</u:ExitStatus>"]
    records = [usage(number, more=more) for number, more in enumerate(exits)]
    store.load_text(car(*records, usage(3).replace("completed", "failed")))
    assert [job["state"] for job in store.jobs()] == ["unknown", "completed", "failed", "failed"]


def test_the_unloader_does_not_say_what_its_memory_figure_is(store):
    more = """<u:RecordIdentity u:recordId="batch 1 2025-06-16 12:00:00"/>
        <u:Memory u:type="Physical" u:storageUnit="KB">75497472000</u:Memory>"""
    store.load_text(car(usage(1, more=more)))
    assert_has(store.job(), max_rss_bytes=None, state="unknown", native_state="completed")


def test_the_cluster_is_the_batch_server_or_else_the_ce(store):
    cases = [{}, {"MachineName": "Batch.example.org"}, {"MachineName": "None", "SubmitHost": "https://ce2:443/arex"}]
    assert [job["cluster"] for job in load_cases(store, cases)] == ["ce.example.org", "batch.example.org", "ce2"]


def test_two_batch_servers_jobs_with_one_id_and_the_same_times_stay_apart(store):
    store.load_text(HEADER + record(MachineName="batch1") + record(MachineName="batch2"))
    assert sorted(job["cluster"] for job in store.jobs()) == ["batch1", "batch2"]


def test_eligibility_of_a_car(store):
    store.load_text(car(usage(1, more='<u:TimeInstant u:type="Etime">2025-06-15T09:59:00Z</u:TimeInstant>')))
    assert_has(store.job(), eligible_at=utc("2025-06-15 09:59"), queued_s=60)


@pytest.mark.parametrize(
    ("field", "column"),
    [("CpuDuration", "cpu_s"), ("MemoryReal", "max_rss_bytes"), ("ServiceLevel", "hs23"), ("NodeCount", "nodes")],
)
def test_an_unreadable_optional_field_costs_only_itself(store, field, column):
    (job,) = load_cases(store, [{field: "n/a"}])
    assert_has(job, wall_s=1000, cores=2, **{column: None})
    assert 'cannot read "n/a"' in json.loads(job["extra"])["unreadable"]


def test_a_time_of_zero_is_never(store):
    summary = store.load_text(HEADER + record(StartTime=0) + record(LocalJobId=42, EndTime=0))
    assert (summary.added, summary.rejected) == (1, 1)
    assert_has(store.job("41"), started_at=None, wall_s=None)


def test_arc_gives_the_submission_as_the_start(store):
    assert store.load(shared("servers/arc/captures/apel-car.xml")).added == 4
    jobs = {job["job_name"]: job for job in store.jobs()}
    assert_has(jobs["completed"], submitted_at=utc("2027-01-02 05:58:10"), started_at=utc("2027-01-02 05:58:21"))
    assert_has(jobs["completed"], wait_s=None, wall_s=6, cpu_s=2, hs23=None, site="TEST-SITE")
    assert_has(jobs["cancelled"], wall_s=None, cpu_s=None, max_rss_bytes=None)
    assert json.loads(jobs["failed"]["extra"])["local_job_id"] == "31577"


@pytest.mark.parametrize("path", ["data/apel/osg-summaries-2016-08.apel", "servers/arc/captures/apel-summary.txt"])
@pytest.mark.parametrize("format", [None, "apel"])
def test_summaries_are_called_what_they_are(store, path, format):
    with pytest.raises(InputError, match=r"APEL summaries.*not single jobs"):
        store.load(shared(path), format=format)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<SummaryRecords><SummaryRecord/></SummaryRecords>", "APEL summaries"),
        (car(usage(1))[:-9], "not readable as XML.*line"),
        ('<!DOCTYPE d [<!ENTITY a "b">]><UsageRecord>&a;</UsageRecord>', "not readable as XML"),
    ],
)
def test_xml_that_cannot_be_used(store, content, message):
    with pytest.raises(InputError, match=message):
        store.load_text(content)


@pytest.mark.long
def test_a_spool_is_followed(store):
    spool = store.folder / "outgoing" / "5f000000"
    spool.mkdir(parents=True)
    source = {"name": "apel", "type": "apel", "path": "outgoing"}
    (spool / "1").write_text(MESSAGE + record(LocalJobId=43)[:-40])
    (spool / "2").write_text(car(usage(1)))
    (spool / "3.tmp").write_text(car(usage(2)))
    assert check(store, source).ok
    assert harvest(store, source).added == 3

    with (spool / "1").open("a") as message:
        message.write(record(LocalJobId=43)[-40:] + record(EndTime=None))
    (spool / "2").unlink()
    (spool / "4").write_text("APEL-summary-job-message: v0.3\nSite: NORTH\n%%\n")
    outcome = harvest(store, source)
    assert (outcome.added, outcome.rejected) == (1, 2)
    first, second = store.rows("SELECT position, reason FROM rejects ORDER BY file")
    assert first == {"position": (MESSAGE + record()).count("\n") + 1, "reason": "no EndTime"}
    assert "APEL summaries" in second["reason"]
    assert check(store, source).ok
