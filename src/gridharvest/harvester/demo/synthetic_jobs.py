"""Draw a facility's jobs and run them first come, first served.

This shares no scheduling with the simulator, so that calibrating on these logs is a real test of it.
"""

from datetime import UTC, datetime

import numpy as np
import pandas as pd

from gridharvest.harvester.demo.facilities import DB12, SLOW_HOST, SLOW_HOST_SPEED, TRUE_SPEEDS, WORKLOADS, Facility
from gridharvest.simulator import portable

FIRST_DAY = datetime(2026, 6, 22, tzinfo=UTC)
DAYS = 14
_DAY_S = 86400
_FAILING_SHARE = 0.05


def synthetic_jobs(facility: Facility, random: np.random.Generator) -> pd.DataFrame:
    """Return one row for each job that the facility runs in `DAYS` days. Times are Unix seconds."""
    machines = pd.DataFrame(
        (host, nodes.cpu_model, nodes.cores) for nodes in facility.nodes for host in nodes.hosts
    ).set_axis(["host", "cpu_model", "cores"], axis="columns")
    speeds = machines["cpu_model"].map(TRUE_SPEEDS).to_numpy() * np.where(
        machines["host"] == SLOW_HOST, SLOW_HOST_SPEED, 1
    )

    workloads = pd.DataFrame(WORKLOADS)
    work_per_job = portable.dot(workloads["cores"] * workloads["wall_s"], facility.mix)
    count = int(facility.load * portable.dot(machines["cores"], speeds) * DAYS * _DAY_S / work_per_job)
    jobs = workloads.iloc[random.choice(len(workloads), count, p=facility.mix)].reset_index(drop=True)
    jobs["id"] = np.arange(1, count + 1)
    jobs["submitted"] = arrivals(count, random, DAYS)
    jobs["failed"] = random.random(count) < _FAILING_SHARE
    jobs["limit_s"] = (3 * jobs["wall_s"]).astype(int)
    jobs["rss_bytes"] = (jobs["memory_bytes"] * scatter(0.12, count, random)).astype(int)
    work = jobs["wall_s"] * scatter(0.1, count, random) * np.where(jobs["failed"], random.random(count), 1)

    free_at = [np.zeros(cores) for cores in machines["cores"]]
    placed = []
    started = 0.0
    for submitted, cores, seconds in zip(jobs["submitted"], jobs["cores"], work, strict=True):
        ready = np.maximum([times[cores - 1] for times in free_at], max(submitted, started))
        node = random.choice(np.flatnonzero(ready == ready.min()))
        started = ready[node]
        wall_s = 1 + int(seconds / speeds[node])
        free_at[node][:cores] = started + wall_s
        free_at[node].sort()
        placed.append((node, int(started), wall_s))
    nodes, jobs["started"], jobs["wall_s"] = np.array(placed).T

    jobs[["host", "cpu_model"]] = machines.loc[nodes, ["host", "cpu_model"]].to_numpy()
    jobs["db12"] = (jobs["cpu_model"].map(DB12) * scatter(0.06, count, random)).round(1)
    jobs["ended"] = jobs["started"] + jobs["wall_s"]
    jobs["cpu_s"] = (jobs["wall_s"] * jobs["cores"] * jobs["cpu_efficiency"]).astype(int)
    return jobs


def scatter(spread: float, count: int, random: np.random.Generator) -> np.ndarray:
    """Return `count` log-normal factors with a median of 1."""
    return np.asarray(portable.exp(spread * random.standard_normal(count)))


def arrivals(count: int, random: np.random.Generator, days: int) -> np.ndarray:
    """Return `count` sorted submission times. Most are in the afternoon, and fewer at the weekend."""
    hours = np.arange(days * 24)
    rate = (1 + 0.6 * np.cos((hours - 14) * np.pi / 12)) * np.where(hours // 24 % 7 >= 5, 0.6, 1)
    seconds = 3600 * random.choice(hours, count, p=rate / rate.sum()) + random.integers(0, 3600, count)
    return np.sort(seconds + int(FIRST_DAY.timestamp()))
