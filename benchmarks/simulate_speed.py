"""Jobs simulated per CPU second, with AccaSim on the KTH log beside them. Arrays in to arrays out, compiled already."""

import collections
import collections.abc
import json
import os
import time
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import gridharvest
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.simulation.replay import read_replay
from gridharvest.simulator.jobs import Jobs
from gridharvest.simulator.model.site import NodeType, Site
from gridharvest.simulator.running import run_jobs

KTH = Path(__file__).parents[2] / "shared/data/swf/kth-sp2.swf.gz"


class FirstFit:
    def schedule(self, cluster) -> None:
        for job in cluster.waiting:
            if cluster.fits(job):
                cluster.start(job)


def synthetic_jobs(count: int, cores: int, load: float, widest: int) -> Jobs:
    random = np.random.default_rng(1)
    run_s = np.ceil(random.lognormal(7.5, 1.3, count))
    width = 2 ** random.integers(0, widest.bit_length(), count)
    return Jobs.of(
        1.7e9 + np.cumsum(random.exponential((run_s * width).mean() / cores / load, count)).round(),
        run_s,
        width,
        limit_s=np.ceil(run_s * random.uniform(1, 4, count) / 900) * 900,
        memory_bytes=width * 2.0 ** random.integers(30, 34, count),
        user=random.zipf(1.5, count) % 200,
    )


def unlike_jobs(count: int) -> Jobs:
    """2,000 users whose requests all differ, at more than a site of 4,096 cores can run."""
    random = np.random.default_rng(2)
    jobs = synthetic_jobs(count, 4096, 1.2, 32)
    return Jobs.of(
        jobs.submit_s,
        jobs.run_s,
        jobs.cores,
        memory_bytes=jobs.cores * random.integers(500, 4000, count) * 2.0**20,
        user=random.integers(0, 2000, count),
    )


def site_of(count: int, cores: int = 1, memory_gib: float | None = None) -> Site:
    return Site(name="benchmark", nodes=[NodeType(name="all", count=count, cores=cores, memory_gib=memory_gib)])


def report(label: str, jobs: Jobs, site: Site, policy: object = "easy") -> None:
    run_jobs(jobs.take(slice(10)), site, policy)
    started = time.process_time()
    outcome = run_jobs(jobs, site, policy)
    rate = len(jobs) / (time.process_time() - started)
    print(f"{label}: {len(jobs):,} jobs, {rate:,.0f} jobs/s, mean wait {np.nanmean(outcome.wait_s):,.0f} s", flush=True)


def accasim(jobs: Jobs, folder: str) -> None:
    # AccaSim 1.1.3 predates Python 3.10.
    collections.Mapping = collections.abc.Mapping
    from accasim.base.allocator_class import FirstFit as Allocator
    from accasim.base.scheduler_class import EASYBackfilling
    from accasim.base.simulator_class import Simulator

    rows = zip(jobs.submit_s - jobs.submit_s[0], jobs.run_s, jobs.cores, np.fmax(jobs.limit_s, jobs.run_s), strict=True)
    log, machine = Path(folder, "log.swf"), Path(folder, "machine.json")
    log.write_text(
        "".join(
            f"{job} {submit:.0f} 0 {run:.0f} {cores} 1 1 {cores} {limit:.0f} 1 1 1 1 1 1 1 -1 -1\n"
            for job, (submit, run, cores, limit) in enumerate(rows, 1)
        )
    )
    machine.write_text(json.dumps({"groups": {"all": {"core": 100, "mem": 10**6}}, "resources": {"all": 1}}))
    quiet = {"scheduling_output": False, "statistics_output": False, "show_statistics": False, "LOG_LEVEL": "ERROR"}
    os.chdir(folder)
    started = time.process_time()
    simulator = Simulator(str(log), str(machine), EASYBackfilling(Allocator()), RESULTS_FOLDER_PATH=folder, **quiet)
    simulator.start_simulation()
    rate = len(jobs) / (time.process_time() - started)
    print(f"KTH, AccaSim's EASY: {simulator.dispatched_jobs:,} jobs, {rate:,.0f} jobs/s")


def main() -> None:
    for count in (250_000, 1_000_000):
        report("synthetic, EASY, flat pool", synthetic_jobs(count, 4096, 0.9, 256), site_of(4096))
    report("synthetic, EASY, cores and memory", synthetic_jobs(10**6, 4096, 0.7, 256), site_of(128, 32, 128))
    report("synthetic, EASY, 102,400 cores", synthetic_jobs(10**6, 102_400, 1.0, 64), site_of(3200, 32, 128))
    for count in (250_000, 1_000_000):
        report("synthetic, EASY, ever longer queue", synthetic_jobs(count, 4096, 2, 256), site_of(4096))
    for policy in ("easy", "multifactor", "conservative"):
        report(f"synthetic, {policy}, long queue of unlike jobs", unlike_jobs(50_000), site_of(128, 32, 96), policy)
    with TemporaryDirectory() as folder:
        gridharvest.import_files([KTH], store := Path(folder, "jobs.duckdb"))
        with gridharvest.connect(store) as connection:
            jobs = read_replay(connection, Selection()).jobs
        for policy in ("easy", "multifactor", "conservative"):
            report(f"KTH, {policy}", jobs, site_of(100), policy)
        report("KTH, first fit in plain Python", jobs, site_of(100), FirstFit())
        if find_spec("accasim"):
            accasim(jobs, folder)
        else:
            print("AccaSim is not installed")


if __name__ == "__main__":
    main()
