"""Cross-validate `perf` on real jobs: its error in a held-out job's CPU time, beside a benchmark's and no scaling.

Needs the LHCb and PanDA records in the folder `data` under GRIDHARVEST_SHARED (default: ../shared).
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from support.planted_speeds import connection_to

import gridharvest
from gridharvest.analysis.performance.speeds import perf

DATA = Path(os.environ.get("GRIDHARVEST_SHARED", Path(__file__).parents[2] / "shared")) / "data"
FOLDS, REPEATS = 10, 3


def read(path):
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "jobs.duckdb")
        gridharvest.import_files([path], store)
        with gridharvest.connect(store) as connection:
            return connection.sql("""
                SELECT job_id, workload, site, host, cpu_model, cores, wall_s, cpu_s, work_units, db12, hs23
                FROM jobs ORDER BY job_id""").df()


def held_out_errors(jobs, by, held_out_by, benchmark, seed=0):
    """Absolute log errors of each way to scale, on the held-out jobs whose `by` has a speed from the other folds.

    Each way predicts CPU time per event as a constant over a speed. The constant is the training jobs' median
    for the workload; a workload's core counts that run side by side at one site count as two workloads.
    """
    names = jobs[held_out_by].unique()
    fold = (
        jobs[held_out_by].map(dict(zip(np.random.default_rng(seed).permutation(names), range(len(names)), strict=True)))
        % FOLDS
    )
    mixed = jobs.groupby(["workload", "site"], dropna=False)["cores"].transform("nunique") > 1
    work = jobs.assign(cores=jobs["cores"] * mixed).groupby(["workload", "cores"], dropna=False).ngroup()
    cost = np.log(jobs["cpu_s"] / jobs["work_units"].fillna(1))
    errors = []
    for number in range(FOLDS):
        training = fold != number
        with connection_to(jobs[training]) as connection:
            speeds = perf(connection, by=by).table.set_index(by)["speed"]
        ways = pd.DataFrame(
            {
                "perf": jobs[by].map(speeds),
                "benchmark": jobs[by].map(jobs[training].groupby(by)[benchmark].median()),
                "job's own score": jobs[benchmark],
                "no scaling": 1.0,
            }
        ).dropna()
        scaled = np.log(ways).add(cost[ways.index], axis=0)
        constant = scaled[training[ways.index]].groupby(work).median()
        tested = scaled[~training[ways.index]]
        errors.append((tested - constant.reindex(work[tested.index]).to_numpy()).abs().dropna())
    return pd.concat(errors)


def report(title, jobs, *method):
    errors = pd.concat(held_out_errors(jobs, *method, seed=seed) for seed in range(REPEATS))
    print(f"\n{title}: {len(errors) // REPEATS} of {len(jobs)} jobs scored")
    print(errors.agg(["mean", "median"]).round(3).to_string())


if __name__ == "__main__":
    print(f"Absolute error of log time; {FOLDS} folds, {REPEATS} times")
    report(
        "LHCb by CPU model, hosts held out", read(DATA / "dirac/lhcb-db12-2021-09.json.gz"), "cpu_model", "host", "db12"
    )
    panda = read(DATA / "panda")
    report("PanDA by site", panda, "site", "job_id", "hs23")
    for task, jobs in panda.groupby("workload"):
        if jobs["site"].nunique() > 1:
            report(f"PanDA task {task}", jobs, "site", "job_id", "hs23")
