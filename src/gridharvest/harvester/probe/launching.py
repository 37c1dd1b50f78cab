"""Use the probe from Python."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

SCRIPT = Path(__file__).with_name("standalone.py")


def probe(command: Sequence[str], out: str | os.PathLike[str]) -> int:
    """Run `command`, append its record to `out`, and return its exit status as `subprocess` gives it."""
    # In a process of its own, since the probe takes over signals and waits for every child.
    return subprocess.run([sys.executable, "-I", SCRIPT, "--out", out, "--", *command], check=False).returncode
