"""Memory advice covers every task of a job, and is the same in `profile` and `plan`."""

import numpy as np
import pytest

import gridharvest
from tests.harvester.repair.test_mending import write_format_1
from tests.support.job_tables import load_jobs
from tests.support.shared import shared

pytestmark = pytest.mark.long

MIB = 2**20


def advice(store, **filters):
    """The request, which must be that of both commands, and why it is withheld."""
    with store.connect() as connection:
        (row,) = gridharvest.profile(connection, **filters).table.to_dict("records")
        planned = gridharvest.plan(connection, jobs=10, **filters).memory_bytes
    assert (planned or np.nan) == pytest.approx(row["recommended_memory_bytes"], nan_ok=True)
    return planned, row["memory_withheld"]


def dump(ids, cores, usage="MaxRSS", value="150M"):
    lines = [f"JobID|JobName|State|Start|Elapsed|AllocCPUS|NTasks|ReqMem|{usage}"]
    for job_id in ids:
        lines.append(f"{job_id}|mpi|COMPLETED|2026-03-14T08:00:00|00:10:00|{cores}||4G|")
        lines.append(f"{job_id}.0|mpi|COMPLETED|2026-03-14T08:00:00|00:10:00|{cores}|{cores}||{value}")
    return "\n".join(lines) + "\n"


def test_four_tasks_of_a_real_job_are_all_covered(store):
    store.load(shared("servers/slurm/captures/centre/sacct-centre.txt"))
    request, _ = advice(store, workload="mpimem")
    assert 619 * MIB < request <= 800 * MIB


def test_it_is_withheld_where_only_one_task_s_peak_is_known_even_beside_small_jobs(store):
    store.load_text(dump(range(1, 11), 4) + dump(range(11, 21), 1).partition("\n")[2])
    assert advice(store) == (None, "only one task's is known")
    store.load_text(dump(range(21, 41), 4, "TRESUsageInTot", "mem=600M"), "later.txt")
    assert advice(store)[0] > 600 * MIB


def test_it_does_not_rest_on_rows_of_format_1(store):
    write_format_1(store, *({"job_id": str(number), "max_rss_bytes": 150 * MIB} for number in range(10)))
    assert advice(store) == (None, "only one task's is known")


def test_a_job_that_failed_above_its_request_raises_it(store):
    states, peaks = ["completed"] * 95 + ["failed"] * 5, [500 * MIB] * 95 + [1100 * MIB] * 5
    load_jobs(store, {"state": states, "wall_s": 60, "max_rss_bytes": peaks, "requested_memory_bytes": 1024 * MIB})
    assert advice(store)[0] > 1100 * MIB


def test_both_commands_agree_on_a_workload_so_large_that_it_is_sampled(store):
    random = np.random.default_rng(0)
    peaks = random.lognormal(25, 1, 25_000).round()
    load_jobs(store, {"workload": "w", "wall_s": random.uniform(50, 70, 25_000), "max_rss_bytes": peaks})
    assert 0.005 < np.mean(peaks > advice(store)[0]) < 0.01
