"""The examples of the pages on simulation, site files and policies."""

import json
import re
import shlex

import pytest

from gridharvest.simulator.cluster import Cluster, Job, Nodes, Running
from gridharvest.simulator.policies import BUILT_IN
from gridharvest.simulator.running import run_jobs
from gridharvest.simulator.site_files import read_site_file
from tests.support.docs import ROOT, code_blocks
from tests.support.sites import jobs_of, load_history, site_of, starts, synthetic_jobs
from tests.support.store import run_cli

SIMULATION = "docs/simulation.md"
POLICIES = "docs/policies.md"


@pytest.mark.long
def test_the_commands_run(store, monkeypatch):
    small, typical = code_blocks(SIMULATION, "yaml")
    files = dict.fromkeys(["site.yaml", "bigger.yaml", "north.yaml", "south.yaml"], small)
    files |= {"typical.yaml": typical, "down.csv": code_blocks(SIMULATION, "csv")[0]}
    for name, text in files.items():
        (store.folder / name).write_text(text)
    # From January to well into July.
    load_history(store, synthetic_jobs(200, 200_000), 0)
    monkeypatch.chdir(store.folder)
    for line in "".join(code_blocks(SIMULATION, "sh")).splitlines():
        result = run_cli(*shlex.split(line, comments=True)[1:], "--json")
        assert result.returncode == 0, result.stderr
        assert json.loads(result.stdout)["jobs"] > 0, line


def test_the_jobs_of_one_s_own_give_what_the_page_prints(capsys):
    (example,) = code_blocks(SIMULATION, "python")
    exec(example, {})
    assert [capsys.readouterr().out] == code_blocks(SIMULATION, "text")


def test_the_gpu_cluster_keeps_its_rules(tmp_path):
    (tmp_path / "site.yaml").write_text(code_blocks("docs/site-file.md", "yaml")[0])
    rows = (0, 3600, 8), (0, 3600, 8), (0, 3600, 4096), (60, 600, 64)
    asked = {"queue": ["gpu", "gpu", "scavenger", None], "gpus": [8, 1, 0, 0], "user": ["ann", "ann", "bob", "cat"]}
    outcome = run_jobs(jobs_of(*rows, **asked), read_site_file(tmp_path / "site.yaml"))
    # Ann's second job waits for her cap of 8 GPUs, and the last job preempts the scavenger.
    assert outcome.start_s[[0, 1, 3]].tolist() == [0, 3600, 60]
    assert outcome.attempts.tolist() == [1, 1, 2, 1]


@pytest.mark.parametrize(("name", "expected"), [("WidestFirst", [0, 110, 100]), ("Scavenging", [21, 1, 11])])
def test_the_policies_run(name, expected):
    exec("".join(code_blocks(POLICIES, "python")), names := {})
    rows = (0, 100, 3), (1, 10, 2), (2, 10, 3)
    assert starts(site_of(3), *rows, qos=["scavenger", None, None], policy=names[name]) == expected


def test_the_page_names_every_policy_and_all_that_a_policy_sees():
    page = (ROOT / POLICIES).read_text(encoding="utf-8")
    public = [name for name in vars(Cluster) if not name.startswith("_")]
    expected = {*public, *Job._fields, *Running._fields, *Nodes._fields, *BUILT_IN, *BUILT_IN.values()}
    assert expected - set(re.findall(r"`([\w+]+)", page)) == set()
