"""Time a command in a process of its own."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

GRIDHARVEST = str(Path(sys.executable).with_name("gridharvest"))


@dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    peak_mb: float


def measure(
    *command: object, folder: str | None = None, watch: Callable[[subprocess.Popen[bytes]], None] | None = None
) -> Measured:
    """`watch` is given the running process, and reads its standard error. It is stopped when `watch` returns."""
    started, errors = time.perf_counter(), subprocess.PIPE if watch else None
    with subprocess.Popen(list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL, stderr=errors) as process:
        if watch:
            try:
                watch(process)
            finally:
                process.terminate()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    return Measured(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
