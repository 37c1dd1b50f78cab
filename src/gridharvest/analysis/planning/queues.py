"""How long a production would wait at the sites whose queues are known."""

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.forecasting.outlook import read_outlook
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.planning.slots import JobShape
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.jobs import Floats

_MOST_JOBS = 2000
# Of a grid site, a broker shows only its own running jobs, which say nothing of the wait.
_KNOWN_QUEUES = """
    SELECT DISTINCT coalesce(site, '') FROM live_queues queue
    WHERE seen_at > now() - INTERVAL 1 HOUR AND (
        site IN (SELECT site FROM rule_nodes)
        OR EXISTS (FROM live_jobs job WHERE job.site IS NOT DISTINCT FROM queue.site AND state = 'waiting'))"""
_USUAL = ("user_name", "group_name", "queue", "qos", "gpus", "time_limit_s")


def queue_waits(
    connection: duckdb.DuckDBPyConnection, sample: Selection, first_jobs: pd.Series, shape: JobShape, run_s: float
) -> dict[str, Floats]:
    """Return equally likely waits by site, for those whose queues were read within the last hour.

    `first_jobs` has by site how many jobs would fill the production's slots. They are added to the real queue, and a
    wait is the mean of theirs in one simulation. A site where they have no forecast is left out.
    """
    waits = {}
    for (site,) in connection.execute(_KNOWN_QUEUES).fetchall():
        if not first_jobs.get(site, 0) >= 1:
            continue
        job = _usual_request(connection, sample, site) | {
            "cores": round(shape.cores),
            "requested_memory_bytes": shape.memory_bytes and round(shape.memory_bytes),
            "run_s": run_s,
        }
        added = pd.DataFrame(
            [job | {"job_id": f"new-{each}"} for each in range(int(min(first_jobs[site], _MOST_JOBS)))]
        )
        try:
            futures = read_outlook(connection, site or None).sample(added)
        except AnalysisError:
            # Nothing is known of the site's nodes.
            continue
        wait_s = futures.start_s[:, -len(added) :].mean(axis=1) - futures.at_s
        if not np.isnan(wait_s).any():
            waits[site] = wait_s
    return waits


def _usual_request(connection: duckdb.DuckDBPyConnection, sample: Selection, site: str) -> dict[str, object]:
    """Return the commonest request among the sample's jobs at the site. If it ran none, the partition is left open."""
    ((is_here, *values),) = connection.execute(
        f"""
        SELECT coalesce(site, '') = ? AS is_here, {", ".join(_USUAL)} FROM {sample.jobs}
        GROUP BY ALL ORDER BY is_here DESC, count(*) DESC, {", ".join(_USUAL)} LIMIT 1""",
        [site],
    ).fetchall()
    return dict(zip(_USUAL, values, strict=True)) | ({} if is_here else {"queue": None, "qos": None})
