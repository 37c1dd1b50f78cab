"""A rescheduled job as version 9 gives it, with what is left of its first attempt's parameters."""

import json

import pytest

from tests.adapters.dirac.jobs import LOG, at, job, rescheduled
from tests.support.store import assert_has

pytestmark = pytest.mark.long

PARAMETERS = {"TotalCPUTime(s)": 900, "WallClockTime(s)": 950, "HostName": "wn1", "CEQueue": "grid"}
FIRST_CYCLE, RECEIVED = LOG[:6], LOG[6]
STARTED = ("Running", "Job Initialization", "Unknown", at(3000), "JobWrapper")


def load(store, *jobs, **options):
    return store.load_text(json.dumps(jobs, default=lambda time: f"{time:%F %T}"), **options)


def ended(status, minor_status, *events, first_cycle=FIRST_CYCLE, **attributes):
    log = [*first_cycle, RECEIVED, *events, (status, minor_status, "Unknown", at(3500), "JobWrapper")]
    return rescheduled(1, Status=status, MinorStatus=minor_status, **({"LoggingInfo": log} | PARAMETERS | attributes))


def by_attempt(store, column):
    return [row[column] for row in store.rows("FROM jobs ORDER BY attempt")]


def test_a_stalled_attempt_has_its_own_host_and_no_figures(store):
    load(store, ended("Failed", "Job stalled: pilot not running", STARTED, HeartBeatTime=at(3200)))
    first, last = store.rows("FROM jobs ORDER BY attempt")
    assert_has(first, wall_s=950, cpu_s=900, cores=1, host=None, suspect=None)
    assert_has(last, wall_s=200, cpu_s=None, cores=None, host="wn1", suspect="stalled: it sent no final times")


def test_an_attempt_that_never_ran_has_no_parameters(store):
    load(store, ended("Killed", "Marked for termination", Site="ANY"))
    first, last = store.rows("FROM jobs ORDER BY attempt")
    assert_has(first, wall_s=950, cpu_s=900, host="wn1", queue="grid")
    assert_has(last, wall_s=None, cpu_s=None, cores=None, host=None, queue=None)


@pytest.mark.parametrize(
    ("status", "minor_status", "cpu_s", "hosts"),
    [
        ("Failed", "Application Finished With Errors", [None, 900], [None, "wn1"]),
        ("Failed", "Watchdog identified this job as stalled", [None, 900], [None, "wn1"]),
        ("Failed", "Input Data Resolution", [900, None], ["wn1", None]),
        ("Killed", "Marked for termination", [None, None], [None, "wn1"]),
    ],
)
def test_parameters_go_to_the_last_attempt_that_surely_sent_them(store, status, minor_status, cpu_s, hosts):
    load(store, ended(status, minor_status, STARTED))
    assert (by_attempt(store, "cpu_s"), by_attempt(store, "host")) == (cpu_s, hosts)


def test_figures_that_no_earlier_attempt_can_have_sent_are_the_last_ones(store):
    no_input = [*FIRST_CYCLE[:4], ("Rescheduled", "Input Data Resolution", "Unknown", at(1100), "JobWrapper")]
    load(store, ended("Killed", "Marked for termination", STARTED, first_cycle=no_input))
    assert by_attempt(store, "cpu_s") == [None, 900]


@pytest.mark.parametrize(
    ("minor_status", "heard", "cpu_s", "host"),
    [
        ("Application Finished With Errors", 1000, 900, "wn1"),
        ("Job stalled: pilot not running", 3200, None, "wn1"),
        ("Maximum of reschedulings reached", 1000, None, None),
    ],
)
def test_without_logging_records_doubtful_parameters_are_left_out(store, minor_status, heard, cpu_s, host):
    load(store, ended("Failed", minor_status, LoggingInfo=None, HeartBeatTime=at(heard)))
    assert_has(store.job(), cpu_s=cpu_s, host=host)


@pytest.mark.parametrize(
    ("source", "sites"),
    [
        ("PushJobAgent@LCG.B.example", ["LCG.B.example"]),
        ("JobWrapper@LCG.B.example", ["LCG.B.example"]),
        ("PushJobAgent@LCG.Rather-Long-Name.example"[:32], ["LCG.Rather-Long-Name.example"]),
        ("PushJobAgent@LCG.Another-Long-Name.example"[:32], []),
    ],
)
def test_any_agent_or_wrapper_names_an_earlier_attempts_site(store, source, sites):
    log = [(*record[:4], source) for record in LOG]
    load(store, rescheduled(1, LoggingInfo=log, Site="LCG.Rather-Long-Name.example"))
    assert by_attempt(store, "site")[:-1] == sites


def test_a_job_is_eligible_once_it_is_waiting(store):
    waiting = ("Waiting", "Pilot Agent Submission", "Unknown", at(40), "JobScheduling")
    load(store, job(1, LoggingInfo=[*LOG[:2], waiting, *LOG[2:6]]))
    assert_has(store.job(), eligible_at=at(40), queued_s=60, wait_s=100)


def test_two_installations_jobs_with_one_id_at_one_site_stay_apart(store):
    load(store, job(1), name="one.json")
    load(store, job(1, SubmissionTime=at(7), StartExecTime=at(130), EndExecTime=at(900)), name="other.json")
    assert sorted(by_attempt(store, "wall_s")) == [770, 1000]
