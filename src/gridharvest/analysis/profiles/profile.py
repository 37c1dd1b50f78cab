"""One row of distributions and advice per workload."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import duckdb
import pandas as pd

from gridharvest.analysis.jobs.outcomes import FAILED, HOST_WIDE_NOTE, HOST_WIDE_TRAFFIC, OUTCOME_KNOWN, TIMED_OUT
from gridharvest.analysis.jobs.selection import Names, Selectable, Selection, selected
from gridharvest.analysis.jobs.synthetic import SYNTHETIC_NOTE, has_synthetic_jobs
from gridharvest.analysis.performance.speeds import Speeds
from gridharvest.analysis.profiles.needs import DRAW, KILLED_JOB_NEEDS, jobs_for_advice, with_needs
from gridharvest.analysis.profiles.requests import KILL_RATE, MEMORY, ONE_TASK, TIME, TOO_VARIED, recommend
from gridharvest.analysis.profiles.wall_speeds import log_errors, wall_speeds
from gridharvest.common.errors import AnalysisError

_MEASURES = {
    "wall_s": "wall_s",
    "normalized_wall_s": "wall_s * speed",
    "cpu_efficiency": "cpu_s / nullif(wall_s * cores, 0)",
    "memory_bytes": "memory_bytes",
    "max_rss_bytes": "CASE WHEN NOT is_partial THEN max_rss_bytes END",
    **{
        name: f"CASE WHEN ({HOST_WIDE_TRAFFIC}) IS NOT TRUE THEN {name} END"
        for name in ("net_rx_bytes", "net_tx_bytes")
    },
    **{name: name for name in ("disk_read_bytes", "disk_write_bytes")},
}
_MEDIANS = {
    "cores": "cores",
    "time_limit_s": "nullif(time_limit_s, 0)",
    "time_limit_use": "wall_s / nullif(time_limit_s, 0)",
    "requested_memory_bytes": "nullif(requested_memory_bytes, 0)",
    "memory_request_use": "memory_bytes / nullif(requested_memory_bytes, 0)",
}
_CORE_TIME = {"timed_core_s": "CASE WHEN cpu_s IS NOT NULL THEN wall_s * cores END"}
_POINTS = {"p05": 0.05, "p25": 0.25, "p50": 0.5, "p75": 0.75, "p95": 0.95, "max": 1.0}
_MOST_JOBS_READ = 1_000_000
_LEAST_JOBS_EACH = 1000
# A speed known less well than this does not scale a time, and at least this share of a workload's jobs must have one.
_WIDEST_LOG_ERROR = 0.2
_LEAST_SCALED_SHARE = 0.5


@dataclass(frozen=True)
class Profiles:
    """The result of `profile`."""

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
    kill_rate: float = KILL_RATE,
    speeds: Speeds | None = None,
    **filters: Any,
) -> Profiles:
    """Profile every workload, the `top` ones by core time, or one.

    A request is expected to lose at most `kill_rate` of the jobs, or is withheld. `speeds` is a result of `perf` by
    CPU model or site to normalize with; unless it is by wall time, speeds are measured here.
    Raises `AnalysisError` if no job is selected.
    """
    selection = selected(selection, filters | {"workload": workload})
    if not 0 < kill_rate < 1:
        raise AnalysisError(f"the kill rate is a share between 0 and 1, not {kill_rate}")
    selection.require_jobs(connection)
    ((jobs, labelled),) = connection.execute(f"SELECT count(*), count(workload) FROM {selection.jobs}").fetchall()
    chosen = "workload IS NOT NULL" if labelled else "true"
    named_jobs = _with_distinct_labels(connection, selection)
    totals = _totals(connection, f"(FROM {named_jobs} WHERE {chosen})", top)
    if speeds is None or speeds.time_basis in ("cpu", "mixed"):
        by = "cpu_model" if selection.any(connection, "cpu_model IS NOT NULL") else "site"
        (speeds,) = wall_speeds(connection, selection.whole_load, [speeds.by if speeds else by])
    jobs_each = jobs
    if totals["jobs"].sum() > _MOST_JOBS_READ:
        jobs_each = max(_MOST_JOBS_READ // len(totals), _LEAST_JOBS_EACH)
    with connection.cursor() as scratch:
        shares = {"kept": jobs_each / totals["jobs"], "advised": jobs_for_advice(kill_rate) / totals["jobs"]}
        scratch.register("chosen", totals[["workload"]].assign(number=totals.index, **shares))
        _read_sample(scratch, named_jobs, speeds)
        advice = [recommend(scratch, resource, kill_rate) for resource in (TIME, MEMORY)]
        table = totals.drop(columns="workloads").join([_distributions(scratch), *advice])
    table["reference"] = table["reference"].map(speeds.references)
    notes = []
    if has_synthetic_jobs(connection, selection):
        notes.append(SYNTHETIC_NOTE)
    if selection.any(connection, f"{chosen} AND {HOST_WIDE_TRAFFIC}"):
        notes.append(HOST_WIDE_NOTE)
    if not labelled:
        notes.append(
            "No job has a workload label, so all are profiled together. Rules under `workloads` in the configuration "
            "can label them by user, group or queue."
        )
    elif labelled < jobs:
        notes.append(f"{jobs - labelled:,} of {jobs:,} jobs have no workload label and are left out.")
    if totals["jobs"].max() > jobs_each:
        notes.append(f"Distributions come from a sample of about {jobs_each:,} jobs of each larger workload.")
    return Profiles(table, int(totals["workloads"][0]), [*notes, *_notes_on_advice(table, kill_rate)])


def _notes_on_advice(table: pd.DataFrame, kill_rate: float) -> Iterator[str]:
    if table[["timed_out", "out_of_memory"]].any(axis=None):
        yield f"A job stopped at its limit is taken to have needed {KILLED_JOB_NEEDS} times what it had (assumed)."
    if (table["max_rss_bytes_p95"] > 1.5 * table["memory_bytes_p95"]).any():
        yield (
            "RAM counts pages that processes share once. Summed resident sizes (`max_rss_bytes`) count them in each "
            "process, and are much larger here."
        )
    if (table[MEMORY.withheld] == ONE_TASK).any():
        yield (
            "No memory is advised where only one task's or process's peak is known. Read such jobs again with the "
            "whole job's memory (TRESUsageInTot in sacct), or use `gridharvest probe`."
        )
    if table[[TIME.request, MEMORY.request]].notna().any(axis=None):
        yield "Kill rates hold for jobs like those seen; other inputs or settings need new advice."
    if (table[[TIME.withheld, MEMORY.withheld]] == TOO_VARIED).any(axis=None):
        most = f"{100 * kill_rate:g}%"
        yield f"Nothing is advised where jobs are too few, for how much they vary, to keep kills to {most}."


def _with_distinct_labels(connection: duckdb.DuckDBPyConnection, selection: Selection) -> str:
    """Return a subquery of the selected jobs, in which applications of different SWF logs have different labels.

    Each log numbers its applications afresh, so among several logs a number gets its site.
    """
    is_number = "backend = 'swf' AND regexp_full_match(workload, '[0-9]+')"
    ((logs,),) = connection.sql(f"SELECT count(DISTINCT [site]) FROM {selection.jobs} WHERE {is_number}").fetchall()
    if logs < 2:
        return selection.jobs
    label = f"if({is_number}, concat_ws(' at ', workload, site), workload)"
    return f"(SELECT * REPLACE ({label} AS workload) FROM {selection.jobs})"


def _totals(connection: duckdb.DuckDBPyConnection, jobs: str, top: int | None) -> pd.DataFrame:
    return connection.execute(f"""
        SELECT workload, count(*) AS jobs, sum(wall_s * nullif(cores, 0)) / 3600 AS core_hours,
            count(*) FILTER ({FAILED}) / nullif(count(*) FILTER ({OUTCOME_KNOWN}), 0) AS failure_rate,
            count(*) FILTER ({TIMED_OUT}) AS timed_out, count(*) FILTER (state = 'out_of_memory') AS out_of_memory,
            count(*) OVER () AS workloads
        FROM {jobs} GROUP BY workload ORDER BY core_hours DESC NULLS LAST, jobs DESC, workload
        {"" if top is None else f"LIMIT {int(top)}"}""").df()


def _read_sample(scratch: duckdb.DuckDBPyConnection, named_jobs: str, speeds: Speeds) -> None:
    """Make the table `sample`. A workload's times are normalized within the speed group that ran most of it."""
    compared = speeds.table[~(log_errors(speeds.table) > _WIDEST_LOG_ERROR)]
    compared = compared[compared.duplicated("group", keep=False) | (speeds.by == "cpu_model")]
    scratch.register(
        "speeds", compared[[speeds.by, "speed", "group"]].set_axis(["name", "speed", "speed_group"], axis=1)
    )
    figures = ", ".join(
        f"CASE WHEN succeeded AND draw < kept THEN try_cast({value} AS DOUBLE) END AS {name}"
        for name, value in (_MEASURES | _MEDIANS | _CORE_TIME).items()
    )
    jobs = f"""(
        SELECT *, {DRAW} AS draw
        FROM {named_jobs} AS job JOIN chosen ON job.workload IS NOT DISTINCT FROM chosen.workload::VARCHAR
        WHERE draw < greatest(kept, advised)
    )"""
    scratch.execute(f"""
        CREATE TEMP TABLE sample AS
        SELECT number, speed_group::INTEGER AS speed_group, cores AS width, time_need, memory_need, partial_memory,
            {figures}
        FROM {with_needs(jobs, "advised")}
        LEFT JOIN (SELECT * REPLACE (speed::DOUBLE AS speed) FROM speeds) ON name::VARCHAR = {speeds.by};
        UPDATE sample SET normalized_wall_s = NULL, speed_group = NULL FROM (
            SELECT number AS own, arg_max(speed_group, (scaled, speed_group)) AS main,
                max(scaled) < {_LEAST_SCALED_SHARE} * sum(timed) AS too_few
            FROM (
                SELECT number, speed_group, count(normalized_wall_s) AS scaled, count(wall_s) AS timed
                FROM sample GROUP BY ALL
            ) GROUP BY own
        ) WHERE number = own AND (speed_group <> main OR too_few AND speed_group IS NOT NULL)""")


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
    query = f"""
        SELECT number, max(speed_group) AS reference,
            sum(cpu_efficiency * timed_core_s) / nullif(sum(timed_core_s), 0) AS cpu_efficiency,
            {", ".join(measures + medians)}
        FROM sample GROUP BY number"""
    return scratch.execute(query).df().set_index("number")
