import json

import pytest

from gridharvest.adapters.parsing import json_documents
from gridharvest.common.errors import InputError
from tests.adapters.sge.samples import T0, clock, qacct
from tests.support.shared import shared
from tests.support.store import Store, assert_has, utc

PARALLEL = {"granted_pe": "mpi", "slots": 4}


def assert_same_jobs(printed, logged):
    """qacct rounds CPU time and memory."""
    for job, expected in zip(printed.jobs(), logged.jobs(), strict=True):
        cpu_s, rss = expected["cpu_s"], expected["max_rss_bytes"]
        rounded = {
            "cpu_s": cpu_s and pytest.approx(cpu_s, abs=0.004),
            "max_rss_bytes": rss and pytest.approx(rss, 1e-3),
        }
        extra, expected_extra = (json.loads(row.pop("extra") or "{}") for row in (job, expected))
        assert job == expected | rounded
        assert extra.pop("parallel_environment", None) == expected_extra.pop("parallel_environment", None)
        assert extra == pytest.approx(expected_extra, 1e-3)


def test_a_capture_gives_the_jobs_of_its_accounting_file(store, tmp_path_factory):
    logged = Store(tmp_path_factory.mktemp("logged"))
    logged.load(shared("servers/gridengine/captures/accounting"))
    assert store.load(shared("servers/gridengine/captures/qacct-j.txt")).added == 10
    assert_same_jobs(store, logged)


def test_each_makes_times_and_units(store):
    univa = {"start_time": "11/14/2023 22:13:20.250", "ru_maxrss": 2048, "maxrss": "1.500G", "cpu": "12.480"}
    open_cluster = {"start_time": "2023-11-14 22:13:20.250000", "ru_maxrss": 2048, "maxrss": 3 * 2**29}
    store.load_text(qacct(jobnumber=1, **univa) + qacct(jobnumber=2, **open_cluster), timezone="Europe/Berlin")
    for job_id in "12":
        assert_has(store.job(job_id), started_at=utc("2023-11-14 21:13:20.25"), max_rss_bytes=3 * 2**29, cpu_s=12.48)


def test_a_time_with_a_zone_name_is_not_read_as_local(store):
    summary = store.load_text(qacct() + qacct(jobnumber=8, start_time="2023-11-14 22:13:20 JST"))
    assert (summary.added, summary.rejected) == (1, 1)


def test_never_and_a_unit_in_doubt_are_unknown(store):
    never = {"start_time": "-/-", "end_time": "Thu Jan  1 01:00:00 1970", "failed": "26  : opening input/output file"}
    sizes = [{"ru_maxrss": "2.000MB", "maxvmem": "2.500GB"}, {"ru_maxrss": "200.000MB", "maxvmem": "1.500GB"}]
    store.load_text(qacct(jobnumber=1, **never) + qacct(jobnumber=2, **sizes[0]) + qacct(jobnumber=3, **sizes[1]))
    assert_has(store.job("1"), state="failed", started_at=None, ended_at=None, wall_s=None)
    assert [store.job(job_id)["max_rss_bytes"] for job_id in "23"] == [2**31, None]


def test_a_killed_job_that_ran_through_a_change_of_the_clocks(store):
    times = {"qsub_time": "Sun Mar 30 01:00:00 2025", "start_time": "Sun Mar 30 01:30:00 2025"}
    store.load_text(qacct(**times, end_time="Sun Mar 30 03:30:00 2025", ru_wallclock="0s"), timezone="Europe/Berlin")
    assert store.job()["wall_s"] == 3600


def test_tasks_with_no_id_join_their_run_and_not_a_rerun(store, monkeypatch):
    monkeypatch.setattr(json_documents, "_TABLE_RECORDS", 2)

    def run(submitted, start, end, **changes):
        times = {"qsub_time": clock(T0 + submitted), "start_time": clock(T0 + start), "end_time": clock(T0 + end)}
        return qacct(**times, **PARALLEL, **changes)

    tasks = run(0, 0, 50, hostname="b") + run(60, 61, 90, hostname="c")
    store.load_text(tasks + run(0, 0, 100, failed=25) + run(101, 101, 201) + run(0, 0, 100, owner="bo", hostname="d"))
    assert store.rows("SELECT hosts, cpu_s FROM jobs ORDER BY user_name, started_at") == [
        {"hosts": ["a", "b", "c"], "cpu_s": 37.44},
        {"hosts": ["a"], "cpu_s": 12.48},
        {"hosts": ["d"], "cpu_s": 12.48},
    ]


def test_output_that_grep_has_thinned_and_one_that_is_cut_short(store):
    kept = ("jobnumber", "start_time", "end_time", "slots")
    lines = (qacct() + qacct(jobnumber=8) + qacct(jobnumber=9)).splitlines(keepends=True)
    summary = store.load_text("".join([line for line in lines if line.startswith(kept)][:-2]))
    assert [(job["job_id"], job["wall_s"], job["state"]) for job in store.jobs()] == [
        ("7", 100, "unknown"),
        ("8", 100, "unknown"),
    ]
    assert "line 9: no end_time" in summary.problems[0]


@pytest.mark.parametrize(
    "output",
    [
        "Total System Usage\n    WALLCLOCK         UTIME         STIME           CPU\n=====\n  7  2.1  0.0  2.1\n",
        "OWNER     WALLCLOCK         UTIME         STIME           CPU\n=====\nada  7  2.1  0.0  2.1\n",
        "job-ID  prior   name       user         state submit/start at     queue\n-----\n",
        "=" * 62 + "\njob_number:                 7\nexec_file:                  job_scripts/7\n",
    ],
)
def test_other_outputs_name_the_command_to_run(store, output):
    with pytest.raises(InputError, match="qacct -j"):
        store.load_text(output)
