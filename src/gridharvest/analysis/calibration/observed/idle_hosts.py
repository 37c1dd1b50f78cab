"""Outages of single hosts: they ran nothing for days, while the hosts like them worked and jobs waited."""

import math
from collections.abc import Sequence

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.calibration.hardware import node_list
from gridharvest.analysis.calibration.history import LONG_WAIT_S
from gridharvest.analysis.calibration.observed.host_types import HostType
from gridharvest.analysis.calibration.observed.host_use import placements
from gridharvest.analysis.calibration.scoring import DAY_S
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.jobs.times import RAN, dated_jobs
from gridharvest.common.instants import instant_at
from gridharvest.simulator.jobs import Flags, Integers
from gridharvest.simulator.model.rules import Downtime

# A short log has shorter days, so that it has at least this many.
_DAYS_IN_A_SHORT_LOG = 20
_FEWEST_DAYS = 2
# A day shows an outage if jobs waited for a type and this share of its other hosts worked.
_LEAST_SHARE_WORKING = 0.8
_LEAST_SHARE_OF_DAYS = 0.5
# A host that is away for so long had not been bought yet, or was retired, perhaps with most of its type.
_ABSENT_DAYS = 30
# The site file stays short, and each outage slows the simulation a little.
_MOST_OUTAGES = 200


def idle_host_outages(
    connection: duckdb.DuckDBPyConnection, selection: Selection, types: Sequence[HostType]
) -> list[Downtime]:
    """Return the largest outages, in whole days and in order of time. Hosts that have no name in a type have none."""
    type_of = {host: number for number, each in enumerate(types) if each.nodes.names for host in each.hosts}
    # Later than these jobs' last submission, a host may be running others.
    ((first_s, last_s),) = connection.execute(
        f"SELECT min(start_s), max(arrival_s) FROM {dated_jobs(selection)} WHERE {RAN} AND host IS NOT NULL"
    ).fetchall()
    if not type_of or first_s is None or last_s <= first_s:
        return []
    day_s = min(math.ceil((last_s - first_s) / _DAYS_IN_A_SHORT_LOG), DAY_S)
    work = _read_work(connection, selection, day_s)
    work["type"] = work["place"].map(type_of)
    if not work["type"].notna().any():
        return []
    first_day, end_day = int(first_s // day_s), int(last_s // day_s)
    for day in ("waiting_day", "first_day", "end_day"):
        work[day] = work[day].clip(first_day, end_day) - first_day
    found = [_outages(alike, end_day - first_day) for _, alike in work.groupby("type")]
    spans = pd.concat(found).groupby(["start", "end"], as_index=False)
    outages = spans.agg(hosts=("place", list), host_days=("place", "size"))
    outages["host_days"] *= outages["end"] - outages["start"]
    return [
        Downtime(
            start=instant_at((first_day + start) * day_s),
            end=instant_at((first_day + end) * day_s),
            nodes=[node_list(hosts) or ",".join(hosts)],
            basis={"nodes": "fitted: they ran nothing while jobs waited for such nodes"},
        )
        for start, end, hosts, _ in outages.nlargest(_MOST_OUTAGES, "host_days").sort_index().to_numpy()
    ]


def _read_work(connection: duckdb.DuckDBPyConnection, selection: Selection, day_s: int) -> pd.DataFrame:
    """Return a row for each host and each `first_day` on which it started jobs.

    `end_day` is the day after their last, and `waiting_day` the first on which one of them waited, if any did. Only
    jobs for one host count there, since hosts are rightly kept idle for a wide one.
    """
    return connection.execute(f"""
        SELECT place, floor(start_s / {day_s})::INTEGER AS first_day,
            max(floor(end_s / {day_s}))::INTEGER + 1 AS end_day,
            min(floor((start_s - queued_s) / {day_s}))
                FILTER (host_count = 1 AND queued_s > {min(LONG_WAIT_S, day_s)}) AS waiting_day
        FROM (SELECT *, start_s + wall_s AS end_s FROM {placements(selection)}) WHERE {RAN}
        GROUP BY ALL ORDER BY first_day""").df()


def _outages(work: pd.DataFrame, days: int) -> pd.DataFrame:
    """Return the `place`, `start` and `end` of each outage among the hosts of one type. Days count from 0."""
    idle = _idle_spans(work, days)
    host_count = work["place"].nunique()
    working = host_count - _count_by_day(idle["start"], idle["end"], days)
    waited = work.dropna(subset="waiting_day")
    in_demand = _count_by_day(waited["waiting_day"].astype(int), waited["first_day"] + 1, days) > 0
    crowded = in_demand & (working >= _LEAST_SHARE_WORKING * (host_count - 1))

    def share_of_days(chosen: Flags) -> "pd.Series[float]":
        so_far = np.append(0, np.cumsum(chosen))
        shares: pd.Series[float] = (so_far[idle["end"]] - so_far[idle["start"]]) / (idle["end"] - idle["start"])
        return shares

    length = idle["end"] - idle["start"]
    is_down = (length >= _FEWEST_DAYS) & (share_of_days(crowded) >= _LEAST_SHARE_OF_DAYS)
    is_absent = (length >= _ABSENT_DAYS) & (share_of_days(in_demand) >= _LEAST_SHARE_OF_DAYS)
    return idle[is_down | is_absent]


def _count_by_day(starts: "pd.Series[int]", ends: "pd.Series[int]", days: int) -> Integers:
    """Return for each day how many of the spans cover it. A span does not cover its end."""
    counts: Integers = np.cumsum(np.bincount(starts, minlength=days + 2) - np.bincount(ends, minlength=days + 2))
    return counts


def _idle_spans(work: pd.DataFrame, days: int) -> pd.DataFrame:
    """Return the `place`, `start` and `end` of each run of whole days on which a host ran nothing."""
    busy_until = work.groupby("place")["end_day"].cummax()
    idle_from = busy_until.groupby(work["place"]).shift(fill_value=0)
    before_work = pd.DataFrame({"place": work["place"], "start": idle_from, "end": work["first_day"]})
    after_all = busy_until.groupby(work["place"]).max().rename("start").reset_index().assign(end=days)
    spans = pd.concat([before_work, after_all], ignore_index=True)
    return spans[spans["start"] < spans["end"]]
