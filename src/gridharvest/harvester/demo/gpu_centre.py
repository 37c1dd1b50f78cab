"""A made-up GPU centre: its nodes, rules and users, and four weeks of its jobs. Every figure here is synthetic.

The jobs are scheduled here as Slurm does without backfill. This shares nothing with the simulator, so that the verdict
on the calibrated site file is a real test of it.
"""

import heapq
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gridharvest.harvester.demo.synthetic_jobs import arrivals, scatter
from gridharvest.simulator import portable

SITE = "synthetic-gpu-centre"
GPU_MODEL = "a100"
SHARES = {"physics": 3, "chemistry": 2, "ml": 3}
GPUS_PER_USER = 8
HALF_LIFE_DAYS = 7
GPU_BILLING = 16
_DAYS = 28
_USERS_PER_ACCOUNT = 4
USERS = {f"{account}{number + 1}": account for account in SHARES for number in range(_USERS_PER_ACCOUNT)}


@dataclass(frozen=True)
class Partition:
    name: str
    count: int
    cores: int
    memory_gib: int
    gpus: int

    @property
    def hosts(self) -> list[str]:
        return [f"{self.name}{number:02}" for number in range(1, self.count + 1)]


PARTITIONS = (Partition("cpu", 12, 64, 256, 0), Partition("gpu", 4, 32, 512, 4))


@dataclass(frozen=True)
class _Work:
    name: str
    account: str
    partition: str
    jobs_per_day: int
    cores: int
    gpus: int
    median_s: int
    cpu_use: float
    """The share of its cores that a job keeps busy. The next two are the same for memory and GPUs."""
    memory_use: float
    gpu_use: float


_WORK = (
    _Work("detector", "physics", "cpu", 60, 8, 0, 14_400, 0.95, 0.7, 0),
    _Work("lattice", "physics", "cpu", 10, 64, 0, 18_000, 0.4, 0.1, 0),
    _Work("dft", "chemistry", "cpu", 45, 32, 0, 10_800, 0.9, 0.8, 0),
    _Work("dynamics", "chemistry", "gpu", 12, 8, 1, 18_000, 0.5, 0.3, 0.9),
    _Work("finetune", "ml", "gpu", 36, 4, 1, 7_200, 0.3, 0.6, 0.35),
    _Work("train", "ml", "gpu", 5, 16, 2, 28_800, 0.6, 0.8, 0.95),
)


def centre_jobs(random: np.random.Generator) -> pd.DataFrame:
    """Return one row for each job, in order of submission. Times are Unix seconds."""
    work = pd.DataFrame(_WORK)
    jobs = work.loc[random.permutation(work.index.repeat(_DAYS * work["jobs_per_day"]))].reset_index(drop=True)
    jobs["id"] = jobs.index + 1
    jobs["user"] = jobs["account"] + random.integers(1, _USERS_PER_ACCOUNT + 1, len(jobs)).astype(str)
    jobs["submitted"] = arrivals(len(jobs), random, _DAYS)
    jobs["limit_s"] = 3 * jobs["median_s"]
    jobs["wall_s"] = np.minimum(jobs["median_s"] * scatter(0.4, len(jobs), random), jobs["limit_s"]).astype(int)
    placed = _Scheduler().run(list(jobs.itertuples()))
    jobs = jobs.join(pd.DataFrame.from_dict(placed, "index", columns=["started", "host"]))
    jobs["ended"] = jobs["started"] + jobs["wall_s"]
    return jobs


class _Scheduler:
    """Starts jobs in order of fair share. One that finds no node blocks its partition; one that is capped does not."""

    def __init__(self) -> None:
        self._cores = {host: each.cores for each in PARTITIONS for host in each.hosts}
        self._gpus = {host: each.gpus for each in PARTITIONS for host in each.hosts}
        self._hosts = {each.name: each.hosts for each in PARTITIONS}
        self._users_gpus: Counter[str] = Counter()
        self._billing: Counter[str] = Counter()
        self._usage = dict.fromkeys(USERS, 0.0)

    def run(self, jobs: list[Any]) -> dict[int, tuple[int, str]]:
        """Return each job's start and host, by its index."""
        placed: dict[int, tuple[int, str]] = {}
        events = [(job.submitted, job.Index) for job in jobs]
        waiting: list[Any] = []
        now = events[0][0]
        while events:
            time, index = heapq.heappop(events)
            self._charge(time - now)
            now = time
            if index in placed:
                self._take(jobs[index], placed[index][1], -1)
            else:
                waiting.append(jobs[index])
            blocked = set()
            for job in self._by_fair_share(waiting):
                if job.partition in blocked or self._users_gpus[job.user] + job.gpus > GPUS_PER_USER:
                    continue
                if host := self._host_for(job):
                    self._take(job, host, 1)
                    waiting.remove(job)
                    placed[job.Index] = (now, host)
                    heapq.heappush(events, (now + job.wall_s, job.Index))
                else:
                    blocked.add(job.partition)
        return placed

    def _charge(self, seconds: int) -> None:
        decay = float(portable.exp2(-seconds / (HALF_LIFE_DAYS * 86_400)))
        self._usage = {user: used * decay + self._billing[user] * seconds for user, used in self._usage.items()}

    def _by_fair_share(self, jobs: list[Any]) -> list[Any]:
        used_shares = dict.fromkeys(SHARES, 0.0)
        for user, account in USERS.items():
            used_shares[account] += self._usage[user] / SHARES[account]
        return sorted(jobs, key=lambda job: (used_shares[job.account], self._usage[job.user]))

    def _host_for(self, job: Any) -> str | None:
        """Return the fullest node that has room."""
        hosts = self._hosts[job.partition]
        with_room = [host for host in hosts if self._cores[host] >= job.cores and self._gpus[host] >= job.gpus]
        return min(with_room, key=self._cores.__getitem__, default=None)

    def _take(self, job: Any, host: str, sign: int) -> None:
        self._cores[host] -= sign * job.cores
        self._gpus[host] -= sign * job.gpus
        self._users_gpus[job.user] += sign * job.gpus
        self._billing[job.user] += sign * (job.cores + GPU_BILLING * job.gpus)
