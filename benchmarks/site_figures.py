"""What the site figures cost, and whether they slow a scrape or a daemon's cycle.

uv run python benchmarks/site_figures.py [STORED_JOBS]
"""

import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import requests
from support.daemons import Daemon, fill, running
from support.measuring import GRIDHARVEST, measure

CYCLES = 5
SCRAPES = 20
# Publishing rests for three times as long as it took; that wait is no part of a cycle.
REST_FACTOR = 3


def scrape(daemon: Daemon) -> tuple[float, str]:
    started = time.perf_counter()
    page = requests.get(f"{daemon.url}/metrics", timeout=60).text
    return time.perf_counter() - started, page


def cycle(daemon: Daemon) -> tuple[float, float]:
    """Return the seconds and the daemon's CPU seconds for 1,000 new jobs."""
    cpu_s = daemon.cpu_s()
    seconds = daemon.cycle(1000)
    cpu_s = daemon.cpu_s() - cpu_s
    time.sleep(REST_FACTOR * seconds)
    return seconds, cpu_s


def main(stored_jobs: int = 10_000_000) -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        fill(folder / "jobs.duckdb", stored_jobs, round(time.time()) - stored_jobs)
        run = measure(GRIDHARVEST, "metrics", "--background", folder=name)
        print(f"{stored_jobs:,} synthetic jobs, one a second until now")
        print(f"working out the figures: {run.seconds:.1f} s, {run.cpu_seconds:.1f} CPU s, {run.peak_mb:,.0f} MB")
        with running(folder, stored_jobs, "127.0.0.1:0") as daemon:
            cycle(daemon)  # The first one copies the whole store.
            cycles: dict[str, list[tuple[float, float]]] = {"while they are worked out": [], "otherwise": []}
            while min(map(len, cycles.values())) < CYCLES:
                cycles["while they are worked out" if daemon.process.children() else "otherwise"].append(cycle(daemon))
            for when, runs in cycles.items():
                seconds, cpu_s = map(median, zip(*runs, strict=True))
                print(f"a cycle {when}: median of {len(runs)} is {seconds:.2f} s, {cpu_s:.2f} CPU s")
            times, pages = zip(*(scrape(daemon) for _ in range(SCRAPES)), strict=True)
            series = sum(not line.startswith("#") for line in pages[-1].splitlines())
            print(f"a scrape of {series:,} series: median {1000 * median(times):.0f} ms, worst {1000 * max(times):.0f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
