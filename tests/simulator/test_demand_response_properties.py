"""What must hold for any jobs, site and windows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridharvest.analysis.demand_response.comparison import compare
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.policies import BUILT_IN
from gridharvest.simulator.running import run_jobs
from tests.simulator.test_properties import node_types, peak, random_jobs, seeds
from tests.support.demand_response import POWER, nodes_of, window
from tests.support.sites import site_of

pytestmark = pytest.mark.long

STEPS = {"shutdown": {"time_s": 3, "energy_j": 90}, "boot": {"time_s": 7}}
policies = st.sampled_from(list(BUILT_IN))
methods = st.sampled_from(["stop", "saving", "both"])
sites = st.builds(
    lambda types, steps, delay: site_of(*({**each, "power": POWER | steps} for each in types), dispatch_delay_s=delay),
    st.lists(node_types, min_size=1, max_size=3),
    st.sampled_from([{}, STEPS]),
    st.sampled_from([0, 2]),
)
windows = st.lists(
    st.builds(
        lambda start, length, method, share: window(start, start + length, method, share=share),
        st.integers(0, 400),
        st.integers(1, 150),
        methods,
        st.sampled_from([0.2, 0.5, 1]),
    ),
    min_size=1,
    max_size=4,
)


def mixed_jobs(seed, widest=6):
    random = np.random.default_rng(seed)
    speed, efficiency = random.choice([np.nan, 1], 80), random.choice([np.nan, 0, 0.4], 80)
    return random_jobs(seed, widest, declared=random.random(80) < 0.5, speed=speed, cpu_efficiency=efficiency)


@given(seeds, sites, windows, policies, st.sampled_from([None, 0, 20]))
def test_energy_is_the_integral_of_power_and_the_sum_of_jobs_and_idle(seed, site, windows, policy, notice_s):
    result = compare(mixed_jobs(seed), [site], DemandResponse(windows=windows, notice_s=notice_s), policy)
    outcome, power = result.outcome, result.power
    assert (outcome.pool < 0).tolist() == (result.baseline.pool < 0).tolist()
    assert peak(outcome, outcome.jobs.cores) <= site.cores
    assert power["power_w"] @ power["seconds"] == pytest.approx(result.figures["energy_j"])
    assert power["baseline_w"] @ power["seconds"] == pytest.approx(result.figures["baseline_energy_j"])
    origin = outcome.jobs.submit_s.min()
    idle_j = outcome.meter.idle.integral(outcome.first_submit_s - origin, result.until_s - origin)
    assert idle_j + np.nansum(outcome.job_energy_j) == pytest.approx(power["power_w"] @ power["seconds"])
    nodes = sum(kind.count for kind in site.nodes)
    assert power["power_w"].between(5 * nodes - 1e-3, 300 * nodes + 1e-3).all()


@given(seeds, methods, policies)
def test_power_matches_a_second_by_second_count(seed, method, policy):
    jobs = random_jobs(seed, 4, declared=np.arange(80) % 2 == 0)
    scenario = DemandResponse(windows=[window(60, 160, method.replace("both", "saving"))], notice_s=0)
    result = compare(jobs, [site_of(nodes_of(6))], scenario, policy)
    outcome, ticks = result.outcome, np.arange(jobs.submit_s.min(), result.until_s, 0.125)[:, None]
    running = (outcome.start_s <= ticks) & (ticks < outcome.end_s)
    inside = (ticks >= 60) & (ticks < 160)
    slowed = inside & jobs.declared & (method != "stop")
    idle_w = np.where(inside[:, 0], 5 if method == "stop" else 60, 100)
    watts = (running * np.where(slowed, 150, 300)) @ jobs.cores + (6 - running @ jobs.cores) * idle_w
    assert result.figures["energy_j"] == pytest.approx(watts.sum() * 0.125, rel=1e-3)
    assert (running * np.where(slowed, 0.5, 1)).sum(axis=0) * 0.125 == pytest.approx(jobs.run_s, abs=0.13)


@given(seeds, sites, policies, methods)
def test_with_no_window_in_reach_the_run_is_the_baseline(seed, site, policy, method):
    jobs = mixed_jobs(seed)
    plain = run_jobs(jobs, site, policy)
    for windows in ([], [window(10**6, 10**7, method, share=0.5)], [window(-99, 0, method)]):
        result = compare(jobs, [site], DemandResponse(windows=windows), policy)
        np.testing.assert_array_equal(result.outcome.start_s, plain.start_s)
        np.testing.assert_array_equal(result.outcome.end_s, plain.end_s)
        assert result.figures["energy_j"] == pytest.approx(plain.summary().energy_j, rel=1e-12)
    assert result.figures["energy_saved_j"] == 0


@given(seeds, sites, windows, policies, st.sampled_from([None, 0]))
def test_no_undeclared_job_is_slowed_or_killed(seed, site, windows, policy, notice_s):
    jobs = mixed_jobs(seed)
    site = site.model_copy(update={"nodes": [nodes.model_copy(update={"speed": 1}) for nodes in site.nodes]})
    scenario = DemandResponse(windows=windows, notice_s=notice_s, stretch_limits=False)
    outcome = run_jobs(jobs, site, policy, scenario=scenario)
    shielded = ~jobs.declared & (outcome.pool >= 0)
    assert outcome.wall_s[shielded] == pytest.approx(jobs.run_s[shielded])
    assert not outcome.killed[shielded].any()


@given(seeds, sites, policies, st.floats(0.1, 1))
def test_a_known_cap_that_stops_nodes_is_never_exceeded(seed, site, policy, share):
    cap_w = share * 300 * sum(kind.count for kind in site.nodes)
    result = compare(mixed_jobs(seed), [site], DemandResponse(windows=[window(50, 200, "stop", cap_w=cap_w)]), policy)
    assert (result.figures["in_windows"]["peak_w"] or 0) <= cap_w + 1e-3
