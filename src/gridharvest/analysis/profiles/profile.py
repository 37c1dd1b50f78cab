"""One row of distributions and advice per workload."""

from dataclasses import dataclass
from typing import Any

import duckdb
import pandas as pd

from gridharvest.analysis.errors import AnalysisError
from gridharvest.analysis.jobs.outcomes import (
    FAILED,
    HOST_WIDE_NOTE,
    HOST_WIDE_TRAFFIC,
    MEMORY_BYTES,
    OUTCOME_KNOWN,
    SUCCEEDED,
    TIMED_OUT,
)
from gridharvest.analysis.jobs.selection import Names, Selectable, Selection, selected
from gridharvest.analysis.jobs.synthetic import SYNTHETIC_NOTE, has_synthetic_jobs
from gridharvest.analysis.performance.speeds import Speeds, perf
from gridharvest.analysis.profiles.requests import KILLED_JOB_NEEDS, MEMORY, TIME, recommend

_MEASURES = {
    "wall_s": "wall_s",
    "normalized_wall_s": "wall_s * speed",
    "cpu_efficiency": "cpu_s / nullif(wall_s * cores, 0)",
    **{name: name for name in ("max_rss_bytes", "net_rx_bytes", "net_tx_bytes", "disk_read_bytes", "disk_write_bytes")},
}
_MEDIANS = {
    "cores": "cores",
    "time_limit_s": "nullif(time_limit_s, 0)",
    "time_limit_use": "wall_s / nullif(time_limit_s, 0)",
    "requested_memory_bytes": "nullif(requested_memory_bytes, 0)",
    "memory_request_use": "memory_bytes / nullif(requested_memory_bytes, 0)",
}
_POINTS = {"p05": 0.05, "p25": 0.25, "p50": 0.5, "p75": 0.75, "p95": 0.95, "max": 1.0}
_MOST_JOBS_READ, _LEAST_JOBS_EACH = 1_000_000, 1000


@dataclass(frozen=True)
class Profiles:
    table: pd.DataFrame
    """One row per `workload`, by falling core time. docs/workloads.md lists the columns."""
    workloads: int
    """How many there are, listed or not."""
    notes: list[str]


def profile(
    connection: duckdb.DuckDBPyConnection,
    selection: Selectable = Selection(),
    *,
    workload: Names = None,
    top: int | None = None,
    kill_rate: float = 0.01,
    speeds: Speeds | None = None,
    **filters: Any,
) -> Profiles:
    """Profile every workload, the `top` ones by core time, or one.

    Requests aim to lose at most `kill_rate` of the jobs. `speeds` is a result of `perf` by CPU model or site to
    normalize with; by default it is measured here. Raises `AnalysisError` if no job is selected.
    """
    selection = selected(selection, filters | {"workload": workload})
    if not 0 < kill_rate < 1:
        raise AnalysisError(f"the kill rate is a share between 0 and 1, not {kill_rate}")
    selection.require_jobs(connection)
    ((jobs, labelled),) = connection.execute(f"SELECT count(*), count(workload) FROM {selection.jobs}").fetchall()
    chosen = "workload IS NOT NULL" if labelled else "true"
    totals = _totals(connection, f"(FROM {selection.jobs} WHERE {chosen})", top)
    speeds = speeds or measured_speeds(connection, selection.whole_load)
    each = max(_MOST_JOBS_READ // len(totals), _LEAST_JOBS_EACH) if totals["jobs"].sum() > _MOST_JOBS_READ else jobs
    with connection.cursor() as scratch:
        scratch.register("chosen", totals[["workload"]].assign(number=totals.index, kept=each / totals["jobs"]))
        _read_sample(scratch, selection, speeds)
        advice = [recommend(scratch, resource, kill_rate) for resource in (TIME, MEMORY)]
        table = totals.drop(columns="workloads").join([_distributions(scratch), *advice])
    table["reference"] = table["reference"].map(speeds.references)
    notes = {
        SYNTHETIC_NOTE: has_synthetic_jobs(connection, selection),
        HOST_WIDE_NOTE: selection.any(connection, f"{chosen} AND {HOST_WIDE_TRAFFIC}"),
        "No job has a workload label, so all are profiled together. Rules under `workloads` in the configuration "
        "can label them by user, group or queue.": not labelled,
        f"{jobs - labelled:,} of {jobs:,} jobs have no workload label and are left out.": 0 < labelled < jobs,
        f"Distributions and requests come from a sample of about {each:,} jobs of each larger workload.": (
            totals["jobs"].max() > each
        ),
        f"A job stopped at its limit is taken to have needed {KILLED_JOB_NEEDS} times what it had (assumed).": (
            totals[["timed_out", "out_of_memory"]].any(axis=None)
        ),
    }
    return Profiles(table, int(totals["workloads"][0]), [note for note, applies in notes.items() if applies])


def measured_speeds(connection: duckdb.DuckDBPyConnection, selection: Selection) -> Speeds:
    """Speeds by CPU model or, where the records name none, by site."""
    return perf(connection, selection, "cpu_model" if selection.any(connection, "cpu_model IS NOT NULL") else "site")


def _totals(connection: duckdb.DuckDBPyConnection, jobs: str, top: int | None) -> pd.DataFrame:
    return connection.execute(f"""
        SELECT workload, count(*) AS jobs, sum(wall_s * nullif(cores, 0)) / 3600 AS core_hours,
            count(*) FILTER ({FAILED}) / nullif(count(*) FILTER ({OUTCOME_KNOWN}), 0) AS failure_rate,
            count(*) FILTER ({TIMED_OUT}) AS timed_out, count(*) FILTER (state = 'out_of_memory') AS out_of_memory,
            count(*) OVER () AS workloads
        FROM {jobs} GROUP BY workload ORDER BY core_hours DESC NULLS LAST, jobs DESC, workload
        {"" if top is None else f"LIMIT {int(top)}"}""").df()


def _read_sample(scratch: duckdb.DuckDBPyConnection, selection: Selection, speeds: Speeds) -> None:
    """Make the table `sample`. A workload's times are normalized within the speed group that ran most of it."""
    compared = speeds.table[speeds.table.duplicated("group", keep=False) | (speeds.by == "cpu_model")]
    scratch.register("speeds", compared[[speeds.by, "speed", "group"]].set_axis(["name", "speed", "circle"], axis=1))
    figures = ", ".join(
        f"CASE WHEN succeeded THEN try_cast({value} AS DOUBLE) END AS {name}"
        for name, value in (_MEASURES | _MEDIANS).items()
    )
    scratch.execute(f"""
        CREATE TEMP TABLE sample AS
        SELECT number, circle::INTEGER AS circle, {figures},
            -- How long a machine or a pilot lives says nothing of what to ask for.
            CASE WHEN kind IN ('vm', 'pilot') THEN NULL WHEN timed_out THEN {KILLED_JOB_NEEDS} * wall_s
                WHEN succeeded THEN wall_s END AS time_need,
            CASE WHEN state = 'out_of_memory' THEN {KILLED_JOB_NEEDS} * greatest(memory_bytes, requested_memory_bytes)
                WHEN succeeded OR timed_out THEN memory_bytes END::DOUBLE AS memory_need
        FROM (
            SELECT *, {SUCCEEDED} AS succeeded, {TIMED_OUT} AS timed_out, {MEMORY_BYTES} AS memory_bytes
            FROM {selection.jobs} AS job JOIN chosen ON job.workload IS NOT DISTINCT FROM chosen.workload::VARCHAR
            WHERE kept >= 1 OR hash(job_id, wall_s) % 1000000 < 1000000 * kept
        ) LEFT JOIN (SELECT * REPLACE (speed::DOUBLE AS speed) FROM speeds) ON name::VARCHAR = {speeds.by};
        UPDATE sample SET normalized_wall_s = NULL, circle = NULL FROM (
            SELECT number AS own, arg_max(circle, (jobs, circle)) AS main
            FROM (SELECT number, circle, count(circle) AS jobs FROM sample GROUP BY ALL) GROUP BY own
        ) WHERE number = own AND circle <> main""")


def _distributions(scratch: duckdb.DuckDBPyConnection) -> pd.DataFrame:
    measures = [
        f"avg({name}) AS {name}_mean, "
        + ", ".join(
            f"quantile_cont({name}, {list(_POINTS.values())})[{place}] AS {name}_{point}"
            for place, point in enumerate(_POINTS, 1)
        )
        for name in _MEASURES
    ]
    medians = [f"quantile_disc({name}, 0.5) AS {name}_p50" for name in _MEDIANS]
    query = f"SELECT number, max(circle) AS reference, {', '.join(measures + medians)} FROM sample GROUP BY number"
    return scratch.execute(query).df().set_index("number")
