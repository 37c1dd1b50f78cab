"""The daemon's memory over many cycles, each of which publishes new jobs.

uv run python benchmarks/daemon_memory.py [CYCLES]     # the long run has 5000
"""

import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from support.daemons import running

PARTS = 10


def main(cycles: int = 100) -> None:
    with TemporaryDirectory() as folder, running(Path(folder), 0) as daemon:
        for part in range(1, PARTS + 1):
            sizes = []
            for _ in range(cycles // PARTS):
                daemon.cycle(5)
                sizes.append(daemon.process.memory_info().rss)
            print(
                f"up to cycle {part * len(sizes):,}: median {median(sizes) / 1e6:,.0f} MB, "
                f"{daemon.process.num_threads()} threads, {daemon.process.num_fds()} open files",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
