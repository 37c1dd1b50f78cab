"""The running and waiting jobs, from made-up ads and from a real pool."""

import time
from datetime import UTC, datetime, timedelta
from textwrap import dedent

import pytest

from gridharvest import InputError
from tests.adapters.htcondor.queue_samples import queued, running
from tests.adapters.htcondor.samples import QUEUED, Expression, as_json, as_json_lines, history, job, long_form
from tests.adapters.htcondor.test_live import COMMAND, POOL, at, condor, final_ad
from tests.support.batch_servers import fake_tool, require_running, until
from tests.support.queue_rows import harvested_jobs, saved_jobs
from tests.support.store import assert_has


@pytest.mark.parametrize("form", [long_form, as_json, as_json_lines])
def test_each_status_with_its_reason_and_what_it_has_of_a_slot(tmp_path, form):
    ads = [
        running(1, MATCH_GLIDEIN_Site="north", RequestMemory=Expression("2 * MemoryUsage")),
        running(2, JobStatus=1, MATCH_GLIDEIN_Site="north", LastRejMatchReason="concurrency limit u.ana reached "),
        queued(3, JobStatus=5, HoldReasonCode=34, HoldReason="ask ana", JobPrio=-3),
        queued(4, JobStatus=5, HoldReasonCode=99, DeferralTime=QUEUED + 3600),
        running(5, JobStatus=7),
        running(6, JobUniverse=7),
        running(7, JobStatus=4),
    ]
    jobs = saved_jobs(tmp_path, form(*ads))
    assert list(jobs) == [f"{cluster}.0" for cluster in range(1, 7)]
    assert_has(jobs["1.0"], state="running", site="north", cores=4, hosts=["n1"], wall_s=540, workload="fold")
    assert_has(jobs["1.0"], seen_at="2025-03-01T10:10:00Z", requested_memory_bytes=None, counted=True)
    assert_has(jobs["2.0"], state="waiting", site=None, cores=1, hosts=None, reason="concurrency limit reached")
    assert_has(jobs["3.0"], state="held", reason="JobOutOfResources", priority=-3)
    assert_has(jobs["4.0"], reason="HoldReasonCode 99", eligible_at="2025-03-01T11:00:00Z")
    assert (jobs["5.0"]["state"], jobs["6.0"]["counted"]) == ("suspended", False)


def test_a_factorys_jobs_are_listed_once_though_one_is_made_between_the_two_listings(tmp_path):
    def factory(cluster, next_proc, **changes):
        return queued(cluster, TotalSubmitProcs=4, JobMaterializeNextProcId=next_proc, **changes)

    own_ads = {"ProcId": None, "JobStatus": None}
    ads = [factory(1, 1, **own_ads), factory(2, 3, **own_ads, JobMaterializePaused=1)]
    ads += [factory(3, 1, **own_ads, JobMaterializePaused=3), factory(1, 2, ProcId=1)]
    jobs = saved_jobs(tmp_path, long_form(*ads))
    assert {job_id: (row["state"], row["reason"]) for job_id, row in jobs.items()} == {
        "1.1": ("waiting", None),
        "1.2": ("waiting", "not yet materialized"),
        "1.3": ("waiting", "not yet materialized"),
        "2.3": ("held", "factory paused"),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (history(job(1, ServerTime=QUEUED)), "not a list of running"),
        (long_form(running(1, EpochWriteDate=QUEUED + 90)), "not a list of running"),
        (long_form(queued(1), queued(2, QDate="soon")), "QDate: cannot read"),
        (long_form(queued(1, TotalSubmitProcs=10**12, JobMaterializeNextProcId=1)), "over 1,000,000 jobs to come"),
    ],
    ids=["history", "epoch", "time", "endless"],
)
def test_what_is_no_readable_queue_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        saved_jobs(tmp_path, text)


def test_a_ce_has_its_own_tool_whose_failure_keeps_the_queue_and_the_harvest(store):
    source = {"name": "ce", "type": "htcondor", "ce": True, "tools": str(store.folder)}
    fake_tool(store.folder, "condor_ce_history", "")
    fake_tool(store.folder, "condor_ce_q", f"""case "$*" in *-factory) ;; *) echo '{long_form(queued(2))}';; esac""")
    before = harvested_jobs(store, source)
    assert list(before) == ["2.0"]
    script = f"""case "$*" in *-af*) echo 1 0 5 6;; *) echo '{long_form(job(1))}';; esac"""
    fake_tool(store.folder, "condor_ce_history", script)
    fake_tool(store.folder, "condor_ce_q", "echo 'Failed to fetch ads' >&2; exit 1")
    assert harvested_jobs(store, source) == before
    assert store.job()["job_id"] == "1.0"


@pytest.mark.server
def test_a_factorys_jobs_are_followed_from_waiting_to_finished_and_never_doubled(store):
    require_running("htcondor", "root/pool/run/master.pid")
    source = COMMAND | {"since": (datetime.now(UTC) - timedelta(seconds=2)).isoformat(), "rules": False}
    marker = f"/pool/jobs/factory-{time.time_ns()}"
    description = f"""
        executable = /bin/sh
        transfer_executable = false
        arguments = "-c 'until [ -e {marker} ]; do sleep 1; done'"
        environment = "KEY=hush"
        accounting_group = physics
        request_memory = 100
        priority = 7
        max_materialize = 1
        queue 3"""
    cluster = condor("submit", "-terse", input=dedent(description)).partition(".")[0]
    ids = [f"{cluster}.{proc}" for proc in range(3)]
    try:
        until(lambda: condor("q", ids[0], "-af", "JobCurrentStartExecutingDate").isdecimal())
        live = harvested_jobs(store, source)
        assert [live[job_id]["state"] for job_id in ids] == ["running", "waiting", "waiting"]
        assert_has(live[ids[0]], host="localhost", priority=7, reason=None)
        assert_has(live[ids[2]], started_at=None, priority=7, reason="not yet materialized")
        assert "hush" not in str(live)
        for form in ("-long", "-json"):
            saved = saved_jobs(store.folder, condor("q", cluster, form))
            assert {job_id: row["state"] for job_id, row in saved.items()} == {id: live[id]["state"] for id in ids}
    finally:
        (POOL.parent / marker[1:]).touch()

    def all_have_ended():
        still_live = harvested_jobs(store, source).keys() & ids
        finished = {row["job_id"] for row in store.jobs()}.intersection(ids)
        assert not still_live & finished
        return len(finished) == len(ids)

    until(all_have_ended)
    same = ["cluster", "site", "user_name", "group_name", "workload", "submitted_at", "cores", "array_id"]
    for job_id in ids:
        assert_has(store.job(job_id), **{name: live[job_id][name] for name in same}, array_limit=1)
    assert live[ids[0]]["started_at"] == at(final_ad(ids[0]).JobCurrentStartDate)


@pytest.mark.server
def test_held_and_unmatched_jobs_of_a_real_pool_say_why(store):
    require_running("htcondor", "root/pool/run/master.pid")
    description = "executable = /bin/true\ntransfer_executable = false\nrequirements = false\n{}".format
    requests = ["queue", "hold = true\nqueue", "max_materialize = 1\nqueue 2"]
    idle, held, paused = (condor("submit", "-terse", input=description(lines)).partition(".")[0] for lines in requests)
    try:
        until(
            lambda: (
                condor("q", idle, "-af", "LastRejMatchReason") != "undefined" and condor("q", paused, "-af", "ProcId")
            )
        )
        condor("hold", paused)
        live = harvested_jobs(store, COMMAND | {"since": datetime.now(UTC).isoformat(), "rules": False})
    finally:
        condor("rm", idle, held, paused)
    assert_has(live[f"{idle}.0"], state="waiting", reason="no match found")
    assert_has(live[f"{held}.0"], state="held", reason="SubmittedOnHold")
    assert_has(live[f"{paused}.0"], state="held", reason="UserRequest")
    assert_has(live[f"{paused}.1"], state="held", reason="factory paused")
