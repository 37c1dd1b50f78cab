"""Hosts that fail jobs fast, and so swallow the queue."""

import duckdb
import pandas as pd
from scipy import special

from gridharvest.analysis.jobs.outcomes import CRASHED
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.performance.findings.discovery import FALSE_DISCOVERY_RATE, q_values

_COLUMNS = [
    "host",
    "site",
    "fast_failures",
    "jobs",
    "expected_share",
    "median_wall_s",
    "first_at",
    "last_at",
    "q_value",
]
FEWEST_FAILURES = 5
# A failure is fast within a minute, or within this share of its workload's usual time.
_FAST_SHARE = 0.1
# The whole selection shows a host that is always bad, and single days one that broke for a while.
_WINDOWS = ("0", "coalesce(epoch(moment) // 86400, -1)::BIGINT")


def black_holes(connection: duckdb.DuckDBPyConnection, selection: Selection) -> pd.DataFrame:
    """Return the hosts on which far more jobs fail fast than on others, as `Findings.black_holes` describes."""
    found = []
    for window in _WINDOWS:
        table = connection.execute(_query(selection, window)).df()
        p_values = special.bdtrc(table["fast_failures"] - 1, table["jobs"], table["expected_share"].to_numpy(float))
        table["q_value"] = q_values(
            p_values.to_numpy(float), len(_WINDOWS) * int(table["tests"].to_numpy().max(initial=0))
        )
        far_more = table["fast_failures"] >= 2 * table["expected_share"] * table["jobs"]
        found.append(table[far_more & (table["q_value"] <= FALSE_DISCOVERY_RATE)])
    always, days = found
    episodes = days.groupby(["host", "site"], dropna=False, as_index=False).agg(
        {"fast_failures": "sum", "jobs": "sum", "expected_share": "mean", "median_wall_s": "median"}
        | {"first_at": "min", "last_at": "max", "q_value": "min"}
    )
    # The bad days date the fault better, unless they miss much of it.
    both = pd.concat(
        [episodes.assign(rank=episodes["fast_failures"] * 1.25), always.assign(rank=always["fast_failures"])]
    )
    return (
        both.sort_values(["rank", "host"], ascending=[False, True])
        .drop_duplicates(["host", "site"])[_COLUMNS]
        .reset_index(drop=True)
    )


def _query(selection: Selection, window: str) -> str:
    return f"""
        WITH ran AS NOT MATERIALIZED (
            SELECT host, site, hash(host, site) AS place, hash(workload) AS work, wall_s, state,
                coalesce({CRASHED}, false) AS failed, coalesce(started_at, ended_at, submitted_at) AS moment
            FROM {selection.jobs}
            WHERE host IS NOT NULL AND wall_s IS NOT NULL AND kind <> 'vm' AND state <> 'cancelled'
        ), usual AS (
            SELECT work, exp(avg(ln(wall_s))) AS usual_s FROM ran
            WHERE NOT failed AND state IN ('completed', 'unknown') AND wall_s > 0 GROUP BY work
        ), marked AS NOT MATERIALIZED (
            SELECT *, {window} AS span, failed AND wall_s <= greatest(60, {_FAST_SHARE} * usual_s) AS fast
            FROM ran LEFT JOIN usual USING (work)
        ), counts AS (
            SELECT place, span, count(*) AS jobs, count_if(fast)::BIGINT AS fast_failures FROM marked GROUP BY ALL
        ), candidates AS (
            FROM counts WHERE fast_failures >= {FEWEST_FAILURES} AND fast_failures >= jobs / 2
        ), elsewhere AS (
            -- A broken workload fails on every host. Work that no sound host ran is taken for broken.
            SELECT work, span, (count_if(fast) + 1) / (count(*) + 1) AS share
            FROM marked ANTI JOIN candidates USING (place, span) SEMI JOIN candidates USING (span) GROUP BY ALL
        )
        SELECT host, site, jobs, fast_failures, avg(coalesce(share, 1)) AS expected_share,
            median(wall_s) FILTER (fast) AS median_wall_s, min(moment) FILTER (fast) AS first_at,
            max(moment) FILTER (fast) AS last_at,
            (SELECT count(*) FROM counts WHERE jobs >= {FEWEST_FAILURES}) AS tests
        FROM marked JOIN candidates USING (place, span) LEFT JOIN elsewhere USING (work, span)
        GROUP BY host, site, span, jobs, fast_failures"""
