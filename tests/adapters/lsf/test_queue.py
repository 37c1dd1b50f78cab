"""The running and waiting jobs, from made-up JSON that follows published outputs."""

from tests.adapters.lsf.queue_samples import pending
from tests.adapters.lsf.samples import bjobs, job, line
from tests.support.batch_servers import fake_tool
from tests.support.queue_rows import harvested_jobs, saved_jobs
from tests.support.store import assert_has, utc


def test_states_reasons_and_times(tmp_path):
    later = {"SPECIFIED_START_TIME": "Nov 15 01:00:00 2023", "ESTIMATED_START_TIME": "Nov 15 02:00:00 2023"}
    printed = bjobs(
        job(JOBID="1", STAT="RUN", EXEC_HOST="2*a:b"),
        job(JOBID="2", STAT="SSUSP"),
        pending(3, JOBINDEX="2", JOB_NAME="fold[2]", PEND_REASON="Job slot limit reached: 3 hosts; Other: 1 host;"),
        pending(4, DEPENDENCY="done(1) && ended(3[*])", JOB_PRIORITY="50", **later),
        pending(5, STAT="PSUSP", JOB_NAME="KEY=hush ./fold"),
        job(JOBID="6"),
    )
    jobs = saved_jobs(tmp_path, printed, timezone="Europe/Berlin")
    states = {"1": "running", "2": "suspended", "3[2]": "waiting", "4": "waiting", "5": "held"}
    assert {job_id: row["state"] for job_id, row in jobs.items()} == states
    assert_has(jobs["1"], cores=3, hosts=["a", "b"], wall_s=100, started_at="2023-11-14T21:13:40Z")
    assert_has(jobs["3[2]"], reason="Job slot limit reached", array_id="3", workload="fold", cores=4, wall_s=None)
    assert_has(jobs["4"], depends_on=["1", "3"], priority=50, requested_memory_bytes=100 * 2**20, time_limit_s=3600)
    assert_has(jobs["4"], eligible_at="2023-11-15T00:00:00Z", expected_start_at="2023-11-15T01:00:00Z")
    assert "hush" not in str(jobs)


def test_a_source_asks_in_utc_and_a_job_leaves_the_queue_as_its_record_comes(store):
    (log := store.folder / "lsb.acct").write_text("")
    source = {"name": "c", "type": "lsf", "path": str(log), "tools": str(store.folder), "timezone": "Europe/Berlin"}
    fake_tool(store.folder, "bjobs", f"[ $TZ$LSB_DISPLAY_YEAR = UTC0Y ] && echo '{bjobs(job(STAT='RUN'))}'")
    live = harvested_jobs(store, source)
    assert_has(live["7"], state="running", started_at=utc("2023-11-14 22:13:40"))

    log.write_text(line())
    fake_tool(store.folder, "bjobs", f"echo '{bjobs()}'")
    assert harvested_jobs(store, source) == {}
    assert_has(store.job("7"), **{name: live["7"][name] for name in ("user_name", "submitted_at", "started_at")})
