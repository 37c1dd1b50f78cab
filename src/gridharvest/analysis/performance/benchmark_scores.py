"""Hold benchmark scores against the speeds that real work shows, each job against its own score."""

from dataclasses import replace
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.jobs.selection import Names, Selectable, Selection, selected
from gridharvest.analysis.performance.grouped import Array, means, some_of_each
from gridharvest.analysis.performance.model.comparison import KEYS, compare
from gridharvest.analysis.performance.model.fit import JobFit, fit_jobs, fit_sample
from gridharvest.analysis.performance.sampling.reading import BENCHMARKS
from gridharvest.analysis.performance.speeds import matching_workloads, speeds_of

_FIGURES = ["benchmark", "score", "measured", "low", "high", "error", "misleads", "speed", "jobs", "group"]
_MISLEADING_ERROR = 0.1
_MOST_JOBS = 1_000_000


def compare_benchmarks(
    connection: duckdb.DuckDBPyConnection,
    selection: Selectable = Selection(),
    by: str = "cpu_model",
    *,
    scores: pd.DataFrame | None = None,
    workload: Names = None,
    fit: JobFit | None = None,
    **filters: Any,
) -> pd.DataFrame:
    """Return a row for each benchmark and each CPU model, host or site that has both a score and a speed.

    Each job's time is held against its own per-core score, unless `scores` (the `by` column, and db12 or hs23) has one
    for its hardware. `score` is the geometric mean of those. `measured`, `low` and `high` are what the jobs got, in the
    benchmark's unit, scaled so that the median row of the `group` agrees. `error` is the share by which the score
    overstates that; it `misleads` if the error is over 10% and the score is outside the interval.
    """
    selection = selected(selection, filters)
    fit = fit or fit_jobs(connection, selection, with_times=False, gpus=by == "gpu_model")
    workloads = matching_workloads(connection, selection, workload)
    speeds = speeds_of(fit, by, workloads).table
    columns = [*KEYS[by], *_FIGURES]
    tables = [
        _per_score(fit, by, score, workloads).assign(benchmark=name)
        for name in BENCHMARKS
        if not np.isnan(score := _log_scores(fit, by, name, scores)).all()
    ]
    if not tables or speeds.empty:
        return pd.DataFrame(columns=columns)
    table = pd.concat(tables).merge(speeds[[*KEYS[by], "speed"]])
    table = table[table.duplicated(["benchmark", "group"], keep=False)]
    if table.empty:
        return pd.DataFrame(columns=columns)
    groups = [table["benchmark"], table["group"]]
    delivered = np.log(table["delivered"])
    measured = table["score"] * np.exp(delivered - delivered.groupby(groups).transform("median"))
    # The reference has no interval against itself, but its place among the others is as uncertain as theirs.
    width = (table["high"] / table["delivered"]).where(table["high"] > table["delivered"])
    width = width.fillna(width.groupby(groups).transform("min"))
    table = table.assign(measured=measured, low=measured / width, high=measured * width)
    table["error"] = table["score"] / measured - 1
    is_inside = table["score"].between(table["low"], table["high"])
    table["misleads"] = (table["error"].abs() > _MISLEADING_ERROR) & ~is_inside
    return table.sort_values(["benchmark", "group", "error"], ascending=[True, True, False], ignore_index=True)[columns]


def _log_scores(fit: JobFit, by: str, name: str, scores: pd.DataFrame | None) -> Array:
    """Return the logarithm of each job's score in the benchmark `name`, or NaN where it is unknown."""
    jobs = fit.sample.jobs
    own = jobs.get(name, np.broadcast_to(np.float32("nan"), len(fit.sample)))
    if scores is None or name not in scores:
        return own
    given = fit.sample.units[by].map(scores[scores[name] > 0].groupby(by)[name].median()).to_numpy(float)
    of_job = np.log(given).astype(np.float32)[jobs["unit"]]
    return np.where(np.isnan(of_job), own, of_job)


def _per_score(fit: JobFit, by: str, log_score: Array, workloads: list[str | None] | None) -> pd.DataFrame:
    """Return `perf`'s table with the mean `score`, and in place of the speed the work `delivered` for each point."""
    sample = fit.sample
    unit = sample.jobs["unit"]
    wanted = ~np.isnan(log_score)
    if workloads is not None:
        wanted &= sample.works["workload"].isin(workloads).to_numpy()[sample.jobs["work"]]
    counts = np.bincount(unit[wanted], minlength=len(sample.units))
    if counts.sum() > _MOST_JOBS:
        wanted &= some_of_each(unit, counts, _MOST_JOBS / int(np.count_nonzero(counts)))
    jobs = {name: values[wanted] for name, values in sample.jobs.items()}
    jobs["score"] = log_score[wanted]
    jobs["cost"] = jobs["cost"] + jobs["score"]
    scored = fit_sample(replace(sample, jobs=jobs, works=sample.works.copy(), omissions={}))
    comparison = compare(scored.sample, scored.cells, by)
    row = comparison.row_of_unit[jobs["unit"]]
    score = np.exp(means(row[row >= 0], jobs["score"][row >= 0], len(comparison.rows)))
    table = comparison.rows.assign(score=score.round(4)).dropna(subset="speed")
    return table.rename(columns={"speed": "delivered"})
