"""Against a real pool. It may hold other jobs, so each test looks only at this module's own."""

import json
import subprocess
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

import gridharvest
from gridharvest.adapters.backends.htcondor.sources import History
from tests.support.batch_servers import output, require_running, ssh_settings, until
from tests.support.running_server import SERVERS
from tests.support.sources import check, harvest
from tests.support.store import Store, assert_has

pytestmark = pytest.mark.server

TOOLS, POOL = SERVERS / "htcondor/bin", SERVERS / "htcondor/root/pool"
COMMAND = {"name": "pool", "type": "htcondor", "tools": str(TOOLS)}
NAME = 'a|b "quoted" \\ = c'


def condor(tool, *arguments, **options):
    return output(TOOLS / f"condor_{tool}", *arguments, **options)


def submit(script, *lines):
    description = ["executable = /bin/sh", "transfer_executable = false", f"arguments = \"-c '{script}'\""]
    return condor("submit", "-terse", input="\n".join([*description, "request_memory = 100", *lines, "queue"])).split()[
        0
    ]


def has_status(job_id, status):
    return condor("q", job_id, "-af", "JobStatus") == str(status)


def final_ad(job_id):
    ads = until(lambda: json.loads(condor("history", job_id, "-limit", "1", "-json") or "[]"))
    return SimpleNamespace(**ads[0])


def at(seconds):
    return datetime.fromtimestamp(seconds, UTC)


@pytest.fixture(scope="module")
def mix():
    require_running("htcondor", "root/pool/run/master.pid")
    since = datetime.now(UTC) - timedelta(seconds=2)
    marker = f"/pool/jobs/released-{time.time_ns()}"
    ids = SimpleNamespace(
        released=submit(f"[ -e {marker} ] || exec sleep 600; sleep 1"),
        running=submit("exec sleep 600"),
        completed=submit("sleep 1", "request_cpus = 2", "accounting_group = physics", f"batch_name = {NAME}"),
        failed=submit("exit 3"),
        signalled=submit("ulimit -t 1; exec sha256sum /dev/zero"),
        idle=submit("true", "requirements = false"),
    )
    for job_id in (ids.released, ids.running):
        until(lambda job_id=job_id: condor("q", job_id, "-af", "JobCurrentStartExecutingDate").isdecimal())
    time.sleep(2)
    condor("rm", ids.idle, ids.running)
    condor("hold", ids.released)
    until(lambda: has_status(ids.released, 5) and condor("history", "-epochs", ids.released, "-af", "ClusterId"))
    (POOL.parent / marker[1:]).touch()
    condor("release", ids.released)
    return SimpleNamespace(ids=ids, ads={job_id: final_ad(job_id) for job_id in vars(ids).values()}, since=since)


def own_jobs(store, mix):
    return [job for job in store.jobs() if job["job_id"] in mix.ads]


@pytest.mark.parametrize("way", ["command", "ssh", "spool/history", "per-job"])
def test_each_field_is_what_condor_history_says_and_a_second_harvest_adds_nothing(store, mix, way):
    source = {"name": "pool", "type": "htcondor-files", "path": str(POOL / way)}
    if way in ("command", "ssh"):
        source = COMMAND | {"since": mix.since.isoformat()} | ({"ssh": ssh_settings()} if way == "ssh" else {})
    assert check(store, source).ok
    outcome = harvest(store, source)
    assert (outcome.error, outcome.rejected) == (None, 0)

    ids = mix.ids
    for job_id, ad in mix.ads.items():
        job = store.job(job_id)
        assert_has(job, user_name=ad.Owner, submitted_at=at(ad.QDate), cores=ad.RequestCpus)
        assert job["requested_memory_bytes"] == ad.RequestMemory * 2**20
        assert job["ended_at"] == at(getattr(ad, "CompletionDate", 0) or ad.EnteredCurrentStatus)
        if job_id != ids.idle:
            assert_has(job, started_at=at(ad.JobCurrentStartDate), wall_s=ad.LastRemoteWallClockTime, host="localhost")
            assert job["cpu_s"] == ad.RemoteUserCpu + ad.RemoteSysCpu
            assert job["max_rss_bytes"] == (1024 * getattr(ad, "ResidentSetSize_RAW", 0) or None)
    assert_has(store.job(ids.completed), state="completed", exit_code=0, group_name="physics", job_name=NAME, cores=2)
    assert_has(store.job(ids.failed), state="failed", exit_code=3)
    assert_has(store.job(ids.signalled), state="failed", failure_reason=f"signal {mix.ads[ids.signalled].ExitSignal}")
    assert_has(store.job(ids.idle), state="cancelled", started_at=None, wall_s=None, cpu_s=None)
    assert_has(store.job(ids.running), state="cancelled", exit_code=None)
    assert_has(store.job(ids.released), state="completed", exit_code=0, failure_reason=None)
    assert store.job(ids.released)["wall_s"] < mix.ads[ids.released].RemoteWallClockTime
    if source["type"] == "htcondor":
        assert store.rows("SELECT host, cores, memory_bytes FROM hosts") == [
            {"host": "localhost", "cores": 8, "memory_bytes": 16000 * 2**20}
        ]

    before = own_jobs(store, mix)
    assert harvest(store, source).error is None
    assert own_jobs(store, mix) == before


@pytest.mark.parametrize("form", ["-af:h", "-af:ht", "-af:h,", "-af:jhV", "-json", "-jsonl"])
def test_each_output_gives_the_jobs_of_the_history_file(store, mix, form):
    store.load(POOL / "spool/history")
    before = own_jobs(store, mix)
    assert {job["cluster"] for job in before} == {mix.ads[mix.ids.failed].GlobalJobId.partition("#")[0]}
    names = ["ClusterId", "ProcId", "Owner", "JobBatchName", "JobStatus", "RemoveReason", "GlobalJobId"]
    names += ["QDate", "JobCurrentStartDate", "CompletionDate", "EnteredCurrentStatus", "LastRemoteWallClockTime"]
    names += ["RequestCpus", "ExitBySignal", "ExitCode", "Arguments"]
    printed = condor("history", *mix.ads, form, *(names if form.startswith("-af") else []))
    alone = Store(store.folder / "alone")
    alone.folder.mkdir()
    assert (alone.load_text(printed).added, store.load_text(printed).added) == (len(mix.ads), 0)
    columns = ["job_id", "cluster", "state", "user_name", "submitted_at", "started_at", "ended_at", "wall_s", "cores"]
    for job, expected in zip(alone.jobs(), before, strict=True):
        assert_has(job, **{name: expected[name] for name in columns})
    assert alone.job(mix.ids.completed)["job_name"] == NAME


def test_a_job_that_spans_harvests_and_periods_is_stored_once_and_whole(store, mix):
    marker = f"/pool/jobs/spanning-{time.time_ns()}"
    job_id = submit(f"until [ -e {marker} ]; do sleep 1; done")
    until(lambda: condor("q", job_id, "-af", "JobCurrentStartExecutingDate").isdecimal())
    time.sleep(2)
    middle = datetime.now(UTC)
    source = COMMAND | {"since": middle.isoformat(), "epochs": True}
    assert harvest(store, source).error is None
    (POOL.parent / marker[1:]).touch()
    ad = final_ad(job_id)
    for _ in range(2):
        assert harvest(store, source).error is None
    periods = [(middle - timedelta(hours=1), middle), (middle, middle + timedelta(hours=1))]
    for since, until_then in periods:
        (outcome,) = gridharvest.reharvest(since, until_then, store.folder / "gridharvest.yaml")
        assert outcome.error is None
    job = store.job(job_id)
    assert job["started_at"] == at(ad.JobCurrentStartDate) < middle
    assert_has(job, ended_at=at(ad.CompletionDate), wall_s=ad.RemoteWallClockTime, attempt=1)


def test_a_cluster_of_several_jobs_is_an_array(store, mix):
    description = "executable = /bin/true\ntransfer_executable = false\n{} = 2\nqueue 3".format
    limits = {"max_materialize": 2, "max_idle": None}
    clusters = {name: condor("submit", "-terse", input=description(name)).partition(".")[0] for name in limits}
    for cluster in clusters.values():
        final_ad(f"{cluster}.2")
    assert harvest(store, COMMAND | {"since": mix.since.isoformat()}).error is None
    for name, cluster in clusters.items():
        assert_has(store.job(f"{cluster}.2"), array_id=cluster, array_limit=limits[name], billing=1)
    assert store.job(mix.ids.completed)["array_id"] is None


def test_epochs_give_each_run(store, mix):
    assert harvest(store, COMMAND | {"since": mix.since.isoformat(), "epochs": True}).error is None
    jobs = own_jobs(store, mix)
    assert len(jobs) == 7
    runs = [(job["attempt"], job["state"]) for job in jobs if job["job_id"] == mix.ids.released]
    assert runs == [(1, "requeued"), (2, "completed")]
    assert store.job(mix.ids.running)["state"] == "cancelled"


def test_fault_29_neither_a_removed_job_nor_a_late_one_ends_the_scan(store, mix):
    lingering = submit("true", "leave_in_queue = JobStatus == 4")
    until(lambda: has_status(lingering, 4))
    source = COMMAND | {"since": mix.since.isoformat()}
    assert harvest(store, source).error is None
    assert lingering not in [job["job_id"] for job in store.jobs()]

    never_ran = submit("true", "requirements = false")
    for job_id in (lingering, never_ran):
        condor("rm", job_id)
        final_ad(job_id)
    outcome = harvest(store, source)
    assert (outcome.error, list(outcome.gaps)) == (None, [])
    assert outcome.jobs <= len(store.jobs()) - len(mix.ads), "what was harvested before was read again"
    assert (store.job(lingering)["state"], store.job(never_ran)["state"]) == ("completed", "cancelled")


def test_a_routed_job_names_the_job_beneath_as_at_a_ce(store, mix):
    own = submit("true", "requirements = false", "+WantRoute = true")
    until(lambda: condor("q", own, "-af", "Managed") in ("ScheddDone", ""))
    # As a CE's client does, once it has the output.
    subprocess.run([TOOLS / "condor_rm", own], capture_output=True, check=False)
    routed = final_ad(own).RoutedToJobId
    assert harvest(store, COMMAND | {"since": mix.since.isoformat()}).error is None
    assert_has(store.job(own), kind="job", state="completed")
    assert json.loads(store.job(own)["extra"])["local_job_id"] == routed


def test_a_cursor_that_was_rotated_away_is_a_gap(mix):
    (step,) = History(**COMMAND).fetch({"jobs": [1, 0, 1000, 2000]}, datetime.now(UTC))
    assert "rotated out" in step.gap
    assert list(step.batches)
