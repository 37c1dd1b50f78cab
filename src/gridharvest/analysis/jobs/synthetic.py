"""Made-up jobs are labelled wherever they show."""

import duckdb

from gridharvest.analysis.jobs.selection import Selection

IS_SYNTHETIC = "(starts_with(site, 'synthetic') OR source = 'synthetic')"
SYNTHETIC_NOTE = "These figures include synthetic jobs."


def has_synthetic_jobs(connection: duckdb.DuckDBPyConnection, selection: Selection) -> bool:
    return selection.any(connection, IS_SYNTHETIC)
