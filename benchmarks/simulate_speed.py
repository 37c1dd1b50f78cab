"""Jobs simulated per CPU second, from arrays to arrays, compiled already. All but the KTH log are synthetic."""

import collections
import collections.abc
import json
import os
import time
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from support.busy_sites import centre, crowd, crowded_site, plain_jobs, plain_site

import gridharvest
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.simulation.replay import read_replay
from gridharvest.simulator.jobs import Jobs
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.running import run_jobs

KTH = Path(__file__).parents[2] / "shared/data/swf/kth-sp2.swf.gz"


class FirstFit:
    def schedule(self, cluster) -> None:
        for job in cluster.waiting:
            if cluster.fits(job):
                cluster.start(job)


def report(label: str, jobs: Jobs, site: Site, policy: object = None) -> None:
    """Print the best rate of as many runs as fit into two seconds."""
    run_jobs(jobs.take(slice(10)), site, policy)
    seconds = []
    while sum(seconds) < 2:
        started = time.process_time()
        outcome = run_jobs(jobs, site, policy)
        seconds.append(time.process_time() - started)
    rate = len(jobs) / min(seconds)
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
    for count in (100_000, 1_000_000):
        report("EASY, flat pool", plain_jobs(count, 4096, 0.9, 256), plain_site(4096))
        report("EASY, ever longer queue", plain_jobs(count, 4096, 2, 256), plain_site(4096))
        report("EASY, 102,400 cores and memory", plain_jobs(count, 102_400, 1.0, 64), plain_site(3200, 32, 128))
        for policy in ("multifactor", "weighted+easy"):
            report(f"{policy}, overloaded, 10 like users", crowd(count, 10, alike=True), crowded_site(policy))
            report(f"{policy}, overloaded, 3,000 unlike users", crowd(count, 3000, alike=False), crowded_site(policy))
        report("slurm, every feature, 5,000 nodes", *centre(count, 0.9))
    for policy in ("conservative", "slurm"):
        report(f"{policy}, overloaded, 3,000 unlike users", crowd(25_000, 3000, alike=False), crowded_site(policy))
    with TemporaryDirectory() as folder:
        gridharvest.import_files([KTH], store := Path(folder, "jobs.duckdb"))
        with gridharvest.connect(store) as connection:
            jobs = read_replay(connection, Selection()).jobs_for([plain_site(100)])
        for policy in ("easy", "multifactor", "conservative"):
            report(f"KTH, {policy}", jobs, plain_site(100), policy)
        report("KTH, first fit in plain Python", jobs, plain_site(100), FirstFit())
        if find_spec("accasim"):
            accasim(jobs, folder)
        else:
            print("AccaSim is not installed")


if __name__ == "__main__":
    main()
