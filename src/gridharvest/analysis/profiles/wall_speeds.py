"""Speeds by wall time. CPU time leaves out waiting for disks and networks, so its speeds cannot scale a run time."""

from collections.abc import Sequence

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.performance.model.fit import fit_jobs
from gridharvest.analysis.performance.speeds import Speeds, perf
from gridharvest.analysis.profiles.needs import DRAW

_MOST_JOBS_FITTED = 200_000
_INTERVAL_ERRORS = 2 * 1.96


def wall_speeds(connection: duckdb.DuckDBPyConnection, selection: Selection, by: Sequence[str]) -> list[Speeds]:
    """Return what `perf --time wall` gives for each of `by`, from a sample of the jobs if they are very many."""
    ((jobs, database),) = connection.execute(f"SELECT count(*), current_database() FROM {selection.jobs}").fetchall()
    with connection.cursor() as scratch:
        if jobs > _MOST_JOBS_FITTED:
            # On this cursor alone, the sample takes the place of the store's view.
            view = '"{}".main.jobs'.format(database.replace('"', '""'))
            scratch.execute(f"""
                CREATE TEMP VIEW jobs AS FROM {view}
                WHERE {selection.condition} AND {DRAW} < {_MOST_JOBS_FITTED / jobs}""")
            selection = Selection()
        fit = fit_jobs(scratch, selection, "wall", with_times=False)
        return [perf(scratch, selection, each, fit=fit) for each in by]


def log_errors(table: pd.DataFrame) -> "pd.Series[float]":
    """Return the standard error of each speed's logarithm, from its interval."""
    return pd.Series(np.log(table["high"].astype(float) / table["low"].astype(float)) / _INTERVAL_ERRORS)
