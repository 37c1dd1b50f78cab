"""A synthetic year of a Slurm site with 5,000 nodes and 3,000 users: its accounting records, and its rules."""

import heapq
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gridharvest.simulator.jobs import Jobs
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.running import run_jobs
from support.busy_sites import FIRST_SUBMISSION, GIB

NAME = "synthetic-centre"
USERS = 3000
ACCOUNTS = 200
JOBS_PER_USER = 400
NODE_CORES = 64
WEEK_S = 604_800
YEAR_S = 365 * 86_400
LOAD = 0.85


class Queue(NamedTuple):
    """A partition, whose jobs each take some of its equal slots."""

    nodes: int
    slots_per_node: int
    gpus_per_slot: int
    share_of_jobs: float
    slots_per_job: list[int]


QUEUES = {
    "cpu": Queue(4300, 1, 0, 0.3, [1] * 12 + [2, 2, 4, 4, 8, 16, 64]),
    "serial": Queue(400, 4, 0, 0.45, [1]),
    "gpu": Queue(300, 4, 1, 0.25, [1]),
}


def write_jobs(path: Path, count: int) -> None:
    """Write a Parquet table of so many jobs. Their waits are simulated, with fair share and a cap on each user."""
    random = np.random.default_rng(4)
    jobs = pd.concat([_requests(random, name, queue, count) for name, queue in QUEUES.items()])
    jobs = jobs.sort_values("submit_s", ignore_index=True)
    user = random.zipf(1.1, len(jobs)) % USERS
    asked = {name: jobs[name].to_numpy() for name in ("limit_s", "gpus", "queue")}
    outcome = run_jobs(Jobs.of(jobs["submit_s"], jobs["wall_s"], jobs["cores"], user=user, **asked), _site())
    jobs["start_s"] = outcome.start_s
    hosts = pd.concat([_hosts(own, str(name), QUEUES[str(name)]) for name, own in jobs.groupby("queue")])
    table = jobs[["queue", "cores", "nodes", "gpus", "wall_s"]].assign(
        job_id=jobs.index,
        submitted_at=pd.to_datetime(jobs["submit_s"], unit="s", utc=True),
        started_at=pd.to_datetime(jobs["start_s"], unit="s", utc=True),
        time_limit_s=jobs["limit_s"],
        requested_memory_bytes=jobs["cores"] * random.integers(1, 4, len(jobs)) * GIB,
        user_name=np.char.add("u", user.astype(str)),
        group_name=np.char.add("a", (user % ACCOUNTS).astype(str)),
        qos="normal",
        hosts=hosts,
    )
    pq.write_table(pa.Table.from_pandas(table), path)


def write_rules(folder: Path) -> list[Path]:
    """Write the site's slurm.conf and what sacctmgr would list, and return the files."""
    settings = [
        f"ClusterName={NAME}",
        "SlurmctldHost=head",
        "SelectType=select/cons_tres",
        "SelectTypeParameters=CR_Core_Memory",
        "AccountingStorageEnforce=associations,limits,qos",
        "PriorityType=priority/multifactor",
        "PriorityWeightAge=1000",
        "PriorityWeightFairshare=10000",
    ]
    for name, queue in QUEUES.items():
        gres = f" Gres=gpu:{queue.gpus_per_slot * queue.slots_per_node}" if queue.gpus_per_slot else ""
        settings.append(f"NodeName={name}[1-{queue.nodes}] CPUs={NODE_CORES} RealMemory=256000{gres}")
        settings.append(f"PartitionName={name} Nodes={name}[1-{queue.nodes}]")
    associations = ["Cluster|Account|User|Partition|ParentName|Share", f"{NAME}|root||||1"]
    associations += [f"{NAME}|a{number}|||root|1" for number in range(ACCOUNTS)]
    associations += [f"{NAME}|a{number % ACCOUNTS}|u{number}|||1" for number in range(USERS)]
    qos = ["Name|Priority|Preempt|PreemptMode|UsageFactor|MaxJobsPU", f"normal|0||cluster|1.0|{JOBS_PER_USER}"]
    files = {folder / "slurm.conf": settings, folder / "associations.txt": associations, folder / "qos.txt": qos}
    for path, lines in files.items():
        path.write_text("\n".join(lines) + "\n")
    return list(files)


def _requests(random: np.random.Generator, name: str, queue: Queue, count: int) -> pd.DataFrame:
    count = round(count * queue.share_of_jobs)
    slots = random.choice(queue.slots_per_job, count)
    run_s = np.minimum(random.lognormal(0, 1.3, count), 10)
    run_s = np.ceil(run_s * LOAD * queue.nodes * queue.slots_per_node * YEAR_S / (run_s @ slots))
    # More is submitted in one half of each week than the site can do.
    even_s = random.uniform(0, YEAR_S, count)
    submit_s = even_s + 0.5 * WEEK_S / (2 * np.pi) * np.sin(2 * np.pi * even_s / WEEK_S)
    columns = {
        "submit_s": FIRST_SUBMISSION + submit_s.round(),
        "wall_s": run_s,
        "limit_s": np.ceil(run_s * random.uniform(1, 3, count) / 3600) * 3600,
        "nodes": slots,
        "cores": slots * NODE_CORES // queue.slots_per_node,
        "gpus": slots * queue.gpus_per_slot,
    }
    return pd.DataFrame(columns).assign(queue=name)


def _site() -> Site:
    nodes = [
        {"name": name, "count": queue.nodes, "cores": NODE_CORES, "gpus": queue.gpus_per_slot * queue.slots_per_node}
        for name, queue in QUEUES.items()
    ]
    partitions = [{"name": name, "nodes": [name]} for name in QUEUES]
    scheduler = {"policy": "multifactor", "limits": [{"per": "user", "jobs": JOBS_PER_USER}]}
    return Site(name=NAME, nodes=nodes, partitions=partitions, scheduler=scheduler)


def _hosts(jobs: pd.DataFrame, name: str, queue: Queue) -> pd.Series:
    """Return the hosts of one queue's jobs, each of which takes the slots that were freed last."""
    free = [f"{name}{number}" for number in range(queue.nodes, 0, -1) for _ in range(queue.slots_per_node)]
    jobs = jobs.sort_values("start_s")
    running: list[tuple[float, list[str]]] = []
    found = []
    for start_s, wall_s, slots in zip(jobs["start_s"], jobs["wall_s"], jobs["nodes"], strict=True):
        while running and running[0][0] <= start_s:
            free += heapq.heappop(running)[1]
        taken = [free.pop() for _ in range(slots)]
        heapq.heappush(running, (start_s + wall_s, taken))
        found.append(",".join(taken))
    return pd.Series(found, jobs.index)
