"""The shipped views and docs/schema.md, on jobs whose totals are known."""

import re
from datetime import date

import pytest

from gridharvest.store.job_columns import JOB_COLUMNS
from gridharvest.store.schema import OUR_NAMES
from tests.support.docs import ROOT, code_blocks
from tests.support.store import Store

PAGE = "docs/schema.md"
TEXT = (ROOT / PAGE).read_text(encoding="utf-8")
DAY = date(2026, 1, 1)
# Job 3 is the pilot around the others.
JOBS = """\
job_id,counted,state,exit_code,user_name,group_name,workload,host,submitted_at,started_at,wall_s,ended_at,cores,cpu_s,hs23
1,true,completed,0,ana,lhcb,fold,n1,2026-01-01T13:00Z,2026-01-01T14:00Z,7200,2026-01-01T16:00Z,3,10800,10
2,true,failed,9,ana,lhcb,fold,n2,2026-01-01T13:00Z,2026-01-01T16:00Z,3600,2026-01-01T17:00Z,2,,
3,false,failed,1,ana,lhcb,fold,n1,2026-01-01T01:00Z,2026-01-01T13:00Z,36000,2026-01-01T23:00Z,8,100,10
4,true,completed,0,ana,lhcb,fold,n1,,,long,,,,
"""


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("views"))
    store.load_text(JOBS, site="north")
    return store


def test_the_cookbook_gives_the_right_answers_in_any_time_zone(filled):
    with filled.connect() as connection:
        connection.execute("SET TimeZone = 'Pacific/Auckland'")
        *answers, rejects = (connection.sql(query).fetchall() for query in code_blocks(PAGE, "sql"))
    assert answers == [
        [("north", "ana", 2, 8)],
        [(DAY, "lhcb", 60, 0.75)],
        [(DAY, 1, 1)],
        [("north", "exit code 9", 1, "n2")],
        [(DAY, "north", "ana", 0.5, 4)],
        [(DAY, "north", None, 2, 2.9)],
        [(DAY, None, 8)],
    ]
    assert rejects[0][2] == 1


def test_the_python_examples_run(filled, monkeypatch, capsys):
    monkeypatch.chdir(filled.folder)
    exec("\n".join(code_blocks(PAGE, "python")), {})
    assert capsys.readouterr().out == "[(3,)]\n[(0,)]\n"


def test_the_page_is_in_step_with_the_code(filled):
    documented = re.findall(r"^\| `(\w+)` \| ([A-Z\[\]]+) \| (.*) \|$", TEXT, re.MULTILINE)
    assert documented == [(name, column.type, column.meaning) for name, column in JOB_COLUMNS.items()]
    assert {name for name in OUR_NAMES if f"`{name}`" not in TEXT} == set()
    with filled.connect() as connection:
        for view, columns in re.findall(r"^\| `(\w+ly)` \|(.*)", TEXT, re.MULTILINE):
            assert re.findall(r"`(\w+)`", columns) == connection.table(view).columns
