"""The manual's transcripts print what it shows, and its scripts run. Other examples are tested with their subjects."""

import gzip
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gridharvest
from gridharvest.harvester.demo.facilities import FACILITIES
from gridharvest.harvester.demo.native_logs import WRITERS
from gridharvest.harvester.demo.synthetic_jobs import synthetic_jobs
from tests.adapters.swf.samples import JOBS as SWF
from tests.support.docs import ROOT, File, code_blocks, transcript
from tests.support.store import run_cli

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder, facility = tmp_path_factory.mktemp("manual"), replace(FACILITIES[-1], load=0.05)
    (folder / "logs").mkdir()
    (dump,) = WRITERS["slurm"](facility, synthetic_jobs(facility, np.random.default_rng(1)), folder / "logs")
    shutil.copy(dump, folder / "sacct.txt")
    gridharvest.import_files(dump, folder / "jobs.duckdb", site="north")
    (folder / "old.swf.gz").write_bytes(gzip.compress(SWF.encode()))
    (folder / "export.csv").write_text("Job Nr,Runtime\n1,60\n")
    (folder / "simulate").write_text("#!/bin/sh\n")
    (folder / "simulate").chmod(0o755)
    return folder


@pytest.fixture
def folder(prepared, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "copy"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return Path.cwd()


def run_examples(page):
    lines = "".join(code_blocks(page, "sh")).splitlines()
    ours = [line for line in lines if line.startswith(("gridharvest ", "python3 "))]
    assert ours
    for line in ours:
        result = subprocess.run(line, shell=True, capture_output=True, text=True, check=False)
        assert result.returncode == 0, (line, result.stderr)


@pytest.mark.parametrize("page", ["docs/importing.md", "docs/probe.md", "docs/schema.md"])
def test_the_scripts_succeed(folder, page):
    run_examples(page)


def test_the_export_is_read_by_dask_as_shown(folder, capsys):
    assert run_cli("export", "--format", "parquet", "--out", "jobs/").returncode == 0
    exec(code_blocks("docs/exports.md", "python")[0], {})
    assert "north" in capsys.readouterr().out


ON_THE_DEMO = [
    str(page.relative_to(ROOT))
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if "$ cd gridharvest-demo" in page.read_text(encoding="utf-8")
]
# Its last journeys need real servers, and are in test_journeys.py.
SECTIONS = {"docs/walkthroughs.md": ["Buy GPUs or CPUs", "Send an account its statement", "Price a power cap"]}


@pytest.mark.parametrize("page", ON_THE_DEMO)
def test_the_demo_prints_what_the_page_shows(demo, tmp_path, page):
    folder = shutil.copytree(demo[0].folder, tmp_path / "gridharvest-demo")
    for step in (step for heading in SECTIONS.get(page, [None]) for step in transcript(page, heading)):
        if isinstance(step, File):
            step.add_to(folder)
        elif step.words[0] == "cd":
            folder = tmp_path / step.words[1]
        else:
            result = run_cli(*step.words[1:], cwd=folder)
            printed = [line.rstrip() for line in (result.stdout + result.stderr).splitlines()]
            assert result.returncode == 0, result.stderr
            assert [line for line in step.shown if line not in printed] == [], "\n".join(printed)


def test_the_other_examples_of_what_ifs_run_on_the_gpu_centre(demo, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(demo[0].folder / "gpu-centre", tmp_path / "copy"))
    lines = "".join(code_blocks("docs/purchases.md", "sh")).splitlines()
    results = [run_cli(*shlex.split(line)[1:], "--reruns", 3) for line in lines]
    assert [result.stderr for result in results if result.returncode] == []
    assert any("accounts.physics.shares from 3 to 1" in result.stdout for result in results)
    exec(code_blocks("docs/purchases.md", "python")[0], {})
    assert "It takes 5 nodes of gpu_nodes" in capsys.readouterr().out
