import json

import pandas as pd
import pytest
from click.testing import CliRunner

from gridharvest.cli.commands.perf import command
from tests.analysis.performance.samples import jobs_on
from tests.support.store import Store

pytestmark = pytest.mark.long

MODELS = {"Intel(R) Xeon(R) Gold 6130 CPU @ 2.10GHz": 1.0, "AMD EPYC 7302 16-Core Processor": 1.5}


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("perf"))
    jobs = pd.concat([jobs_on(MODELS, state="completed"), jobs_on(MODELS, jobs=5, state="failed")], ignore_index=True)
    jobs.loc[jobs["host"] == jobs["host"][0], "wall_s"] *= 1.25
    store.load_text(jobs.to_csv(index_label="job_id"), "jobs.csv")
    return store


def run(store, *arguments):
    return CliRunner().invoke(command, [*map(str, arguments), "--store", str(store.path)], catch_exceptions=False)


def test_json_is_a_list_and_the_account_goes_to_standard_error(loaded):
    result = loaded.cli("perf", "--json")
    fast, slow = json.loads(result.stdout)
    assert list(fast)[:6] == ["cpu_model", "speed", "low", "high", "jobs", "group"]
    assert (fast["cpu_model"], fast["jobs"], fast["group"]) == ("AMD EPYC 7302", 120, 1)
    assert fast["speed"] / slow["speed"] == pytest.approx(1.5, rel=0.03)
    assert "wall time" in result.stderr
    assert "Left out 10 jobs: failed" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "column"),
    [("--by host", "host"), ("--per-workload", "workload"), ("--over-time week", "period"), ("--findings", "q_value")],
)
def test_each_view_prints_as_a_table_and_as_json(loaded, arguments, column):
    assert column in run(loaded, *arguments.split()).stdout
    document = json.loads(run(loaded, *arguments.split(), "--json").stdout)
    assert column in (document["slow_nodes"] if "findings" in arguments else document)[0]


def test_scores_are_matched_however_the_model_is_spelled(loaded):
    scores = loaded.folder / "scores.csv"
    scores.write_text("CPU model;HS23\n" + "".join(f"{name};{10 * speed}\n" for name, speed in MODELS.items()))
    rows = json.loads(run(loaded, "--scores", scores, "--json").stdout)
    assert {row["cpu_model"]: row["score"] for row in rows} == {"AMD EPYC 7302": 15, "Intel Xeon Gold 6130": 10}


def test_nothing_to_measure_is_an_empty_list_with_its_cause(loaded):
    result = run(loaded, "--by", "site", "--json")
    assert (result.exit_code, json.loads(result.stdout)) == (0, [])
    assert "240 jobs: no site" in result.stderr


def test_two_views_at_once_are_wrong_usage(loaded):
    result = run(loaded, "--findings", "--benchmarks")
    assert result.exit_code == 2
    assert "does not go with" in result.stderr
