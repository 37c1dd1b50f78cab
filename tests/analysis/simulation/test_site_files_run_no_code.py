import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import gridharvest
from gridharvest.cli.main import main
from tests.support.sites import jobs_of, load_history, site_of, synthetic_jobs

MODULE = """
open("RAN", "w").close()
class Any:
    def schedule(self, cluster):
        for job in filter(cluster.fits, list(cluster.waiting)):
            cluster.start(job)
"""
PLAIN = "name: north\nnodes: [{name: a, count: 2, cores: 8}]\n"


@pytest.fixture(autouse=True)
def folder(store, monkeypatch):
    load_history(store, synthetic_jobs(20, 600), 0)
    monkeypatch.chdir(store.folder)
    Path("sent.py").write_text(MODULE)
    Path("plain.yaml").write_text(PLAIN)
    Path("site.yaml").write_text(PLAIN + "scheduler: {policy: 'sent:Any'}")
    Path("cut.yaml").write_text("windows: [{hours: [1, 2], method: stop, share: 0.1}]")
    yield
    sys.modules.pop("sent", None)


@pytest.mark.parametrize(
    "command",
    [
        "simulate site.yaml",
        "simulate site.yaml --demand-response cut.yaml",
        "simulate plain.yaml --against site.yaml",
        "simulate site.yaml --policy easy --against site.yaml",
        "sweep site.yaml",
        "sweep site.yaml --vary nodes.a.count=2,3",
        "sweep site.yaml --vary scheduler.drain_s=0,60",
    ],
)
def test_a_class_that_only_the_file_names_is_refused(command):
    result = CliRunner().invoke(main, command.split())
    assert (result.exit_code, Path("RAN").exists()) == (1, False)
    assert "--policy" in result.output


@pytest.mark.parametrize(
    ("command", "runs"),
    [
        ("simulate site.yaml --policy sent:Any --against site.yaml", True),
        ("sweep site.yaml --vary policy=sent:Any", True),
        ("simulate site.yaml --policy fcfs", False),
        ("simulate site.yaml plain.yaml", False),
        ("sweep site.yaml --vary policy=fcfs", False),
        ("export site.yaml --format batsim --out batsim", False),
    ],
)
def test_the_command_line_decides(command, runs):
    result = CliRunner().invoke(main, command.split())
    assert (result.exit_code, Path("RAN").exists()) == (0, runs), result.output


def test_python_may_name_a_class_but_not_through_a_file():
    jobs, site = jobs_of((0, 10, 1)), gridharvest.read_site_file("site.yaml")
    with pytest.raises(gridharvest.SimulationError, match="runs no code"):
        gridharvest.run_jobs(jobs, site.model_copy(deep=True))
    assert not Path("RAN").exists()
    assert gridharvest.run_jobs(jobs, site, "sent:Any").wait_s.tolist() == [0]
    assert gridharvest.run_jobs(jobs, site_of(1, policy="sent:Any")).wait_s.tolist() == [0]
