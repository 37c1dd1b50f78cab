import shlex

import pytest
from click.testing import CliRunner

from benchmarks.support.planted_speeds import planted_jobs
from gridharvest.cli.commands.perf import command
from tests.support.docs import code_blocks

pytestmark = pytest.mark.long

PAGE = "docs/performance.md"


def test_the_examples_run(store, monkeypatch):
    store.load_text(planted_jobs(0, jobs=2000).to_csv(index_label="job_id"), "jobs.csv")
    monkeypatch.chdir(store.folder)
    (scores,) = code_blocks(PAGE, "csv")
    (store.folder / "scores.csv").write_text(scores)
    lines = [line for block in code_blocks(PAGE, "sh") for line in block.splitlines()]
    assert lines
    for line in lines:
        result = CliRunner().invoke(command, shlex.split(line, comments=True)[2:], catch_exceptions=False)
        assert (result.exit_code, bool(result.stdout)) == (0, True), line
    (example,) = code_blocks(PAGE, "python")
    names = {}
    exec(example, names)
    assert len(names["speeds"].table) == 6
