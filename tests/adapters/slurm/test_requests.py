"""Where a job asked for less than it got, or for something else."""

import json

import pytest

from tests.adapters.slurm.samples import as_json, json_job, sacct

HEADER = "JobID|State|Start|End|Partition|NodeList|ReqTRES|AllocTRES|SubmitLine"
SIX = "cpu=6,node=1"
TWO_NODES = "cpu=8,node=2"
A_GPU = "cpu=2,node=1,gres/gpu=1"
AN_A100 = f"{A_GPU},gres/gpu:a100=1"


@pytest.mark.parametrize(
    ("asked", "given", "line", "expected"),
    [
        (SIX, SIX, "sbatch job.sh", {}),
        (SIX, SIX, "sbatch -p main,spill job.sh", {"requested_queues": "main,spill"}),
        (SIX, SIX, "sbatch --partition=spill,main job.sh", {"requested_queues": "spill,main"}),
        (SIX, SIX, "sbatch -p long,spill moved-since.sh", {}),
        (SIX, SIX, "sbatch job.sh -p main,spill --exclusive", {}),
        (SIX, "cpu=32,node=1", "sbatch job.sh", {"requested_cores": 6}),
        (SIX, "cpu=32,node=1", "sbatch -c6 --exclusive job.sh", {"requested_cores": 6, "whole_nodes": True}),
        (SIX, SIX, "sbatch -c6 --exclusive=user job.sh", {}),
        (SIX, "cpu=6,node=3", "sbatch job.sh", {"least_nodes": 1}),
        (SIX, SIX, "sbatch -n6 --wrap solve", {"least_nodes": 1}),
        (SIX, SIX, "/usr/bin/srun --ntasks=6 solve", {"least_nodes": 1}),
        (SIX, SIX, "sbatch -n2 -c3 --wrap solve", {"least_nodes": 1, "task_cores": 3}),
        (SIX, SIX, "sbatch -n6 may-set-nodes.sh", {}),
        (SIX, SIX, "sbatch -n6 -N1 --wrap solve", {}),
        (SIX, SIX, "sbatch -c6 --wrap solve -n 6", {}),
        (TWO_NODES, TWO_NODES, "sbatch -N2 --ntasks-per-node=4 job.sh", {"even_nodes": True}),
        (TWO_NODES, TWO_NODES, "sbatch -N2 -c4 --wrap solve", {"even_nodes": True}),
        (TWO_NODES, TWO_NODES, "sbatch -N2 -n8 --wrap solve", {}),
        (SIX, SIX, "sbatch -L ansys:2,matlab@db job.sh", {"licences": "ansys:2,matlab@db"}),
        (f"{SIX},license/ansys=2,license/star=1", SIX, "sbatch job.sh", {"licences": "ansys:2,star:1"}),
        (A_GPU, AN_A100, "sbatch job.sh", {"any_gpu_model": True}),
        (AN_A100, AN_A100, "sbatch job.sh", {}),
        (A_GPU, A_GPU, "sbatch --gres=gpu:1 job.sh", {"any_gpu_model": True}),
        (A_GPU, A_GPU, "sbatch -n2 -G 1 --wrap train", {"any_gpu_model": True}),
        (A_GPU, A_GPU, "sbatch --gres=gpu:a100:1 job.sh", {}),
        (A_GPU, A_GPU, "sbatch --gpus-per-node=2080ti:1 job.sh", {}),
    ],
)
def test_a_looser_request_is_kept(store, asked, given, line, expected):
    store.load_text(sacct(HEADER, f"1|COMPLETED|100|200|main|n1|{asked}|{given}|{line}"))
    assert json.loads(store.job()["extra"] or "{}") == expected


def test_json_has_the_same_requests(store):
    def tres(**counts):
        return [{"type": "gres", "name": "gpu", "count": 1}, *({"type": k, "count": n} for k, n in counts.items())]

    given = [*tres(cpu=32, node=1), {"type": "gres", "name": "gpu:a100", "count": 1}]
    line = "sbatch -p gpu,spill --exclusive job.sh"
    asked = [*tres(cpu=2, node=1), {"type": "license", "name": "ansys", "count": 2}]
    job = json_job(1, partition="gpu", submit_line=line, tres={"requested": asked, "allocated": given})
    store.load_text(as_json(job))
    assert json.loads(store.job()["extra"]) == {
        "requested_queues": "gpu,spill",
        "requested_cores": 2,
        "licences": "ansys:2",
        "whole_nodes": True,
        "any_gpu_model": True,
    }
