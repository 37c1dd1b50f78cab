"""Sweeps whose figures can be worked out on paper. Nodes draw 5 W off, 100 W idle and 300 W busy."""

import pytest

from gridharvest.analysis.sweeps.sweep import sweep
from gridharvest.simulator.model.scenario import DemandResponse
from tests.support.demand_response import nodes_of
from tests.support.sites import site_of

KWH = 3.6e6


def swept(store, jobs, nodes, vary, **scenario):
    """The jobs take an hour on one core, and are all submitted at midnight."""
    store.load_text(
        "job_id,submitted_at,wall_s,cores\n" + "".join(f"{job},2026-07-01T00:00:00Z,3600,1\n" for job in range(jobs)),
        "jobs.csv",
    )
    with store.connect() as connection:
        response = DemandResponse(**scenario) if scenario else None
        return sweep(connection, site_of(nodes_of(nodes)), vary=vary, demand_response=response, seeds=1)


def test_a_run_earns_nothing_in_the_windows_that_it_reaches_by_being_late(store):
    windows = [{"hours": hours, "method": "stop", "share": 1} for hours in ([0, 1], [2, 3])]
    tariff = [1, 1, 1, 4, *[1] * 20]
    runs = swept(store, 4, 2, {"windows.share": [0, 0.5, 1]}, windows=windows, tariff=tariff, reward_per_kwh=2).runs
    # With no cut the work is done at 02:00. Each stopped node puts one job off until the second window or beyond.
    assert runs["makespan_s"].tolist() == [7200, 10_800, 14_400]
    assert runs[["span_s", "in_windows_seconds"]].to_numpy().tolist() == [[7200, 3600]] * 3
    assert (runs["baseline_energy_j"] / KWH).tolist() == pytest.approx([1.2] * 3)
    assert (runs["in_windows_energy_saved_j"] / KWH).tolist() == pytest.approx([0, 0.295, 0.59])
    assert (runs["energy_saved_j"] / KWH).tolist() == pytest.approx([0, 0.095, 0.19])
    assert runs["reward"].tolist() == pytest.approx([0, 0.59, 1.18])
    assert runs["tariff_saved"].tolist() == pytest.approx([0, 0.295 - 0.2, 0.59 - 0.4 * 4])


def test_other_sites_and_policies_get_the_same_span_and_windows(store):
    windows = [{"hours": [hour, hour + 0.5], "method": "saving", "share": 0.5} for hour in range(0, 12, 2)]
    runs = swept(store, 8, 2, {"nodes.count": [1, 4], "policy": ["fcfs", "sjf"]}, windows=windows).runs
    assert runs[["span_s", "in_windows_seconds"]].to_numpy().tolist() == [[14_400, 3600]] * 4
    assert (runs["baseline_energy_j"] / KWH).tolist() == pytest.approx([0.4 + 1.6] * 2 + [1.6 + 1.6] * 2)


def test_without_demand_response_all_are_metered_until_the_last_one_ends(store):
    runs = swept(store, 4, 2, {"nodes.count": [1, 2, 4]}).runs
    assert (runs["energy_j"] / KWH).tolist() == pytest.approx([nodes * 0.1 * 4 + 0.8 for nodes in (1, 2, 4)])


def test_the_best_discount_buys_just_enough_acceptance(store):
    """Ten jobs fill ten nodes, of which five stop for an hour. Declared jobs bear that wait first."""
    result = swept(
        store,
        10,
        10,
        {"discount": [0, 0.1, 0.2, 0.4]},
        accept={"curve": {0: 0, 0.4: 1}},
        windows=[{"hours": [0, 1], "method": "stop", "share": 0.5}],
        reward_per_kwh=10,
        price_per_core_hour=1,
    )
    runs = result.runs
    assert runs["declared_jobs"].tolist() == [0, 3, 5, 10]
    assert runs["delay_cost"].tolist() == pytest.approx([5, 2, 0, 0])
    assert runs["net_benefit"].tolist() == pytest.approx([14.75 - cost for cost in (5, 2 + 0.3, 1, 4)])
    assert [row["discount"] for row in result.best] == [0.2]
    assert result.front[0] == result.best[0]
    assert result.findings[0].startswith("The best is discount=0.2: it has the highest net benefit (13.8)")
