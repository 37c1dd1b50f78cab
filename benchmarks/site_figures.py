"""What the site figures cost, and whether they slow a scrape or a daemon's cycle.

uv run python benchmarks/site_figures.py [STORED_JOBS]
"""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import requests
from support.daemons import Daemon, fill, running
from support.measuring import GRIDHARVEST, measure

CYCLES = 7
FIGURES = (GRIDHARVEST, "metrics", "--background")
# By then the process has its imports, and reads the store.
HEAD_START_S = 1.5
SCRAPES = 20
# Publishing rests for three times as long as it took; that wait is no part of a cycle.
REST_FACTOR = 3


def scrape(daemon: Daemon) -> tuple[float, str]:
    started = time.perf_counter()
    page = requests.get(f"{daemon.url}/metrics", timeout=60).text
    return time.perf_counter() - started, page


def cycle(daemon: Daemon) -> tuple[float, float, int]:
    """Return the seconds that 1,000 new jobs take, and the daemon's CPU seconds and bytes written."""
    cpu_s, written = daemon.cpu_s(), daemon.bytes_written()
    seconds = daemon.cycle(1000)
    cost = (seconds, daemon.cpu_s() - cpu_s, daemon.bytes_written() - written)
    time.sleep(REST_FACTOR * seconds)
    return cost


def compare_cycles(daemon: Daemon, folder: Path) -> None:
    """Cycles with and without the figures take turns, so that both meet the same load on the machine."""
    for _ in range(3):
        cycle(daemon)  # The first ones copy the whole store.
    alone, beside = [], []
    for _ in range(CYCLES):
        alone.append(cycle(daemon))
        with subprocess.Popen(FIGURES, cwd=folder, stdout=subprocess.DEVNULL) as figures:
            time.sleep(HEAD_START_S)
            beside.append(cycle(daemon))
            figures.terminate()
    for when, runs in (("alone", alone), ("while the figures are worked out", beside)):
        seconds, cpu_s, written = map(median, zip(*runs, strict=True))
        print(f"a cycle {when}: median {seconds:.2f} s, {cpu_s:.2f} CPU s, {written / 1e6:.0f} MB written")


def time_scrapes(daemon: Daemon) -> None:
    while "gridharvest_figures_up 1" not in scrape(daemon)[1]:
        time.sleep(1)
    times, pages = zip(*(scrape(daemon) for _ in range(SCRAPES)), strict=True)
    series = sum(not line.startswith("#") for line in pages[-1].splitlines())
    print(f"a scrape of {series:,} series: median {1000 * median(times):.0f} ms, worst {1000 * max(times):.0f}")


def main(stored_jobs: int = 10_000_000) -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        fill(folder / "jobs.duckdb", stored_jobs, round(time.time()) - stored_jobs)
        run = measure(*FIGURES, folder=name)
        print(f"{stored_jobs:,} synthetic jobs, one a second until now")
        print(f"working out the figures: {run.seconds:.1f} s, {run.cpu_seconds:.1f} CPU s, {run.peak_mb:,.0f} MB")
        with running(folder, stored_jobs) as daemon:
            compare_cycles(daemon, folder)
        with running(folder, stored_jobs, "127.0.0.1:0") as daemon:
            time_scrapes(daemon)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
