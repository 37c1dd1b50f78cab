"""`status` fails when harvests do, even if the failure cannot be written in the usual way."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

import gridharvest
from tests.support.daemons import PbsLog, configure_daemon, running_daemon, wait_for
from tests.support.shared import unavailable

pytestmark = pytest.mark.long


@pytest.fixture
def bound_by_modes():
    """Words before a command, without which root would write anywhere."""
    if os.geteuid():
        return []
    if not shutil.which("setpriv"):
        unavailable("setpriv is missing")
    return ["setpriv", "--inh-caps=-dac_override", "--bounding-set=-dac_override"]


@pytest.fixture
def log(store):
    store.path = store.folder / "store" / "jobs.duckdb"
    log = PbsLog(store.folder)
    log.add(5)
    configure_daemon(store, log.source)
    return log


@contextmanager
def read_only(*paths):
    modes = {path: path.stat().st_mode for path in paths}
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    try:
        yield
    finally:
        for path, mode in modes.items():
            path.chmod(mode)


def status(store):
    (found,) = gridharvest.status(store.folder / "gridharvest.yaml")
    return found


def test_a_daemon_that_cannot_write_the_store_or_even_its_status_is_failing(store, log, bound_by_modes):
    with running_daemon(store, wrapper=bound_by_modes):
        wait_for(lambda: status(store).ok)
        with read_only(store.path.parent):
            log.add(5)
            wait_for(lambda: "Permission denied" in (status(store).last_error or ""))
            assert store.cli("status").returncode == 1
            with read_only(store.path.with_suffix(".duckdb.status")):
                wait_for(lambda: "cannot write in" in status(store).last_error)
                assert status(store).state == "failing"
        wait_for(lambda: status(store).ok and status(store).jobs == 10)


@pytest.mark.parametrize("command", ["harvest", "daemon"])
def test_a_harvest_that_cannot_start_is_failing(store, log, bound_by_modes, command):
    gridharvest.harvest(store.folder / "gridharvest.yaml")
    with read_only(store.path.parent):
        words = [*bound_by_modes, sys.executable, "-m", "gridharvest", command]
        assert subprocess.run(words, cwd=store.folder, capture_output=True, check=False, timeout=120).returncode == 1
    assert (status(store).state, "Permission denied" in status(store).last_error) == ("failing", True)
    gridharvest.harvest(store.folder / "gridharvest.yaml")
    assert status(store).ok
