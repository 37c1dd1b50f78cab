"""A site model for a site that states no rules, from what its records show."""

import duckdb
from pydantic import ValidationError

from gridharvest.analysis.calibration.hardware import node_types
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.model.scheduler import Scheduler
from gridharvest.simulator.model.site import Site


def observed_site(connection: duckdb.DuckDBPyConnection, selection: Selection, name: str | None) -> Site:
    """Return the site as its records show it, under plain EASY. Raises `AnalysisError` if it is too large."""
    scheduler = Scheduler(policy="easy", basis={"policy": "assumed: not fitted to any waits"})
    try:
        return Site(name=name or "unnamed", nodes=node_types(connection, selection, name), scheduler=scheduler)
    except ValidationError as error:
        raise AnalysisError(_too_large_message(connection, selection, error)) from error


def _too_large_message(connection: duckdb.DuckDBPyConnection, selection: Selection, error: ValidationError) -> str:
    """Say why the site cannot be modelled, and name its widest job: one wrong size is the usual cause."""
    fault = error.errors()[0]
    words = f"the simulator cannot model a site of this size ({' '.join(map(str, fault['loc']))}: {fault['msg']})"
    widest = connection.execute(
        f"SELECT job_id, cores FROM {selection.jobs} WHERE cores > 0 ORDER BY cores DESC, job_id LIMIT 1"
    ).fetchone()
    return f"{words}; the widest job, {widest[0]}, has {widest[1]:,} cores" if widest else words
