"""A real Slurm with accounting, in namespaces of its own. It shares no port, file or user with the machine.

Needs root, and a root folder in which `tests/servers/slurm/up.sh` has installed its packages.
"""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from ClusterShell.NodeSet import NodeSet
from tenacity import retry, stop_after_delay, wait_fixed

from .centres import Centre

_SERVERS = Path(os.environ.get("GRIDHARVEST_SERVERS", "/srv/gridharvest-servers"))
ROOTS = {"22.05": Path("/"), "24.11": _SERVERS / "slurm-debian13/root"}

_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin", "TZ": "UTC0", "SLURM_TIME_FORMAT": "%s", "TMPDIR": "/run"}
_FIRST_UID = 61000
_FIRST_NODE_PORT = 7000
# The first process of the namespaces. It ends when its input is closed, and the kernel then ends all the others.
_FIRST_PROCESS = """
    root=$1 settings=$2
    hostname localhost
    ip link set lo up
    # With no address but 127.0.0.1, the C library would resolve no name for Slurm.
    ip address add 127.0.0.2/8 dev lo
    mount --rbind /dev "$root/dev"
    mount --rbind /sys "$root/sys"
    mount -t proc proc "$root/proc"
    mount --bind "$settings" "$root/etc/slurm"
    mount --bind "$settings/passwd" "$root/etc/passwd"
    mount -t tmpfs -o mode=755 tmpfs "$root/run"
    exec chroot "$root" bash -c 'echo ready; read'
"""
_START_DATABASE = """
    mkdir /run/munge /run/state
    munged --force --key-file=/etc/slurm/munge.key --log-file=/run/munged.log --seed-file=/run/munged.seed
    options='--no-defaults --user=root --datadir=/run/db --innodb-log-file-size=16M'
    mariadb-install-db $options --skip-test-db
    setsid -f mariadbd $options --socket=/run/db.sock --skip-grant-tables </dev/null >/run/db.log 2>&1
"""
_SLURMDBD_CONF = """\
DbdHost=localhost
SlurmUser=root
PidFile=/run/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""
_SLURM_CONF = """\
SlurmctldHost=localhost
SlurmUser=root
StateSaveLocation=/run/state
SlurmdSpoolDir=/run/spool-%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd-%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
KillWait=2
MessageTimeout=60
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
GresTypes=gpu
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageEnforce=associations,limits,qos
NodeName=DEFAULT Sockets=1 ThreadsPerCore=1
"""


class PrivateSlurm:
    """A running Slurm. The folder `tools` has its `sacct`, `sacctmgr` and `scontrol`, for a source of that setting."""

    def __init__(self, centre: Centre, first_pid: int, tools: Path) -> None:
        self._uids = _uids(centre)
        # Other work on the machine should not slow the scheduler.
        self._enter = f"nice -n -15 nsenter --target {first_pid} --net --uts --mount --pid --root --wd"
        self.tools = tools
        for tool in ("sacct", "sacctmgr", "scontrol"):
            (tools / tool).write_text(f'#!/bin/sh\nexec {self._enter} env -u SLURM_CONF {tool} "$@"\n')
            (tools / tool).chmod(0o755)

    def run(self, script: str, user: str | None = None) -> str:
        """Return what a shell script prints there. Raises `RuntimeError` if it fails."""
        as_user = [f"--setuid={self._uids[user]}", "--setgid=65534"] if user else []
        command = [*self._enter.split(), *as_user, "sh", "-ec", script]
        done = subprocess.run(command, env=_ENVIRONMENT, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{script.strip()}: {done.stdout}{done.stderr}")
        return done.stdout

    @retry(stop=stop_after_delay(180), wait=wait_fixed(0.5), reraise=True)
    def wait_for(self, script: str) -> None:
        """Run the script until it succeeds."""
        self.run(script)


@contextmanager
def private_slurm(centre: Centre) -> Iterator[PrivateSlurm]:
    """Give the centre's Slurm, with all nodes idle. When the block ends, nothing of it is left."""
    root = ROOTS[centre.slurm]
    with TemporaryDirectory() as settings, TemporaryDirectory() as tools:
        nodes = _write_settings(centre, root, Path(settings))
        command = ["unshare", "--net", "--uts", "--mount", "--pid", "--fork", "sh", "-ec", _FIRST_PROCESS]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([*command, "sh", root, settings], env=_ENVIRONMENT, **pipes) as unshare:
            if not unshare.stdout.readline():
                raise RuntimeError(f"could not make namespaces for Slurm {centre.slurm} in {root}")
            (first_process,) = psutil.Process(unshare.pid).children()
            slurm = PrivateSlurm(centre, first_process.pid, Path(tools))
            _start_daemons(slurm, centre, nodes)
            yield slurm


def _uids(centre: Centre) -> dict[str, int]:
    return {user: uid for uid, user in enumerate(centre.users, _FIRST_UID)}


def _write_settings(centre: Centre, root: Path, folder: Path) -> list[str]:
    """Write what becomes /etc/slurm, and return the names of the nodes. A GPU is an empty file."""
    nodes = []
    lines = [f"ClusterName={centre.name}"]
    devices = []
    ports = count(_FIRST_NODE_PORT)
    for line in centre.slurm_conf.splitlines():
        if not (listed := re.match(r"NodeName=(\S+) (.*)", line)):
            lines.append(line)
            continue
        for node in NodeSet(listed[1]):
            nodes.append(node)
            lines.append(f"NodeName={node} NodeHostname=localhost Port={next(ports)} {listed[2]}")
            if gpus := re.search(r"Gres=gpu:(\w+):(\d+)", line):
                for number in range(int(gpus[2])):
                    (folder / f"{node}-gpu{number}").touch()
                    devices.append(f"NodeName={node} Name=gpu Type={gpus[1]} File=/etc/slurm/{node}-gpu{number}")
    users = [f"{user}:x:{uid}:65534::/:/bin/sh" for user, uid in _uids(centre).items()]
    public = {
        "slurm.conf": _SLURM_CONF + "\n".join(lines),
        "gres.conf": "\n".join(devices),
        "cgroup.conf": "CgroupPlugin=cgroup/v1",
        "passwd": "\n".join([*users, *(root / "etc/passwd").read_text().splitlines()]),
    }
    private = {"slurmdbd.conf": _SLURMDBD_CONF, "munge.key": os.urandom(64).hex()}
    folder.chmod(0o755)
    for name, text in (public | private).items():
        (folder / name).write_text(text + "\n")
        (folder / name).chmod(0o600 if name in private else 0o644)
    return nodes


def _start_daemons(slurm: PrivateSlurm, centre: Centre, nodes: list[str]) -> None:
    slurm.run(_START_DATABASE)
    slurm.wait_for("mariadb --no-defaults --socket=/run/db.sock -e 'SELECT 1'")
    slurm.run("slurmdbd")
    slurm.wait_for("sacctmgr list cluster")
    slurm.run(f"sacctmgr -i add cluster {centre.name}")
    # The controller does not start without the QOS that partitions name, and limits on GPUs need it to have started.
    for qos in set(re.findall(r"\bQOS=(\w+)", centre.slurm_conf)):
        slurm.run(f"sacctmgr -i add qos {qos}")
    slurm.run("slurmctld")
    slurm.wait_for("sinfo")
    for command in centre.sacctmgr.splitlines():
        slurm.run(f"sacctmgr -i {command}")
    for node in nodes:
        slurm.run(f"mkdir /run/spool-{node}; slurmd -N {node}")
    slurm.wait_for(f"test $(sinfo --noheader --responding --states=idle --format=%D) = {len(nodes)}")
