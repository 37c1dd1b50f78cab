"""What-ifs from declared rules against a real Slurm that ran the same jobs under other rules."""

import pytest

from benchmarks.slurm_trials import error, mean_waits
from tests.support.shared import shared

# The partitions whose real mean wait each change moved.
CHANGED = {"repeat": [], "more-gpus": ["gpu"], "fewer-cpus": ["cpu", "bigmem"], "tighter-cap": ["cpu", "gpu"]}


@pytest.fixture(scope="module")
def runs():
    return {run: mean_waits(shared("data/slurm-trials"), run) for run in CHANGED}


def test_the_error_is_no_larger_than_the_manual_says(runs):
    errors = [error(waits["simulated"], waits["real"]) for waits in runs.values()]
    assert max(errors) < 0.17
    assert sum(errors) / len(errors) < 0.145


@pytest.mark.parametrize(("run", "partition"), [(run, name) for run, names in CHANGED.items() for name in names])
def test_a_changed_partitions_wait_is_within_a_fifth_or_ten_seconds(runs, run, partition):
    waits = runs[run].loc[partition]
    assert waits["simulated"] == pytest.approx(waits["real"], rel=0.2, abs=10)
