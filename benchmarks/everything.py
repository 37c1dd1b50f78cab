"""Time every command and its Python function on awkward synthetic jobs, with peak memory.

uv run python benchmarks/everything.py [JOBS ...] [--shape NAME ...] [--only NAME ...] [--no-python]
"""

import argparse
import json
import shlex
import subprocess
import sys
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from support.awkward_jobs import SHAPES
from support.commands import BY_SHAPE, COMMANDS, MOMENT, RULES, SET_UP, SIZELESS
from support.measuring import GRIDHARVEST, Measured, measure

PRELUDE = "from datetime import datetime; import gridharvest as g; c = g.connect; "
# In a process of its own: a child's peak memory starts from its parent's.
WRITER = Path(__file__).with_name("support") / "awkward_jobs.py"


def until_harvested(jobs: int) -> Callable[[subprocess.Popen[bytes]], None]:
    """Waits until all the jobs are in a daemon's store."""

    def watch(daemon: subprocess.Popen[bytes]) -> None:
        added = 0
        for entry in map(json.loads, daemon.stderr or ()):
            if entry["level"] == "error":
                raise SystemExit(f"the daemon failed: {entry}")
            if (added := added + entry.get("added", 0)) >= jobs:
                return

    return watch


def time_all(jobs: int, shape: str, names: list[str], *, with_python: bool) -> None:
    print(f"{jobs:,} synthetic jobs of the shape {shape}; a Python time includes starting Python")
    moment = (datetime(2025, 1, 1, tzinfo=UTC) + timedelta(seconds=(0.9 - 0.7 / 4) * jobs // 2)).isoformat()
    with TemporaryDirectory() as inputs, TemporaryDirectory() as for_commands, TemporaryDirectory() as for_python:
        subprocess.run([sys.executable, WRITER, str(jobs), shape], cwd=inputs, check=True)
        for folder in (for_commands, for_python):
            subprocess.run(["cp", "--recursive", "--link", f"{inputs}/.", folder], check=True)
        for name in names:
            words, call = (text and text.replace(MOMENT, moment) for text in COMMANDS[name])
            watch = until_harvested(jobs) if name == "daemon" else None
            runs = [measure(GRIDHARVEST, *shlex.split(words), folder=for_commands, watch=watch)]
            if call and with_python:
                runs.append(measure(sys.executable, "-c", PRELUDE + call, folder=for_python, watch=watch))
            print(f"  {name:28}", "   Python".join(map(figures, runs)), flush=True)


def figures(run: Measured) -> str:
    return f"{run.seconds:7.2f} s ({run.cpu_seconds:5.1f} CPU) {run.peak_mb:6,.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", type=int, default=[1000, 1_000_000, 10_000_000])
    parser.add_argument("--shape", nargs="+", choices=SHAPES, default=["plain"])
    parser.add_argument("--only", nargs="+", choices=COMMANDS)
    parser.add_argument("--no-python", action="store_true")
    arguments = parser.parse_args()
    for shape in arguments.shape:
        wanted = {*SET_UP, *(arguments.only or (COMMANDS if shape == "plain" else BY_SHAPE))}
        wanted = wanted | {RULES} if shape == "accounts" else wanted - {RULES}
        for jobs in arguments.jobs:
            time_all(jobs, shape, [name for name in COMMANDS if name in wanted], with_python=not arguments.no_python)
            wanted -= set(SIZELESS)


if __name__ == "__main__":
    main()
