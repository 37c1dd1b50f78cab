"""Use the probe from Python."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

SCRIPT = Path(__file__).with_name("standalone.py")


def probe(
    command: Sequence[str], out: str | os.PathLike[str], *, workload: str | None = None, work_units: float | None = None
) -> int:
    """Run `command`, append its record to `out`, and return its exit status as `subprocess` gives it.

    `workload` labels jobs like this one, and `work_units` counts the events or the like that it does.
    """
    given = {"out": os.fspath(out), "workload": workload, "work-units": work_units}
    options = [f"--{name}={value}" for name, value in given.items() if value is not None]
    # In a process of its own, since the probe takes over signals and waits for every child.
    return subprocess.run([sys.executable, "-I", SCRIPT, *options, "--", *command], check=False).returncode
