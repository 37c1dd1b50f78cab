"""Write jobs in the Standard Workload Format, version 2.2."""

from datetime import UTC, datetime
from pathlib import Path

import duckdb

from gridharvest.analysis.jobs.memory import little_memory
from gridharvest.analysis.jobs.outcomes import REPLAYABLE, REPLAYED_CORES
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.common.atomic_files import replacing
from gridharvest.common.errors import AnalysisError

JOBS_KEPT = ("users and groups", "queues", "memory requests", "dependencies")

_SUBMITTED_S = "epoch(coalesce(submitted_at, started_at, ended_at))"
_NUMBERED = ("user_name", "group_name", "workload", "queue", "cluster")
_LINES_AT_A_TIME = 100_000


def write_swf(
    connection: duckdb.DuckDBPyConnection, selection: Selection, path: Path, *, for_replay: bool = False
) -> int:
    """Write the file, and return the time of the first submission in Unix seconds.

    Names become numbers, and times whole seconds.
    `for_replay` keeps the jobs that the replay rules keep, and fills in the limit and memory that simulators need.
    """
    site = selection.single_site(connection)
    jobs = selection.jobs
    if for_replay:
        jobs = f"(SELECT * REPLACE ({REPLAYED_CORES} AS cores) FROM {jobs} WHERE {REPLAYABLE})"
    ((count, start_s),) = connection.execute(
        f"SELECT count(*), floor(coalesce(min({_SUBMITTED_S}), 0))::BIGINT FROM {jobs}"
    ).fetchall()
    if not count:
        raise AnalysisError("none of the jobs has both a run time and a core count")

    run = "round(wall_s)"
    limit = "ceil(time_limit_s)"
    memory = "ceil(requested_memory_bytes / 1024 / cores)"
    if for_replay:
        run = "ceil(wall_s)"
        limit = f"greatest({limit}, {run})"
        memory = f"coalesce({memory}, 1)"
    status = "CASE state WHEN 'completed' THEN 1 WHEN 'cancelled' THEN 5 WHEN 'unknown' THEN -1 ELSE 0 END"
    submit_s = f"floor(coalesce({_SUBMITTED_S}, {start_s}))"
    order = f"{submit_s}, length(job_id), job_id, attempt"
    precedence = ["NULL", "NULL"]
    if not for_replay and selection.any(connection, "depends_on IS NOT NULL"):
        jobs = _with_preceding_jobs(jobs, order)
        order = "job_number"
        # A job that was submitted before the other ended has no think time.
        precedence = ["preceding_job", f"CASE WHEN {submit_s} >= preceding_end THEN {submit_s} - preceding_end END"]
    fields = [
        f"{submit_s} - {start_s}",
        "round(wait_s)",
        run,
        "cores",
        "cpu_s / cores",
        "ceil(max_rss_bytes / 1024 / cores)",
        "cores",
        limit,
        memory,
        status,
        *(f"{name}_number" for name in _NUMBERED),
        *precedence,
    ]
    numbers = "".join(
        f" LEFT JOIN (SELECT {name}, row_number() OVER (ORDER BY length({name}), {name}) AS {name}_number"
        f" FROM {selection.jobs} WHERE {name} IS NOT NULL GROUP BY {name}) USING ({name})"
        for name in _NUMBERED
    )
    line = ", ".join(f"coalesce(try_cast({field} AS BIGINT), -1)" for field in fields)
    lines = f"SELECT concat_ws(' ', {line}) FROM {jobs} {numbers} ORDER BY {order}"
    with little_memory(connection), replacing(path) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        for key, value in _header(connection, selection, site, count, start_s):
            if value is not None:
                file.write(f"; {key}: {' '.join(str(value).split())}\n")
        # Numbered here, since numbering in SQL would sort the jobs twice.
        written = 0
        for batch in connection.sql(lines).to_arrow_reader(_LINES_AT_A_TIME):
            numbered = enumerate(batch.column(0).to_pylist(), written + 1)
            file.write("".join([f"{number} {text}\n" for number, text in numbered]))
            written += len(batch)
    return int(start_s)


def _with_preceding_jobs(jobs: str, order: str) -> str:
    """Return a subquery of the jobs with `job_number`, `preceding_job` and `preceding_end`.

    SWF can name only one preceding job. Of several, that is the last to end.
    """
    return f"""(
        WITH numbered AS MATERIALIZED (SELECT *, row_number() OVER (ORDER BY {order}) AS job_number FROM {jobs}),
        awaited AS (SELECT job_number, cluster, unnest(depends_on) AS id FROM numbered),
        known AS (
            SELECT job_number, cluster, floor(epoch(ended_at)) AS end_s, unnest(list_distinct([job_id, array_id])) AS id
            FROM numbered
        ), last_to_end AS (
            SELECT awaited.job_number, max((known.end_s, known.job_number)) AS last
            -- Ids come round again, so the nearest earlier job of that id is meant.
            FROM awaited ASOF JOIN known ON awaited.id = known.id
                AND awaited.cluster IS NOT DISTINCT FROM known.cluster AND awaited.job_number > known.job_number
            GROUP BY awaited.job_number
        )
        SELECT *, last[1] AS preceding_end, last[2] AS preceding_job
        FROM numbered LEFT JOIN last_to_end USING (job_number)
    )"""


def _header(
    connection: duckdb.DuckDBPyConnection, selection: Selection, site: str | None, count: int, start_s: int
) -> list[tuple[str, object]]:
    """Return the header's keys and values. A value is None where it is not known."""
    zone, nodes, cores = connection.execute(
        "SELECT max(timezone), max(nodes), max(cores) FROM sites WHERE site IS NOT DISTINCT FROM ?", [site]
    ).fetchall()[0]
    in_order = "SELECT {0} FROM {1} WHERE {0} IS NOT NULL GROUP BY 1 ORDER BY length({0}), {0}"
    queues = connection.execute(in_order.format("queue", selection.jobs)).fetchall()
    clusters = connection.execute(in_order.format("cluster", selection.jobs)).fetchall()
    return [
        ("Version", "2.2"),
        ("Installation", site),
        ("Conversion", "gridharvest"),
        ("MaxJobs", count),
        ("MaxRecords", count),
        ("Preemption", "No"),
        ("UnixStartTime", start_s),
        ("TimeZoneString", zone),
        ("StartTime", f"{datetime.fromtimestamp(start_s, UTC):%a %b %d %H:%M:%S UTC %Y}"),
        ("MaxNodes", nodes),
        ("MaxProcs", cores),
        ("Note", "requested time is wall time"),
        ("Note", selection.partial_by and f"not the site's whole load: jobs were chosen by {selection.partial_by}"),
        ("MaxQueues", len(queues) or None),
        *(("Queue", f"{number} {name}") for number, (name,) in enumerate(queues, 1)),
        ("MaxPartitions", len(clusters) or None),
        *(("Partition", f"{number} {name}") for number, (name,) in enumerate(clusters, 1)),
    ]
