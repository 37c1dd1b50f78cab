"""What must hold under any cap, for any jobs and site."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridharvest.analysis.demand_response.comparison import compare
from gridharvest.simulator.jobs import Jobs
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.running import run_jobs
from tests.simulator.test_demand_response_properties import methods, mixed_jobs, policies
from tests.simulator.test_properties import node_types, seeds
from tests.support.demand_response import POWER, nodes_of, window
from tests.support.sites import site_of

pytestmark = pytest.mark.long

SPANS = [(50, 120), (200, 260), (260, 330)]
STRICT = {"patience_s": 10**6, "slow_others": False}
sites = st.lists(node_types, min_size=1, max_size=3).map(
    lambda types: site_of(*({**each, "power": POWER} for each in types))
)
interrupts = st.sampled_from([None, "suspend", "requeue"])
depths = st.lists(st.floats(0.21, 0.95), min_size=3, max_size=3)


def capped(nodes, method, shares, **settings):
    """Return windows whose caps are these shares of the draw of so many busy nodes."""
    caps = [window(*span, method, cap_w=round(share * 300 * nodes)) for span, share in zip(SPANS, shares, strict=True)]
    return DemandResponse(windows=caps, **settings)


@given(seeds, sites, policies | st.just("submission+greedy"), methods, depths, interrupts, st.booleans(), st.booleans())
def test_the_cap_holds_and_all_work_is_done(seed, site, policy, method, shares, interrupt, shields, slow_others):
    jobs = mixed_jobs(seed)
    site = site.model_copy(update={"nodes": [nodes.model_copy(update={"speed": 1}) for nodes in site.nodes]})
    # With such patience every job waits for the time after the last window, rather than exceed the cap.
    shielding = {"enabled": shields, "slow_others": slow_others, "patience_s": 10**6}
    scenario = capped(sum(kind.count for kind in site.nodes), method, shares, interrupt=interrupt, shielding=shielding)
    result = compare(jobs, [site], scenario, policy)
    outcome, power = result.outcome, result.power
    assert result.figures["shortfall"]["above_cap_j"] in (None, pytest.approx(0, abs=1))
    assert power["power_w"] @ power["seconds"] == pytest.approx(result.figures["energy_j"])
    ran = outcome.pool >= 0
    assert ran.tolist() == (result.baseline.pool >= 0).tolist()
    assert (outcome.wall_s[ran] >= jobs.run_s[ran] - 1e-6).all()
    untouched = ran & ~jobs.declared & (shields and not slow_others)
    assert outcome.wall_s[untouched] == pytest.approx(jobs.run_s[untouched])


def plain_jobs(seed):
    """Return jobs for one-core nodes whose limits are their run times, and which lose no time by saving."""
    random = np.random.default_rng(seed)
    submit_s = np.append(0, random.integers(0, 350, 59))
    columns = {"declared": random.random(60) < 0.4, "cpu_efficiency": 0}
    return Jobs.of(submit_s, random.integers(1, 60, 60), random.integers(1, 5, 60), **columns)


def could_start(outcome, scenario, nodes, job, time):
    """Return whether nodes suffice for the job at this time, and power in every window that it would reach."""
    jobs = outcome.jobs
    running = (outcome.start_s <= time) & (time < outcome.end_s)
    if jobs.cores[running].sum() + jobs.cores[job] > nodes:
        return False
    for (start, end), each in zip(SPANS, scenario.windows, strict=True):
        if time < end and start < time + jobs.run_s[job]:
            there = (running & (outcome.end_s > start)) | (np.arange(len(jobs)) == job)
            busy_w = np.where(jobs.declared & (each.method != "stop"), 150, 300)
            idle = nodes - jobs.cores[there].sum()
            if busy_w[there] @ jobs.cores[there] + idle * (60 if each.method == "saving" else 5) > each.cap_w:
                return False
    return True


def moments(outcome):
    return np.unique([*outcome.jobs.submit_s, *outcome.end_s, *np.ravel(SPANS)])


@given(seeds, methods, depths)
def test_with_no_reservations_no_job_waits_while_power_and_nodes_suffice(seed, method, shares):
    scenario = capped(10, method, shares, shielding=STRICT)
    outcome = run_jobs(plain_jobs(seed), site_of(nodes_of(10)), "submission+greedy", scenario=scenario)
    for time in moments(outcome):
        waiting = np.flatnonzero((outcome.jobs.submit_s <= time) & (time < outcome.start_s))
        assert not any(could_start(outcome, scenario, 10, job, time) for job in waiting)


@given(seeds, methods, depths)
def test_under_easy_only_the_first_job_s_reservation_keeps_a_job_from_power_and_nodes(seed, method, shares):
    scenario = capped(10, method, shares, shielding=STRICT | {"yield_s": 0})
    jobs = plain_jobs(seed)
    outcome = run_jobs(jobs, site_of(nodes_of(10)), "easy", scenario=scenario)
    times = moments(outcome)
    for time in times:
        waiting = np.flatnonzero((jobs.submit_s <= time) & (time < outcome.start_s))
        if len(waiting):
            first, *later = waiting[np.argsort(jobs.submit_s[waiting], kind="stable")]
            assert not could_start(outcome, scenario, 10, first, time)
            # With exact limits the first job starts at its reservation, so one that ends by then is in nobody's way.
            harmless = [job for job in later if time + jobs.run_s[job] <= outcome.start_s[first]]
            assert not any(could_start(outcome, scenario, 10, job, time) for job in harmless)


@given(seeds, methods, depths)
def test_no_job_is_slowed_while_the_cap_has_room_for_its_full_speed(seed, method, shares):
    jobs = plain_jobs(seed)
    result = compare(jobs, [site_of(nodes_of(10))], capped(10, method, shares, shielding=STRICT))
    outcome = result.outcome
    for row in result.power.query("in_window").itertuples():
        running = (outcome.start_s <= row.start_s) & (row.start_s < outcome.end_s)
        idle = 10 - jobs.cores[running].sum()
        at_full_speed_w = 300 * jobs.cores[running].sum() + idle * (60 if method == "saving" else 5)
        if row.power_w < at_full_speed_w:
            assert row.power_w + 150 * jobs.cores[running & jobs.declared].max() > row.cap_w


@given(seeds, sites, methods, st.sampled_from(["cap_w", "share"]), st.floats(0.1, 0.9), st.booleans())
def test_no_run_misses_the_cut_by_less_than_the_bound(seed, site, method, key, share, slow_others):
    depth = {key: share * (300 * sum(kind.count for kind in site.nodes) if key == "cap_w" else 1)}
    windows = [window(start, start + 10, method, **depth) for start in range(0, 20_000, 20)]
    scenario = DemandResponse(windows=windows, shielding={"patience_s": 0, "slow_others": slow_others})
    shortfall = compare(mixed_jobs(seed), [site], scenario).figures["shortfall"]
    assert shortfall["unavoidable_j"] <= shortfall["energy_j"] * (1 + 1e-6)
