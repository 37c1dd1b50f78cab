"""What was known of a site at one moment. A forecast reads only this copy, so nothing later can reach it."""

from uuid import uuid4

import duckdb
import pandas as pd

from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.jobs.times import dated_jobs
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.jobs import Flags

STARTED = ("running", "suspended")
"""The states of the jobs in a queue that no longer wait."""

_MOST_FINISHED = 100_000
_REQUEST = """site, cluster, job_id, user_name, group_name, queue, qos, workload, job_name, cores, nodes, gpus,
    gpu_model, requested_memory_bytes, time_limit_s, constraints, reservation, depends_on, array_id, array_limit,
    extra"""
_AT_THE_SITE = "site IS NOT DISTINCT FROM $site AND counted"
_IN_FORCE = """
    SELECT * REPLACE (if(epoch(valid_to) <= $at, valid_to, NULL) AS valid_to) FROM {}
    WHERE coalesce(site = $site, true) AND coalesce(epoch(valid_from) <= $at, true)"""
# An outage that is not over ends at the moment here. A listing's own date moves with each later change to it.
_RULES = f"""
    SELECT * REPLACE (
        CASE WHEN kind = 'outage' AND coalesce(epoch((facts ->> 'ends_at')::TIMESTAMPTZ) > $at, true)
            THEN json_merge_patch(facts, json_object('ends_at', strftime(to_timestamp($at), '%Y-%m-%dT%H:%M:%S.%fZ')))
            ELSE facts END AS facts,
        max(stored_at) FILTER (kind <> 'listing') OVER (PARTITION BY source, topic) AS stored_at
    )
    FROM ({_IN_FORCE.format("rule_records")})
    WHERE kind <> 'outage' OR epoch((facts ->> 'starts_at')::TIMESTAMPTZ) <= $at"""


def timed_jobs(site: str | None, condition: str = "true") -> str:
    """Return a subquery of the site's jobs that meet the `condition`, with `submit_s`, `start_s` and `end_s`.

    A later attempt is submitted when the one before it ends. A job that never ran has no start.
    """
    return f"""(
        SELECT * REPLACE (if(wall_s > 0, start_s, NULL) AS start_s), greatest(
            least(arrival_s, start_s),
            lag(end_s) OVER (PARTITION BY cluster, job_id, arrival_s ORDER BY attempt, end_s)
        ) AS submit_s
        FROM {dated_jobs(Selection(site or ""))} WHERE end_s IS NOT NULL AND {condition}
    )"""


def queue_in_records(connection: duckdb.DuckDBPyConnection, site: str | None, at_s: float) -> pd.DataFrame:
    """Return the jobs that were running or waiting at the moment, with only what was known of them by then."""
    still_there = f"""
        SELECT *, epoch(least(submitted_at, started_at)) AS submit_s, epoch(started_at) AS start_s, 1e18 AS end_s
        FROM live_jobs WHERE {_AT_THE_SITE}"""
    return connection.execute(
        f"""
        SELECT {_REQUEST}, to_timestamp(submit_s) AS submitted_at,
            if(epoch(eligible_at) <= $at, eligible_at, NULL) AS eligible_at,
            if(start_s <= $at, 'running', 'waiting') AS state,
            if(start_s <= $at, to_timestamp(start_s), NULL) AS started_at,
            if(start_s <= $at, coalesce(hosts, [host]), NULL) AS hosts
        FROM (FROM {timed_jobs(site, "arrival_s <= $at AND end_s > $at")} UNION ALL BY NAME {still_there})
        WHERE submit_s <= $at
        -- A live job may have been requeued since.
        QUALIFY row_number() OVER (PARTITION BY cluster, job_id, submitted_at ORDER BY end_s) = 1
        ORDER BY submit_s, length(job_id), job_id""",
        {"site": site, "at": at_s},
    ).df()


def live_queue(connection: duckdb.DuckDBPyConnection, site: str | None) -> tuple[pd.DataFrame, float]:
    """Return the site's running and waiting jobs, and when they were seen. Raises `AnalysisError` if never."""
    query = "SELECT epoch(max(seen_at)) FROM live_queues WHERE site IS NOT DISTINCT FROM ?"
    ((seen_s,),) = connection.execute(query, [site]).fetchall()
    if seen_s is None:
        raise AnalysisError(
            "no harvest has read this site's queue: give a saved one with --queue FILE, or a past moment with --at"
        )
    query = f"FROM live_jobs WHERE {_AT_THE_SITE} ORDER BY submitted_at, length(job_id), job_id"
    return connection.execute(query, {"site": site}).df(), seen_s


def passing(connection: duckdb.DuckDBPyConnection, queue: pd.DataFrame, chosen: Selection) -> Flags:
    """Return which rows of the queue pass the filters."""
    connection.register("present", queue.assign(place=queue.index))
    query = f"SELECT place FROM (FROM present UNION ALL BY NAME (FROM jobs LIMIT 0)) WHERE {chosen.condition}"
    places = connection.execute(query).fetchnumpy()["place"]
    connection.unregister("present")
    return queue.index.isin(places)


def store_at(
    connection: duckdb.DuckDBPyConnection, site: str | None, at_s: float, queue: pd.DataFrame
) -> duckdb.DuckDBPyConnection:
    """Return a database in memory with the site's `rule_records`, `hosts`, `sites` and `jobs` as of the moment.

    `jobs` has the latest of those that had `finished`, and those `queued`, as if the running ones had just ended.
    """
    latest = f"SELECT end_s FROM {dated_jobs(Selection(site or ''))} WHERE end_s <= ? ORDER BY 1 DESC LIMIT ?"
    ((since_s,),) = connection.execute(f"SELECT min(end_s) FROM ({latest})", [at_s, _MOST_FINISHED]).fetchall()
    has_ended = f"end_s BETWEEN '{since_s or 0!r}'::DOUBLE AND $at AND {_AT_THE_SITE}"
    tables = {
        "finished": f"FROM {timed_jobs(site, has_ended)}",
        "rule_records": _RULES,
        "hosts": _IN_FORCE.format("hosts"),
        "sites": _IN_FORCE.format("sites"),
    }
    # By default DuckDB would spill users' names into the working folder.
    ((spill,),) = connection.execute("SELECT current_setting('temp_directory')").fetchall()
    known = duckdb.connect(config={"temp_directory": spill and f"{spill}-{uuid4().hex}"})
    known.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
    for name, query in tables.items():
        known.from_arrow(connection.sql(query, params={"site": site, "at": at_s}).to_arrow_table()).create(name)
    write_queue(known, "queued", [queue], site, at_s)
    known.execute("""
        CREATE VIEW jobs AS SELECT * EXCLUDE (arrival_s, submit_s, start_s, end_s, place, run_s, seen_at)
        FROM (FROM finished UNION ALL BY NAME FROM queued)""")
    known.execute("CREATE VIEW live_jobs AS FROM queued; CREATE VIEW live_queues AS SELECT DISTINCT site FROM queued")
    return known


def write_queue(
    known: duckdb.DuckDBPyConnection, table: str, parts: list[pd.DataFrame], site: str | None, at_s: float
) -> None:
    """Put jobs with any of the columns of `live_jobs` into a table like `finished`. `place` numbers them in order."""
    further = "0 AS place, 0::DOUBLE AS run_s, ended_at AS seen_at"
    known.execute(f"CREATE OR REPLACE TABLE {table} AS SELECT *, {further} FROM finished LIMIT 0")
    columns = known.table(table).columns
    written = 0
    for part in filter(len, parts):
        rows = part.filter(items=columns).assign(place=range(written, written + len(part)))
        known.append(table, rows, by_name=True)
        written += len(part)
    # The time for which a job was suspended does not count as run.
    start_s = f"CASE WHEN state IN {STARTED} THEN least(coalesce(epoch(seen_at) - wall_s, epoch(started_at)), $at) END"
    known.execute(
        f"UPDATE {table} SET start_s = {start_s}, submit_s = least(epoch(submitted_at), {start_s}, $at)", {"at": at_s}
    )
    known.execute(
        f"""
        UPDATE {table} SET site = $site, attempt = 1, counted = true, state = coalesce(state, 'waiting'),
            host = hosts[1], submitted_at = to_timestamp(submit_s), started_at = to_timestamp(start_s),
            wait_s = start_s - submit_s, wall_s = $at - start_s""",
        {"site": site, "at": at_s},
    )
