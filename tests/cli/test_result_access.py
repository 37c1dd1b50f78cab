"""Whatever can name users is no more open than the store."""

import os

import pytest
from click.testing import CliRunner

import gridharvest
from gridharvest.cli.main import main
from gridharvest.harvester.configuration.scheduling import Refresh
from gridharvest.harvester.daemon.refreshing import Refreshing, Task
from tests.support.daemons import wait_for
from tests.support.sites import load_history, synthetic_jobs

pytestmark = pytest.mark.long

COMMANDS = [
    "calibrate --no-search --out out/sites/site.yaml --downtime-out out/down.csv",
    "report --no-validate --out out/report.html",
    "export --format parquet --out out/parquet",
    "export --format swf --out out/jobs.swf",
    "export out/sites/site.yaml --format batsim --out out/batsim",
    "export out/sites/site.yaml --format accasim --out out/accasim",
    "simulate out/sites/site.yaml --demand-response cut.yaml --jobs-out out/j.csv --users-out out/u.csv"
    " --power-out out/p.csv",
    "sweep out/sites/site.yaml --vary policy=easy,fcfs --out out/sweep",
]
SITE_FILE = "calibrate --no-search --out site.yaml"
ANALYSTS, WEB = (5678, 8765) if os.geteuid() == 0 else (os.getegid(),) * 2
only_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to any group")


@pytest.fixture
def filled(store, monkeypatch):
    load_history(store, synthetic_jobs(60, 600), 0)
    os.chown(store.path, -1, ANALYSTS)
    (store.folder / "cut.yaml").write_text("windows: [{hours: [1, 2], method: stop, share: 0.1}]")
    monkeypatch.chdir(store.folder)
    umask = os.umask(0o022)
    yield store
    os.umask(umask)


def run(command):
    result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def access(path):
    return path.stat().st_mode & 0o777, path.stat().st_gid


@pytest.mark.parametrize(("mode", "of_files", "of_folders"), [(0o640, 0o640, 0o750), (0o600, 0o600, 0o700)])
def test_every_new_file_and_folder_has_the_stores_readers(filled, mode, of_files, of_folders):
    filled.path.chmod(mode)
    for command in COMMANDS:
        run(command)
    made = [filled.folder / "out", *(filled.folder / "out").rglob("*")]
    assert len(made) > 20
    assert {path: access(path) for path in made} == {
        path: (of_folders if path.is_dir() else of_files, ANALYSTS) for path in made
    }


@only_root
@pytest.mark.parametrize(
    ("store_mode", "before", "after"),
    [
        (0o640, (0o660, WEB), (0o660, WEB)),
        (0o600, (0o640, WEB), (0o640, WEB)),
        (0o640, (0o600, ANALYSTS), (0o600, ANALYSTS)),
        (0o640, (0o644, ANALYSTS), (0o640, ANALYSTS)),
        (0o600, (0o644, ANALYSTS), (0o600, ANALYSTS)),
        (0o640, (0o644, 0), (0o600, 0)),
        (0o644, (0o644, 0), (0o644, 0)),
    ],
)
def test_a_replaced_file_keeps_its_group_and_loses_default_readers_whom_the_store_denies(
    filled, store_mode, before, after
):
    filled.path.chmod(store_mode)
    (out := filled.folder / "site.yaml").touch()
    out.chmod(before[0])
    os.chown(out, -1, before[1])
    run(SITE_FILE)
    assert access(out) == after


def test_a_page_without_names_stays_as_open_as_it_was_made(filled):
    (out := filled.folder / "report.html").touch()
    run("report --no-validate --pseudonymize")
    assert access(out)[0] == 0o644


def test_a_strict_umask_holds(filled):
    os.umask(0o077)
    run(SITE_FILE)
    assert access(filled.folder / "site.yaml")[0] == 0o600


def test_a_store_in_a_private_folder_gives_private_results_outside_it(filled):
    (filled.folder / "private").mkdir(0o700)
    filled.path.rename("private/jobs.duckdb")
    run(f"{SITE_FILE} --store private/jobs.duckdb")
    assert access(filled.folder / "site.yaml")[0] == 0o600


def test_a_site_file_written_from_python_is_private(filled):
    with filled.connect() as connection:
        gridharvest.write_site_file(gridharvest.calibrate(connection, search=False), "site.yaml")
    assert access(filled.folder / "site.yaml")[0] == 0o600


def test_the_daemons_files_follow_the_store(filled):
    out = filled.folder / "sites" / "site.yaml"
    for mode in (0o640, 0o600):
        filled.path.chmod(mode)
        refreshing = Refreshing(Task("calibrate", Refresh(out=out)), filled.path)
        wait_for(refreshing.is_over)
        refreshing.finish()
        assert access(out) == (mode, ANALYSTS)
