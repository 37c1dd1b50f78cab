import numpy as np
import pytest
from pytest import approx

import gridharvest
from gridharvest.store import shared_energy
from gridharvest.store.publication import publishing
from tests.support.books import column, configure, job, load

pytestmark = pytest.mark.long


def test_four_jobs_on_one_node_share_its_energy(store):
    load(store, *(job(number, kwh=0.4) for number in range(4)), job(4, nodes="c2", kwh=0.3), job(5, 1, 2, kwh=0.2))
    assert column(store, "energy_kwh") == approx([0.1, 0.1, 0.1, 0.1, 0.3, 0.2])
    assert column(store, "energy_basis") == ["apportioned"] * 4 + ["measured"] * 2
    assert column(store, "energy_j")[0] == 1_440_000


def test_only_the_time_together_is_shared_and_by_cores(store):
    load(store, job(1, 0, 2, cores=8, kwh=0.8), job(2, 1, 3, cores=24, kwh=0.8))
    assert column(store, "energy_kwh") == approx([0.4 + 0.1, 0.3 + 0.4])


def test_a_node_that_draws_more_while_it_is_full_is_counted_once(store):
    """100 W for the hour with one core, and 400 W for that with all 64."""
    load(store, job(1, 0, 2, cores=1, kwh=0.5), job(2, 1, 2, cores=63, kwh=0.4))
    assert column(store, "energy_kwh") == approx([0.1 + 0.4 / 64, 0.4 * 63 / 64], abs=0.003)


def test_a_job_on_two_nodes_shares_only_the_one_that_it_had_with_another(store):
    load(store, job(1, cores=16, nodes="c[1-2]", kwh=0.4 + 0.2), job(2, cores=8, nodes="c1", kwh=0.4))
    assert column(store, "energy_kwh") == approx([0.2 + 0.2, 0.2], abs=0.002)


def test_a_gpu_weighs_more_than_a_core(store):
    load(store, job(1, cores=4, tres="gres/gpu=1", kwh=1), job(2, cores=4, kwh=1))
    assert column(store, "energy_kwh") == approx([0.9, 0.1])


def test_a_job_with_no_reading_or_a_wrapped_one_has_a_share_of_its_neighbours(store):
    load(
        store, job(1, 0, 3, kwh=1.2), job(2, 0, 1), job(3, 1, 2, kwh=5e6), job(4, nodes="c2,c3", tres="node=2", kwh=5e6)
    )
    assert column(store, "energy_kwh") == approx([0.8, 0.2, 0.2, None])
    assert column(store, "energy_basis") == ["apportioned"] * 3 + [None]


def test_nodes_with_one_name_at_two_sites_are_two_nodes(store):
    load(store, job(1, kwh=0.4), site="north")
    load(store, job(2, kwh=0.4), name="south.txt", site="south")
    assert column(store, "energy_basis") == ["measured"] * 2


def test_a_neighbour_that_arrives_later_takes_its_share_of_energy_co2_and_cost(store):
    configure(store, "energy: [{carbon: 500}]\nrates: [{per_kwh: 2}]")
    load(store, job(1, 0, 1, kwh=0.4))
    assert column(store, "[energy_kwh, co2_kg, cost]") == [approx([0.4, 0.2, 0.8])]
    load(store, job(2, 0, 2, kwh=0.8), name="later.txt")
    assert column(store, "[energy_kwh, co2_kg, cost]") == [approx([0.2, 0.1, 0.4]), approx([0.6, 0.3, 1.2])]


def test_removing_a_user_leaves_the_others_their_own_share(store):
    load(store, job(1, kwh=0.4), job(2, kwh=0.4, user="bob"))
    gridharvest.remove_user("bob", store.path)
    assert column(store, "energy_kwh") == approx([0.2])


def test_the_configuration_says_whose_energy_a_reading_is(store):
    load(store, job(1, kwh=0.4), job(2, kwh=0.4), site="gpus")
    rows = "".join(f"{number},2026-03-01 00:00,2026-03-01 01:00,4,n1,360000\n" for number in (3, 4))
    store.load_text("job_id,started_at,ended_at,cores,host,energy_j\n" + rows, "table.csv", site="table")
    assert column(store, "energy_kwh") == approx([0.2, 0.2, 0.1, 0.1])
    configure(store, "energy: [{site: gpus, readings: job}, {readings: node}]")
    assert column(store, "energy_kwh") == approx([0.4, 0.4, 0.05, 0.05])


@pytest.mark.parametrize(
    ("settings", "kwh"),
    [
        ("AcctGatherEnergyType=acct_gather_energy/gpu\nTaskPlugin=task/affinity,task/cgroup", 0.4),
        ("AcctGatherEnergyType=acct_gather_energy/gpu\nTaskPlugin=task/affinity", 0.2),
        ("AcctGatherEnergyType=acct_gather_energy/ipmi\nTaskPlugin=task/cgroup", 0.2),
    ],
)
def test_readings_of_a_jobs_own_gpus_are_not_shared_out(store, settings, kwh):
    load(store, *(job(number, tres="gres/gpu=1", kwh=0.4) for number in (1, 2)), site="north")
    (path := store.folder / "slurm.conf").write_text(f"ClusterName=north\nSlurmctldHost=head\n{settings}\n")
    gridharvest.import_rules(path, store.path, site="north")
    assert column(store, "energy_kwh") == approx([kwh, kwh])


def test_removing_a_source_gives_its_neighbours_their_readings_back(store):
    load(store, job(1, kwh=0.4), job(2, kwh=0.4))
    with publishing(store.path) as draft:
        draft.connection.execute("UPDATE job_records SET source = 'other' WHERE job_id = '2'")
        draft.changed = True
    gridharvest.remove_source("other", store.path)
    assert column(store, "(energy_kwh, energy_basis)") == [(0.4, "measured")]


def busy_nodes(seed, w_per_core):
    """Jobs on three nodes whose draw follows their busy cores, and the kWh that the nodes used while not empty."""
    random = np.random.default_rng(seed)
    minutes = 3000
    held = np.zeros((3, minutes))
    placed = []
    for _ in range(400):
        length = int(np.exp(random.uniform(1, 6)))
        start = random.integers(minutes - length)
        nodes = random.choice(3, random.choice([1, 1, 1, 2]), replace=False)
        cores = random.choice([1, 4, 16, 48])
        if held[nodes, start : start + length].max() + cores <= 64:
            held[nodes, start : start + length] += cores
            placed.append((start, start + length, nodes, cores))
    kwh = np.where(held > 0, 100 + w_per_core * held, 0) / 60_000
    lines = [
        job(
            number,
            start / 60,
            end / 60,
            cores=cores * len(nodes),
            nodes=",".join(f"c{node}" for node in nodes),
            kwh=kwh[nodes, start:end].sum(),
        )
        for number, (start, end, nodes, cores) in enumerate(sorted(placed, key=lambda each: each[1]))
    ]
    return lines, kwh.sum()


# Readings do not show when within a run a node drew what, so a varying draw leaves some error.
@pytest.mark.parametrize(("w_per_core", "tolerance"), [(0, 1e-5), (6, 0.04)])
@pytest.mark.parametrize(("seed", "harvests", "at_once"), [(1, 1, 10**6), (2, 1, 60), (3, 5, 10**6)])
def test_shares_add_up_to_what_the_nodes_used(store, monkeypatch, seed, harvests, at_once, w_per_core, tolerance):
    monkeypatch.setattr(shared_energy, "_PLACEMENTS_AT_ONCE", at_once)
    lines, used_kwh = busy_nodes(seed, w_per_core)
    for number, part in enumerate(np.array_split(lines, harvests)):
        load(store, *part, name=f"{number}.txt")
    assert store.value("SELECT sum(energy_j) FROM jobs") / 3.6e6 > 2 * used_kwh
    assert store.value("SELECT sum(energy_kwh) FROM jobs") == approx(used_kwh, rel=tolerance)
