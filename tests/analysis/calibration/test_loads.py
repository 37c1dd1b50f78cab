"""Synthetic readings from nodes whose true draw is known."""

import numpy as np
import pandas as pd
import pytest

import gridharvest
from gridharvest.analysis.calibration.power import readings
from gridharvest.simulator.draws import node_draw

pytestmark = pytest.mark.long

START = pd.Timestamp("2026-01-05")
IDLE_W = 200
# What a core and a GPU add.
TRUE_W = {"dense": (12, 0), "sparse": (4, 0), "train": (6, 300), "infer": (6, 120)}


def shared_node_jobs(count=600, seed=1):
    """Jobs on four nodes of 32 cores and 4 GPUs, in minutes, each with the whole energy of its nodes."""
    random = np.random.default_rng(seed)
    cores_used, gpus_used, watts = np.zeros((3, 4, 40 * count))
    jobs = []
    for number in range(count):
        name = random.choice(list(TRUE_W))
        cores, gpus = random.choice([2, 4, 8, 16]), random.choice([1, 2]) if TRUE_W[name][1] else 0
        hosts = np.sort(random.choice(4, random.choice([1, 1, 1, 2]), replace=False))
        start, minutes = 15 * number, random.integers(10, 200)
        while True:
            span = np.s_[hosts, start : start + minutes]
            if cores_used[span].max() + cores <= 32 and gpus_used[span].max() + gpus <= 4:
                break
            start += 10
        cores_used[span] += cores
        gpus_used[span] += gpus
        watts[span] += np.dot(TRUE_W[name], (cores, gpus))
        jobs.append((name, cores * len(hosts), gpus * len(hosts), hosts, start, minutes))
    jobs = pd.DataFrame(jobs, columns=["name", "cores", "gpus", "hosts", "start", "minutes"])
    read_j = [60 * (IDLE_W + watts[job.hosts, job.start : job.start + job.minutes]).sum() for job in jobs.itertuples()]
    return jobs.assign(energy_j=read_j * random.normal(1, 0.02, count)), 60 * watts.sum()


def as_sacct(jobs):
    def instant(minutes):
        return (START + pd.to_timedelta(minutes, "min")).dt.strftime("%Y-%m-%dT%H:%M:%S")

    columns = {
        "JobID": jobs.index + 1,
        "JobName": jobs["name"],
        "State": "COMPLETED",
        "Submit": instant(jobs["start"]),
        "Start": instant(jobs["start"]),
        "End": instant(jobs["start"] + jobs["minutes"]),
        "AllocCPUS": jobs["cores"],
        "NNodes": jobs["hosts"].map(len),
        "NodeList": [",".join(f"n{host}" for host in hosts) for hosts in jobs["hosts"]],
        "AllocTRES": [f"cpu={job.cores},gres/gpu={job.gpus}" for job in jobs.itertuples()],
        "ConsumedEnergyRaw": jobs["energy_j"].round().astype(int),
    }
    return pd.DataFrame(columns).to_csv(sep="|", index=False)


def calibrated(store):
    with store.connect() as connection:
        site = gridharvest.calibrate(connection, search=False)
        return site, gridharvest.simulate(connection, site).outcome.job_energy_j.sum()


def added_w(site, nodes, workload):
    draw, load = node_draw(site, nodes), site.loads.get(workload, site.other_load)
    return draw.core_w * load.cores, draw.gpu_w * load.gpus


def table_of(**columns):
    jobs = pd.DataFrame(columns)
    return jobs.assign(job_id=jobs.index, started_at=START + pd.to_timedelta(jobs.index, "h"), wall_s=3600)


def load(store, jobs, **options):
    store.load_text(jobs.to_csv(index=False), "jobs.csv", **options)


@pytest.mark.parametrize("most_jobs", [10_000, 400])
def test_readings_of_whole_shared_nodes_give_each_workload_its_own_draw(store, monkeypatch, most_jobs):
    monkeypatch.setattr(readings, "_MOST_JOBS", most_jobs)
    jobs, added_j = shared_node_jobs()
    store.load_text(as_sacct(jobs))
    site, simulated_j = calibrated(store)
    (nodes,) = site.nodes
    assert nodes.power.idle_w == pytest.approx(IDLE_W, rel=0.03)
    for workload, (core_w, gpu_w) in TRUE_W.items():
        assert added_w(site, nodes, workload)[0] == pytest.approx(core_w, abs=0.5)
        assert not gpu_w or added_w(site, nodes, workload)[1] == pytest.approx(gpu_w, rel=0.03)
    assert simulated_j == pytest.approx(added_j, rel=0.02)


def test_a_hot_workload_on_one_kind_of_node_is_not_taken_for_the_node_s_doing(store):
    host = np.repeat(["old", "new"], 60)
    workload = np.repeat(["hot", "cool", "hot", "cool"], [48, 12, 12, 48])
    cores = np.tile([4, 8, 16], 40)
    watts = np.where(host == "old", 150, 90) + cores * np.where(host == "old", 10, 5) * np.where(
        workload == "hot", 2, 1
    )
    load(store, table_of(host=host, cpu_model=host, workload=workload, cores=cores, power_w=watts))
    site, _ = calibrated(store)
    found = {(nodes.name, name): added_w(site, nodes, name)[0] for nodes in site.nodes for name in ("hot", "cool")}
    expected = {("old", "hot"): 20, ("old", "cool"): 10, ("new", "hot"): 10, ("new", "cool"): 5}
    assert found == pytest.approx(expected, rel=0.02)


def test_gpu_nodes_do_not_raise_the_draw_of_others_with_the_same_cpu(store):
    gpus = np.tile([0, 4], 10)
    load(store, table_of(host=np.tile(["c", "g"], 10), cpu_model="x", cores=32, gpus=gpus, power_w=400 + 300 * gpus))
    site, _ = calibrated(store)
    assert {nodes.gpus: (nodes.power.busy_w, nodes.power.gpu_w) for nodes in site.nodes} == {0: (400, 0), 4: (1600, 0)}


def test_rare_and_unnamed_workloads_share_a_load_and_a_cool_one_bounds_the_idle_draw(store):
    workload = ["main"] * 20 + ["rare", None] * 4
    watts = np.repeat([1000, 150], [20, 8])
    load(store, table_of(host="n", workload=workload, cores=8, power_w=watts))
    site, _ = calibrated(store)
    (nodes,) = site.nodes
    assert list(site.loads) == ["main"]
    drawn = [nodes.power.idle_w + 8 * added_w(site, nodes, name)[0] for name in ("main", "rare")]
    assert drawn == pytest.approx([1000, 150], abs=8)


def test_records_that_count_only_nodes_give_the_draw_of_whole_nodes(store):
    (configuration := store.folder / "gridharvest.yaml").write_text("sites: {s: {cores: 400, nodes: 4}}")
    load(store, table_of(nodes=[1, 2] * 5, power_w=[700, 1400] * 5), site="s", configuration=configuration)
    site, simulated_j = calibrated(store)
    assert (site.nodes[0].cores, site.nodes[0].power.busy_w) == (100, 700)
    assert simulated_j == pytest.approx(15 * 3600 * (700 - site.nodes[0].power.idle_w))


def test_the_pue_is_the_configured_one(store):
    (configuration := store.folder / "gridharvest.yaml").write_text("energy: [{pue: 1.3}]")
    load(store, table_of(cores=[1] * 3), configuration=configuration)
    assert calibrated(store)[0].pue == 1.3
