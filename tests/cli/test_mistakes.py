"""A newcomer's slips on the command line."""

import json

import pytest
from click.testing import CliRunner

from gridharvest.cli.main import main


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("simulate none.yaml --generate 1", 1, "Error: none.yaml: No such file or directory"),
        ("simulate none.yaml --generate nan", 2, "not a finite number"),
        ("plan --jobs 1 --work-units inf", 2, "not a finite number"),
        ("simualte", 2, "Did you mean 'simulate'?"),
        ("plan --jobs 1 --cores 5", 2, "name the site too"),
    ],
)
def test_a_slip_gets_its_message_and_exit_code(words, code, message):
    result = CliRunner().invoke(main, words)
    assert (result.exit_code, result.stdout) == (code, "")
    assert message in result.stderr


def test_the_folder_of_a_new_file_is_made(tmp_path):
    (tmp_path / "site.yaml").write_text("name: s\nnodes: [{name: a, count: 1, cores: 1}]\n")
    (tmp_path / "jobs.csv").write_text("job_id,submitted_at,wall_s,cores\n7,2026-07-01,60,1\n")
    for words in ("init --config etc/ours.yaml", "import jobs.csv", "simulate site.yaml --jobs-out out/jobs.csv"):
        assert CliRunner().invoke(main, words).exit_code == 0
    assert (tmp_path / "etc/ours.yaml").exists()
    assert (tmp_path / "out/jobs.csv").read_text().splitlines()[1].startswith("7,")


@pytest.mark.parametrize(
    "words",
    [
        "calibrate --out",
        "calibrate --out new.yaml --downtime-out",
        "report --out",
        "simulate site.yaml --jobs-out",
        "simulate site.yaml --power-out",
        "export --format swf --out",
        "export site.yaml --format simgrid --out",
        "backup --out",
    ],
)
def test_no_result_is_written_over_the_store(store, words):
    (store.folder / "site.yaml").write_text("name: s\nnodes: [{name: a, count: 1, cores: 1}]\n")
    store.load_text("job_id,submitted_at,wall_s,cores\n7,2026-07-01,60,1\n")
    before = store.path.read_bytes()
    result = CliRunner().invoke(main, f"{words} jobs.duckdb")
    assert (result.exit_code, store.path.read_bytes()) == (1, before)
    assert "Error: jobs.duckdb" in result.stderr


def test_a_month_stands_for_its_first_day_and_the_next_months(store):
    jobs = "".join(f"{day},2026-{day}T12:00Z,3600,1\n" for day in ("11-30", "12-01", "12-31"))
    store.load_text(f"job_id,started_at,wall_s,cores\n{jobs}4,2027-01-01T12:00Z,3600,1\n")
    assert json.loads(store.cli("usage", "--month", "2026-12", "--json").stdout)[0]["core_hours"] == 2
    assert "as 2026-07" in store.cli("usage", "--month", "December").stderr
    assert store.cli("usage", "--month", "last", "--since", "2026-01-01").returncode == 2


def test_a_site_file_is_replaced_only_if_it_is_named(store):
    store.load_text("job_id,wall_s,cores\n7,60,1\n", site="../north")
    assert store.cli("calibrate").returncode == 0
    (store.folder / "north.yaml").write_text("edited")
    assert "give --out north.yaml" in store.cli("calibrate").stderr
    assert (store.folder / "north.yaml").read_text() == "edited"
