"""The engine against the plain reference scheduler, attempt by attempt, on random sites."""

from dataclasses import replace

import numpy as np
import pytest

from gridharvest.simulator.policies import BACKFILL_RULES, ORDERS
from gridharvest.simulator.running import run_jobs
from tests.simulator.reference.policies import POLICIES
from tests.simulator.reference.scheduler import Scheduler
from tests.support.random_sites import Draw

pytestmark = pytest.mark.long

every_order = pytest.mark.parametrize("order", ORDERS)
every_rule = pytest.mark.parametrize("backfill", BACKFILL_RULES)


def both_logs(seed, share, order, backfill, always=()):
    """Return the engine's attempts and the reference's, each as start, job, end, outcome and first node type."""
    draw = Draw(seed, share, always)
    site, jobs = draw.site(), draw.jobs()
    initial = draw.initial(jobs)
    outcome = run_jobs(jobs, site, f"{order}+{backfill}", initial=initial)
    log = outcome.log
    types = [outcome.pools[pool].nodes.name for pool in log["pool"]]
    places = {stop: place for place, stop in enumerate(zip(log["job"], log["end_s"], strict=True))}

    def end_order(attempt):
        return places.get((attempt.request.job.number, scheduler.now), 0)

    scheduler = Scheduler(jobs, site, order, POLICIES[backfill], initial, end_order)
    expected = [
        (each.start, each.request.job.number, each.end, each.outcome, next(iter(each.holding)).type.name)
        for each in scheduler.run()
    ]
    return sorted(zip(log["start_s"], log["job"], log["end_s"], log["outcome"], types, strict=True)), sorted(expected)


@every_order
@every_rule
@pytest.mark.parametrize("share", [0.2, 0.5, 1])
def test_the_engine_does_what_the_reference_does(order, backfill, share):
    for seed in range(5):
        found, expected = both_logs(f"{order} {backfill} {share} {seed}", share, order, backfill)
        assert found == expected, f"seed {seed}"


@every_rule
def test_they_agree_on_sites_that_preempt_in_every_way(backfill):
    """With all features on, few jobs are in a position to suspend another."""
    outcomes = set()
    for seed in range(24):
        found, expected = both_logs(seed, 0.2, list(ORDERS)[seed % 4], backfill, always=("qos", "preemption"))
        assert found == expected, f"seed {seed}"
        outcomes |= {row[3] for row in found}
    assert outcomes == {"finished", "requeued", "cancelled", "suspended"}


@every_order
@every_rule
def test_no_later_job_changes_an_earlier_start(order, backfill):
    for seed in range(20):
        draw = Draw(seed, 0.6)
        site, jobs = draw.site(), draw.jobs(300)
        # The later jobs bring new users, accounts and hundreds of memory sizes.
        later = np.arange(300) >= 60
        jobs = replace(
            jobs,
            memory_bytes=jobs.memory_bytes + later * jobs.cores * np.arange(300) * 2**20,
            user=jobs.user.add_categories("new").copy(),
            group=jobs.group.add_categories("new").copy(),
        )
        jobs.user[100::3] = jobs.group[101::5] = "new"
        logs = [run_jobs(some, site, f"{order}+{backfill}").log for some in (jobs.take(slice(60)), jobs)]
        few, all_ = (
            sorted(log[log["start_s"] < jobs.submit_s[60]][["job", "start_s"]].values.tolist()) for log in logs
        )
        assert few == all_, f"seed {seed}"
