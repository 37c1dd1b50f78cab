"""Each fault gives a clear log line, loses nothing, and heals without a restart. The server is scripted."""

import json
import resource
import shutil
import subprocess
import threading
import time
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.clients import plain_query
from tests.support.daemons import PbsLog, configure_daemon, pbs_line, running_daemon
from tests.support.docs import code_blocks
from tests.support.http_server import serving

pytestmark = pytest.mark.long

COUNT = "SELECT count(*) FROM jobs"

# The manual's example source, whose replies are here wrapped in JSON; and no retries, to save time.
TINY = f"""
{code_blocks("docs/adding-a-back-end.md", "python")[0]}
from gridharvest.adapters import registry
from gridharvest.adapters.fetching import http

class Strict(TinySource):
    def get(self, path, **params):
        reply = super().get(path, **params)
        reply.json()
        reply.content = reply.json().encode()
        return reply

built_in = registry.discover
registry.discover = lambda kind: [*built_in(kind), *[Strict] * (kind == "sources")]
http._RETRIES = 0
"""

# Setting the real clock would upset the whole machine.
MOVABLE_CLOCK = """
import datetime, pathlib, sys
import gridharvest.harvester.daemon.service

class Moved(datetime.datetime):
    @classmethod
    def now(cls, tz=None):
        return datetime.datetime.now(tz) + datetime.timedelta(days=int(pathlib.Path("offset").readlink().name))

for name, module in list(sys.modules.items()):
    if name.startswith(("apscheduler", "gridharvest.harvester.daemon", "gridharvest.harvester.harvesting.runs")):
        if getattr(module, "datetime", None) is datetime.datetime and "util" not in name:
            module.datetime = Moved
"""


class Server:
    def __init__(self, folder):
        self.ends = []
        self.fault = None
        self.released = threading.Event()
        self.token = folder / "token"
        self.token.write_text("first-secret")
        self.accepted = "first-secret"

    def source(self, url, **more):
        token = {"file": str(self.token)}
        return {"name": "lab", "type": "tiny", "url": url, "token": token, "window": "40d"} | more

    def add(self):
        self.ends.append(int(time.time()) - 1)

    def answer(self, request):
        if self.fault == "hang":
            self.released.wait()
        if self.fault in ("hang", "gone"):
            return None
        if self.fault == "garbage":
            return 200, b"<html>\xff\x00"
        if request.headers["Authorization"] != f"Bearer {self.accepted}":
            return 401, b""
        query = {name: int(value) for name, value in parse_qsl(urlsplit(request.path).query)}
        ended = [(job, end) for job, end in enumerate(self.ends) if query["since"] <= end <= query["until"]]
        return 200, json.dumps("".join(f"{job} ana {end - 60} {end} ok\n" for job, end in ended)).encode()


@pytest.fixture
def server(store):
    server = Server(store.folder)
    with serving(server.answer) as server.url:
        yield server
        server.released.set()


def test_a_server_that_misbehaves_and_a_credential_that_expires(store, server):
    configure_daemon(store, server.source(server.url, timeout="2s"))
    with running_daemon(store, before=TINY) as daemon:
        for fault, words in (("hang", "timed out"), ("garbage", "not the JSON"), ("gone", "Connection aborted")):
            server.fault = fault
            daemon.expect("harvest failed", words, source="lab", level="error")
            server.add()
            server.fault = None
            daemon.expect("harvested", added=1)

        server.accepted = "second-secret"
        delays = [daemon.expect("harvest failed", "expired")["retry_in_s"] for _ in range(2)]
        server.add()
        server.token.write_text("second-secret")
        daemon.expect("recovered")
        assert delays[1] > delays[0]
        daemon.wait_until_added(4)

        published = store.path.stat().st_ctime_ns
        for _ in range(3):
            daemon.expect("nothing new")
        assert store.path.stat().st_ctime_ns == published
    assert store.value(COUNT) == 4
    assert "-secret" not in "".join(daemon.lines) + (store.folder / "jobs.duckdb.status").read_text()


def test_a_hung_source_delays_neither_another_nor_the_stop_and_a_half_line_waits(store, server):
    server.fault, log = "hang", PbsLog(store.folder)
    configure_daemon(store, server.source(server.url, timeout="1h"), log.source)
    with running_daemon(store, before=TINY) as daemon:
        # Cut here, the line would pass for a whole one.
        line = pbs_line(1)
        log.write(pbs_line(0) + line[:-3])
        daemon.expect("harvested", added=1)
        daemon.expect("nothing new")
        log.write(line[-3:])
        daemon.expect("harvested", added=1)
    assert store.rows("SELECT DISTINCT wall_s, (SELECT count(*) FROM rejects) AS n FROM jobs") == [
        {"wall_s": 600, "n": 0}
    ]


def test_schedules_and_records_survive_a_clock_that_leaps_ahead_and_back(store, server):
    def set_clock(days):
        (link := store.folder / "new-offset").symlink_to(str(days))
        link.replace(store.folder / "offset")

    set_clock(0)
    server.add()
    configure_daemon(store, server.source(server.url, overlap="5s"))
    with running_daemon(store, before=TINY + MOVABLE_CLOCK) as daemon:
        daemon.expect("harvested", added=1)
        set_clock(2)
        daemon.expect("the system clock stepped; schedules start again", step_s=2 * 86400)
        for _ in range(3):
            daemon.expect("nothing new")
        server.add()
        set_clock(0)
        daemon.expect("the system clock stepped; schedules start again", step_s=-2 * 86400)
        daemon.wait_until_added(2)


def test_a_store_that_cannot_be_written_loses_nothing(store):
    log = PbsLog(store.folder)
    log.add(5)
    configure_daemon(store, log.source)
    with running_daemon(store) as daemon:
        daemon.wait_until_added(5)
        # Too little to stage a batch; to copy the store; to let it grow.
        for room in (100, 100_000, store.path.stat().st_size):
            resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
            log.add(5)
            daemon.expect("harvest failed", "File too large")
            assert plain_query(store.path, COUNT) == [(log.jobs - 5,)]
            resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
            daemon.expect("harvested", added=5)
    assert store.value(COUNT) == 20


def test_a_full_disk_loses_nothing(store):
    (disk := store.folder / "disk").mkdir()
    wrapper = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o size=16m none {disk} && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"], check=False).returncode:
        pytest.skip("a small file system cannot be mounted here; the test above covers failing writes")
    log = PbsLog(store.folder)
    store.path = disk / "jobs.duckdb"
    configure_daemon(store, log.source)
    with running_daemon(store, wrapper=wrapper) as daemon:
        inside = type(disk)(f"/proc/{daemon.process.pid}/root{disk}")
        for left in (0, 200_000):
            daemon.expect("nothing new")
            with (inside / "filler").open("wb", buffering=0) as filler:
                filler.truncate(filler.write(bytes(2**24)) - left)
            log.add(5)
            daemon.expect("harvest failed", "No space left on device")
            (inside / "filler").unlink()
            daemon.expect("harvested", added=5)
        assert plain_query(shutil.copy(inside / "jobs.duckdb", store.folder), COUNT) == [(10,)]
