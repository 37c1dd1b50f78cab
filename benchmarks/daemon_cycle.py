"""What a daemon's cycle costs with many jobs stored.

uv run python benchmarks/daemon_cycle.py [STORED_JOBS]
"""

import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from support.daemons import running

CYCLES = 5
CYCLES_PER_DAY = 288
# Publishing rests for three times as long as it took; that wait is no part of a cycle.
REST_FACTOR = 3


def main(stored_jobs: int = 10_000_000) -> None:
    with TemporaryDirectory() as folder, running(Path(folder), stored_jobs) as daemon:
        store = Path(folder, "jobs.duckdb")
        print(f"{stored_jobs:,} synthetic jobs stored in {store.stat().st_size / 1e6:,.0f} MB")
        time.sleep(5 + stored_jobs / 5e6)
        daemon.cycle(1000)  # Waits out the rest after the first, whole copy.
        time.sleep(REST_FACTOR * stored_jobs / 1e7)
        for name, again in (("1,000 new jobs", 0), ("1,000 new jobs and 1,000 known ones", 1000)):
            runs = []
            for _ in range(CYCLES):
                cpu_s, written = daemon.cpu_s(), daemon.bytes_written()
                seconds = daemon.cycle(1000, again=again)
                runs.append((seconds, daemon.cpu_s() - cpu_s, daemon.bytes_written() - written))
                time.sleep(REST_FACTOR * seconds)
            seconds, cpu_s, written = map(median, zip(*runs, strict=True))
            print(
                f"{name}: median {seconds:.2f} s (worst {max(runs)[0]:.2f}), {cpu_s:.2f} CPU s, {written / 1e6:.1f} MB "
                f"written; {written * CYCLES_PER_DAY / 1e9:.1f} GB a day at one cycle in five minutes"
            )
        before = store.stat().st_ctime_ns
        daemon.cycle(0, again=1000)
        time.sleep(3)
        print(f"empty cycles, and one of known jobs only: store rewritten: {store.stat().st_ctime_ns != before}")
        print(f"daemon's memory: {daemon.process.memory_info().rss / 1e6:,.0f} MB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
