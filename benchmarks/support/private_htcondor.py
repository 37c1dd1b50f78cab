"""A private HTCondor pool on the loopback address, from the HTCondor that tests/servers/htcondor/up.sh installs."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

HTCONDOR = Path(os.environ.get("GRIDHARVEST_SERVERS", "/srv/gridharvest-servers"), "htcondor")
NODE_CORES = 8
_START_S = 60
_CONFIGURATION = """
LOCAL_DIR = {folder}
RELEASE_DIR = /usr
LIBEXEC = /usr/libexec/condor
LOG = $(LOCAL_DIR)
SPOOL = $(LOCAL_DIR)/spool
RUN = $(LOCAL_DIR)
LOCK = $(LOCAL_DIR)
DAEMON_LIST = MASTER, COLLECTOR, NEGOTIATOR, SCHEDD
CONDOR_HOST = 127.0.0.1
COLLECTOR_HOST = 127.0.0.1:{port}
USE_SHARED_PORT = False
NETWORK_INTERFACE = 127.0.0.1
NETWORK_HOSTNAME = submit.example.org
BIND_ALL_INTERFACES = False
ENABLE_IPV6 = False
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
MAIL = /bin/true
UID_DOMAIN = example.org
FILESYSTEM_DOMAIN = example.org
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
SEC_DEFAULT_AUTHENTICATION = REQUIRED
ALLOW_READ = 127.0.0.1
ALLOW_WRITE = 127.0.0.1
ALLOW_DAEMON = 127.0.0.1
ALLOW_NEGOTIATOR = 127.0.0.1
ALLOW_ADMINISTRATOR = 127.0.0.1
# One account submits under the names of all users.
QUEUE_ALL_USERS_TRUSTED = True
BASE_CGROUP =
RUNBENCHMARKS = False
NUM_CPUS = {cores}
MEMORY = 16000
use FEATURE : PartitionableSlot
"""
# Each node is a startd of its own, which takes itself for another machine.
_NODE = """
{node} = $(STARTD)
{node}_ARGS = -local-name {node}
{node}.NETWORK_HOSTNAME = {node}.example.org
{node}.STARTD_LOG = $(LOG)/{node}.log
{node}.STARTD_ADDRESS_FILE = $(LOG)/{node}.address
{node}.STARTD_CLAIM_ID_FILE = $(LOG)/{node}.claim
{node}.EXECUTE = $(LOCAL_DIR)/{node}
DAEMON_LIST = $(DAEMON_LIST), {node}
DC_DAEMON_LIST = $(DC_DAEMON_LIST:+) {node}
"""


@dataclass(frozen=True)
class Pool:
    """A pool whose files are in `folder`, as the installation's own root sees it."""

    folder: str

    def command(self, *words: str) -> list[str]:
        """Return the command line that runs `words` in the pool, as its user."""
        as_user = ["setpriv", "--reuid", "alice", "--regid", "alice", "--init-groups"]
        variables = ["PATH=/usr/sbin:/usr/bin", f"HOME={self.folder}", f"CONDOR_CONFIG={self.folder}/condor_config"]
        return [str(HTCONDOR / "enter"), *as_user, "env", "-i", "-C", self.folder, *variables, *words]

    def run(self, *words: str, text: str | None = None) -> str:
        """Return the output of a tool, which reads `text`."""
        return subprocess.run(self.command(*words), input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


@contextmanager
def private_pool(nodes: int, settings: Mapping[str, object]) -> Iterator[Pool]:
    """Give a running pool of so many nodes with these settings. It is stopped and deleted when the block ends."""
    if os.geteuid() or not (HTCONDOR / "enter").exists():
        raise SystemExit("run tests/servers/htcondor/up.sh first, and this as root")
    names = [f"node{number}" for number in range(1, nodes + 1)]
    with TemporaryDirectory(dir=HTCONDOR / "root/tmp") as folder:
        pool = Pool(f"/tmp/{Path(folder).name}")
        text = _CONFIGURATION.format(folder=pool.folder, port=_free_port(), cores=NODE_CORES)
        text += "".join(_NODE.format(node=name) for name in names)
        text += "".join(f"{name} = {value}\n" for name, value in settings.items())
        Path(folder, "condor_config").write_text(text)
        subprocess.run([HTCONDOR / "enter", "chown", "alice:", pool.folder], check=True)
        pool.run("mkdir", "spool", *names)
        with subprocess.Popen(pool.command("condor_master", "-foreground")) as master:
            try:
                if not _has_nodes(pool, nodes):
                    raise SystemExit(f"the pool did not start:\n{Path(folder, 'MasterLog').read_text()[-2000:]}")
                yield pool
            finally:
                # This is the master's fast shutdown, which takes the other daemons along.
                master.send_signal(signal.SIGQUIT)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _has_nodes(pool: Pool, nodes: int) -> bool:
    """Wait until the collector lists all nodes, and return whether it did in time."""
    deadline = time.monotonic() + _START_S
    while time.monotonic() < deadline:
        time.sleep(2)
        listed = subprocess.run(pool.command("condor_status", "-af", "Machine"), capture_output=True, check=False)
        if len(set(listed.stdout.split())) == nodes:
            return True
    return False
