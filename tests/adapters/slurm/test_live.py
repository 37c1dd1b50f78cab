"""Against a real Slurm. The server may hold other jobs, so each test looks only at this module's own."""

import os
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from gridharvest.adapters.backends.slurm.sources import Sacct, SlurmRest
from tests.support.batch_servers import output, require_running, ssh_settings, until
from tests.support.docs import code_blocks
from tests.support.running_server import SERVERS
from tests.support.sources import check, harvest
from tests.support.store import assert_has

pytestmark = pytest.mark.server

ENVIRONMENT = {"SLURM_CONF": str(SERVERS / "slurm/etc/slurm.conf")}
URL = os.environ.get("SLURMRESTD_URL", "http://127.0.0.1:16820")
NAME, COMMENT = "name|with^|^pipes", "line one|\nline two"
_STATES = {"COMPLETED": "completed", "FAILED": "failed", "CANCELLED": "cancelled", "REQUEUED": "requeued"}


def slurm(*command):
    environment = {"PATH": "/usr/bin:/usr/sbin", "SLURM_TIME_FORMAT": "%s", **ENVIRONMENT}
    return output(*command, env=environment, cwd=SERVERS / "slurm/jobs")


def submit(user, script, *options):
    return slurm("runuser", "-u", user, "--", "sbatch", "--parsable", "-o", "/dev/null", *options, "--wrap", script)


def sacct(ids, fields):
    lines = slurm("sacct", "-aDPn", "--noconvert", "-j", ",".join(ids), "-o", fields).splitlines()
    return [SimpleNamespace(**dict(zip(fields.split(","), line.split("|"), strict=True))) for line in lines]


@pytest.fixture(scope="module")
def mix():
    require_running("slurm", "run/slurmctld.pid")
    since = datetime.now(UTC) - timedelta(seconds=2)
    ids = SimpleNamespace(
        completed=submit("alice", "timeout 1 sha256sum /dev/zero; sleep 2", "-c2", "--mem=500M", "-t5", "-Jfold_7"),
        failed=submit("bob", "exit 3"),
        signalled=submit("bob", "kill -9 $$"),
        never_eligible=submit("alice", "true", "--begin=now+1hour", "-n4"),
        held=submit("alice", "true", "--hold"),
        array=submit("bob", "[ $SLURM_ARRAY_TASK_ID != 2 ]", "--array=1-3"),
        cut_array=submit("bob", "sleep 600", "--array=1-10%1"),
        steps=submit("alice", "srun sleep 1; srun -N1 -n1 timeout 1 sha256sum /dev/zero; true", "-N2", "-n4"),
        awkward=submit("alice", "true", "-J", NAME, "--comment", COMMENT),
        requeued=submit("bob", '[ -n "$SLURM_RESTART_COUNT" ] || sleep 600', "--requeue"),
    )
    everything = list(vars(ids).values())
    until(lambda: len(slurm("squeue", "-h", "-tR", "-j", f"{ids.requeued},{ids.cut_array}").splitlines()) == 2)
    time.sleep(2)
    slurm("scancel", ids.never_eligible, ids.held, ids.cut_array)
    slurm("scontrol", "requeue", ids.requeued)
    until(lambda: slurm("squeue", "-h", "-tPD", "-j", ids.requeued, "-o%T") == "PENDING")
    # A node refuses the job again within the second in which it revoked its credential.
    time.sleep(2)
    slurm("scontrol", "update", f"job={ids.requeued}", "starttime=now")

    def accounted():
        # For a few seconds, a very short job's record may lack its partition, name and requests.
        rows = sacct(everything, "JobID,End,Partition")
        whole = all(row.End != "Unknown" and (row.Partition or "." in row.JobID) for row in rows)
        return whole and sum(row.JobID == ids.requeued for row in rows) == 2

    until(lambda: not slurm("squeue", "-h", "-j", ",".join(everything)) and accounted())
    time.sleep(1)
    return SimpleNamespace(ids=ids, everything=everything, since=since)


@pytest.fixture(params=["sacct", "ssh", "rest"])
def source(request, mix, tmp_path):
    common = {"name": "cluster", "since": mix.since.isoformat()}
    if request.param == "rest":
        (tmp_path / "jwt").write_text(slurm("scontrol", "token") + "\n")
        return common | {"type": "slurmrestd", "url": URL, "user": "root", "token": {"file": "jwt"}}
    # Neither the machine's zone nor the configured one may move a window or a time.
    common |= {"type": "slurm", "timezone": "Asia/Tokyo", "environment": ENVIRONMENT | {"TZ": "America/Chicago"}}
    return common | ({"ssh": ssh_settings()} if request.param == "ssh" else {})


def own_jobs(store, mix):
    return [job for job in store.jobs() if job["job_id"].partition("_")[0] in mix.everything]


def seconds(clock):
    return sum(float(part) * 60**place for place, part in enumerate(reversed(clock.split(":"))))


def instant(text):
    return datetime.fromtimestamp(int(text), UTC)


def test_each_field_is_what_sacct_says_and_a_second_harvest_adds_nothing(store, mix, source):
    assert check(store, source).ok
    outcome = harvest(store, source)
    assert (outcome.error, outcome.rejected) == (None, 0)
    jobs = own_jobs(store, mix)
    assert len(jobs) == 22

    fields = "JobID,State,User,Account,Partition,Submit,Start,End,ElapsedRaw,AllocCPUS,NNodes,NodeList,TotalCPU,MaxRSS"
    rows = sacct(mix.everything, fields)
    ran = [row for row in rows if "." not in row.JobID and row.NodeList != "None assigned"]
    assert len(ran) == 11
    for row in ran:
        (job,) = (job for job in jobs if (job["job_id"], job["started_at"]) == (row.JobID, instant(row.Start)))
        assert_has(
            job,
            state=_STATES[row.State.split()[0]],
            user_name=row.User,
            group_name=row.Account,
            queue=row.Partition,
            submitted_at=instant(row.Submit),
            ended_at=instant(row.End),
            wall_s=int(row.ElapsedRaw),
            cores=int(row.AllocCPUS),
            nodes=int(row.NNodes),
            hosts=slurm("scontrol", "show", "hostnames", row.NodeList).split(),
        )
        assert (job["cpu_s"] or 0) == pytest.approx(seconds(row.TotalCPU), abs=0.01)

    ids, text = mix.ids, source["type"] == "slurm"
    (peak,) = (int(row.MaxRSS or 0) for row in rows if row.JobID == f"{ids.completed}.batch")
    assert_has(
        store.job(ids.completed),
        max_rss_bytes=peak or None,
        requested_memory_bytes=500 * 2**20,
        time_limit_s=300,
        workload="fold",
        exit_code=0,
    )
    assert store.job(ids.steps)["requested_memory_bytes"] == 4000 * 2**20
    # Slurm 22.05's JSON says that this job returned 0.
    assert store.job(ids.failed)["exit_code"] in ([3] if text else [3, None])
    assert store.job(ids.failed)["time_limit_s"] is None
    assert_has(store.job(ids.signalled), state="failed", exit_code=None)
    assert store.job(ids.awkward)["job_name"] == NAME
    assert store.value(f"SELECT extra ->> 'comment' FROM jobs WHERE job_id = '{ids.awkward}'") == COMMENT
    for never_ran in (ids.never_eligible, ids.held, *(f"{ids.cut_array}_{task}" for task in range(2, 11))):
        assert_has(store.job(never_ran), state="cancelled", started_at=None, wall_s=None, hosts=None, exit_code=None)
    assert [store.job(f"{ids.array}_{task}")["state"] for task in (1, 2, 3)] == ["completed", "failed", "completed"]
    runs = [(job["attempt"], job["state"]) for job in jobs if job["job_id"] == ids.requeued]
    assert runs == [(1, "requeued"), (2, "completed")]

    hosts = store.rows("SELECT host, cores, memory_bytes, cpu_model FROM hosts ORDER BY host")
    assert [tuple(host.values()) for host in hosts] == [
        (f"n{number}", 8, 16000 * 2**20, "AMD EPYC 7742" if number < 3 else None) for number in range(1, 5)
    ]

    assert harvest(store, source).error is None
    assert own_jobs(store, mix) == jobs


def test_a_running_job_arrives_once_it_has_ended(store, source):
    job_id = submit("alice", "sleep 600")
    try:
        until(lambda: [row for row in sacct([job_id], "State") if row.State == "RUNNING"])
        assert harvest(store, source).error is None
        assert store.value(f"SELECT count(*) FROM jobs WHERE job_id = '{job_id}'") == 0
    finally:
        slurm("scancel", job_id)
    until(lambda: all(row.End != "Unknown" for row in sacct([job_id], "End")))
    time.sleep(1)
    assert harvest(store, source).added >= 1
    assert store.job(job_id)["state"] == "cancelled"


def test_a_period_with_no_jobs_is_no_error(source, tmp_path):
    settings = (Sacct if source["type"] == "slurm" else SlurmRest).model_validate(source, context={"folder": tmp_path})
    batches = settings.fetch_again(datetime(2001, 1, 1, tzinfo=UTC), datetime(2001, 1, 1, 1, tzinfo=UTC))
    rows = [len(table) for batch in batches for table in batch.tables.values()]
    assert rows
    assert sum(rows) <= 1  # sacct's header


@pytest.mark.parametrize("source", ["rest"], indirect=True)
def test_the_older_api_gives_the_same_jobs(store, mix, source):
    assert harvest(store, source | {"api_version": "v0.0.37"}).error is None
    assert len(own_jobs(store, mix)) == 22
    older = [(job["job_id"], job["state"], job["started_at"], job["wall_s"]) for job in own_jobs(store, mix)]
    assert harvest(store, source | {"name": "newer", "site": "cluster"}).error is None
    assert [(job["job_id"], job["state"], job["started_at"], job["wall_s"]) for job in own_jobs(store, mix)] == older


def test_a_wrong_token_is_an_error_although_slurm_may_answer_200(store, mix):
    (store.folder / "jwt").write_text("not-the-token")
    source = {"name": "rest", "type": "slurmrestd", "url": URL, "user": "root", "token": {"file": "jwt"}}
    for message in (check(store, source).message, harvest(store, source).error):
        assert "authentication" in message.lower() or "token may be wrong" in message
        assert "not-the-token" not in message


def test_an_unknown_cluster_is_an_error(store, mix):
    source = {"name": "other", "type": "slurm", "environment": ENVIRONMENT, "cluster": "misspelt"}
    assert "misspelt" in harvest(store, source | {"since": mix.since.isoformat()}).error


def test_the_documented_dump_and_the_completion_log_are_the_same_jobs(store, mix):
    (example,) = code_blocks("docs/sources/slurm.md", "sh")
    dump = slurm("sh", "-c", example.partition("> jobs.txt")[0].replace("2026-01-01", "now-1hour"))
    assert store.load_text(dump).rejected == 0
    before = own_jobs(store, mix)
    assert len(before) == 22
    assert store.load(SERVERS / "slurm/log/jobcomp.txt").rejected == 0

    def runs(jobs):
        return [(job["job_id"], job["attempt"], job["state"], job["cpu_s"]) for job in jobs if job["started_at"]]

    assert runs(own_jobs(store, mix)) == runs(before)
