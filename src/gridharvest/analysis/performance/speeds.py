"""Speeds by CPU model, host or site, with the workload mix controlled for."""

from dataclasses import dataclass

import duckdb
import numpy as np
import pandas as pd
from scipy import sparse, stats

from gridharvest.analysis.errors import AnalysisError
from gridharvest.analysis.selection import Selection

LEVELS = ("cpu_model", "host", "site")
_FEWEST_JOBS = 3


@dataclass(frozen=True)
class Speeds:
    """`table` has the `by` column, speed, low, high, jobs and group; rows compare only within a group."""

    table: pd.DataFrame
    by: str
    references: dict[int, str]
    """For each group, the row whose speed is 1.0."""
    time_basis: str


def perf(connection: duckdb.DuckDBPyConnection, selection: Selection = Selection(), by: str = "cpu_model") -> Speeds:  # noqa: B008
    """Relative speeds with 95% intervals. Raises AnalysisError if no job is selected; the table may be empty."""
    if by not in LEVELS:
        raise AnalysisError(f"speeds are by {', '.join(LEVELS)}, not by {by!r}")
    selection.require_jobs(connection)
    jobs = connection.execute(f"""
        SELECT {by} AS name, coalesce(cpu_s > 0, false) AS by_cpu,
            hash(workload, cores, by_cpu, work_units IS NULL) AS work,
            ln(if(by_cpu, cpu_s, wall_s) / coalesce(nullif(work_units, 0), 1)) AS cost
        FROM {selection.jobs}
        WHERE {by} IS NOT NULL AND state IN ('completed', 'unknown') AND kind IN ('job', 'payload')
            AND suspect IS NULL AND (cpu_s > 0 OR wall_s > 0)
        QUALIFY count(*) OVER (PARTITION BY name) >= {_FEWEST_JOBS}""").df()
    if jobs.empty:
        return Speeds(pd.DataFrame(columns=[by, "speed", "low", "high", "jobs", "group"]), by, {}, "none")
    unit, names = pd.factorize(jobs["name"], sort=True)
    work, _ = pd.factorize(jobs["work"])
    effect = pd.Series(np.zeros(len(names)))
    for _ in range(50):
        adjusted = jobs["cost"] - (jobs["cost"] - effect.to_numpy()[unit]).groupby(work).transform("mean")
        effect = adjusted.groupby(unit).mean()
    links = sparse.csr_array((np.ones(len(unit)), (unit, work)))
    group = sparse.csgraph.connected_components(links @ links.T)[1] + 1
    count = pd.Series(np.bincount(unit))
    reference = count.groupby(group).transform("idxmax")
    speed = np.exp(effect.to_numpy()[reference] - effect)
    margin = np.exp(stats.t.ppf(0.975, count - 1) * adjusted.groupby(unit).sem())
    table = pd.DataFrame(
        {by: names, "speed": speed, "low": speed / margin, "high": speed * margin, "jobs": count, "group": group}
    ).sort_values(["group", "speed"], ascending=[True, False], ignore_index=True)
    basis = "cpu" if jobs["by_cpu"].all() else "mixed" if jobs["by_cpu"].any() else "wall"
    return Speeds(table, by, {int(group[row]): names[row] for row in set(reference)}, basis)
