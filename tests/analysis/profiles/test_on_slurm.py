"""The probe and the advice on a real Slurm, which kills a job that uses more memory than it asked for."""

import json
import sys
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

import gridharvest
from gridharvest.harvester.probe.launching import SCRIPT
from tests.adapters.slurm.clusters import CLUSTERS
from tests.support.sources import harvest

pytestmark = pytest.mark.server

MIB = 2**20
SLURM = CLUSTERS[0]
HOLD = "perl -e '$x = 1; $x x= 60 * 2**20; sleep 6'"


@pytest.fixture
def since():
    SLURM.require()
    return datetime.now(UTC) - timedelta(seconds=2)


def states(*ids):
    SLURM.wait_until_accounted(ids)
    return [SLURM.sacct([job_id], "State")[0].State for job_id in ids]


def test_jobs_of_four_tasks_survive_the_advised_memory_and_not_that_for_one_task(store, since):
    name = "advice-" + uuid4().hex.translate(str.maketrans("0123456789", "ghijklmnop"))

    def submit(memory_bytes):
        return SLURM.submit("alice", f"srun {HOLD}", "-N1", "-n4", f"--mem={int(memory_bytes) // MIB}M", "-J", name)

    assert states(*(submit(2000 * MIB) for _ in range(5))) == ["COMPLETED"] * 5
    assert harvest(store, SLURM.source("sacct", since, store.folder)).error is None
    with store.connect() as connection:
        (advised,) = gridharvest.profile(connection, workload=name).table["recommended_memory_bytes"]
        assert gridharvest.plan(connection, workload=name, jobs=100).memory_bytes == advised
    assert 240 * MIB < advised <= 384 * MIB

    *followed, too_little = states(*(submit(memory) for memory in (advised, advised, advised, 128 * MIB)))
    assert followed == ["COMPLETED"] * 3
    assert too_little != "COMPLETED", "this Slurm does not enforce memory; its up.sh sets OverMemoryKill"


def test_the_probe_learns_its_cores_and_its_tasks_add_up(store, since):
    out = store.folder / "usage.jsonl"
    probe = f"{sys.executable} {SCRIPT} --out {out}"
    whole = SLURM.submit("root", f"{probe} --workload whole -- {HOLD}", "-c3")
    tasks = SLURM.submit("root", f"srun -c2 {probe} --workload tasks -- {HOLD}", "-N1", "-n3", "-c2")
    outside = SLURM.submit("root", f"{probe} --workload outside -- srun {HOLD}", "-N1", "-n2")
    assert states(whole, tasks, outside) == ["COMPLETED"] * 3
    records = [json.loads(line) for line in out.read_text().splitlines()]
    seen = sorted((each["workload"], each["cores"], each["tasks"], each["handed_off"]) for each in records)
    assert seen == [("outside", 2, 1, True), *[("tasks", 2, 3, False)] * 3, ("whole", 3, 1, False)]

    # Without its steps, Slurm's record has no memory of its own.
    fields = "JobID,State,Start,End,AllocCPUS,NNodes"
    store.load_text(SLURM.run("sacct", "-aXP", "-j", f"{whole},{tasks},{outside}", "-o", fields) + "\n")
    store.load(out)
    peaks = {job["workload"]: job["max_rss_bytes"] for job in store.jobs()}
    assert peaks.pop("outside") is None
    assert peaks == pytest.approx({"whole": 62 * MIB, "tasks": 186 * MIB}, rel=0.1)
