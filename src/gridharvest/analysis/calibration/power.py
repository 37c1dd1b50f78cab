"""Each node type's power, from the energy that its jobs recorded."""

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.jobs.outcomes import REPLAYED_CORES
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.presenting.readable import significant
from gridharvest.simulator.model.power import Power, assumed_power
from gridharvest.simulator.model.site import NodeType

_FEWEST_JOBS = 5
# Energy counters are sampled, so short jobs read badly.
_SHORTEST_S = 60
_LEAST_SPREAD = 0.05
# A reading this many times the usual highest is a counter that wrapped.
_GLITCH = 10


def add_power(types: list[NodeType], connection: duckdb.DuckDBPyConnection, selection: Selection) -> None:
    """Set each node type's `power`: fitted where its CPU model has jobs with `energy_j`, else assumed."""
    readings = _readings(connection, selection)
    for nodes in types:
        own = readings["cpu_model"] == nodes.cpu_model if nodes.cpu_model else readings["cpu_model"].isna()
        fitted = _fit(readings if len(types) == 1 else readings[own], nodes.cores)
        nodes.power = fitted or assumed_power(nodes.cores)
        if not fitted:
            nodes.basis["power"] = "assumed: too few jobs record their energy; put your own figures here"


def _readings(connection: duckdb.DuckDBPyConnection, selection: Selection) -> pd.DataFrame:
    usable = f"energy_j > 0 AND wall_s >= {_SHORTEST_S} AND {REPLAYED_CORES} > 0"
    if not selection.any(connection, usable):
        return pd.DataFrame(columns=["cpu_model"])
    return connection.execute(f"""
        SELECT cpu_model, {REPLAYED_CORES}::DOUBLE AS cores, nodes::DOUBLE AS nodes, wall_s,
            energy_j / wall_s AS watts,
            CASE WHEN cpu_s >= 0 THEN least(cpu_s / wall_s / cores, 1) END AS efficiency,
            host IS NOT NULL AND started_at IS NOT NULL
                AND coalesce(max(ended_at) OVER earlier <= started_at, true)
                AND coalesce(lead(started_at) OVER host_order >= ended_at, true) AS alone
        FROM {selection.jobs} WHERE wall_s > 0
        WINDOW host_order AS (PARTITION BY host ORDER BY started_at, job_id),
            earlier AS (host_order ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
        QUALIFY {usable}""").df()


def _fit(jobs: pd.DataFrame, node_cores: int) -> Power | None:
    """Fit a line to watts per node against load, or return None if the jobs are too few.

    Only jobs that had their nodes to themselves show the idle draw.
    """
    if len(jobs) < _FEWEST_JOBS:
        return None
    nodes = np.fmax(np.ceil(jobs["cores"] / node_cores), jobs["nodes"])
    jobs = jobs.assign(watts=jobs["watts"] / nodes, share=jobs["cores"] / nodes / node_cores)
    jobs = jobs[jobs["watts"] <= _GLITCH * jobs["watts"].quantile(0.75, "lower")]
    alone = jobs[jobs["alone"] | (jobs["share"] == 1)]
    exclusive = len(alone) >= _FEWEST_JOBS
    jobs = alone if exclusive else jobs

    # The simulator counts a job's cores as busy, so busy means as busy as this site's jobs keep them.
    known = jobs.dropna(subset="efficiency")
    usual = np.average(known["efficiency"], weights=known["wall_s"] * known["cores"]) if len(known) else 1
    load = jobs["share"] * (jobs["efficiency"] / usual).fillna(1)
    default = assumed_power(node_cores)
    idle_share = default.idle_w / default.busy_w
    idle_basis = "assumed: a usual share of busy_w"
    mean_w = np.average(jobs["watts"], weights=jobs["wall_s"])
    mean_load = np.average(load, weights=jobs["wall_s"])
    busy_w = mean_w / (idle_share + (1 - idle_share) * mean_load if exclusive else mean_load)
    if load.std() >= _LEAST_SPREAD:
        slope, intercept = np.polyfit(load, jobs["watts"], 1, w=np.sqrt(jobs["wall_s"]))
        busy_w = intercept + slope if slope > 0 else mean_w
        if exclusive and 0.05 * busy_w < intercept < 0.95 * busy_w:
            idle_share = intercept / busy_w
            idle_basis = "fitted: the same jobs' power, extended to no load"
    return Power(
        off_w=significant(busy_w * (default.off_w / default.busy_w), 4),
        idle_w=significant(busy_w * idle_share, 4),
        busy_w=significant(busy_w, 4),
        basis={"off_w": "assumed", "idle_w": idle_basis, "busy_w": f"fitted: the energy of {len(jobs):,} jobs"},
    )
