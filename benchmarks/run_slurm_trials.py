"""Run a made-up centre's jobs on a real Slurm, once for each of its runs, and save what `slurm_trials.py` scores.

sudo uv run python benchmarks/run_slurm_trials.py benchmarks/centres/institute [--runs RUN ...] [--out FOLDER]

With `--queues SECOND ...` it also saves the queue at those times, which `forecast_trials.py` scores.
"""

import argparse
import gzip
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from support.centres import Centre, play, read_runs
from support.private_slurm import PrivateSlurm, private_slurm

FIELDS = (
    "JobID,JobName,State,User,Account,Partition,QOS,Cluster,Submit,Eligible,Start,End,ElapsedRaw,TimelimitRaw,"
    "NodeList,ReqMem,ReqTRES,AllocTRES,Constraints,SubmitLine"
)
SAVED = {
    "sacct.txt.gz": f"sacct --allusers --allocations --duplicates -P --noconvert --starttime=now-1days -o {FIELDS}",
    "rules/listings.txt.gz": """
        scontrol show config
        scontrol show partition
        scontrol show node
        sacctmgr -P show qos
        sacctmgr -P show assoc format=Cluster,Account,User,Partition,ParentName,Share,GrpJobs,GrpTRES,MaxJobs""",
}
QUEUE = {
    "jobs.txt.gz": "env -u SLURM_TIME_FORMAT scontrol show job",
    "taken-at.txt": "date +%s",
    "squeue-start.txt": "squeue --array --start --noheader --format='%i|%S|%r'",
}


def save(slurm: PrivateSlurm, scripts: dict[str, str], folder: Path) -> None:
    """Write what each script prints to the file of its name."""
    for name, script in scripts.items():
        printed = slurm.run(script).encode()
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(gzip.compress(printed, mtime=0) if name.endswith(".gz") else printed)


def run_and_save(centre: Centre, folder: Path, queues_at: list[int]) -> None:
    with private_slurm(centre) as slurm:
        print(f"{folder}: submitting {len(centre.submissions())} jobs over {centre.span_s:.0f} s", flush=True)
        play(centre, slurm.run, [(at_s, partial(save, slurm, QUEUE, folder / f"queue-{at_s}")) for at_s in queues_at])
        save(slurm, SAVED, folder)
    print(f"{folder}: saved", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("centre", type=Path, help="a folder with centre.toml")
    parser.add_argument("--runs", nargs="+", help="only these runs")
    parser.add_argument("--out", type=Path, help="where to save, instead of the centre's folder")
    parser.add_argument("--queues", nargs="+", type=int, default=[], help="save the queue after so many seconds")
    arguments = parser.parse_args()
    centres = read_runs(arguments.centre / "centre.toml")
    runs = arguments.runs or list(centres)
    if unknown := set(runs) - set(centres):
        parser.error(f"there is no run {min(unknown)}, only {', '.join(centres)}")
    folders = [(arguments.out or arguments.centre) / run for run in runs]
    # Unlike threads, processes each get an interrupt.
    with ProcessPoolExecutor(len(runs)) as side_by_side:
        list(side_by_side.map(partial(run_and_save, queues_at=arguments.queues), map(centres.get, runs), folders))


if __name__ == "__main__":
    main()
