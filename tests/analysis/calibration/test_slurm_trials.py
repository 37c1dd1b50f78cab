"""What-ifs from declared rules against a real Slurm that ran the same made-up jobs under other rules."""

from functools import cache
from statistics import mean

import pandas as pd
import pytest

from benchmarks.slurm_trials import CENTRES, error, mean_waits
from benchmarks.support.centres import read_runs
from tests.support.shared import shared

pytestmark = pytest.mark.long

# For each run, the partitions that its change is aimed at.
CHANGED = {
    "campus": {"repeat": [], "more-gpus": ["gpu"], "fewer-cpus": ["cpu", "bigmem"], "tighter-cap": ["cpu", "gpu"]},
    "capability": {"repeat": [], "more-nodes": ["batch"], "small-first": ["batch"], "tighter-qos": ["shared"]},
    "institute": {"repeat": [], "more-a100": ["gpu"], "gpu-cap": ["gpu"], "suspend": ["guest"]},
    "regional": {"repeat": [], "more-h100": ["accel"], "fewer-nodes": ["parallel"], "tighter-qos": ["serial"]},
}
# The mean errors of docs/evidence.md, with the room that their rounding leaves.
MEAN_ERRORS = {"campus": 0.105, "capability": 0.115, "institute": 0.085, "regional": 0.075}


@cache
def waits_of(centre, run):
    return mean_waits(shared("data/slurm-trials") if centre == "campus" else CENTRES / centre, run)


@pytest.mark.parametrize("centre", CHANGED)
def test_the_mean_error_is_no_larger_than_the_manual_says(centre):
    runs = [waits_of(centre, run) for run in CHANGED[centre]]
    assert mean(error(waits["simulated"], waits["real"]) for waits in runs) <= MEAN_ERRORS[centre]


@pytest.mark.parametrize(
    ("centre", "run", "partition"),
    [(centre, run, name) for centre, runs in CHANGED.items() for run, names in runs.items() for name in names],
)
def test_a_changed_partitions_wait_is_within_a_fifth_or_ten_seconds(centre, run, partition):
    waits = waits_of(centre, run).loc[partition]
    assert waits["simulated"] == pytest.approx(waits["real"], rel=0.2, abs=10)


@pytest.mark.parametrize("centre", sorted(CHANGED.keys() - {"campus"}))
def test_each_saved_run_has_the_jobs_that_its_centre_describes(centre):
    for run, settings in read_runs(CENTRES / centre / "centre.toml").items():
        saved = pd.read_csv(CENTRES / centre / run / "sacct.txt.gz", sep="|").drop_duplicates("JobID")
        saved = saved.sort_values("JobID")
        commands = saved["SubmitLine"].str.partition("/dev/null ")[2]
        described = [(job.user, f"{job.options} --wrap sleep {job.run_s}") for job in settings.submissions()]
        assert list(zip(saved["User"], commands, strict=True)) == described
