"""Against a mock of DIRAC 9's JobMonitoring, written from the source of 9.0.28."""

import json
import logging
from collections import Counter
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs

import pytest

from gridharvest.adapters.backends.dirac.sources import DiracSource
from gridharvest.common.errors import HarvesterError, InputError
from gridharvest.harvester.configuration.model import load_configuration
from tests.adapters.dirac.jobs import LOG, at, job, rescheduled
from tests.support.http_server import serving
from tests.support.sources import check, configure, harvest
from tests.support.store import assert_has

pytestmark = pytest.mark.long


class Dirac9:
    def __init__(self):
        self.jobs, self.parameters, self.log, self.calls, self.failing = [], {}, LOG, Counter(), None

    def answer(self, request):
        if request.headers["Authorization"] != "Bearer t0ken":
            return 401, b"<html>"
        form = parse_qs(request.body.decode())
        method, arguments = form["method"][0], json.loads(form["args"][0])
        self.calls[method] += 1
        if not hasattr(self, method):
            return 501, b"<html>"
        reply = {"OK": True, "Value": getattr(self, method)(*arguments)}
        if method == self.failing:
            reply = {"OK": False, "Errno": 1131, "Message": "MySQL Error"}
        return 200, json.dumps(reply, default=lambda time: {"__dCls": "dt", "obj": f"{time:%F %T}"}).encode()

    def getJobs(self, conditions, since=""):
        recent = (job for job in self.jobs if f"{job['LastUpdateTime']:%F %T}" >= since)
        return [str(job["JobID"]) for job in recent if job["Status"] in conditions["Status"]]

    def getJobsSummary(self, ids):
        return {job["JobID"]: job for job in self.jobs if ids[0] <= job["JobID"] <= ids[-1]}

    def getJobParameters(self, ids, names):
        return {id: {name: self.parameters[name] for name in names if name in self.parameters} for id in ids}

    def getJobLoggingInfo(self, id):
        return [(*record[:3], f"{record[3]:%F %T}", record[4]) for record in self.log]

    def getJobJDL(self, id, original):
        return "[\n    MaxNumberOfProcessors = 64;\n    NumberOfProcessors = 16;\n]"


@pytest.fixture
def dirac(monkeypatch):
    monkeypatch.setenv("TOKEN", "t0ken")
    mock = Dirac9()
    with serving(mock.answer) as url:
        mock.source = {"name": "grid", "type": "dirac", "url": url, "token": {"env": "TOKEN"}}
        yield mock


def test_thousands_of_multi_core_jobs_take_a_few_requests(store, dirac):
    dirac.jobs = [job(number) for number in range(1, 4001)]
    # OpenSearch gives numbers where MySQL gave text.
    dirac.parameters = {"WallClockTime(s)": 16 * 800.5, "TotalCPUTime(s)": 9000, "Pilot_Reference": "Unknown"}
    assert harvest(store, dirac.source).added == 4000
    assert dirac.calls == {"getJobs": 2, "getJobsSummary": 2, "getJobParameters": 2, "getJobJDL": 1}
    assert_has(store.job("4000"), cores=16, wall_s=800.5, cpu_s=9000, workload="0042")
    assert json.loads(store.job("1")["extra"]) == {"job_type": "User", "vo": "demo", "cores_inferred": True}


def test_without_the_jdl_the_count_is_rounded_up(store, dirac):
    dirac.jobs, dirac.parameters, dirac.failing = [job(1)], {"WallClockTime(s)": 8 * 900}, "getJobJDL"
    harvest(store, dirac.source)
    assert_has(store.job(), cores=8, wall_s=900)


def test_attempts_come_from_the_logging_records_though_the_attic_is_gone(store, dirac):
    dirac.jobs, dirac.parameters = [rescheduled(1), rescheduled(2)], {"WallClockTime(s)": 480}
    assert harvest(store, dirac.source).added == 4
    first, second = store.rows("FROM jobs WHERE job_id = '1' ORDER BY started_at")
    assert_has(first, attempt=1, site="LCG.B.example", state="requeued", started_at=at(100), wall_s=1000, cpu_s=None)
    assert_has(second, attempt=2, site="LCG.A.example", submitted_at=at(2000), started_at=at(3000), wall_s=480)
    assert dirac.calls["getAtticJobParameters"] == 1


def test_an_attempt_is_not_stored_under_a_guessed_site(store, dirac):
    dirac.jobs, dirac.log = [rescheduled(1)], [(*record[:4], "Unknown") for record in LOG]
    harvest(store, dirac.source)
    assert_has(store.job(), started_at=at(3000), ended_at=at(3500))


def test_the_attic_names_the_site_through_its_ce(store, dirac):
    dirac.jobs, dirac.log = [rescheduled(1)], [(*record[:4], "Unknown") for record in LOG]
    dirac.parameters = {"GridCE": "ce.a.example"}
    dirac.getAtticJobParameters = lambda id: {"0": {"GridCE": "ce.a.example", "TotalCPUTime(s)": "700"}}
    harvest(store, dirac.source)
    assert_has(store.jobs()[0], site="LCG.A.example", state="requeued", cpu_s=700)


@pytest.mark.parametrize(("cpu_s", "stored"), [(700, [700, None]), (55, [700, 55])])
def test_the_attic_tells_whether_a_killed_attempt_sent_figures_of_its_own(store, dirac, cpu_s, stored):
    killed = ("Killed", "Marked for termination", "Unknown", at(3500), "JobManager")
    dirac.jobs, dirac.log = [rescheduled(1, Status="Killed")], [*LOG[:-1], killed]
    dirac.parameters = {"TotalCPUTime(s)": cpu_s}
    dirac.getAtticJobParameters = lambda id: {"0": {"TotalCPUTime(s)": "700"}}
    harvest(store, dirac.source)
    assert [job["cpu_s"] for job in store.jobs()] == stored


@pytest.mark.parametrize(("started", "warns"), [(at(100), True), (None, False)])
def test_a_vo_whose_parameters_are_withheld_is_named(store, dirac, caplog, monkeypatch, started, warns):
    # A daemon that ran earlier in this process has turned this off.
    monkeypatch.setattr(logging.getLogger("gridharvest"), "propagate", True)
    now = datetime.now(UTC)
    dirac.jobs = [job(1, LastUpdateTime=now), job(2), job(3, VO="other", StartExecTime=started, LastUpdateTime=now)]
    dirac.getJobParameters = lambda ids, names: {id: {"HostName": "wn1"} if id == 1 else {} for id in ids}
    assert harvest(store, dirac.source).added == 3
    for said in (caplog.text, check(store, dirac.source).message):
        assert [words in said for words in ("VO 'other',", "`group: hosts`", "`where: {VO: ...}`")] == [warns] * 3


def test_a_job_rescheduled_before_it_ran_costs_no_request(store, dirac):
    dirac.jobs = [job(1, RescheduleTime=at(50))]
    harvest(store, dirac.source)
    assert_has(store.job(), submitted_at=at(0), started_at=at(100))
    assert "getJobLoggingInfo" not in dirac.calls


@pytest.mark.parametrize("method", ["getJobs", "getJobsSummary", "getJobParameters", "getJobLoggingInfo"])
def test_an_error_with_status_200_leaves_the_cursor_alone(store, dirac, method):
    dirac.jobs, dirac.failing = [rescheduled(1)], method
    assert "MySQL Error" in harvest(store, dirac.source).error
    dirac.failing = None
    assert harvest(store, dirac.source).added == 2


def test_purging_does_not_spoil_a_record_and_a_job_deleted_at_once_is_kept(store, dirac):
    now = datetime.now(UTC)
    dirac.jobs = [job(1)]
    harvest(store, dirac.source)
    gone = {"Status": "Deleted", "MinorStatus": "Checking accounting", "LastUpdateTime": now}
    dirac.jobs = [job(1, **gone), job(2, **gone, EndExecTime=now)]
    harvest(store, dirac.source)
    assert [(job["state"], job["native_state"]) for job in store.jobs()] == [
        ("completed", "Done"),
        ("unknown", "Deleted"),
    ]


@pytest.mark.parametrize(("days", "gap"), [(6, False), (8, True)])
def test_a_cursor_older_than_the_purge_is_a_gap(dirac, days, gap):
    now = datetime.now(UTC)
    source = DiracSource(**dirac.source)
    (step,) = source.fetch({}, now - timedelta(days=days))
    (step,) = source.fetch(step.cursor, now)
    assert (step.gap is not None) == gap


def test_a_wrong_token_is_named_and_not_shown(store, dirac, monkeypatch):
    assert check(store, dirac.source).ok
    monkeypatch.setenv("TOKEN", "wr0ng")
    message = check(store, dirac.source).message
    assert "expired" in message
    assert "wr0ng" not in message


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("http://dirac.example.org/x", "https:// or dips://"),
        ("dips://dirac.example.org/x", "takes no token"),
        ("https://me:pw@dirac.example.org/x", "does not belong"),
    ],
)
def test_a_token_is_not_sent_where_it_would_leak(store, url, message):
    with pytest.raises((HarvesterError, InputError), match=message):
        load_configuration(configure(store, {"name": "grid", "type": "dirac", "url": url, "token": {"env": "TOKEN"}}))
