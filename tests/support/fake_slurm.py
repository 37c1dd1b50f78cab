"""Stand-ins for sacct and scontrol, to show a source synthetic queues in any order."""

import time

from tests.adapters.slurm.queue_samples import shown_job
from tests.support.batch_servers import fake_tool

NOW_S = int(time.time())
SUBMITTED_S = NOW_S - 7200
STARTED_S = NOW_S - 3600


def waiting(id, **fields):
    return shown_job(id, **{"submit": SUBMITTED_S, "reason": "Priority"} | fields)


def running(id, **fields):
    return waiting(id, **{"state": "RUNNING", "reason": "None", "start": STARTED_S, "hosts": "n1"} | fields)


def ended(id, state="COMPLETED", start=STARTED_S, end=STARTED_S + 1800, submit=SUBMITTED_S, user="ann"):
    return f"{id}|{state}|{user}|physics|{submit}|{start}|{end}|4"


class FakeSlurm:
    def __init__(self, folder, name="cluster", **settings):
        self.folder = folder / f"{name}-tools"
        self.folder.mkdir()
        fake_tool(self.folder, "sacct", f"cat {self.folder}/ended")
        fake_tool(
            self.folder, "scontrol", f'case "$*" in *job) echo >>{self.folder}/calls; cat {self.folder}/queue;; esac'
        )
        self.source = {"name": name, "type": "slurm", "tools": str(self.folder), "window": "60d", "rules": False}
        self.source |= settings

    def show(self, *queue, ended=()):
        """Let the tools print these jobs from now on, and return the source's settings."""
        self._write("ended", "\n".join(["JobID|State|User|Account|Submit|Start|End|AllocCPUS", *ended, ""]))
        self._write("queue", "".join(queue) or "No jobs in the system\n")
        return self.source

    @property
    def queue_reads(self):
        return len((self.folder / "calls").read_text())

    def _write(self, name, text):
        (self.folder / "draft").write_text(text)
        (self.folder / "draft").replace(self.folder / name)
