"""What-ifs from declared rules against a real HTCondor pool that ran the same jobs under other rules."""

from statistics import mean

import pytest

from benchmarks.htcondor_trials import POOLS, RUNS, real_means, simulated_means
from benchmarks.slurm_trials import error

pytestmark = pytest.mark.long

SEEDS = sorted(trials.name for trials in POOLS.iterdir())


@pytest.fixture(scope="module")
def errors():
    """For each workload and run, the error of the model and that of the real base run."""
    found = {}
    for seed in SEEDS:
        base = real_means(POOLS / seed / "base")
        for run in RUNS:
            real = real_means(POOLS / seed / run)
            simulated = simulated_means(POOLS / seed / "base", POOLS / seed / run)
            found[seed, run] = error(simulated, real), error(base, real)
    return found


def test_the_error_is_no_larger_than_the_manual_says(errors):
    of_model = [model for model, _ in errors.values()]
    assert max(of_model) < 0.28
    assert mean(of_model) < 0.22


def test_each_change_is_foreseen_better_than_by_expecting_none(errors):
    assert all(model < unchanged for (_, run), (model, unchanged) in errors.items() if run != "repeat")
