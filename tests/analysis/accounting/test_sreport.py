"""`usage` against Slurm's own books."""

import json
import time
from contextlib import contextmanager

import pytest
import yaml

from benchmarks.support.centres import Centre, Stream
from benchmarks.support.private_slurm import ROOTS, private_slurm
from tests.adapters.slurm.clusters import require_private_slurm
from tests.support.shared import shared

COLUMNS = {"cpu": "core_hours", "gres/gpu": "gpu_hours", "billing": "billing_hours"}
CENTRE = "servers/slurm/captures/centre"


def reported(text):
    """The seconds of each account, user and resource in sreport's AccountUtilizationByUser, less the zeros."""
    rows = [line.split("|") for line in text.splitlines() if line.count("|") == 5]
    return {
        (account.strip(), user or None, resource): int(used)
        for _, account, user, _, resource, used in rows
        if resource in COLUMNS and int(used)
    }


def usage_rows(store, *options):
    done = store.cli("usage", "--json", *options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def ours(store, *options):
    """The same from `usage`."""
    users = [row for row in usage_rows(store, "--by", "account,user", *options) if row["user"]]
    return {
        (row["account"], row.get("user"), resource): round(3600 * row[column], 4)
        for row in usage_rows(store, "--by", "account", *options) + users
        for resource, column in COLUMNS.items()
        if row[column]
    }


@pytest.fixture
def centre(store):
    store.load(shared(f"{CENTRE}/sacct-centre.txt"), site="centre")
    rules = ["scontrol-config", "scontrol-node", "scontrol-reservation", "sacctmgr-assoc-tree", "sacctmgr-event"]
    done = store.cli("import-rules", *(shared(f"{CENTRE}/{name}.txt") for name in rules), "--site", "centre")
    assert done.returncode == 0, done.stderr
    return store


def test_the_capture_agrees_but_for_the_job_that_was_still_running(centre):
    truth = reported(shared(f"{CENTRE}/sreport-account.txt").read_text())
    # Job 415 had run for 89 s by 17:00.
    for account, user in (("root", None), ("engineering", None), ("cfd", None), ("cfd", "dave")):
        for resource, held in {"cpu": 8, "gres/gpu": 1, "billing": 42}.items():
            truth[account, user, resource] -= 89 * held
    found = ours(centre, "--since", "2027-01-02T16:00", "--until", "2027-01-02T17:00")
    assert found == {key: seconds for key, seconds in truth.items() if seconds}


def test_the_captures_utilization_has_the_allocated_down_and_reserved_time_of_sreport(centre):
    rows = {row["resource"]: row for row in usage_rows(centre, "--utilization")}
    seconds = {
        resource: [round(3600 * row[f"{part}_hours"]) for part in ("allocated", "down", "reserved")]
        for resource, row in rows.items()
    }
    # From sreport-utilization.txt, less job 415, and sreport-reservation.txt.
    assert seconds["cores"] == [22637 - 89 * 8, 824, 470]
    assert seconds["gpus"] == [1442 - 89, 0, 0]


SLURM_CONF = """
AccountingStorageTRES=gres/gpu,gres/gpu:a100
DefMemPerCPU=1000
SchedulerParameters=bf_interval=1,sched_interval=1,batch_sched_delay=0
NodeName=c[1-4] CoresPerSocket=4 RealMemory=16000
NodeName=g1 CoresPerSocket=8 RealMemory=32000 Gres=gpu:a100:2
PartitionName=all Nodes=ALL Default=YES TRESBillingWeights=CPU=1,Mem=0.5G,GRES/gpu=10
"""
ACCOUNTS = """\
add account science
add account physics,biology Parent=science
add account arts
add user ann Account=physics
add user bob Account=biology,arts"""
RESERVE = "scontrol create reservation StartTime=now EndTime=now+13"
# Short of the first, each is stopped by `scancel`, so that a slow machine cannot end it before its turn.
JOBS = {
    "in_reservation": ("ann", "--reservation=course -c1 --wrap 'sleep 2'"),
    "suspended": ("ann", "-w g1 --gres=gpu:1 -c2 --wrap 'sleep 300'"),
    "requeued": ("bob", "-A arts -w g1 --gres=gpu:1 -c3 --wrap 'sleep 300'"),
    "resized": ("bob", "-A biology -w c[3-4] -N2 -c2 --wrap 'sleep 300'"),
}


def start_awkward_jobs(slurm, harvest):
    """Two reservations, and jobs that are suspended, requeued and resized. Those three are left running."""
    slurm.run(f"{RESERVE} Reservation=course Nodes=c1 Accounts=physics,arts")
    slurm.run(f"{RESERVE} Reservation=own Nodes=c2 Users=bob")
    reserved_until = time.time() + 14
    ids = {
        name: slurm.run(f"sbatch --parsable -o /dev/null -t5 {options}", user).strip()
        for name, (user, options) in JOBS.items()
    }
    harvest()
    long = ",".join(list(ids.values())[1:])
    all_run = f"test $(squeue -h -t R -j {long} | wc -l) = 3"
    slurm.wait_for(all_run)
    time.sleep(2)
    slurm.run(f"scontrol suspend {ids['suspended']}; scontrol requeue {ids['requeued']}")
    slurm.run(f"cd /run; scontrol update JobId={ids['resized']} NodeList=c3")
    time.sleep(2)
    slurm.run(f"scontrol resume {ids['suspended']}")
    slurm.wait_for(f"scontrol update JobId={ids['requeued']} StartTime=now || true; {all_run}")
    time.sleep(max(2, reserved_until - time.time()))


@contextmanager
def harvested_slurm(store, release):
    """Give a private Slurm, and a function that harvests it."""
    require_private_slurm(release)
    centre = Centre("small", release, SLURM_CONF, ACCOUNTS, 0, 0, [Stream(1, (1, 1), ["ann", "bob"], [])])

    def harvest():
        done = store.cli("harvest", "--config", "gridharvest.yaml")
        assert done.returncode == 0, done.stderr

    with private_slurm(centre) as slurm:
        source = {"name": "small", "type": "slurm", "tools": str(slurm.tools)}
        (store.folder / "gridharvest.yaml").write_text(yaml.safe_dump({"sources": [source]}))
        yield slurm, harvest


def rolled_up(slurm, end_s):
    """What sreport gives for the hour up to a moment that has passed."""
    # Slurm adds up whole hours, so its database is restarted on a clock on which one ends then.
    zone = "ODD0:{:02}:{:02}".format(*divmod(end_s % 3600, 60))
    slurm.run("kill $(cat /run/slurmdbd.pid)")
    slurm.wait_for("test ! -e /run/slurmdbd.pid")
    slurm.run(f"TZ={zone} slurmdbd")
    slurm.wait_for("sacctmgr list cluster")
    start, end = f"uts{end_s - 3600}", f"uts{end_s}"
    slurm.run(f"TZ={zone} sacctmgr -i rollup {start} {end}")
    report = f"sreport -P -t seconds -T {','.join(COLUMNS)} cluster AccountUtilizationByUser"
    return reported(slurm.run(f"TZ={zone} {report} start={start} end={end}"))


@pytest.mark.long
@pytest.mark.server
@pytest.mark.parametrize("release", ROOTS)
def test_a_live_slurm_agrees(store, release):
    with harvested_slurm(store, release) as (slurm, harvest):
        start_awkward_jobs(slurm, harvest)
        slurm.run("scancel --partition=all")
        slurm.wait_for('test -z "$(squeue -h)$(sacct -aXDn -S now-1hours -o End | grep Unknown)"')
        harvest()
        end_s = int(time.time())
        truth = rolled_up(slurm, end_s)

    states = {job["native_state"] for job in store.jobs()}
    assert {"REQUEUED", "RESIZING"} <= states
    assert store.value("SELECT count(*) FROM jobs WHERE contains(extra, 'suspended_s')") == 1
    assert store.value("SELECT count(DISTINCT (reservation, group_name)) FROM idle_reservations") == 4
    start, end = (time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(each)) for each in (end_s - 3600, end_s))
    assert ours(store, "--since", start, "--until", end) == truth


@pytest.mark.long
@pytest.mark.server
@pytest.mark.parametrize("release", ROOTS)
def test_a_live_slurm_agrees_while_its_jobs_still_run(store, release):
    with harvested_slurm(store, release) as (slurm, harvest):
        start_awkward_jobs(slurm, harvest)
        stopped = slurm.run("sbatch --parsable -o /dev/null -t5 -w c1 -c2 --wrap 'sleep 300'", "ann").strip()
        slurm.wait_for(f"sleep 2; scontrol suspend {stopped}")
        slurm.wait_for('test "$(sacct -aXDn -S now-1hours -o State,End | grep -Ec "(RUNNING|SUSPENDED) +Unknown")" = 4')
        time.sleep(2)
        harvest()
        truth = rolled_up(slurm, int(store.value("SELECT epoch(seen_at) FROM live_queues")))
        records = slurm.run("SLURM_TIME_FORMAT=%s sacct -aXnP -S now-1hours -A biology -o Submit,Start")

    # In 24.11 the open record of a resized job keeps the first start, so sreport counts the time before twice.
    resized_s, start_s = map(int, records.splitlines()[-1].split("|"))
    for account, user in (("root", None), ("science", None), ("biology", None), ("biology", "bob")):
        for resource in ("cpu", "billing"):
            truth[account, user, resource] -= 2 * (resized_s - start_s)
    assert sorted(job["state"] for job in store.rows("FROM live_jobs")) == ["running"] * 3 + ["suspended"]
    assert ours(store) == truth
