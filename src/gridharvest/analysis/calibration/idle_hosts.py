"""Outages of single hosts: they ran nothing for days, while the hosts like them worked and jobs waited."""

from collections.abc import Sequence

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.calibration.hardware import node_list
from gridharvest.analysis.calibration.history import LONG_WAIT_S
from gridharvest.analysis.calibration.host_types import HostType
from gridharvest.analysis.calibration.host_use import placements
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.jobs.times import RAN
from gridharvest.common.instants import instant_at
from gridharvest.simulator.model.rules import Downtime

_DAY_S = 86_400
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
    work = _read_work(connection, selection) if type_of else pd.DataFrame(columns=["place"])
    work["type"] = work["place"].map(type_of)
    if not work["type"].notna().any():
        return []
    # After the last start, hosts fall idle because the log ends.
    first_day, end_day = int(work["first_day"].min()), int(work["first_day"].max())
    work[["first_day", "end_day"]] = work[["first_day", "end_day"]].clip(upper=end_day) - first_day
    found = [_outages(alike, end_day - first_day) for _, alike in work.groupby("type")]
    spans = pd.concat(found).groupby(["start", "end"], as_index=False)
    outages = spans.agg(hosts=("place", list), host_days=("place", "size"))
    outages["host_days"] *= outages["end"] - outages["start"]
    return [
        Downtime(
            start=instant_at((first_day + start) * _DAY_S),
            end=instant_at((first_day + end) * _DAY_S),
            nodes=[node_list(hosts) or ",".join(hosts)],
            basis={"nodes": "fitted: they ran nothing while jobs waited for such nodes"},
        )
        for start, end, hosts, _ in outages.nlargest(_MOST_OUTAGES, "host_days").sort_index().to_numpy()
    ]


def _read_work(connection: duckdb.DuckDBPyConnection, selection: Selection) -> pd.DataFrame:
    """Return for each host and each day on which it started jobs the day after their last, and whether any had waited.

    Only the wait of a job for one host counts, since hosts are rightly kept idle for a wide one.
    """
    return connection.execute(f"""
        SELECT place, floor(start_s / {_DAY_S})::INTEGER AS first_day,
            max(floor(end_s / {_DAY_S}))::INTEGER + 1 AS end_day,
            coalesce(bool_or(host_count = 1 AND queued_s > {LONG_WAIT_S}), false) AS waited
        FROM (SELECT *, start_s + wall_s AS end_s FROM {placements(selection)}) WHERE {RAN}
        GROUP BY ALL ORDER BY first_day""").df()


def _outages(work: pd.DataFrame, days: int) -> pd.DataFrame:
    """Return the `place`, `start` and `end` of each outage among the hosts of one type. Days count from 0."""
    idle = _idle_spans(work, days)
    host_count = work["place"].nunique()
    changes = np.bincount(idle["start"], minlength=days + 1) - np.bincount(idle["end"], minlength=days + 1)
    working = host_count - np.cumsum(changes)
    in_demand = np.bincount(work["first_day"], work["waited"], days + 1) > 0
    crowded = in_demand & (working >= _LEAST_SHARE_WORKING * (host_count - 1))

    def share_of_days(chosen: np.ndarray) -> "pd.Series[float]":
        so_far = np.append(0, np.cumsum(chosen))
        shares: pd.Series[float] = (so_far[idle["end"]] - so_far[idle["start"]]) / (idle["end"] - idle["start"])
        return shares

    length = idle["end"] - idle["start"]
    is_down = (length >= _FEWEST_DAYS) & (share_of_days(crowded) >= _LEAST_SHARE_OF_DAYS)
    is_absent = (length >= _ABSENT_DAYS) & (share_of_days(in_demand) >= _LEAST_SHARE_OF_DAYS)
    return idle[is_down | is_absent]


def _idle_spans(work: pd.DataFrame, days: int) -> pd.DataFrame:
    """Return the `place`, `start` and `end` of each run of whole days on which a host ran nothing."""
    busy_until = work.groupby("place")["end_day"].cummax()
    idle_from = busy_until.groupby(work["place"]).shift(fill_value=0)
    before_work = pd.DataFrame({"place": work["place"], "start": idle_from, "end": work["first_day"]})
    after_all = busy_until.groupby(work["place"]).max().rename("start").reset_index().assign(end=days)
    spans = pd.concat([before_work, after_all], ignore_index=True)
    return spans[spans["start"] < spans["end"]]
