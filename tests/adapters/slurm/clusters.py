"""The two real clusters of `tests/servers`: Debian 12's Slurm 22.05 and Debian 13's Slurm 24.11."""

import os
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from benchmarks.support.private_slurm import ROOTS
from tests.support.batch_servers import output, require_running, ssh_settings, until
from tests.support.running_server import SERVERS
from tests.support.shared import unavailable


@dataclass(frozen=True)
class Cluster:
    """`state` is its folder as seen from inside `root`."""

    server: str
    release: str
    root: Path
    state: Path
    tools: Path
    url: str
    oldest_api: str

    @property
    def folder(self):
        return self.root / self.state.relative_to("/")

    @property
    def environment(self):
        return {"SLURM_CONF": str(self.state / "etc/slurm.conf")}

    def require(self):
        require_running(self.server, self.folder / "run/slurmctld.pid")

    def run(self, *command):
        environment = {"PATH": "/usr/bin:/usr/sbin", "SLURM_TIME_FORMAT": "%s", **self.environment}
        return output("chroot", self.root, *command, env=environment)

    def submit(self, user, script, *options):
        sbatch = ("sbatch", "--parsable", "-D", self.state / "jobs", "-o", "/dev/null")
        return self.run("runuser", "-u", user, "--", *sbatch, *options, "--wrap", script)

    def sacct(self, ids, fields):
        lines = self.run("sacct", "-aDPn", "--noconvert", "-j", ",".join(ids), "-o", fields).splitlines()
        return [SimpleNamespace(**dict(zip(fields.split(","), line.split("|"), strict=True))) for line in lines]

    def wait_until_accounted(self, ids):
        def accounted():
            # For a few seconds, a very short job's record may lack its partition, name and requests.
            rows = self.sacct(ids, "JobID,End,Partition")
            whole = all(row.End != "Unknown" and (row.Partition or "." in row.JobID) for row in rows)
            return whole and {row.JobID.partition("_")[0] for row in rows} >= set(ids)

        until(lambda: not self.run("squeue", "-h", "-j", ",".join(ids)) and accounted())

    def source(self, route, since, folder):
        """A source's settings. `route` is sacct, ssh or rest."""
        common = {"name": "cluster", "since": since.isoformat()}
        if route == "rest":
            (folder / "jwt").write_text(self.run("scontrol", "token") + "\n")
            return common | {"type": "slurmrestd", "url": self.url, "user": "root", "token": {"file": "jwt"}}
        # Neither the machine's zone nor the configured one may move a window or a time.
        environment = self.environment | {"TZ": "America/Chicago"}
        common |= {"type": "slurm", "tools": str(self.tools), "timezone": "Asia/Tokyo", "environment": environment}
        return common | ({"ssh": ssh_settings()} if route == "ssh" else {})


_NEWER = SERVERS / "slurm-debian13"
CLUSTERS = [
    Cluster("slurm", "22.05", Path("/"), SERVERS / "slurm", Path("/usr/bin"), "http://127.0.0.1:16820", "v0.0.37"),
    Cluster(
        _NEWER.name, "24.11", _NEWER / "root", Path("/srv/slurm"), _NEWER / "bin", "http://127.0.0.1:17020", "v0.0.40"
    ),
]


def require_private_slurm(release):
    if os.geteuid() or not (ROOTS[release] / "usr/sbin/slurmctld").exists():
        unavailable(f"Slurm {release} is not installed; run tests/servers/slurm*/up.sh, and the tests, as root")
