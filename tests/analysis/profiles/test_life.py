import json

import pytest
from pytest import approx

import gridharvest
from tests.adapters.probe.samples import record
from tests.support.job_tables import load_jobs


def download_then_compute(wall_s, **changes):
    """For a quarter of its life the job receives 1 kB/s in 100 bytes of memory. Then it keeps two cores busy in 900."""
    samples = []
    for step in range(1, 1001):
        seconds, computing = wall_s * step / 1000, wall_s * max(step - 250, 0) / 1000
        memory = 0 if step == 1000 else 900 if computing else 100
        samples.append([seconds, memory, 2 * computing, None, None, 1000 * (seconds - computing), 0])
    return record(wall_s=wall_s, samples=samples, **changes)


def life(store):
    with store.connect() as connection:
        return gridharvest.profile_over_life(connection)


@pytest.mark.parametrize("joined", [False, True])
def test_jobs_of_unequal_length_give_one_curve(store, joined):
    if joined:
        load_jobs(store, {"job_id": ["1", "2", "3"], "workload": "fold", "cores": 2})
    store.load_text("".join(download_then_compute(600 * n, ids={"slurm": str(n)}) for n in (1, 2, 3)))
    table = life(store)
    early, late = table[table["life"] < 0.2], table[table["life"] > 0.3]
    assert (set(table["workload"]), set(table["jobs"]), len(table)) == ({"fold"}, {3}, 40)
    assert table["elapsed_s"].to_numpy() == approx(1200 * table["life"].to_numpy())
    for rows, expected in ((early, [100, 0, 1000]), (late, [900, 2, 0])):
        for _, row in rows[["rss_bytes_p50", "busy_cores_p10", "net_rx_bytes_per_s_p90"]].iterrows():
            assert row.tolist() == approx(expected, abs=1e-6)
    assert store.value("SELECT count(*) FROM probe_samples") == 3 * 60
    assert not any("samples" in json.loads(job["extra"]) for job in store.jobs())


def test_tasks_add_up_and_a_whole_host_s_traffic_is_left_out(store):
    load_jobs(store, {"job_id": ["1"], "workload": "mpi", "cores": 4})
    assert life(store).empty
    store.load_text("".join(download_then_compute(600, pid=pid, tasks=2, net_scope="host") for pid in (1, 2)))
    table = life(store)
    assert table[["rss_bytes_p50", "busy_cores_p50"]].iloc[-1].tolist() == approx([1800, 4])
    assert table["net_rx_bytes_per_s_p50"].isna().all()
