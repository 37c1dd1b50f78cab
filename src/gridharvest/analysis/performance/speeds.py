"""Speeds by CPU model, host or site, with the workload mix controlled for."""

from dataclasses import dataclass
from typing import Any

import duckdb
import pandas as pd

from gridharvest.analysis.jobs.selection import Names, Selectable, Selection, selected
from gridharvest.analysis.performance.model.comparison import KEYS, columns_of, compare
from gridharvest.analysis.performance.model.fit import JobFit, fit_jobs
from gridharvest.common.errors import AnalysisError

_NAMELESS = {
    "cpu_model": "no CPU model",
    "gpu_model": "no GPU model",
    "host": "no host, or several",
    "site": "no site",
}


@dataclass(frozen=True)
class Speeds:
    """The result of `perf`."""

    table: pd.DataFrame
    """The `by` column, speed, low, high, jobs, group and reference; hosts also have their site and cpu_model.

    Rows compare only within a group. `low` and `high` bound the ratio to the reference with 95% confidence.
    """
    by: str
    references: dict[int, str]
    """For each group, the row whose speed is 1.0."""
    time_basis: str
    """"cpu", "wall", "mixed", or "none" if no job was usable."""
    left_out: pd.DataFrame
    """reason, jobs, and the workloads concerned where the reason is about a workload."""
    unmeasured: pd.DataFrame
    """The `by` column and jobs, for what has too little data for a figure."""
    notes: list[str]
    """What had to be assumed."""


def perf(
    connection: duckdb.DuckDBPyConnection,
    selection: Selectable = Selection(),
    by: str = "cpu_model",
    *,
    workload: Names = None,
    reference: str | None = None,
    fit: JobFit | None = None,
    **filters: Any,
) -> Speeds:
    """Return how fast each CPU model, host or site is, on all work or on one `workload`.

    `reference` names the row to put at 1.0, and `fit` is the result of `fit_jobs` on the same selection.
    The table is empty if the jobs measure nothing. Raises `AnalysisError` if no job is selected, or if
    `workload` or `reference` is not among them.
    """
    selection = selected(selection, filters)
    columns_of(by)  # Refuses a wrong `by` before the slow fit.
    fit = fit or fit_jobs(connection, selection, with_times=False, gpus=by == "gpu_model")
    return speeds_of(fit, by, matching_workloads(connection, selection, workload), reference)


def matching_workloads(
    connection: duckdb.DuckDBPyConnection, selection: Selection, workload: Names
) -> list[str | None] | None:
    """Return the selection's workloads that the filter `workload` matches, or None if there is no filter."""
    if workload is None:
        return None
    chosen = selected(selection, {"workload": workload})
    chosen.require_jobs(connection)
    return chosen.found(connection, "workload")


def speeds_of(fit: JobFit, by: str, workloads: list[str | None] | None, reference: str | None = None) -> Speeds:
    """Return what `perf` does, from a fit and the `matching_workloads`."""
    sample = fit.sample
    cells = fit.cells
    if workloads is not None:
        cells = cells.only_columns(sample.works["workload"].isin(workloads).to_numpy())
    comparison = compare(sample, cells, by, [reference] if reference else [])
    table = comparison.table
    if reference is not None and reference not in set(table[by]):
        raise AnalysisError(f"the reference {reference!r} is not a {by} with a speed; perf lists those that have one")

    left_out = sample.left_out
    unit_jobs = cells.row_totals(cells.jobs)
    if nameless := int(unit_jobs[comparison.row_of_unit < 0].sum()):
        reason = _NAMELESS[by]
        left_out.loc[len(left_out)] = pd.Series({"reason": reason, "jobs": nameless, "workloads": []})
    notes = comparison.notes
    if unlabelled := int(cells.column_totals(cells.jobs)[sample.works["unlabelled"].to_numpy()].sum()):
        notes = [f"{unlabelled:,} jobs have no telling workload name: each user's are assumed to be alike.", *notes]
    unmeasured = sample.units.loc[sample.units[by].notna(), KEYS[by]].drop_duplicates().merge(comparison.rows, "left")
    unmeasured = unmeasured.loc[unmeasured["speed"].isna(), [by, "jobs"]].fillna({"jobs": 0}).astype({"jobs": int})
    references = {int(group): name for group, name in zip(table["group"], table["reference"], strict=True)}
    return Speeds(table, by, references, fit.time_basis, left_out, unmeasured.reset_index(drop=True), notes)
