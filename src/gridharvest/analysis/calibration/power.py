"""Each node type's power, from the energy that its jobs recorded."""

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.jobs.selection import Selection
from gridharvest.simulator.model.power import Power, assumed_power
from gridharvest.simulator.model.site import NodeType

_FEWEST_JOBS = 5
# Energy counters are sampled, so short jobs read badly.
_SHORTEST_S = 60
_LEAST_SPREAD = 0.05
# A reading this many times the usual highest is a counter that wrapped.
_GLITCH = 10


def add_power(types: list[NodeType], connection: duckdb.DuckDBPyConnection, selection: Selection) -> None:
    """Fitted where the type's CPU model has jobs with `energy_j`, else assumed."""
    readings = _readings(connection, selection)
    for nodes in types:
        own = readings["cpu_model"] == nodes.cpu_model if nodes.cpu_model else readings["cpu_model"].isna()
        fitted = _fit(readings if len(types) == 1 else readings[own], nodes.cores)
        nodes.power = fitted or assumed_power(nodes.cores)
        if not fitted:
            nodes.basis["power"] = "assumed: too few jobs record their energy; put your own figures here"


def _readings(connection: duckdb.DuckDBPyConnection, selection: Selection) -> pd.DataFrame:
    usable = f"energy_j > 0 AND wall_s >= {_SHORTEST_S} AND cores > 0"
    if not selection.any(connection, usable):
        return pd.DataFrame(columns=["cpu_model"])
    return connection.execute(f"""
        SELECT cpu_model, cores::DOUBLE AS cores, nodes::DOUBLE AS nodes, wall_s, energy_j / wall_s AS watts,
            CASE WHEN cpu_s >= 0 THEN least(cpu_s / wall_s / cores, 1) END AS efficiency,
            host IS NOT NULL AND started_at IS NOT NULL
                AND coalesce(max(ended_at) OVER earlier <= started_at, true)
                AND coalesce(lead(started_at) OVER host_order >= ended_at, true) AS alone
        FROM {selection.jobs} WHERE wall_s > 0
        WINDOW host_order AS (PARTITION BY host ORDER BY started_at, job_id),
            earlier AS (host_order ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
        QUALIFY {usable}""").df()


def _fit(jobs: pd.DataFrame, node_cores: int) -> Power | None:
    """A line through watts per node against load. Only jobs that had their nodes to themselves show the idle draw."""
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
    idle_share, idle_basis = default.idle_w / default.busy_w, "assumed: a usual share of busy_w"
    mean_w, mean_load = (np.average(values, weights=jobs["wall_s"]) for values in (jobs["watts"], load))
    busy_w = mean_w / (idle_share + (1 - idle_share) * mean_load if exclusive else mean_load)
    if load.std() >= _LEAST_SPREAD:
        slope, intercept = np.polyfit(load, jobs["watts"], 1, w=np.sqrt(jobs["wall_s"]))
        busy_w = intercept + slope if slope > 0 else mean_w
        if exclusive and 0.05 * busy_w < intercept < 0.95 * busy_w:
            idle_share, idle_basis = intercept / busy_w, "fitted: the same jobs' power, extended to no load"
    off_w, idle_w, busy_w = (
        float(f"{busy_w * share:.4g}") for share in (default.off_w / default.busy_w, idle_share, 1)
    )
    basis = {"off_w": "assumed", "idle_w": idle_basis, "busy_w": f"fitted: the energy of {len(jobs):,} jobs"}
    return Power(off_w=off_w, idle_w=idle_w, busy_w=busy_w, basis=basis)
