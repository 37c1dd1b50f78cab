"""One job with a wrong size or length changes no figure, and ends no analysis with a traceback."""

import pytest
from click.testing import CliRunner

from gridharvest.cli.main import main
from tests.support.job_tables import load_jobs

pytestmark = pytest.mark.long

START = 1767225600
JOB = {"user_name": "ana", "workload": "md", "host": "n1", "cores": 1, "wall_s": 700}
COMMANDS = [
    "characterize --json",
    "profile --json",
    "plan --jobs 100 --workload md --json",
    "calibrate --no-search --out site.yaml",
    "simulate site.yaml --json",
    "export --format swf --out jobs.swf",
]


@pytest.fixture(autouse=True)
def ordinary_jobs(store, monkeypatch):
    submitted = [START + 600 * job for job in range(320)]
    load_jobs(store, JOB | {"submitted_at": submitted, "started_at": [time + 60 for time in submitted]})
    monkeypatch.chdir(store.folder)


def add(store, **cells):
    load_jobs(store, JOB | {"job_id": ["odd"], "submitted_at": START, "started_at": START} | cells, "odd.csv")


def run(command):
    return CliRunner().invoke(main, command.split(), catch_exceptions=False)


def results(store):
    outputs = [run(command) for command in COMMANDS]
    assert [output.exit_code for output in outputs] == [0] * len(COMMANDS)
    return [output.stdout for output in outputs] + [(store.folder / "jobs.swf").read_text()]


@pytest.mark.parametrize("cells", [{"cores": 10**9}, {"wall_s": 1000 * 365 * 86400}])
def test_an_impossible_job_is_left_out_and_the_report_says_so(store, cells):
    before = results(store)
    add(store, **cells)
    assert results(store) == before
    assert "suspect record" in run("perf --by host").output
    assert run("report --no-validate").exit_code == 0
    assert "leaves out 1 record whose size or times cannot be true" in (store.folder / "report.html").read_text()


def test_a_job_too_wide_for_the_simulator_is_named(store):
    add(store, cores=90_000_000)
    assert "the widest job, odd, has 90,000,000 cores" in run("calibrate --out site.yaml").output
    assert run("report").exit_code == 0
    assert "This site cannot be checked" in (store.folder / "report.html").read_text()


def test_a_figure_too_large_for_swf_is_unknown(store):
    add(store, time_limit_s=1e30)
    assert run("export --format swf --out jobs.swf").exit_code == 0
    lines = [line.split() for line in (store.folder / "jobs.swf").read_text().splitlines() if line[0] != ";"]
    assert (len(lines), {fields[8] for fields in lines}) == (321, {"-1"})
