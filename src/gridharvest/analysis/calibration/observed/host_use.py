"""What the inventory and the jobs show of each host."""

import duckdb
import pandas as pd

from gridharvest.analysis.calibration.history import LONG_WAIT_S
from gridharvest.analysis.jobs.outcomes import REPLAYABLE, REPLAYED_CORES
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.jobs.times import dated_jobs

# Peaks take a sort of every start and end, and this many jobs fill each node of a large site many times.
_MOST_PLACEMENTS = 600_000


def placements(selection: Selection) -> str:
    """Return a subquery with a row for each job on each of its hosts, with an equal share of what the job had.

    The host is `place`, and `host_count` says how many the job had.
    """
    return f"""(
        SELECT unnest(names) AS place, len(names) AS host_count, queue, cpu_model, start_s, wall_s,
            coalesce(queued_s, wait_s) AS queued_s, CASE WHEN gpus > 0 THEN gpu_model END AS gpu_model,
            greatest({REPLAYED_CORES} // host_count, 1) AS cores, ceil(coalesce(gpus, 0) / host_count)::BIGINT AS gpus,
            coalesce(requested_memory_bytes, 0) // host_count AS memory
        FROM (
            SELECT *, CASE WHEN len(hosts) > 1 THEN list_distinct(hosts) ELSE [host] END AS names
            FROM {dated_jobs(selection)} WHERE host IS NOT NULL))"""


def read_hosts(connection: duckdb.DuckDBPyConnection, selection: Selection, site: str | None) -> pd.DataFrame:
    """Return a row for each host that ran jobs or is in the inventory, indexed by its name.

    `listed_cores`, `listed_gpus` and `listed_memory` are the inventory's. `cores`, `gpus` and `memory` are the most
    that jobs had at once, and `widest_cores` and the like the most that one job had. Memory is in bytes.
    `starts` counts the jobs that the peaks rest on, `shared_starts` those of them that found another job there, and
    `narrow_waiters` those that had waited and took at most half of the host. `cores_ran_out` and
    `memory_ran_out` are 1 if that peak was reached while GPUs were free.
    """
    hosts = connection.execute(
        f"""
        WITH seen AS (
            SELECT place, coalesce(max(cpu_model) FILTER (host_count = 1), max(cpu_model)) AS cpu_model,
                coalesce(max(gpu_model) FILTER (host_count = 1), max(gpu_model)) AS gpu_model,
                max(cores) FILTER (host_count = 1) AS widest_cores, max(cores) AS widest_share,
                max(gpus) AS widest_gpus, max(memory) AS widest_memory, count(*) AS jobs
            FROM {placements(selection)} GROUP BY place
        ), listed AS (
            SELECT host AS place, cpu_model, gpu_model, cores, gpus, memory_bytes FROM hosts
            WHERE site IS NOT DISTINCT FROM $site OR site IS NULL AND host IN (SELECT place FROM seen)
            QUALIFY row_number() OVER (PARTITION BY host ORDER BY valid_from DESC NULLS LAST, site, cores) = 1
                AND (valid_to IS NULL OR host IN (SELECT place FROM seen))
        )
        SELECT place, coalesce(listed.cpu_model, seen.cpu_model) AS cpu_model,
            coalesce(listed.gpu_model, seen.gpu_model) AS gpu_model, cores::DOUBLE AS listed_cores,
            gpus::DOUBLE AS listed_gpus, nullif(memory_bytes, 0)::DOUBLE AS listed_memory,
            coalesce(COLUMNS('widest_.*|jobs'), 0)::DOUBLE
        FROM seen FULL JOIN listed USING (place) ORDER BY place""",
        {"site": site},
    ).df()
    hosts = hosts.set_index("place")
    peaks = _read_peaks(connection, selection, int(hosts["jobs"].sum())).reindex(hosts.index).fillna(0)
    hosts = hosts.join(peaks)
    for amount in ("cores", "gpus", "memory"):
        hosts[amount] = hosts[[amount, f"widest_{amount}"]].max(axis=1)
    # An equal share can be too large for a small host. It counts if nothing else does, or if the job needs it to fit.
    by_share = (hosts["cores"] == 0) | (hosts["widest_share"] > hosts["cores"].max())
    hosts.loc[by_share, "cores"] = hosts.loc[by_share, "widest_cores"] = hosts["widest_share"]
    return hosts


def _read_peaks(connection: duckdb.DuckDBPyConnection, selection: Selection, count: int) -> pd.DataFrame:
    """Return the peaks and the counts of starts of each host, from the latest of the `count` placements."""
    ran = f"FROM {placements(selection)} WHERE wall_s > 0 AND start_s IS NOT NULL"
    if count > _MOST_PLACEMENTS:
        # The same share of the jobs is far cheaper to find.
        ran += f""" AND start_s >= (
            SELECT quantile_disc(start_s, {1 - _MOST_PLACEMENTS / count}) FROM {dated_jobs(selection)}
            WHERE {REPLAYABLE})"""
    # A log that counts whole seconds can make a job overlap the next by one. Ends come before starts.
    query = f"""
        WITH ran AS MATERIALIZED ({ran}), changes AS (
            SELECT *, start_s AS instant, 1 AS sign FROM ran
            UNION ALL SELECT *, start_s + greatest(wall_s - 1, wall_s / 2), -1 FROM ran
        ), levels AS (
            SELECT place, sign, queued_s, cores AS own_cores, sum(sign) OVER so_far AS jobs,
                sum(sign * cores * (host_count = 1)::INTEGER) OVER so_far AS sure_cores,
                sum(sign * memory * (host_count = 1)::INTEGER) OVER so_far AS sure_memory,
                sum(sign * cores) OVER so_far AS cores, sum(sign * memory) OVER so_far AS memory,
                sum(sign * gpus) OVER so_far AS gpus, max(cores) OVER (PARTITION BY hash(place)) AS widest
            FROM changes WINDOW so_far AS (PARTITION BY hash(place) ORDER BY instant, sign)
        )
        -- Records do not say how a job was spread over its hosts, so a peak that rests on equal shares may be wrong.
        SELECT place, greatest(max(sure_cores), quantile_disc(cores, 0.5))::DOUBLE AS cores,
            greatest(max(sure_memory), quantile_disc(memory, 0.5))::DOUBLE AS memory, max(gpus)::DOUBLE AS gpus,
            arg_max(gpus, cores * 1000 - gpus) < max(gpus) AS cores_ran_out,
            arg_max(gpus, memory * 1000 - gpus) < max(gpus) AS memory_ran_out,
            count(*) AS starts, count_if(jobs > 1)::BIGINT AS shared_starts,
            count(*) FILTER (queued_s > {LONG_WAIT_S} AND 2 * own_cores <= widest) AS narrow_waiters
        FROM levels WHERE sign = 1 GROUP BY place"""
    return connection.execute(query).df().set_index("place").astype(float)
