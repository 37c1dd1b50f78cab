"""The daemon as a process of its own, and a PBS log for it to follow."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from threading import Thread

from tests.support.sources import configure

PATIENCE_S = 120
FIRST_START = 1767261600


def wait_for(condition, explain=lambda: "", interval_s=0.05):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < deadline, explain()
        time.sleep(interval_s)
    return found


def pbs_line(job, user="ana", more=""):
    start = FIRST_START + job
    return (
        f"01/01/2026 12:00:00;E;{job}.server;user={user} group=physics jobname={user}_fold queue=long "
        f"ctime={start - 60} qtime={start - 60} start={start} exec_host=n1/0 Resource_List.ncpus=1 "
        f"end={start + 600} Exit_status=0 resources_used.cput=00:09:00 resources_used.walltime=00:10:00{more}\n"
    )


class PbsLog:
    def __init__(self, folder, name="pbs"):
        self.path = folder / f"{name}.log"
        self.path.touch()
        self.source = {"name": name, "type": "pbs", "site": name, "path": str(self.path)}
        self.jobs = 0

    def write(self, text):
        with self.path.open("a") as file:
            file.write(text)

    def add(self, count=1, **fields):
        self.write("".join(pbs_line(self.jobs + number, **fields) for number in range(count)))
        self.jobs += count


def configure_daemon(store, *sources, **settings):
    defaults = {"every": "0.2s", "listen": "127.0.0.1:0", "site_figures": "off"}
    return configure(store, *sources, daemon=defaults | settings)


class Daemon:
    def __init__(self, process):
        self.process = process
        self.lines = []
        self._seen = 0
        self.reader = Thread(target=lambda: self.lines.extend(process.stderr), daemon=True)
        self.reader.start()

    def events(self, event=None):
        lines = list(self.lines)
        assert all(line.startswith("{") for line in lines), "".join(self.lines)
        return [entry for entry in map(json.loads, lines) if event in (None, entry["event"])]

    def expect(self, event, saying="", **fields):
        """The next such log entry after the last one that was expected."""

        def find():
            for place, entry in enumerate(self.events()[self._seen :], self._seen):
                if entry["event"] == event and saying in str(entry) and fields.items() <= entry.items():
                    self._seen = place + 1
                    return entry
            assert self.reader.is_alive() or self._seen + 1 >= len(self.lines), self.lines
            return None

        return wait_for(find, lambda: "".join(self.lines[-20:]))

    def wait_until_added(self, count):
        wait_for(lambda: sum(e["added"] for e in self.events("harvested")) >= count, lambda: "".join(self.lines[-20:]))

    def stop(self):
        self.process.terminate()
        code = self.process.wait(PATIENCE_S)
        self.reader.join()
        return code


@contextmanager
def running_daemon(store, *, before="", wrapper=(), **options):
    """`before` is Python that runs first in its process. It must still be running, and stop cleanly, at the end."""
    script = f"{before}\nfrom gridharvest.cli.main import main\nmain()"
    command = [*wrapper, sys.executable, "-c", script, "daemon", "--verbose"]
    with subprocess.Popen(command, cwd=store.folder, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            daemon = Daemon(process)
            daemon.expect("started")
            yield daemon
            assert (process.poll(), daemon.stop()) == (None, 0), daemon.lines[-20:]
            assert daemon.events()[-1]["event"] == "stopped"
        finally:
            process.kill()
