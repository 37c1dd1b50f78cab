"""What-ifs on one run of a real Slurm, beside the runs in which that change was really made."""

import pandas as pd
import pytest

import gridharvest
from tests.support.shared import shared
from tests.support.store import Store

REAL_WAITS = """
    SELECT queue, avg(wait_s) AS mean_wait_s, quantile_cont(wait_s, 0.95) AS p95_wait_s FROM (
        SELECT any_value(queue) AS queue, epoch(max(started_at)) - epoch(min(submitted_at)) AS wait_s
        FROM jobs GROUP BY job_id
    ) GROUP BY queue"""


def imported(run, folder):
    store = Store(folder)
    store.load(shared(f"data/slurm-trials/{run}/sacct.txt.gz"), site="trial")
    return store


def real_waits(run, folder):
    return pd.DataFrame(imported(run, folder).rows(REAL_WAITS)).set_index("queue")


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    store = imported("base", tmp_path_factory.mktemp("base"))
    gridharvest.import_rules(shared("data/slurm-trials/base/rules"), store.path, site="trial")
    with store.connect() as connection:
        yield connection, gridharvest.calibrate(connection, search=False)


@pytest.mark.parametrize(
    ("run", "change", "partition"),
    [
        ("more-gpus", {"add": {"gpu_nodes": 1}}, "gpu"),
        ("fewer-cpus", {"retire": {"cpu_nodes": 1}}, "cpu"),
        ("tighter-cap", {"settings": {"qos.normal.limits.jobs": 4}}, "cpu"),
    ],
)
def test_the_changed_partition_waits_as_it_really_did(base, tmp_path, run, change, partition):
    waits = gridharvest.simulate(*base, **change).what_if.rows("partition", "mean_wait_s").set_index("name")
    real_s = real_waits(run, tmp_path)["mean_wait_s"].reindex(waits.index)
    assert waits["after"][partition] == pytest.approx(real_s[partition], rel=0.2, abs=10)
    assert real_s.between(waits["after_low"], waits["after_high"]).sum() >= 3


def test_the_fewest_gpu_nodes_for_a_bound_between_the_two_real_runs(base, tmp_path_factory):
    two, three = (real_waits(run, tmp_path_factory.mktemp(run))["p95_wait_s"]["gpu"] for run in ("base", "more-gpus"))
    result = gridharvest.fewest_nodes(*base, node_type="gpu_nodes", partition="gpu", p95_wait=(two + three) / 2)
    assert result.nodes == 3
