"""`harvest` and `check`, through the manual's example plug-in and a scripted server."""

import json
import os
import time
import tomllib
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.docs import code_blocks
from tests.support.http_server import serving
from tests.support.sources import configure
from tests.support.store import assert_has, run_cli

PAGE = "docs/adding-a-back-end.md"
DAY = 86400
TOKEN = "s3cret-t0ken"


class Tiny:
    def __init__(self):
        self.now = int(time.time())
        self.ends = {}
        self.fails_from = None

    def answer(self, request):
        query = {name: int(value) for name, value in parse_qsl(urlsplit(request.path).query)}
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, b""
        if not query:
            return 200, b"1.0"
        if self.fails_from and query["until"] > self.fails_from:
            return 400, b""
        ended = {job: end for job, end in self.ends.items() if query["since"] <= end <= query["until"]}
        return 200, "".join(f"{job} ana {end - 60} {end} ok\n" for job, end in ended.items()).encode()


@pytest.fixture
def tiny():
    server = Tiny()
    with serving(server.answer) as url:
        server.source = {"name": "lab", "type": "tiny", "url": url, "token": {"env": "TINY"}}
        yield server


@pytest.fixture
def run(store, tmp_path_factory):
    """Runs a command with the example installed."""
    packages = tmp_path_factory.mktemp("packages")
    (packages / "tiny.py").write_text(code_blocks(PAGE, "python")[0])
    groups = tomllib.loads(code_blocks(PAGE, "toml")[0])["project"]["entry-points"]
    (metadata := packages / "tiny-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("".join(f"[{g}]\ntiny = {n['tiny']}\n" for g, n in groups.items()))
    environment = os.environ | {"PYTHONPATH": str(packages), "TINY": TOKEN, "WRONG": "expired-t0ken"}
    return lambda *arguments, **options: run_cli(*arguments, cwd=store.folder, env=environment, **options)


def outcomes(result):
    return {outcome["source"]: outcome for outcome in json.loads(result.stdout)}


def test_the_example_is_short_and_imports_a_file(store, run):
    assert len(code_blocks(PAGE, "python")[0].splitlines()) < 60
    result = run("import", "-", input="# tiny\n17 ana 1767261600 1767265200 ok\n18 ana\n")
    assert "1 rejected" in result.stdout
    assert_has(store.job(), backend="tiny", job_id="17", wall_s=3600, state="completed")


@pytest.mark.long
def test_only_what_is_new_is_added_and_late_records_arrive(store, run, tiny):
    configure(store, tiny.source)
    tiny.ends = {1: tiny.now - 5 * DAY, 2: tiny.now - 60}
    assert_has(outcomes(run("harvest", "--json"))["lab"], added=2, error=None)
    tiny.ends[3] = tiny.now - 600
    assert_has(outcomes(run("harvest", "--json"))["lab"], jobs=2, added=1, updated=0)
    assert_has(store.job("3"), source="lab", site="lab")


@pytest.mark.long
def test_a_failure_keeps_the_steps_before_it_and_stops_no_other_source(store, run, tiny):
    configure(store, tiny.source | {"name": "locked-out", "token": {"env": "WRONG"}}, tiny.source)
    tiny.ends, tiny.fails_from = {1: tiny.now - 5 * DAY, 2: tiny.now - DAY}, tiny.now - 3 * DAY
    result = run("harvest", "--json")
    assert result.returncode == 1
    assert "expired" in outcomes(result)["locked-out"]["error"]
    assert (outcomes(result)["lab"]["added"], "HTTP 400" in outcomes(result)["lab"]["error"]) == (1, True)
    assert b"t0ken" not in (result.stdout + result.stderr).encode() + store.path.read_bytes()

    tiny.fails_from = None
    assert_has(outcomes(run("harvest", "--json", "--source", "lab"))["lab"], jobs=1, added=1, error=None)


@pytest.mark.long
def test_a_cursor_older_than_the_servers_memory_is_a_gap(store, run, tiny):
    configure(store, tiny.source | {"retention": "7d", "window": "10d"})
    tiny.fails_from = tiny.now - 15 * DAY
    run("harvest")
    tiny.fails_from = None
    assert "lab: gap: the server may have purged" in run("harvest").stderr
    assert store.value("SELECT source FROM gaps") == "lab"


def test_check_tries_each_credential_and_writes_no_store(store, run, tiny):
    configure(store, tiny.source, tiny.source | {"name": "unset", "token": {"env": "UNSET"}})
    result = run("check")
    assert result.returncode == 1
    assert "lab: ok: tiny 1.0" in result.stdout
    assert "unset: FAILED: the environment variable UNSET" in result.stdout
    assert not store.path.exists()


def test_a_secret_in_the_configuration_is_refused_and_not_shown(store, run, tiny):
    configure(store, tiny.source | {"token": TOKEN})
    result = run("check")
    assert (result.returncode, "{env: NAME}" in result.stderr, TOKEN in result.stderr) == (1, True, False)
