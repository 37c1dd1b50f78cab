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
                SELECT job_id, workload, site, host, cpu_model, cores, wall_s, cpu_s, work_units, db12, hs23,
                    max_rss_bytes, disk_read_bytes, disk_write_bytes,
                    (extra ->> 'input_bytes')::DOUBLE / work_units AS input_per_event
                FROM jobs ORDER BY job_id""").df()


def kinds(jobs):
    """Whether each job is of a heavy kind, told without its time: by twice the least input for each event."""
    return jobs["input_per_event"] > 2 * jobs.groupby("workload", dropna=False)["input_per_event"].transform("min")


def held_out_errors(jobs, by, held_out_by, benchmark, seed=0):
    """Absolute log errors of each way to scale, on the held-out jobs whose `by` has a speed from the other folds.

    Each way predicts CPU time per event as a constant over a speed. The constant is the training jobs' median
    for the workload; a workload's core counts that run side by side at one site count as two workloads.
    "By kind", the constant is that of the job's kind. The "best constant" is each site's or model's own median,
    held-out jobs included, which no speed can beat.
    """
    names = jobs[held_out_by].unique()
    fold = (
        jobs[held_out_by].map(dict(zip(np.random.default_rng(seed).permutation(names), range(len(names)), strict=True)))
        % FOLDS
    )
    mixed = jobs.groupby(["workload", "site"], dropna=False)["cores"].transform("nunique") > 1
    work = jobs.assign(cores=jobs["cores"] * mixed).groupby(["workload", "cores"], dropna=False).ngroup()
    cost = np.log(jobs["cpu_s"] / jobs["work_units"].fillna(1))
    work_and_kind = 2 * work + kinds(jobs)
    best = cost - cost.groupby([work_and_kind, jobs[by]]).transform("median")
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
        tested = scaled[~training[ways.index]]
        plain, by_kind = (
            (tested - scaled[training[ways.index]].groupby(classes).median().reindex(classes[tested.index]).to_numpy())
            for classes in (work, work_and_kind)
        )
        by_kind = by_kind[["perf", "benchmark"]].add_suffix(", by kind")
        errors.append(plain.join(by_kind).assign(**{"best constant": best}).abs().dropna())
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
