import json

import pytest

from gridharvest.common.errors import InputError
from tests.adapters.dirac.samples import CSV, JOBS
from tests.support.shared import shared
from tests.support.store import assert_has, utc


def test_job_parameters(store):
    store.load_text(CSV)
    job = store.job("1")
    assert_has(job, kind="payload", cpu_model="Intel Xeon Gold 6130", db12=20.5, cpu_s=900.5, wall_s=1000.25)
    assert_has(job, max_rss_bytes=None, started_at=None, cores=1)
    assert json.loads(job["extra"]) == {"cores_assumed": True, "memory_growth_bytes": 48 * 1024}


def test_times_are_utc_whatever_the_zone(store):
    store.load_text(json.dumps(JOBS), timezone="Asia/Tokyo")
    assert_has(store.job("2"), state="completed", submitted_at=utc("2026-01-01 10:00"))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "shaped",
    [lambda id, job: {"JobID": id} | job, lambda id, job: [{"JobID": id} | job], lambda id, job: {id: job}],
    ids=["jobs", "lists", "by id"],
)
def test_appended_and_trimmed_json(store, shaped, indent):
    summary = store.load_text("".join(f"{json.dumps(shaped(*item), indent=indent)}\n" for item in JOBS.items()))
    assert (summary.rejected, [job["cpu_s"] for job in store.jobs()]) == (0, [5.5, 7])


@pytest.mark.parametrize(
    "text",
    [
        "JobID,WallClockTime(s),TotalCPUTime(s),CPUNormalizationFactor\n1,700,much,fast\n",
        json.dumps({"1": {"WallClockTime(s)": 700, "TotalCPUTime(s)": "much", "CPUNormalizationFactor": "fast"}}),
    ],
    ids=["csv", "json"],
)
def test_an_unreadable_optional_value_costs_only_itself(store, text):
    assert store.load_text(text).rejected == 0
    assert_has(store.job(), wall_s=700, cpu_s=None, db12=None)
    assert 'TotalCPUTime(s): cannot read "much"' in json.loads(store.job()["extra"])["unreadable"]


def test_fault_34_elapsed_figures_are_core_seconds(store):
    store.load_text(
        "JobID,ExecTime,NumberOfProcessors,StartExecTime,EndExecTime\n"
        "1,28800,,,\n2,28800,8,,\n3,28800,,2026-01-01 10:00:00,2026-01-01 11:00:20\n"
    )
    assert [(job["wall_s"], job["cores"]) for job in store.jobs()] == [(None, None), (3600, 8), (3600, 8)]


def test_fault_35_untrustworthy_times_are_flagged(store):
    store.load_text(
        "JobID,ExecTime,CPUTime,MinorStatus\n1,3600,4e9,\n2,3600,3600,Job stalled: pilot not running\n3,3600,3600,\n"
    )
    assert [job["suspect"] is not None for job in store.jobs()] == [True, True, False]


@pytest.mark.parametrize("order", [("csv", "json.gz"), ("json.gz", "csv")])
def test_both_real_files_hold_the_same_jobs(store, order):
    first, second = (store.load(shared(f"data/dirac/lhcb-db12-2021-09.{ending}")) for ending in order)
    assert (first.added, first.rejected, second.unchanged, second.rejected) == (273, 0, 273, 0)
    assert store.value("SELECT count(DISTINCT cpu_model) FROM jobs") == 65


def test_a_rescheduled_jobs_stale_times_are_not_taken(store):
    store.load_text(
        "JobID,Status,WallClockTime(s),StartExecTime,EndExecTime,RescheduleTime,LastUpdateTime\n"
        "7,Done,3000,2026-01-01 10:00:00,2026-01-01 10:05:00,2026-01-01 11:00:00,2026-01-01 12:00:00\n"
    )
    assert_has(store.job(), started_at=None, ended_at=utc("2026-01-01 12:00"), wall_s=3000, cores=1)


def test_a_saved_error_is_not_an_empty_file(store):
    with pytest.raises(InputError, match="DIRAC reported an error: no access"):
        store.load_text('{"OK": false, "Message": "no access"}', format="dirac", name="reply.json")
