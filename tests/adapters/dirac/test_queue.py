"""The running and waiting jobs, from saved JSON and from DIRAC 8's own JobMonitoring service."""

import json
from uuid import uuid4

import pytest

from tests.adapters.dirac.jobs import at, job, rescheduled
from tests.adapters.dirac.server import ask, seed, source
from tests.support.queue_rows import harvested_jobs, saved_jobs
from tests.support.store import assert_has, utc


def test_states_sites_and_stale_times(tmp_path):
    not_started = {"StartExecTime": None, "EndExecTime": None}
    jobs = [
        job(1, Status="Waiting", MinorStatus="Pilot Agent Submission", Site="Group.A.example", **not_started),
        job(2, Status="Staging", UserPriority=3, **not_started),
        job(3, Status="Stalled", HeartBeatTime=at(400), EndExecTime=None),
        rescheduled(4, Status="Running", HostName="earlier"),
        job(5, Status="Completed"),
    ]
    read = saved_jobs(tmp_path, json.dumps(jobs, default=lambda time: f"{time:%F %T}"), timezone="Asia/Kolkata")
    assert list(read) == ["1", "2", "3", "4"]
    assert_has(read["1"], state="waiting", reason="Pilot Agent Submission", site=None, kind="payload", cores=None)
    assert_has(read["2"], state="held", priority=3, site="LCG.A.example", workload="0042")
    assert_has(read["3"], state="suspended", reason="Stalled", wall_s=300)
    assert_has(read["4"], state="running", started_at=None, host=None, submitted_at=f"{at(2000):%FT%TZ}")


@pytest.mark.server
@pytest.mark.parametrize("protocol", ["https", "dips"])
def test_a_job_is_followed_from_waiting_through_two_runs_and_never_doubled(store, protocol):
    group = f"test-{uuid4().hex[:12]}"
    grid = source(protocol, group)
    ids = {job["kind"]: job["id"] for job in seed("add", group, 8)}
    number = ids["waiting"]
    live = harvested_jobs(store, grid)
    assert live.keys() == {number, ids["running"]}
    said = ask("getJobsSummary", [int(number)])
    assert_has(live[number], state="waiting", site="grid", reason=said[number]["MinorStatus"], workload=group)
    assert_has(live[number], priority=said[number]["UserPriority"], user_name=said[number]["Owner"])
    assert saved_jobs(store.folder, json.dumps(said))[number]["state"] == "waiting"

    for attempt in (1, 2):
        run = seed("start", number, attempt)
        running = harvested_jobs(store, grid)[number]
        assert_has(running, state="running", site=run["site"], started_at=utc(run["start"]), host=run["HostName"])
        seed("finish", number, attempt)
        assert harvested_jobs(store, grid).keys() == {ids["running"]}
        finished = store.rows(f"FROM jobs WHERE job_id = '{number}' ORDER BY started_at")
        assert len(finished) == attempt
        assert_has(finished[-1], **{name: running[name] for name in ("site", "submitted_at", "started_at", "queue")})
    seed("drop", group)
