"""When each job arrived and ran, as arrays for each site. One reading serves any number of sites."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.jobs.times import ARRIVED, RAN, dated_jobs
from gridharvest.simulator.jobs import Floats
from gridharvest.simulator.long_arrays import long_array, parts_of, set_aside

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
    in_period: NDArray[np.bool_]
    chosen: NDArray[np.bool_]
    """Whether the job passes the filters other than the period."""
    interactive: NDArray[np.int8]
    """1, 0 for batch, or -1 where unknown."""

    def take(self, stretch: slice) -> "JobTimes":
        return JobTimes(*(getattr(self, field.name)[stretch] for field in fields(self)))

    def parts(self) -> Iterator["JobTimes"]:
        """Stretches that are short enough to compute on in little memory."""
        return map(self.take, parts_of(len(self.cores)))


def read_job_times(
    connection: duckdb.DuckDBPyConnection, selection: Selection, queues: pd.DataFrame
) -> dict[str, JobTimes]:
    """For each site among `queues`, which has a row for each `site` and `queue`, with `interactive` as 1, 0 or NaN."""
    sites = sorted(set(queues["site"]))
    in_period = Selection(since=selection.since, until=selection.until).condition
    chosen = replace(selection, since=None, until=None).condition
    jobs = f"{dated_jobs(selection.whole_sites)} JOIN numbered ON coalesce(site, '') = site_name"
    with connection.cursor() as scratch:
        scratch.register("numbered", pd.DataFrame({"site_name": sites, "site_number": range(len(sites))}))
        scratch.register("known_queues", queues.dropna().add_prefix("known_"))
        counts = dict(scratch.execute(f"SELECT site_number, count(*) FROM {jobs} GROUP BY ALL").fetchall())
        ends = np.cumsum([counts[number] for number in range(len(sites))])
        batches = scratch.sql(f"""
            SELECT site_number::{"USMALLINT" if len(sites) < 2**16 else "INTEGER"} AS site_number,
                if({ARRIVED}, arrival_s, 'nan') AS arrival_s, if({RAN}, start_s, 'nan') AS start_s,
                if({RAN}, end_s, 'nan') AS end_s, coalesce(wall_s, 'nan') AS wall_s, greatest(cores, 0) AS cores,
                {in_period} IS TRUE AS in_period, {chosen} IS TRUE AS chosen,
                coalesce(known_interactive, -1)::TINYINT AS interactive
            FROM {jobs} LEFT JOIN known_queues ON site_name = known_site::VARCHAR AND queue = known_queue::VARCHAR
            """).to_arrow_reader(_ROWS_AT_A_TIME)
        starts = np.append(0, ends[:-1])
        times = JobTimes(**_by_site(batches, starts.copy(), int(ends[-1])))
    return {site: times.take(slice(start, end)) for site, start, end in zip(sites, starts, ends, strict=True)}


def _by_site(batches: Any, next_rows: NDArray[np.int64], count: int) -> dict[str, Any]:
    """The columns, with each site's jobs together from its place in `next_rows` on."""
    columns: dict[str, Any] = {}
    for batch in batches:
        numbers = batch["site_number"].to_numpy()
        order, sizes = np.argsort(numbers, kind="stable"), np.bincount(numbers, minlength=len(next_rows))
        rows = np.repeat(next_rows - (np.cumsum(sizes) - sizes), sizes) + np.arange(len(batch))
        next_rows += sizes
        for field in fields(JobTimes):
            values = batch[field.name].to_numpy(zero_copy_only=False)
            if field.name not in columns:
                columns[field.name] = long_array(count, values.dtype)
            columns[field.name][rows] = values[order]
        set_aside()
    return columns
