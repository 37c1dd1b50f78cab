"""A workload's memory, CPU and network use from the start of a job to its end, from the probe's samples."""

from typing import Any

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.jobs.selection import Selectable, Selection, selected
from gridharvest.simulator.jobs import Floats

_STEPS = 40
_MOST_JOBS_EACH = 100
_EDGES = np.linspace(0, 1, _STEPS + 1)
# For each measure, the running total whose rate it is.
_RATES = {"busy_cores": "cpu_s", "net_rx_bytes_per_s": "net_rx_bytes", "net_tx_bytes_per_s": "net_tx_bytes"}
_MEASURES = ("rss_bytes", *_RATES)
_POINTS = {"p10": 0.1, "p50": 0.5, "p90": 0.9}
_COLUMNS = ["workload", "jobs", "life", "elapsed_s", *(f"{name}_{point}" for name in _MEASURES for point in _POINTS)]


def profile_over_life(
    connection: duckdb.DuckDBPyConnection, selection: Selectable = Selection(), *, top: int = 10, **filters: Any
) -> pd.DataFrame:
    """Return how memory, CPU and network use change over a job's life, from the probe's samples.

    There are forty rows for each of the `top` workloads with most probed jobs that completed.
    `life` is the middle of a step, from 0 (the job's first probed command starts) to 1 (its last ends), and
    `elapsed_s` is that point in the median job. `rss_bytes_*`, `busy_cores_*`, `net_rx_bytes_per_s_*` and
    `net_tx_bytes_per_s_*` are the `p10`, `p50` and `p90` over `jobs` jobs, at most 100. Traffic is NaN where the
    probe saw only the whole host's.
    """
    selection = selected(selection, filters)
    selection.require_jobs(connection)
    samples = _read_samples(connection, selection, top)
    tables = []
    for _, of_workload in samples.groupby("place"):
        jobs = [job for _, job in of_workload.groupby("job")]
        steps = pd.concat([_steps(job) for job in jobs])
        by_step = steps.groupby(level=0)
        table = pd.DataFrame(
            {f"{name}_{point}": by_step[name].quantile(share) for name in _MEASURES for point, share in _POINTS.items()}
        )
        table["workload"] = of_workload["workload"].iloc[0]
        table["jobs"] = len(jobs)
        table["life"] = (_EDGES[:-1] + _EDGES[1:]) / 2
        table["elapsed_s"] = table["life"] * np.median([job["at_s"].max() for job in jobs])
        tables.append(table[_COLUMNS])
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=_COLUMNS)


def _read_samples(connection: duckdb.DuckDBPyConnection, selection: Selection, top: int) -> pd.DataFrame:
    """Return the samples of the chosen jobs.

    `at_s` counts from the start of the job's first command, and `from_s` is when the sample's command started.
    """
    job = "hash(source, backend, site, job_id, attempt, started_at)"
    return connection.execute(f"""
        WITH probed AS (
            SELECT {job} AS job, workload, count(*) OVER (PARTITION BY workload) AS probed_jobs
            FROM {selection.jobs}
            WHERE state = 'completed' AND job_id IN (SELECT job_id FROM probe_samples)
                AND {job} IN (SELECT {job} FROM probe_samples)
        ), chosen AS (
            SELECT *, dense_rank() OVER (ORDER BY probed_jobs DESC, workload) AS place FROM probed
            QUALIFY place <= {int(top)} AND row_number() OVER (PARTITION BY workload ORDER BY job) <= {_MOST_JOBS_EACH}
        )
        SELECT place, workload, job, command, rss_bytes, cpu_s,
            epoch(command_started_at) - epoch(min(command_started_at) OVER (PARTITION BY job)) AS from_s,
            from_s + elapsed_s AS at_s,
            CASE WHEN net_scope = 'job' THEN net_rx_bytes END AS net_rx_bytes,
            CASE WHEN net_scope = 'job' THEN net_tx_bytes END AS net_tx_bytes
        FROM chosen JOIN probe_samples ON job = {job}
        WHERE elapsed_s > 0 ORDER BY job, command, elapsed_s""").df()


def _steps(job: pd.DataFrame) -> pd.DataFrame:
    """Return one job's measures in each step of its life, added up over its commands."""
    edges = _EDGES * job["at_s"].max()
    totals = {name: np.zeros(_STEPS) for name in _MEASURES}
    for _, command in job.groupby("command"):
        times = np.append(command["from_s"].iloc[0], command["at_s"])
        # The last sample is taken when the command has ended, and has no memory.
        totals["rss_bytes"] += _peaks(times, command["rss_bytes"].ffill().bfill().to_numpy(float), edges)
        for rate, total in _RATES.items():
            so_far = np.maximum.accumulate(np.append(0, command[total].to_numpy(float)))
            totals[rate] += np.diff(np.interp(edges, times, so_far)) / np.diff(edges)
    return pd.DataFrame(totals)


def _peaks(times: Floats, values: Floats, edges: Floats) -> Floats:
    """Return the highest value between each two edges, where `values[n]` holds from `times[n]` to `times[n + 1]`."""
    overlaps = (times[:-1] < edges[1:, None]) & (times[1:] > edges[:-1, None])
    return np.asarray(np.where(overlaps, values, 0).max(axis=1))
