"""Against real Slurms. A server may hold other jobs, so each test looks only at this module's own."""

import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from gridharvest.adapters.backends.slurm.sources import Sacct, SlurmRest
from tests.adapters.slurm.clusters import CLUSTERS
from tests.support.batch_servers import until
from tests.support.docs import code_blocks
from tests.support.sources import check, harvest
from tests.support.store import Store, assert_has

pytestmark = pytest.mark.server

MIB = 2**20
NAME, COMMENT = "name|with^|^pipes", "line one|\nline two"
SECRET = "hunter2"
# Holds 100 MiB, and a little for Perl itself.
HOLD = "perl -e '$x = 1; $x x= 100 * 2**20; sleep 4'"
_STATES = {"COMPLETED": "completed", "FAILED": "failed", "CANCELLED": "cancelled", "REQUEUED": "requeued"}


@pytest.fixture(scope="module", params=CLUSTERS, ids=lambda cluster: cluster.release)
def cluster(request):
    request.param.require()
    return request.param


@pytest.fixture(scope="module")
def mix(cluster):
    slurm, submit = cluster.run, cluster.submit
    since = datetime.now(UTC) - timedelta(seconds=2)
    booking = f"booked{since.timestamp():.0f}"
    slurm("scontrol", "create", f"reservation={booking}", "start=now", "duration=5", "users=bob", "nodes=n3")
    # The database names no reservation for a job that starts in the reservation's first second.
    time.sleep(2)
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
        gpus=submit("alice", "sleep 2", "--gres=gpu:a100:2"),
        reserved=submit("bob", "true", f"--reservation={booking}"),
        constrained=submit("bob", "true", "-C", "epyc7742|fast"),
        tasks=submit("alice", f"srun {HOLD}", "-n3", "-N1"),
        side_by_side=submit("alice", f"srun --exact -n1 {HOLD} & srun --exact -n1 {HOLD}; wait", "-n2", "-N1"),
        in_turn=submit("alice", f"srun {HOLD}; srun {HOLD}"),
    )
    script = f"echo --token={SECRET} | cat\necho {SECRET}"
    ids.dependent = submit("alice", script, "-d", f"afterany:{ids.completed}:{ids.failed}")
    everything = list(vars(ids).values())
    until(lambda: len(slurm("squeue", "-h", "-tR", "-j", f"{ids.requeued},{ids.cut_array}").splitlines()) == 2)
    time.sleep(2)
    slurm("scancel", ids.never_eligible, ids.held, ids.cut_array)
    slurm("scontrol", "requeue", ids.requeued)
    until(lambda: slurm("squeue", "-h", "-tPD", "-j", ids.requeued, "-o%T") == "PENDING")
    # A node refuses the job again within the second in which it revoked its credential.
    time.sleep(2)
    slurm("scontrol", "update", f"job={ids.requeued}", "starttime=now")
    until(lambda: sum(row.JobID == ids.requeued for row in cluster.sacct([ids.requeued], "JobID")) == 2)
    cluster.wait_until_accounted(everything)
    slurm("scontrol", "delete", f"reservation={booking}")
    time.sleep(1)
    return SimpleNamespace(ids=ids, everything=everything, since=since, booking=booking)


@pytest.fixture(params=["sacct", "ssh", "rest"])
def source(request, cluster, mix, tmp_path):
    return cluster.source(request.param, mix.since, tmp_path)


def own_jobs(store, mix):
    return [job for job in store.jobs() if job["job_id"].partition("_")[0] in mix.everything]


def seconds(clock):
    return sum(float(part) * 60**place for place, part in enumerate(reversed(clock.split(":"))))


def instant(text):
    return datetime.fromtimestamp(int(text), UTC)


def test_each_field_is_what_sacct_says_and_a_second_harvest_adds_nothing(store, cluster, mix, source):
    assert check(store, source).ok
    outcome = harvest(store, source)
    assert (outcome.error, outcome.rejected) == (None, 0)
    jobs = own_jobs(store, mix)
    assert len(jobs) == 29

    fields = "JobID,State,User,Account,Partition,Submit,Start,End,ElapsedRaw,AllocCPUS,NNodes,NodeList,TotalCPU,MaxRSS"
    rows = cluster.sacct(mix.everything, f"{fields},Cluster,QOS,Eligible")
    ran = [row for row in rows if "." not in row.JobID and row.NodeList != "None assigned"]
    assert len(ran) == 18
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
            eligible_at=instant(row.Eligible),
            cluster=row.Cluster,
            qos=row.QOS,
            wall_s=int(row.ElapsedRaw),
            cores=int(row.AllocCPUS),
            nodes=int(row.NNodes),
            hosts=cluster.run("scontrol", "show", "hostnames", row.NodeList).split(),
        )
        assert (job["cpu_s"] or 0) == pytest.approx(seconds(row.TotalCPU), abs=0.01)

    ids, old_json = mix.ids, (source["type"], cluster.release) == ("slurmrestd", "22.05")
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
    assert store.job(ids.failed)["exit_code"] in ([3, None] if old_json else [3])
    assert store.job(ids.failed)["time_limit_s"] is None
    assert_has(store.job(ids.signalled), state="failed", exit_code=None)
    assert store.job(ids.awkward)["job_name"] == NAME
    assert store.value(f"SELECT extra ->> 'comment' FROM jobs WHERE job_id = '{ids.awkward}'") == COMMENT
    for never_ran in (ids.never_eligible, ids.held, *(f"{ids.cut_array}_{task}" for task in range(2, 11))):
        assert_has(store.job(never_ran), state="cancelled", started_at=None, wall_s=None, hosts=None, exit_code=None)
    assert [store.job(f"{ids.array}_{task}")["state"] for task in (1, 2, 3)] == ["completed", "failed", "completed"]
    runs = [(job["attempt"], job["state"]) for job in jobs if job["job_id"] == ids.requeued]
    assert runs == [(1, "requeued"), (2, "completed")]

    assert_has(store.job(ids.gpus), gpus=2, gpu_model="a100", billing=21, gpu_utilization=None, gpu_memory_bytes=None)
    assert store.job(ids.constrained)["constraints"] == "epyc7742|fast"
    assert store.job(f"{ids.array}_2")["array_id"] == ids.array
    assert store.job(f"{ids.cut_array}_5")["array_limit"] == 1
    assert store.job(ids.never_eligible)["eligible_at"] is None
    # Slurm 22.05's JSON has no command line, and a number for the reservation's name.
    assert store.job(ids.reserved)["reservation"] == (None if old_json else mix.booking)
    assert store.job(ids.dependent)["depends_on"] == (None if old_json else [ids.completed, ids.failed])
    assert store.job(f"{ids.cut_array}_1")["array_limit"] in ([1, None] if old_json else [1])
    assert SECRET not in str(store.rows("FROM jobs") + store.rows("FROM rejects"))
    for job_id, at_once in ((ids.tasks, 3), (ids.side_by_side, 2), (ids.in_turn, 1)):
        assert 100 * at_once <= store.job(job_id)["max_rss_bytes"] / MIB < 100 * at_once + 70

    hosts = store.rows("SELECT host, cores, memory_bytes, cpu_model FROM hosts ORDER BY host")
    assert [tuple(host.values()) for host in hosts] == [
        (f"n{number}", 8, 16000 * 2**20, "AMD EPYC 7742" if number < 3 else None) for number in range(1, 5)
    ]

    hosts = store.rows("SELECT gpus, gpu_model, features FROM hosts WHERE host IN ('n1', 'n4') ORDER BY host")
    assert [tuple(host.values()) for host in hosts] == [(0, None, ["epyc7742", "fast"]), (2, "a100", None)]

    assert harvest(store, source).error is None
    assert own_jobs(store, mix) == jobs


def test_jobs_that_span_windows_are_stored_once_and_whole(cluster, tmp_path_factory):
    since = datetime.now(UTC) - timedelta(seconds=2)
    long = cluster.submit("alice", "sleep 7")
    waiting = cluster.submit("alice", "true", "--hold")
    shrinking = cluster.submit("bob", "sleep 7", "-N2")
    until(lambda: cluster.run("squeue", "-h", "-tR", "-j", shrinking))
    time.sleep(4)
    cluster.run("scancel", waiting)
    cluster.run("env", "-C", cluster.state / "jobs", "scontrol", "update", f"job={shrinking}", "numnodes=1")
    ids = [long, waiting, shrinking]
    cluster.wait_until_accounted(ids)
    time.sleep(1)

    rows = [row for row in cluster.sacct(ids, "JobID,Start,End,ElapsedRaw,NNodes") if "." not in row.JobID]
    truth = {
        (row.JobID, None, None, instant(row.End), int(row.NNodes))
        if row.JobID == waiting
        else (row.JobID, instant(row.Start), int(row.ElapsedRaw), instant(row.End), int(row.NNodes))
        for row in rows
    }
    assert len(truth) == 4
    for route in ("sacct", "rest"):
        store = Store(tmp_path_factory.mktemp(route))
        source = cluster.source(route, since, store.folder) | {"window": "3s", "overlap": "6s"}
        for _ in range(2):
            assert harvest(store, source).error is None
        jobs = store.rows(f"SELECT job_id, started_at, wall_s, ended_at, nodes FROM jobs WHERE job_id IN {ids}")
        assert (len(jobs), {tuple(job.values()) for job in jobs}) == (4, truth), route


def test_a_running_job_arrives_once_it_has_ended(store, cluster, source):
    job_id = cluster.submit("alice", "sleep 600")
    try:
        until(lambda: [row for row in cluster.sacct([job_id], "State") if row.State == "RUNNING"])
        assert harvest(store, source).error is None
        assert store.value(f"SELECT count(*) FROM jobs WHERE job_id = '{job_id}'") == 0
    finally:
        cluster.run("scancel", job_id)
    until(lambda: all(row.End != "Unknown" for row in cluster.sacct([job_id], "End")))
    time.sleep(1)
    assert harvest(store, source).added >= 1
    assert store.job(job_id)["state"] == "cancelled"


def test_a_period_with_no_jobs_is_no_error(source, tmp_path):
    settings = (Sacct if source["type"] == "slurm" else SlurmRest).model_validate(source, context={"folder": tmp_path})
    batches = settings.fetch_again(datetime(2001, 1, 1, tzinfo=UTC), datetime(2001, 1, 1, 1, tzinfo=UTC))
    assert list(batches) == []


@pytest.mark.parametrize("source", ["rest"], indirect=True)
def test_the_older_api_gives_the_same_jobs(store, cluster, mix, source):
    assert harvest(store, source | {"api_version": cluster.oldest_api}).error is None
    assert len(own_jobs(store, mix)) == 29
    older = [(job["job_id"], job["state"], job["started_at"], job["wall_s"]) for job in own_jobs(store, mix)]
    assert harvest(store, source | {"name": "newer", "site": "cluster"}).error is None
    assert [(job["job_id"], job["state"], job["started_at"], job["wall_s"]) for job in own_jobs(store, mix)] == older


def test_a_wrong_token_is_an_error_although_slurm_may_answer_200(store, cluster):
    (store.folder / "jwt").write_text("not-the-token")
    source = {"name": "rest", "type": "slurmrestd", "url": cluster.url, "user": "root", "token": {"file": "jwt"}}
    for message in (check(store, source).message, harvest(store, source).error):
        assert "authentication" in message.lower() or "token may be wrong" in message
        assert "not-the-token" not in message


def test_an_unknown_cluster_is_an_error(store, cluster):
    source = cluster.source("sacct", datetime.now(UTC) - timedelta(minutes=1), store.folder)
    assert "misspelt" in harvest(store, source | {"cluster": "misspelt"}).error


def test_the_documented_dump_and_the_completion_log_are_the_same_jobs(store, cluster, mix):
    (example,) = (block for block in code_blocks("docs/sources/slurm.md", "sh") if "sacct --allusers" in block)
    dump = cluster.run("sh", "-c", example.partition("> jobs.txt")[0].replace("2026-01-01", "now-1hour"))
    assert store.load_text(dump).rejected == 0
    before = own_jobs(store, mix)
    assert len(before) == 29
    assert store.load(cluster.folder / "log/jobcomp.txt").rejected == 0

    def runs(jobs):
        return [(job["job_id"], job["attempt"], job["state"], job["cpu_s"]) for job in jobs if job["started_at"]]

    assert runs(own_jobs(store, mix)) == runs(before)


def test_aligned_and_headerless_output_are_the_same_jobs_as_a_dump(store, cluster, mix, tmp_path_factory):
    fields = "JobID%-20,User,State,Submit,Start,End,Elapsed,AllocCPUS,NodeList,NTasks,AveRSS%14,TimelimitRaw"
    command = ("env", "-u", "SLURM_TIME_FORMAT", "sacct", "-aD", "-j", ",".join(mix.everything), "-o", fields)
    store.load_text(cluster.run(*command, "-P"))
    assert len(store.jobs()) == 29
    for options in ([], ["-n"], ["-nP"], ["-np"], ["-P", "--delimiter=,"]):
        other = Store(tmp_path_factory.mktemp("other"))
        summary = other.load_text(cluster.run(*command, *options), fields=fields if "-n" in "".join(options) else None)
        assert summary.rejected == 0
        # The column is too narrow for who cancelled a job.
        alike = "SELECT * EXCLUDE (native_state) FROM jobs ORDER BY ALL"
        assert other.rows(alike) == store.rows(alike), options
