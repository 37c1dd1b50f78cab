"""What jobs ask of nodes, worked out on paper. A row is a job's submission, run time and cores."""

import numpy as np
import pytest

from gridharvest.common.errors import SimulationError
from gridharvest.simulator.running import run_jobs
from tests.simulator.paper import GIB, every_policy, site_with
from tests.support.sites import jobs_of, starts

ONE_CORE = (0, 100, 1)
TWO_MODELS = site_with(*({"name": model, "cores": 8, "gpus": 2, "gpu_model": model} for model in ("a100", "v100")))


@every_policy
def test_a_job_waits_for_gpus_of_its_model_and_one_that_names_none_takes_any(policy):
    jobs = jobs_of(*[ONE_CORE] * 4, gpus=[2, 1, 1, 1], gpu_model=["a100", None, "V100", "a100"])
    outcome = run_jobs(jobs, TWO_MODELS, policy)
    assert outcome.start_s.tolist() == [0, 0, 0, 100]
    assert outcome.pool.tolist() == [0, 1, 1, 0]


def test_a_job_never_fits_if_the_site_lacks_its_model_or_so_many_gpus():
    jobs = jobs_of(*[(0, 100, 4)] * 4, gpus=[1, 3, 5, 4], gpu_model=["h100", "a100", None, None])
    assert np.isnan(run_jobs(jobs, TWO_MODELS).start_s).tolist() == [True, True, True, False]


def test_what_the_site_states_on_no_node_holds_no_job_back():
    asked = {"gpus": 4, "features": "ib", "memory_bytes": GIB, "resources": {"scratch": 9}}
    assert starts(site_with({"cores": 2}), ONE_CORE, ONE_CORE, **asked) == [0, 0]


@every_policy
def test_any_other_resource_is_counted_on_each_node(policy):
    site = site_with({"count": 2, "cores": 8, "resources": {"scratch": 100}})
    # The last job finds 10 left on one node and 40 on the other.
    assert starts(site, *[ONE_CORE] * 4, resources={"scratch": [60, 60, 30, 50]}, policy=policy) == [0, 0, 0, 100]


@every_policy
def test_licences_are_counted_for_the_site_and_a_job_that_lacks_them_blocks_nobody(policy):
    site = site_with({"count": 8}, licences={"matlab": 3})
    found = starts(site, *[ONE_CORE] * 5, resources={"matlab": [2, 2, 1, 0, 4]}, policy=policy)
    np.testing.assert_equal(found, [0, 100, 0, 0, np.nan])


@every_policy
@pytest.mark.parametrize(("name", "unit"), [("gpus", 1), ("memory_bytes", GIB), ("scratch", 1)])
def test_a_request_per_node_must_fit_on_each_node(policy, name, unit):
    site = site_with({"count": 2, "cores": 8, "gpus": 4, "memory_gib": 4, "resources": {"scratch": 4}})
    rows = (0, 100, 4), (0, 100, 2)
    # The first job leaves one unit on each node.
    assert starts(site, *rows, nodes=[2, 2], per_node={name: [3 * unit, unit]}, policy=policy) == [0, 0]
    assert starts(site, *rows, nodes=[2, 1], per_node={name: [3 * unit, 2 * unit]}, policy=policy) == [0, 100]


def test_a_request_per_node_needs_a_number_of_nodes():
    with pytest.raises(SimulationError, match="must say how many nodes"):
        jobs_of(ONE_CORE, per_node={"gpus": 1})


@every_policy
@pytest.mark.parametrize(
    ("first", "second_cores", "expected"),
    [
        # On two nodes, the first job's cores are split 3 and 1, or 2 and 2 if it is even.
        ({"nodes": [1, 1]}, 4, 0),
        ({"nodes": [2, 1]}, 4, 100),
        ({"nodes": [2, 1]}, 3, 0),
        ({"nodes": [2, 1], "even": True}, 3, 100),
    ],
)
def test_a_job_gets_as_many_nodes_as_it_asks_for(policy, first, second_cores, expected):
    site = site_with({"count": 2, "cores": 4})
    assert starts(site, (0, 100, 4), (0, 100, second_cores), policy=policy, **first) == [0, expected]


@every_policy
def test_features_choose_the_nodes(policy):
    kinds = {"plain": ["xeon"], "fast": ["xeon", "ib"], "new": ["epyc", "ib"]}
    site = site_with(*({"name": name, "cores": 8, "features": features} for name, features in kinds.items()))
    asked = [None, "ib", "IB&epyc", "ib&(epyc|xeon)", "epyc|xeon", "epyc&xeon"]
    assert run_jobs(jobs_of(*[ONE_CORE] * 6, features=asked), site, policy).pool.tolist() == [0, 1, 2, 1, 0, -1]


@every_policy
def test_a_job_that_asks_for_whole_nodes_shares_with_no_earlier_or_later_job(policy):
    rows = (0, 100, 1), (1, 100, 1), (150, 100, 1)
    assert starts(site_with({"cores": 4}), *rows, whole_nodes=[False, True, False], policy=policy) == [0, 100, 200]


def test_the_lowest_weight_goes_before_the_highest_speed():
    site = site_with({"name": "fast", "speed": 2, "weight": 5}, {"name": "slow"})
    assert run_jobs(jobs_of(ONE_CORE, ONE_CORE), site).wall_s.tolist() == [100, 50]


@pytest.mark.parametrize("policy", ["easy", "conservative", "sjf", "multifactor", "slurm"])
@pytest.mark.parametrize("later_sizes", [0, 300])
def test_a_job_that_lacks_memory_does_not_hold_back_a_slightly_smaller_one(policy, later_sizes):
    rows = [(0, 1000, 1), (1, 10, 1), (2, 10, 1)] + [(10**6, 1, 1)] * later_sizes
    memory = np.array([8, 8.3, 8, *np.linspace(1, 15, later_sizes)]) * GIB
    site = site_with({"cores": 8, "memory_gib": 16})
    assert starts(site, *rows, memory_bytes=memory, policy=policy)[:3] == [0, 1000, 30 if policy == "slurm" else 2]


@pytest.mark.parametrize(("task_cores", "expected"), [(0, 100), (1, 1), (3, 1), (2, 100), (6, 100)])
def test_a_job_of_tasks_is_spread_over_free_cores_and_no_task_is_split(task_cores, expected):
    site = site_with({"count": 2, "cores": 8}, scheduler={"by_node": True})
    assert starts(site, (0, 100, 5), (0, 100, 5), (1, 10, 6), task_cores=[0, 0, task_cores])[2] == expected
