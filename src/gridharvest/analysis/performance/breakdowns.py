"""Speeds per workload and per period."""

from typing import Any

import duckdb
import numpy as np
import pandas as pd
from scipy import special

from gridharvest.analysis.jobs.selection import Selectable, Selection, selected
from gridharvest.analysis.performance.grouped import IQR_PER_SD, MEDIAN_ERROR, medians, pairs, quantiles
from gridharvest.analysis.performance.model.comparison import KEYS, columns_of, compare
from gridharvest.analysis.performance.model.fit import JobFit, fit_jobs
from gridharvest.analysis.performance.model.robust import FEWEST_JOBS
from gridharvest.common.errors import AnalysisError

_PERIODS = {"day": "D", "week": "W", "month": "M"}
_DAY_S = 86400


def perf_by_workload(
    connection: duckdb.DuckDBPyConnection,
    selection: Selectable = Selection(),
    by: str = "cpu_model",
    *,
    most: int = 20,
    reference: str | None = None,
    fit: JobFit | None = None,
    **filters: Any,
) -> pd.DataFrame:
    """Return `perf`'s table for each of the `most` workloads with most jobs, with the added column `workload`.

    Each workload is fitted alone, and has the overall reference wherever it ran there often enough.
    """
    selection = selected(selection, filters)
    columns = ["workload", *columns_of(by)]
    fit = fit or fit_jobs(connection, selection, with_times=False, gpus=by == "gpu_model")
    sample = fit.sample
    cells = fit.cells
    overall = compare(sample, cells, by, [reference] if reference else [])
    references = list(overall.table["reference"].unique())
    row = overall.row_of_unit
    measured = cells.regroup(row)
    works = sample.works.assign(
        jobs=measured.column_totals(measured.jobs), rows=measured.column_totals(np.ones_like(measured.jobs))
    )
    sizes = works.groupby("workload")[["jobs", "rows"]].sum().query(f"rows > 1 and jobs >= {2 * FEWEST_JOBS}")
    tables = []
    for name in sizes["jobs"].nlargest(most).index:
        table = compare(sample, cells.only_columns((works["workload"] == name).to_numpy()), by, references).table
        tables.append(table[table["group"].duplicated(keep=False)].assign(workload=name)[columns])
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)


def perf_over_time(
    connection: duckdb.DuckDBPyConnection,
    selection: Selectable = Selection(),
    by: str = "cpu_model",
    *,
    period: str = "week",
    reference: str | None = None,
    fit: JobFit | None = None,
    **filters: Any,
) -> pd.DataFrame:
    """Return `perf`'s table for each day, week or month in which jobs started.

    The added column `period` has its first instant, in UTC. Speed 1.0 is the reference over the whole selection.
    """
    selection = selected(selection, filters)
    columns = ["period", *columns_of(by)]
    if period not in _PERIODS:
        raise AnalysisError(f"a period is one of {', '.join(_PERIODS)}, not {period!r}")
    fit = fit or fit_jobs(connection, selection, gpus=by == "gpu_model")
    overall = compare(fit.sample, fit.cells, by, [reference] if reference else [])
    jobs = fit.sample.jobs
    row = overall.row_of_unit[jobs["unit"]]
    dated = (fit.times > 0) & (row >= 0)
    if not dated.any():
        return pd.DataFrame(columns=columns)
    row = row[dated]
    work = jobs["work"][dated]
    day, days = pd.factorize(fit.times[dated] // _DAY_S)
    period_of_day, starts = pd.factorize(pd.to_datetime(days, unit="D").to_period(_PERIODS[period]).start_time)
    cell, cell_rows, cell_periods = pairs(row, period_of_day[day])
    # With a long tail, the median job is a little off the fit.
    median_cost = overall.work_effects + medians(jobs["work"], jobs["residual"], len(overall.work_effects))
    level = jobs["cost"][dated] - median_cost[work]
    low, middle, high = quantiles(cell, level, [0.25, 0.5, 0.75])
    counts = np.bincount(cell)
    # The quartiles of a handful of jobs understate their spread.
    spread = np.maximum((high - low) / IQR_PER_SD, medians(cell, fit.spread[work]))
    own_margin = special.stdtrit(np.maximum(counts - 1, 1), 0.975) * MEDIAN_ERROR * spread / np.sqrt(counts)

    table = overall.rows.iloc[cell_rows].reset_index(drop=True)
    margin = np.exp(np.hypot(own_margin, np.log(table["high"] / table["speed"])))
    speed = pd.Series(np.exp(overall.baselines[cell_rows] - middle)).where(table["speed"].notna())
    table = table.assign(
        period=pd.to_datetime(starts, utc=True)[cell_periods],
        speed=speed,
        low=speed / margin,
        high=speed * margin,
        jobs=counts,
    )
    enough: pd.DataFrame = table[speed.notna() & (counts >= FEWEST_JOBS)]
    return enough.sort_values(["group", *KEYS[by], "period"], ignore_index=True)[columns]
