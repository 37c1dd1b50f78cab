"""Against DIRAC 8's own JobMonitoring service, over both of its protocols."""

import json
import subprocess
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

from gridharvest.adapters.backends.dirac import dencode
from tests.adapters.dirac.server import PKI, PYTHON, ask, seed, source
from tests.support.running_server import addresses
from tests.support.sources import check, harvest
from tests.support.store import assert_has, utc

pytestmark = pytest.mark.server
each_protocol = pytest.mark.parametrize("protocol", ["https", "dips"])
STATES = {"Done": "completed", "Failed": "failed", "Killed": "cancelled"}


@pytest.fixture(scope="module")
def seeded():
    group = f"test-{uuid4().hex[:12]}"
    return group, seed("add", group, 20)


def runs_of(store, job_id):
    return store.rows(f"FROM jobs WHERE job_id = '{job_id}' ORDER BY started_at")


def assert_ran_as(row, truth):
    assert_has(row, site=truth["site"], started_at=utc(truth["start"]), ended_at=utc(truth["end"]))
    assert_has(row, wall_s=truth["wall"], host=truth["HostName"], cpu_model_raw=truth["ModelName"])
    assert_has(row, db12=truth["CPUNormalizationFactor"], cpu_s=truth.get("TotalCPUTime(s)"), queue="grid")
    assert row["cores"] == (truth["cores"] if "WallClockTime(s)" in truth else None)
    assert_has(json.loads(row["extra"]), ce=truth["GridCE"], pilot_reference=truth["Pilot_Reference"])
    assert json.loads(row["extra"])["local_job_id"] == str(truth["LocalJobID"])


@each_protocol
def test_every_field_is_what_the_server_says_and_nothing_comes_twice(store, seeded, protocol):
    group, jobs = seeded
    outcome = harvest(store, source(protocol, group, overlap="30d"))
    assert (outcome.error, outcome.added, outcome.rejected, outcome.gaps) == (None, 18, 0, [])
    summaries = ask("getJobsSummary", [int(job["id"]) for job in jobs])
    for job in jobs:
        said, rows = summaries[job["id"]], runs_of(store, job["id"])
        if job["kind"] in ("waiting", "running"):
            assert rows == []
            continue
        assert rows[0]["submitted_at"] == utc(said["SubmissionTime"]["obj"])
        assert_has(rows[-1], state=STATES[said["Status"]], native_state=said["Status"], kind="payload")
        assert rows[-1]["failure_reason"] == (None if said["Status"] == "Done" else said["MinorStatus"])
        for row in rows:
            assert_has(row, user_name=said["Owner"], group_name=said["OwnerGroup"], job_name=said["JobName"])
            assert_has(row, workload=group, max_rss_bytes=None, requested_memory_bytes=None, net_rx_bytes=None)
            assert (row["suspect"] is not None) == (job["kind"] == "stalled")
        if job["kind"] == "killed":
            assert_has(*rows, started_at=None, wall_s=None, site="grid", ended_at=utc(said["EndExecTime"]["obj"]))
            continue
        for row, truth in zip(rows, job["attempts"], strict=True):
            assert_ran_as(row, truth)
        growth = json.loads(rows[-1]["extra"]).get("memory_growth_bytes")
        assert growth == (None if job["kind"] in ("short", "stalled") else 3 * 2**20)
        if job["kind"] == "rescheduled":
            assert said["EndExecTime"]["obj"] == job["attempts"][0]["end"]
            assert (rows[0]["state"], rows[1]["wait_s"]) == ("requeued", 60)
    assert store.value("SELECT count(DISTINCT cpu_model) FROM jobs") == 2

    before = store.jobs()
    again = harvest(store, source(protocol, group, overlap="30d"))
    assert (again.error, again.jobs, again.added, again.updated) == (None, 18, 0, 0)
    assert store.jobs() == before
    assert harvest(store, source(protocol, group)).jobs == 0


def test_jobs_that_span_windows_are_stored_once_and_whole(store, seeded):
    group, jobs = seeded
    window = timedelta(hours=5)
    since = min(utc(run["start"]) for job in jobs for run in job["attempts"]) + timedelta(minutes=20)
    assert datetime.now(UTC) - since > 2 * window
    outcome = harvest(store, source("https", group, since=since.isoformat(), window=f"{window.seconds}s"))
    assert outcome.error is None
    spanning = 0
    for job in jobs:
        if job["kind"] not in ("waiting", "running", "killed"):
            for row, truth in zip(runs_of(store, job["id"]), job["attempts"], strict=True):
                assert_ran_as(row, truth)
                spanning += (row["started_at"] - since) // window != (row["ended_at"] - since) // window
    assert spanning > 1


def test_a_harvested_job_that_is_then_rescheduled_is_not_doubled(store):
    group = f"test-{uuid4().hex[:12]}"
    (job,) = seed("add", group, 1)
    assert harvest(store, source("https", group)).added == 1
    second = seed("rerun", job["id"])
    outcome = harvest(store, source("dips", group))
    assert (outcome.error, outcome.added, outcome.updated) == (None, 1, 1)
    rows = runs_of(store, job["id"])
    assert [row["state"] for row in rows] == ["requeued", "completed"]
    for row, truth in zip(rows, [*job["attempts"], second], strict=True):
        assert_ran_as(row, truth)


@each_protocol
@pytest.mark.parametrize(
    "credential",
    [
        {"proxy": str(PKI / "proxy-nogroup.pem"), "ca": str(PKI / "ca.pem")},
        {"proxy": str(PKI / "usercert.pem"), "key": str(PKI / "userkey.pem")},
        {"proxy": str(PKI / "hostcert.pem"), "key": str(PKI / "hostkey.pem"), "group": "hosts"},
    ],
    ids=["proxy without a group", "user certificate", "host certificate"],
)
def test_other_credentials(store, protocol, credential):
    outcome = check(store, source(protocol, "none", **credential))
    assert outcome.ok, outcome.message


def test_the_usual_places_and_path_are_the_default(store, monkeypatch):
    monkeypatch.setenv("X509_USER_PROXY", str(PKI / "proxy.pem"))
    monkeypatch.setenv("X509_CERT_DIR", str(PKI / "certificates"))
    url = addresses("dirac")["dips"].removesuffix("WorkloadManagement/JobMonitoring")
    assert check(store, {"name": "grid", "type": "dirac", "url": url}).ok


@each_protocol
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"proxy": str(PKI / "unregistered.pem")}, ("HTTP 401", "Unauthorized")),
        ({"proxy": str(PKI / "proxy-expired.pem")}, ("expired at",)),
        ({"proxy": str(PKI / "usercert.pem")}, ("matching key",)),
        ({"proxy": str(PKI / "none.pem")}, ("dirac-proxy-init",)),
        ({"ca": str(PKI / "usercert.pem")}, ("CERTIFICATE_VERIFY_FAILED",)),
        # Version 8 has no such column, and says so in a reply whose HTTP status is 200.
        ({"where": {"VO": "demo"}}, ("DIRAC reported an error",)),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_a_refusal_is_an_error_and_never_an_empty_harvest(store, protocol, settings, message):
    outcome = harvest(store, source(protocol, "none", **settings))
    assert any(words in outcome.error for words in message), outcome.error


@each_protocol
def test_the_host_name_is_verified(store, protocol):
    url = addresses("dirac")[protocol].replace("localhost", "127.0.0.1")
    assert "mismatch" in check(store, source(protocol, "none", url=url)).message


def test_dencode_agrees_with_diracs_own():
    addresses("dirac")
    request = {"OK": True, "Value": [["é", 12, None], {"Status": ["Done"]}, False]}
    program = (
        "import sys, datetime; from DIRAC.Core.Utilities.DEncode import decode, encode; "
        "sys.stdout.buffer.write(encode((decode(sys.stdin.buffer.read())[0], {7: -1.5}, 2e-10, 3e+25, "
        "datetime.datetime(2026, 1, 2, 3, 4, 5), datetime.date(2026, 1, 2), ())))"
    )
    reply = subprocess.run([PYTHON, "-c", program], input=dencode.encode(request), capture_output=True, check=True)
    assert dencode.decode(reply.stdout) == [request, {7: -1.5}, 2e-10, 3e25, "2026-01-02 03:04:05", "2026-01-02", []]
