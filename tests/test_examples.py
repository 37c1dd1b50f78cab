"""The manual's shell examples run, in a folder with the files that they name. Other pages' have tests of their own."""

import gzip
import os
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
from tests.support.docs import code_blocks


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder, facility = tmp_path_factory.mktemp("manual"), replace(FACILITIES[-1], load=0.05)
    (folder / "logs").mkdir()
    (dump,) = WRITERS["slurm"](facility, synthetic_jobs(facility, np.random.default_rng(1)), folder / "logs")
    shutil.copy(dump, folder / "sacct.txt")
    gridharvest.import_files(dump, folder / "jobs.duckdb", site="north")
    with gridharvest.connect(folder / "jobs.duckdb") as connection:
        site = gridharvest.calibrate(connection, search=False)
    for name in ("site", "bigger", "north", "south", "typical"):
        gridharvest.write_site_file(site.model_copy(update={"name": name}), folder / f"{name}.yaml")
    (folder / "old.swf.gz").write_bytes(gzip.compress(SWF.encode()))
    (folder / "down.csv").write_text("start,end\n2026-07-01,2026-07-02\n")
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
    lines = "".join(code_blocks(page, "(?:sh|console)")).replace("$ ", "").splitlines()
    ours = [line for line in lines if line.startswith(("gridharvest ", "python3 "))]
    assert ours
    for line in ours:
        result = subprocess.run(line, shell=True, capture_output=True, text=True, check=False)
        assert result.returncode == 0, (line, result.stderr)


@pytest.mark.parametrize(
    "page",
    ["README.md", *(f"docs/{name}.md" for name in ("calibration", "importing", "probe", "schema", "simulation"))],
)
def test_the_commands_succeed(folder, page):
    run_examples(page)


def test_the_export_is_read_by_dask_as_shown(folder, capsys):
    run_examples("docs/exports.md")
    exec(code_blocks("docs/exports.md", "python")[0], {})
    assert "north" in capsys.readouterr().out
