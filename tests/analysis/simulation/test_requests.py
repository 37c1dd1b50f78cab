"""A replay follows what a job asked for, and not what it happened to get."""

import pytest

import gridharvest
from gridharvest.simulator.model.site import Site

pytestmark = pytest.mark.long

HEADER = "JobID|State|Submit|Start|End|Partition|NodeList|ReqTRES|AllocTRES|SubmitLine"
A100 = "cpu=1,node=1,gres/gpu=1,gres/gpu:a100=1"
SITE = {
    "name": "small",
    "nodes": [
        {"name": "old", "count": 1, "cores": 4, "gpus": 1, "gpu_model": "a100"},
        {"name": "new", "count": 1, "cores": 4, "gpus": 1, "gpu_model": "h100"},
        {"name": "small", "count": 1, "cores": 2},
    ],
    "licences": {"ansys": 3},
    "partitions": [
        {"name": "all", "nodes": ["old", "new"]},
        {"name": "first", "nodes": ["old"]},
        {"name": "second", "nodes": ["new"]},
        {"name": "whole", "nodes": ["old", "small"], "whole_nodes": True},
    ],
    "scheduler": {"policy": "fcfs", "by_node": True},
}


def cores(count, nodes=1):
    return f"cpu={count},node={nodes}"


def job(given, options="", asked=None, partition="all"):
    return f"{partition}|n1|{asked or given}|{given}|sbatch {options} --wrap solve"


def last_wait_s(store, jobs):
    """The simulated wait of the last of these jobs, which come together and run for 100 s."""
    lines = [f"{id}|COMPLETED|1767225600|1767225600|1767225700|{job}" for id, job in enumerate(jobs, 1)]
    store.load_text("\n".join([HEADER, *lines, ""]), site="small")
    with store.connect() as connection:
        waits = gridharvest.simulate(connection, Site.model_validate(SITE)).jobs.set_index("job_id")["wait_s"]
    return waits[str(len(jobs))]


HALF_FULL = [job(cores(2), partition="first"), job(cores(2), partition="second")]
NEARLY_FULL = [job(cores(3), partition="first"), job(cores(1), partition="second")]


@pytest.mark.parametrize(
    ("jobs", "wait_s"),
    [
        ([job(A100), job(A100)], 100),
        ([job(A100), job(A100, asked="cpu=1,node=1,gres/gpu=1")], 0),
        ([job(cores(4), partition="first"), job(cores(4), partition="first")], 100),
        ([job(cores(4), partition="first"), job(cores(4), "-p first,second", partition="first")], 0),
        ([*HALF_FULL, job(cores(4), "-c4")], 100),
        ([*HALF_FULL, job(cores(4), "-n4")], 0),
        ([*NEARLY_FULL, job(cores(4), "-n2 -c2")], 100),
        ([*NEARLY_FULL, job(cores(4, nodes=2), "-N2 -n4")], 0),
        ([*NEARLY_FULL, job(cores(4, nodes=2), "-N2 --ntasks-per-node=2")], 100),
        ([*HALF_FULL, job(cores(2), "-c2")], 0),
        ([*HALF_FULL, job(cores(2), "-c2 --exclusive")], 100),
        ([*HALF_FULL, job(cores(4), "-c3", asked=cores(3), partition="whole")], 100),
        ([*HALF_FULL, job(cores(4), "-c1", asked=cores(1), partition="whole")], 0),
        ([job(cores(1), "-L ansys:2"), job(cores(1), "-L ansys,unlisted:9")], 0),
        ([job(cores(1), "-L ansys:2"), job(cores(1), "-L ansys:2")], 100),
    ],
)
def test_a_job_takes_whatever_its_request_allows(store, jobs, wait_s):
    assert last_wait_s(store, jobs) == wait_s
