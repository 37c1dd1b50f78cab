"""What must hold for any jobs, and agreement with theory and with a plain restatement of EASY."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridharvest.simulator.jobs import Jobs
from gridharvest.simulator.policies import BUILT_IN
from gridharvest.simulator.running import run_jobs
from tests.support.sites import site_of

GIB = 2**30


def random_jobs(seed, widest, count=80, **optional):
    """Small whole numbers, so that many things happen at the same instant."""
    random = np.random.default_rng(seed)
    run_s = random.integers(1, 30, count)
    cores = np.minimum(random.integers(1, widest + 1, count), random.integers(1, widest + 1, count))
    return Jobs.of(
        np.sort(random.integers(0, 3 * count, count)),
        run_s,
        cores,
        limit_s=run_s + random.choice([0, 0, 5, 40], count),
        memory_bytes=cores * random.choice([0, GIB, 2 * GIB], count),
        user=random.choice(list("abc"), count),
        **optional,
    )


def peak(outcome, amount):
    running = (outcome.start_s <= outcome.start_s[:, None]) & (outcome.start_s[:, None] < outcome.end_s)
    return (running @ amount).max()


def plain_easy(jobs, cores):
    """Start times, and each reservation promised to a job at the head of the queue."""
    start, promises = {}, []
    instants = set(jobs.submit_s)
    while instants:
        instants.remove(now := min(instants))
        head = None
        for job in (job for job in range(len(jobs)) if jobs.submit_s[job] <= now and job not in start):
            running = [other for other in start if start[other] + jobs.run_s[other] > now]
            leaving = [(start[other] + jobs.limit_s[other], jobs.cores[other]) for other in running]

            def free_at(time, leaving=leaving):
                return cores - sum(width for end, width in leaving if end > time)

            if jobs.cores[job] > free_at(now):
                if head is None:
                    head, shadow = job, min(end for end, _ in leaving if free_at(end) >= jobs.cores[job])
                    promises.append((head, shadow))
            elif head is None or now + jobs.limit_s[job] <= shadow or jobs.cores[[job, head]].sum() <= free_at(shadow):
                start[job] = now
                instants.add(now + jobs.run_s[job])
    return [start[job] for job in range(len(jobs))], promises


seeds = st.integers(0, 10**6)
node_types = st.fixed_dictionaries(
    {
        "count": st.integers(1, 5),
        "cores": st.integers(1, 6),
        "memory_gib": st.sampled_from([None, 4, 7]),
        "speed": st.sampled_from([0.5, 1, 2]),
        "placement": st.sampled_from(["shared", "shared", "whole", "pooled"]),
    }
)


@given(seeds, st.integers(2, 16))
def test_easy_matches_its_definition_and_keeps_every_reservation(seed, cores):
    jobs = random_jobs(seed, cores)
    expected, promises = plain_easy(jobs, cores)
    for site in (site_of(cores), site_of({"count": 1, "cores": cores}), site_of(1, cores - 1)):
        start_s = run_jobs(jobs, site).start_s
        assert start_s.tolist() == expected
        assert all(start_s[head] <= shadow for head, shadow in promises)


@given(seeds, st.lists(node_types, min_size=1, max_size=3))
@settings(max_examples=200)
def test_with_placement_later_jobs_never_delay_the_head(seed, nodes):
    """All jobs before the head start at once, and limits are exact, so its reservation is its start under FCFS."""
    drawn = random_jobs(seed, 6, count=40)
    jobs = Jobs.of(np.zeros(40), drawn.run_s, drawn.cores, memory_bytes=drawn.memory_bytes, speed=1)
    in_order, backfilled = (run_jobs(jobs, site_of(*nodes), policy).start_s for policy in ("fcfs", "easy"))
    head = np.argmax(in_order > 0)
    assert not backfilled[head] > in_order[head]


@pytest.mark.long
@given(seeds, st.lists(node_types, min_size=1, max_size=3), st.sampled_from(list(BUILT_IN)), st.booleans())
@settings(max_examples=300)
def test_any_run_is_sound(seed, nodes, policy, ruled):
    rules = {"limits": [{"per": "user", "jobs": 2}], "drain_s": 30, "backfill_depth": 5} if ruled else {}
    site = site_of(*nodes, downtime=[(60, 80)], **rules)
    jobs = random_jobs(seed, max(site.cores // 2, 1), speed=1)
    outcome = run_jobs(jobs, site, policy)
    ran = outcome.pool >= 0
    alone = Jobs.of(1000 * np.arange(1, len(jobs) + 1), 1, jobs.cores, memory_bytes=jobs.memory_bytes)
    assert np.array_equal(ran, run_jobs(alone, site, "fcfs").pool >= 0)
    assert (outcome.wait_s[ran] >= 0).all()
    assert not ((outcome.start_s >= 60) & (outcome.start_s < 80)).any()
    assert peak(outcome, jobs.cores) <= site.cores
    assert not ruled or peak(outcome, 1 * (jobs.user == "a")) <= 2
    assert outcome.core_seconds.sum() == pytest.approx(np.nansum(jobs.cores * outcome.wall_s))
    assert np.array_equal(outcome.start_s, run_jobs(jobs, site, policy).start_s, equal_nan=True)


@given(seeds, st.sampled_from(list(BUILT_IN)))
def test_no_node_is_overcommitted(seed, policy):
    """Each node is a type of its own and no job needs two, so the outcome tells which node each job was on."""
    jobs = random_jobs(seed, 3)
    outcome = run_jobs(jobs, site_of(*[{"count": 1, "cores": 5, "memory_gib": 6}] * 3), policy)
    for node in range(3):
        assert peak(outcome, jobs.cores * (outcome.pool == node)) <= 5
        assert peak(outcome, jobs.memory_bytes * (outcome.pool == node)) <= 6 * GIB


@given(seeds, st.sampled_from(["fcfs", "conservative"]))
def test_later_jobs_delay_no_earlier_one(seed, policy):
    drawn = random_jobs(seed, 8)
    jobs = Jobs.of(drawn.submit_s, drawn.run_s, drawn.cores)
    start_s = run_jobs(jobs, site_of(8), policy).start_s
    assert start_s[:40].tolist() == run_jobs(jobs.take(slice(40)), site_of(8), policy).start_s.tolist()


@pytest.mark.parametrize(("servers", "load"), [(1, 0.5), (4, 0.7), (16, 0.8)])
def test_waits_match_erlang_c(servers, load):
    random, count, offered = np.random.default_rng(7), 600_000, servers * load
    jobs = Jobs.of(np.cumsum(random.exponential(100 / offered, count)), random.exponential(100, count), 1)
    queueing = offered**servers / math.factorial(servers) / (1 - load)
    waits = queueing / (queueing + sum(offered**k / math.factorial(k) for k in range(servers)))
    wait_s = run_jobs(jobs, site_of(servers), "fcfs").wait_s
    assert (wait_s > 0).mean() == pytest.approx(waits, rel=0.03)
    assert wait_s.mean() == pytest.approx(100 * waits / (servers - offered), rel=0.05)
