"""The examples of docs/workloads.md and docs/report.md, on a store with the demo's names."""

import shlex

import numpy as np
import pandas as pd
import pytest

from tests.support.docs import code_blocks
from tests.support.job_tables import load_jobs
from tests.support.store import run_cli

pytestmark = pytest.mark.long


@pytest.mark.parametrize(
    ("page", "shown"), [("docs/workloads.md", "mc-ttbar"), ("docs/report.md", "synthetic-batch, 2026-07-01")]
)
def test_examples_run(store, monkeypatch, capsys, page, shown):
    starts = pd.date_range("2026-07-01", periods=40, freq="10min", tz="UTC")
    jobs = {"started_at": starts, "wall_s": np.arange(3600, 3640), "cores": 1, "workload": "mc-ttbar"}
    load_jobs(store, jobs, site="synthetic-batch")
    monkeypatch.chdir(store.folder)
    for line in "".join(code_blocks(page, "sh")).splitlines():
        result = run_cli(*shlex.split(line)[1:])
        assert result.returncode == 0, result.stderr
        assert "report" in line or "include synthetic jobs" in result.stderr
    for example in code_blocks(page, "python"):
        exec(example, {})
    assert shown in capsys.readouterr().out
