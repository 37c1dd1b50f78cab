"""When each job arrived and ran, as arrays for each site. One reading serves any number of sites."""

from dataclasses import dataclass, fields, replace
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.jobs.times import ARRIVED, RAN, dated_jobs
from gridharvest.simulator.jobs import Floats

_ROWS_AT_A_TIME = 250_000


@dataclass(frozen=True)
class JobTimes:
    """All of one site's jobs, selected or not. Instants are Unix seconds, and NaN where unknown."""

    arrival_s: Floats
    start_s: Floats
    end_s: Floats
    wall_s: Floats
    cores: NDArray[np.int32]
    """0 where unknown."""
    gpus: NDArray[np.float32]
    memory_gib: NDArray[np.float32]
    """What was requested. This and `gpus` are NaN where unknown."""
    in_period: NDArray[np.bool_]
    chosen: NDArray[np.bool_]
    """Whether the job passes the filters other than the period."""
    interactive: NDArray[np.int8]
    """1, 0 for batch, or -1 where unknown."""


def read_job_times(
    connection: duckdb.DuckDBPyConnection, selection: Selection, queues: pd.DataFrame
) -> dict[str, JobTimes]:
    """Return the job times of each site in `queues`.

    `queues` has a row for each `site` and `queue`, with `interactive` as 1, 0 or NaN.
    """
    sites = sorted(set(queues["site"]))
    in_period = Selection(since=selection.since, until=selection.until).condition
    chosen = replace(selection, since=None, until=None).condition
    with connection.cursor() as scratch:
        scratch.register("numbered", pd.DataFrame({"site_name": sites, "site_number": range(len(sites))}))
        scratch.register("known_queues", queues.dropna().add_prefix("known_"))
        batches = scratch.sql(f"""
            SELECT site_number::INTEGER AS site_number,
                if({ARRIVED}, arrival_s, 'nan') AS arrival_s, if({RAN}, start_s, 'nan') AS start_s,
                if({RAN}, end_s, 'nan') AS end_s, coalesce(wall_s, 'nan') AS wall_s, greatest(cores, 0) AS cores,
                coalesce(gpus::FLOAT, 'nan') AS gpus,
                coalesce((requested_memory_bytes / {2**30})::FLOAT, 'nan') AS memory_gib,
                {in_period} IS TRUE AS in_period, {chosen} IS TRUE AS chosen,
                coalesce(known_interactive, -1)::TINYINT AS interactive
            FROM {dated_jobs(selection.whole_sites)}
            JOIN numbered ON coalesce(site, '') = site_name
            LEFT JOIN known_queues ON site_name = known_site::VARCHAR AND queue = known_queue::VARCHAR
            """).to_arrow_reader(_ROWS_AT_A_TIME)
        # Taking batch after batch needs half the memory of fetching the whole result.
        parts: dict[str, list[NDArray[Any]]] = {name: [] for name in batches.schema.names}
        for batch in batches:
            for name, found in parts.items():
                found.append(batch[name].to_numpy(zero_copy_only=False).copy())
    site_number = np.concatenate(parts.pop("site_number"))
    order = np.argsort(site_number, kind="stable")
    ends = np.cumsum(np.bincount(site_number, minlength=len(sites)))
    pieces = [np.split(np.concatenate(parts.pop(field.name))[order], ends[:-1]) for field in fields(JobTimes)]
    return {site: JobTimes(*own) for site, *own in zip(sites, *pieces, strict=True)}
