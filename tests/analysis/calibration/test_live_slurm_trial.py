"""From `harvest` to a what-if on a real Slurm, beside a second Slurm that really has the added GPU node."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from statistics import mean

import pandas as pd
import pytest
import yaml

from benchmarks.support.centres import Centre, Stream, play
from benchmarks.support.private_slurm import private_slurm
from tests.adapters.slurm.clusters import require_private_slurm

pytestmark = pytest.mark.server

BASE = Centre(
    name="small",
    slurm="24.11",
    slurm_conf="""
AccountingStorageTRES=gres/gpu,gres/gpu:a100
DefMemPerCPU=1000
SchedulerParameters=bf_interval=2,bf_resolution=2,sched_interval=2,batch_sched_delay=0
PriorityType=priority/basic
NodeName=c1 CoresPerSocket=8 RealMemory=32000
NodeName=g1 CoresPerSocket=8 RealMemory=32000 Gres=gpu:a100:2
PartitionName=cpu Nodes=c1 Default=YES
PartitionName=gpu Nodes=g1
""",
    sacctmgr="add account physics\nadd user u01,u02 Account=physics",
    seed=1,
    span_s=14,
    streams=[
        Stream(0.8, (7, 13), ["u01", "u02"], ["-J train -p gpu --gres=gpu:1 -c2 -t1"]),
        Stream(1.5, (7, 13), ["u01", "u02"], ["-J fit -c4 -t1"]),
    ],
)
MORE_GPUS = replace(BASE, slurm_conf=BASE.slurm_conf.replace("=g1", "=g[1-2]"))
# It was fixed before the first run. The 5 s allow for the time that a busy machine takes between two jobs.
BOUND = {"rel": 0.2, "abs": 5}


def real_waits(slurm):
    """Each partition's mean wait, without any code of ours between it and sacct."""
    waits = {}
    for line in slurm.run("sacct -a -X -n -P --starttime=now-1days -o Partition,Submit,Start").splitlines():
        partition, submit_s, start_s = line.split("|")
        waits.setdefault(partition, []).append(int(start_s) - int(submit_s))
    return {partition: mean(each) for partition, each in waits.items()}


def succeed(store, *arguments):
    done = store.cli(*arguments)
    assert done.returncode == 0, done.stderr


def simulated_waits(store, site_file):
    succeed(store, "simulate", site_file, "--jobs-out", f"{site_file}.csv")
    jobs = pd.read_csv(store.folder / f"{site_file}.csv", dtype={"job_id": str})
    queues = pd.DataFrame(store.rows("SELECT job_id, queue FROM jobs"))
    assert jobs["wait_s"].count() == len(BASE.submissions())
    return jobs[["job_id", "wait_s"]].merge(queues).groupby("queue")["wait_s"].mean().to_dict()


def test_the_model_of_a_harvested_slurm_foresees_what_a_second_gpu_node_does(store):
    require_private_slurm(BASE.slurm)
    with ExitStack() as running, ThreadPoolExecutor() as side_by_side:
        base, changed = (running.enter_context(private_slurm(centre)) for centre in (BASE, MORE_GPUS))
        list(side_by_side.map(play, [BASE, MORE_GPUS], [base.run, changed.run]))
        real_before, real_after = real_waits(base), real_waits(changed)
        source = {"name": "small", "type": "slurm", "tools": str(base.tools)}
        (store.folder / "gridharvest.yaml").write_text(yaml.safe_dump({"sources": [source]}))
        succeed(store, "harvest", "--config", "gridharvest.yaml")

    succeed(store, "calibrate", "--no-search", "--out", "today.yaml")
    site = yaml.safe_load((store.folder / "today.yaml").read_text())
    (gpu_nodes,) = (nodes for nodes in site["nodes"] if nodes.get("gpus"))
    gpu_nodes["count"] += 1
    (store.folder / "bought.yaml").write_text(yaml.safe_dump(site))

    # A model in which the node changes nothing must fail.
    assert real_before["gpu"] - real_after["gpu"] > 3 * BOUND["abs"]
    assert simulated_waits(store, "today.yaml") == pytest.approx(real_before, **BOUND)
    assert simulated_waits(store, "bought.yaml") == pytest.approx(real_after, **BOUND)
