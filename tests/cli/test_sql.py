import csv
import io
import json

import pytest

import gridharvest
from tests.support.store import run_cli


@pytest.fixture
def filled(store):
    store.load_text("job_id,job_name,started_at,wall_s\n1,=1+1,2026-01-01T10:00:00Z,5\n2,\x1b[31mred,,\n")
    return store


def test_json_is_a_list_of_objects(filled):
    query = "SELECT job_id, started_at, wall_s, 'nan'::DOUBLE AS odd FROM jobs ORDER BY 1"
    assert json.loads(filled.cli("sql", query, "--format", "json").stdout) == [
        {"job_id": "1", "started_at": "2026-01-01T10:00:00+00:00", "wall_s": 5, "odd": None},
        {"job_id": "2", "started_at": None, "wall_s": None, "odd": None},
    ]
    assert json.loads(filled.cli("sql", "-- none\nFROM rejects", "--json").stdout) == []


def test_users_text_stays_text_in_a_spreadsheet_and_a_terminal(filled):
    query = "SELECT job_name, -1 AS n FROM jobs ORDER BY job_id"
    assert list(csv.reader(io.StringIO(filled.cli("sql", query, "--format", "csv").stdout)))[1] == ["'=1+1", "-1"]
    assert r"\x1b[31mred" in filled.cli("sql", query).stdout


@pytest.mark.parametrize(("query", "message"), [("DELETE FROM job_records", "read-only"), ("SELEC 1", "syntax")])
def test_writes_and_mistakes_fail_with_a_message(filled, query, message):
    result = filled.cli("sql", query)
    assert (result.returncode, message in result.stderr, "Traceback" in result.stderr) == (1, True, False)
    assert gridharvest.sql("FROM jobs", filled.path).shape[0] == 2


def test_a_missing_store_is_not_created(tmp_path):
    result = run_cli("sql", "SELECT 1", cwd=tmp_path)
    assert (result.returncode, "no store" in result.stderr, list(tmp_path.iterdir())) == (1, True, [])


def test_text_is_utf_8_whatever_the_locale(store):
    store.load_text("job_id,user_name,cores\n1,Zoë,1\n")
    result = store.cli("sql", "SELECT user_name FROM jobs", "--format=csv", env={"PYTHONIOENCODING": "ascii"})
    assert result.stdout == "user_name\nZoë\n"
