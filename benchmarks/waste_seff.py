"""Hold the efficiencies of `waste` against Slurm's own seff, on the cluster that a store was harvested from.

    python benchmarks/waste_seff.py jobs.duckdb /usr/bin/seff

Debian ships no seff. It is contribs/seff/seff in Slurm's source, and runs with Debian's libslurmdb-perl. Before Slurm
24.05.5 it multiplied the largest task's memory by the number of tasks, so take a later one.
"""

import re
import subprocess
import sys

import pandas as pd

import gridharvest

_SHOWN_TO = 0.00005
"""seff prints percentages with two decimals."""


def seff_figures(seff: str, job_id: str) -> dict[str, float]:
    said = subprocess.run(["perl", seff, job_id], capture_output=True, text=True, check=True).stdout
    return {name: float(figure) / 100 for name, figure in re.findall(r"(CPU|Memory) Efficiency: ([\d.]+)%", said)}


def main(store: str, seff: str) -> None:
    with gridharvest.connect(store) as connection:
        jobs = gridharvest.waste(connection, by="job").table
    # seff shows only a job's last attempt.
    jobs = jobs.sort_values("attempt").drop_duplicates("job_id", keep="last").set_index("job_id")
    theirs = pd.DataFrame([seff_figures(seff, job_id) for job_id in jobs.index], jobs.index)
    # seff rounds CPU time to whole seconds.
    half_a_second = 0.5 / (jobs["wall_s"] * jobs["cores"])
    for ours, name, rounding in (
        ("cpu_efficiency", "CPU", half_a_second),
        ("seff_memory_efficiency", "Memory", 0),
        ("memory_efficiency", "Memory", 0),
    ):
        apart = (jobs[ours].fillna(0) - theirs[name]).abs()
        equal = apart <= rounding + _SHOWN_TO + 1e-9
        print(f"{ours}: {equal.sum()} of {len(jobs)} equal, {jobs[ours].isna().sum()} of them withheld for seff's 0%")
        if not equal.all():
            print(pd.concat([jobs[ours], theirs[name]], axis=1)[~equal].head(20).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
