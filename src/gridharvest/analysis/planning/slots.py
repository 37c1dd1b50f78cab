"""How many of the production's jobs each site can run at once, and how soon."""

from collections.abc import Mapping
from dataclasses import dataclass

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.jobs.capacity import site_capacities
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.simulator.jobs import Floats

_WAITS_KEPT = 200


@dataclass(frozen=True)
class JobShape:
    """What one job occupies."""

    cores: float
    """The mean over running time."""
    widest: float
    memory_bytes: float | None
    spans_nodes: bool


def site_slots(
    connection: duckdb.DuckDBPyConnection, shape: JobShape, cores: Mapping[str, float], share: float
) -> pd.DataFrame:
    """Return a row by site with `cores`, `cores_basis`, `memory_fit`, `slots` and `wait_s`.

    The sites and sizes are those in `cores`; if that is empty, they are all sites, each with `share` of its size.
    """
    waits = connection.execute(f"""
        SELECT coalesce(site, '') AS site, median(wait_s::FLOAT)::DOUBLE AS wait_s
        FROM {Selection().jobs} GROUP BY ALL ORDER BY site""").df()
    rows = []
    capacities = {} if cores else site_capacities(connection, list(waits["site"]))
    memory_fit = _memory_fit(connection, shape)
    for site in cores or waits["site"]:
        if cores:
            size = float(cores[site])
            basis = "given"
        elif capacity := capacities.get(site):
            size = float(np.floor(capacity.latest * share))
            basis = capacity.basis
        else:
            size = np.nan
            basis = "unknown"
        rows.append((site, size, basis, memory_fit.get(site, np.nan)))
    table = pd.DataFrame(rows, columns=["site", "cores", "cores_basis", "memory_fit"]).merge(waits, "left")
    usable = table["cores"] * table["memory_fit"].fillna(1)
    table["slots"] = np.floor(usable / shape.cores + 1e-9) * (usable + 1e-9 >= shape.widest)
    return table.set_index("site")


def daily_waits(connection: duckdb.DuckDBPyConnection) -> dict[str, Floats]:
    """Return equally likely waits by site: each is the median of the day on which a random job was submitted."""
    days = connection.execute(f"""
        SELECT coalesce(site, '') AS site, floor(epoch(submitted_at) / 86400) AS day,
            median(wait_s::FLOAT)::DOUBLE AS wait_s, count(*) AS jobs
        FROM {Selection().jobs} WHERE wait_s IS NOT NULL GROUP BY ALL""").df()
    shares = (np.arange(_WAITS_KEPT) + 0.5) / _WAITS_KEPT
    return {
        str(site): np.quantile(rows["wait_s"], shares, weights=rows["jobs"], method="inverted_cdf")
        for site, rows in days.groupby("site")
    }


def _memory_fit(connection: duckdb.DuckDBPyConnection, shape: JobShape) -> dict[str, float]:
    """Return, by site, the share of the inventory's job slots that still have enough memory when all are in use."""
    if shape.memory_bytes is None:
        return {}
    hosts = connection.execute(f"""
        WITH sized AS (FROM hosts WHERE cores > 0 AND memory_bytes > 0 AND (valid_to IS NULL OR valid_to > now()))
        SELECT at_site, cores::DOUBLE AS cores, memory_bytes::DOUBLE AS memory_bytes FROM (
            SELECT *, coalesce(site, '') AS at_site FROM sized
            UNION ALL
            -- A host with no site belongs to each site whose jobs ran on it.
            SELECT sized.*, at_site FROM sized JOIN (
                SELECT DISTINCT host, site AS at_site FROM {Selection().jobs} WHERE site IS NOT NULL
            ) USING (host) WHERE site IS NULL
        ) QUALIFY row_number() OVER (PARTITION BY at_site, host ORDER BY valid_from DESC NULLS LAST, site) = 1""").df()
    by_cores = hosts["cores"] / shape.cores
    by_memory = hosts["memory_bytes"] / shape.memory_bytes
    if not shape.spans_nodes:
        by_memory = by_memory // 1
    sums = pd.DataFrame({"fitting": by_cores.clip(upper=by_memory), "all": by_cores}).groupby(hosts["at_site"]).sum()
    return {str(site): float(share) for site, share in (sums["fitting"] / sums["all"]).items()}
