"""The real Slurm, HTCondor and ssh servers that `tests/servers/*/up.sh` start."""

import os
import subprocess
from pathlib import Path

from tenacity import retry, retry_if_not_result, stop_after_delay, wait_fixed

from tests.support.running_server import SERVERS
from tests.support.shared import unavailable


def require_running(server, pid_file):
    path = SERVERS / server / pid_file
    if os.geteuid() or not path.exists() or not Path("/proc", path.read_text().strip() or "none").exists():
        unavailable(f"{server} is not up; run tests/servers/{server}/up.sh, and the tests, as root")


def ssh_settings():
    require_running("ssh", "sshd.pid")
    folder = SERVERS / "ssh"
    return {
        "host": "root@127.0.0.1",
        "port": 12222,
        "key": str(folder / "client_key"),
        "known_hosts": str(folder / "known_hosts"),
    }


def output(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, timeout=120, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@retry(retry=retry_if_not_result(bool), stop=stop_after_delay(240), wait=wait_fixed(0.3))
def until(condition):
    return condition()


def fake_tool(folder, name, script):
    """A stand-in, for the faults that a real tool will not show on demand."""
    tool = folder / name
    tool.write_text(f"#!/bin/sh\n{script}\n")
    tool.chmod(0o755)
