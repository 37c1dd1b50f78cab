"""Run a made-up centre's jobs on a real Slurm, once for each of its runs, and save what `slurm_trials.py` scores.

sudo uv run python benchmarks/run_slurm_trials.py benchmarks/centres/institute [--runs RUN ...] [--out FOLDER]
"""

import argparse
import gzip
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from support.centres import Centre, play, read_runs
from support.private_slurm import private_slurm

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


def run_and_save(centre: Centre, folder: Path) -> None:
    with private_slurm(centre) as slurm:
        print(f"{folder}: submitting {len(centre.submissions())} jobs over {centre.span_s:.0f} s", flush=True)
        play(centre, slurm.run)
        for name, script in SAVED.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(gzip.compress(slurm.run(script).encode(), mtime=0))
    print(f"{folder}: saved", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("centre", type=Path, help="a folder with centre.toml")
    parser.add_argument("--runs", nargs="+", help="only these runs")
    parser.add_argument("--out", type=Path, help="where to save, instead of the centre's folder")
    arguments = parser.parse_args()
    centres = read_runs(arguments.centre / "centre.toml")
    runs = arguments.runs or list(centres)
    if unknown := set(runs) - set(centres):
        parser.error(f"there is no run {min(unknown)}, only {', '.join(centres)}")
    folders = [(arguments.out or arguments.centre) / run for run in runs]
    # Unlike threads, processes each get an interrupt.
    with ProcessPoolExecutor(len(runs)) as side_by_side:
        list(side_by_side.map(run_and_save, [centres[run] for run in runs], folders))


if __name__ == "__main__":
    main()
