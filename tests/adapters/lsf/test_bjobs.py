import json

import pytest

from gridharvest.adapters.contract import UNFINISHED
from gridharvest.common.errors import InputError
from tests.adapters.lsf.samples import JOBS, bjobs, job, line
from tests.support.store import Store, assert_has, utc

pytestmark = pytest.mark.long


def test_bjobs_and_the_log_give_one_and_the_same_job(store, tmp_path_factory):
    printed = Store(tmp_path_factory.mktemp("printed"))
    printed.load_text(bjobs(job()))
    store.load_text(line())
    assert printed.job() == store.job() | dict.fromkeys(["disk_read_bytes", "disk_write_bytes", "extra"])
    assert store.load_text(bjobs(job()), name="bjobs").added == 0


def test_spellings_of_durations_sizes_and_hosts(store):
    clocks = {"RUN_TIME": "30:00:01", "CPU_USED": "00:01:02.50", "RUNTIMELIMIT": "48:00:00", "MAX_MEM": "1.5 G"}
    task = {"JOBINDEX": None, "JOB_NAME": "fold[3]", "EXEC_HOST": "2*b:a:a", "START_TIME": "Nov  4 01:02:03 2023"}
    store.load_text(bjobs(job(**clocks), job(JOBID="8", **task, MAX_MEM="300")), timezone="Europe/Berlin")
    assert_has(store.job("7"), wall_s=108001, cpu_s=62.5, time_limit_s=172800, max_rss_bytes=3 * 2**29)
    assert_has(store.job("8[3]"), cores=4, hosts=["b", "a"], started_at=utc("2023-11-04 00:02:03"), max_rss_bytes=None)


def test_states_and_what_is_no_finished_job(store):
    never_ran = {"START_TIME": "", "EXEC_HOST": "", "RUN_TIME": "0 second(s)"}
    jobs = [
        job(JOBID="1", STAT="EXIT", EXIT_CODE="140", EXIT_REASON="TERM_RUNLIMIT: job killed after reaching its limit"),
        job(JOBID="2", STAT="EXIT", **never_ran),
        job(JOBID="3", STAT="RUN"),
        {"JOBID": "4", "ERROR": "Job <4> is not found"},
    ]
    assert store.load_text(bjobs(*jobs)).skipped == {UNFINISHED: 1, "jobs that bjobs did not find": 1}
    assert_has(store.job("1"), state="timeout", exit_code=140, failure_reason="TERM_RUNLIMIT")
    assert_has(store.job("2"), state="cancelled", started_at=None, wall_s=None, cpu_s=None)


def test_times_with_no_year_are_left_out_until_the_log_brings_them(store):
    times = {"SUBMIT_TIME": "Nov 14 22:13", "START_TIME": "Nov 14 22:13", "FINISH_TIME": "Nov 14 22:15 L"}
    summary = store.load_text(bjobs(job(**times)))
    assert any("LSB_DISPLAY_YEAR=Y" in note for note in summary.notes)
    assert_has(store.job(), submitted_at=None, ended_at=None, wall_s=100)
    store.load_text(line(), name="lsb.acct")
    assert store.job()["ended_at"] == utc("2023-11-14 22:15:20")


def test_a_command_line_is_not_stored_as_a_name(store):
    command = "KEY=hush ./fold"
    store.load_text(bjobs(job(JOB_NAME=command), job(JOBID="8", JOB_NAME=command, COMMAND=None)))
    assert [row["job_name"] for row in store.jobs()] == [None, None]


@pytest.mark.parametrize(
    "text",
    [bjobs(JOBS[0]) + bjobs(*JOBS), json.dumps(JOBS), "".join(json.dumps(fields, indent=2) + "\n" for fields in JOBS)],
    ids=["appended", "a list", "one after another"],
)
def test_json_that_was_appended_or_went_through_jq(store, text):
    store.load_text(text)
    assert [(row["job_id"], row["state"]) for row in store.jobs()] == [("7", "completed"), ("8", "failed")]


def test_tasks_that_cannot_be_told_apart_are_refused(store):
    with pytest.raises(InputError, match="add jobindex"):
        store.load_text(bjobs(*[job(JOBINDEX=None, JOB_NAME=None)] * 2))


@pytest.mark.parametrize(
    "output",
    [
        "\nAccounting information about jobs that are:\n  - submitted by all users.\n",
        "Summary of time in seconds spent in various states:\nJOBID   USER    JOB_NAME  PEND    PSUSP\n",
        "\nJob <7>, User <ada>, Project <wind>, Status <DONE>, Queue <long>\n",
        "JOBID   USER    STAT  QUEUE      FROM_HOST   EXEC_HOST   JOB_NAME   SUBMIT_TIME\n",
        '"JOB_NEW" "10.1" 1700000000 7\n',
        bjobs({"JOBID": "7", "STAT": "DONE"}),
    ],
)
def test_other_outputs_name_the_command_to_run(store, output):
    with pytest.raises(InputError, match="bjobs -a -u all -o all -json"):
        store.load_text(output)


def test_a_job_with_no_name_is_read_whatever_its_command(store):
    store.load_text(bjobs(job(JOB_NAME="-", COMMAND="None")))
    assert_has(store.job("7"), job_name=None, wall_s=100)
