"""What the cases that are worked out on paper have in common."""

import pytest

from gridharvest.simulator.model.site import Site
from gridharvest.simulator.policies import BUILT_IN

GIB = 2**30
every_policy = pytest.mark.parametrize("policy", BUILT_IN)


def site_with(*nodes, **keys):
    """Return a site with these keys. Each of `nodes` has the keys of a node type, by default one node `n` of 1 core."""
    return Site(name="test", nodes=[{"name": "n", "count": 1, "cores": 1} | each for each in nodes or [{}]], **keys)


def two_tiers(mode):
    """Return the partitions low and high, both with all nodes. High preempts low in this way."""
    return [{"name": "low", "preempt_mode": mode}, {"name": "high", "tier": 2}]


def spans_of(outcome, job):
    """Return the start, end and outcome of each span in which the job ran."""
    rows = outcome.log[outcome.log["job"] == job]
    return list(zip(rows["start_s"], rows["end_s"], rows["outcome"], strict=True))


class Doing:
    """A policy that calls the given function."""

    def __init__(self, schedule):
        self.schedule = schedule


def start_what_fits(cluster):
    for job in cluster.waiting:
        if cluster.fits(job):
            cluster.start(job)
