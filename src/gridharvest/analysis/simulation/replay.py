"""Turn the store's jobs into the engine's arrays."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from gridharvest.analysis.errors import AnalysisError
from gridharvest.analysis.selection import Selection
from gridharvest.simulator.jobs import Floats, Jobs

_LABELS = {"user": "user_name", "group": "group_name", "queue": "queue", "workload": "workload"}


@dataclass(frozen=True)
class Replay:
    """Recorded jobs in order of submission. `jobs` is all that the simulator may see of them."""

    jobs: Jobs
    job_id: pa.ChunkedArray
    cpu_model: pd.Categorical
    real_wait_s: Floats
    """NaN where the log knows no wait."""
    dated: NDArray[np.bool_]
    """False for a record with no time at all, which is submitted with the first job."""
    skipped: int
    """Selected jobs that have no positive run time and size."""

    def take(self, which: slice) -> Self:
        return replace(
            self,
            jobs=self.jobs.take(which),
            job_id=self.job_id[which],
            cpu_model=self.cpu_model[which],
            real_wait_s=self.real_wait_s[which],
            dated=self.dated[which],
        )

    def at_speeds(self, speeds: Mapping[str, float]) -> Jobs:
        """The jobs, each with the speed of the CPU model that it ran on."""
        by_model = np.array([speeds.get(model, np.nan) for model in self.cpu_model.categories] + [np.nan])
        return replace(self.jobs, speed=by_model[self.cpu_model.codes])


def read_replay(
    connection: duckdb.DuckDBPyConnection, selection: Selection, sites: Collection[str] = (), marked: str = "false"
) -> Replay:
    """Every selected job with a positive run time and size, whatever its state; if given, only those of `sites`.

    `marked` is the SQL condition under which a job is declared.
    """
    selection.require_jobs(connection)
    names = ", ".join(str(duckdb.ConstantExpression(name)) for name in sites)
    chosen = f"(FROM {selection.jobs} WHERE site IN ({names}))" if sites else selection.jobs
    table = connection.sql(f"""
        SELECT job_id, coalesce(
                epoch(submitted_at), epoch(started_at) - coalesce(wait_s, 0),
                epoch(ended_at) - wall_s - coalesce(wait_s, 0)
            ) AS submit_s,
            wall_s, cores, time_limit_s, requested_memory_bytes::DOUBLE AS memory_bytes, cpu_model,
            CASE WHEN cpu_s >= 0 THEN least(cpu_s / wall_s / cores, 1) END AS cpu_efficiency,
            {marked} AS declared,
            CASE WHEN wait_s >= 0 THEN wait_s END AS wait_s, {", ".join(_LABELS.values())}
        FROM {chosen} WHERE wall_s > 0 AND cores > 0
        ORDER BY submit_s NULLS FIRST, length(job_id), job_id, attempt, site, wall_s""").to_arrow_table()
    if not len(table):
        raise AnalysisError("none of the jobs has both a run time and a core count, so there is nothing to replay")
    ((selected,),) = connection.execute(f"SELECT count(*) FROM {chosen}").fetchall()

    def labels(name: str) -> Any:
        return table[name].dictionary_encode().to_pandas().array

    submit_s = table["submit_s"].to_numpy()
    dated = ~np.isnan(submit_s)
    jobs = Jobs.of(
        np.where(dated, submit_s, submit_s[dated][0] if dated.any() else 0),
        table["wall_s"].to_numpy(),
        table["cores"].to_numpy(),
        limit_s=table["time_limit_s"].to_numpy(),
        memory_bytes=table["memory_bytes"].to_numpy(),
        declared=table["declared"].fill_null(False).to_numpy(),
        **{name: labels(column) for name, column in _LABELS.items()},
    )
    jobs = replace(jobs, cpu_efficiency=_or_the_workload_s(table["cpu_efficiency"].to_numpy(), jobs.workload))
    return Replay(jobs, table["job_id"], labels("cpu_model"), table["wait_s"].to_numpy(), dated, selected - len(table))


def _or_the_workload_s(values: Floats, workload: pd.Categorical) -> Floats:
    """Unknown values become the mean of their workload."""
    known = ~np.isnan(values)
    if known.all() or not known.any():
        return values
    means = pd.Series(values).groupby(pd.Series(workload)).transform("mean").to_numpy()
    return np.where(known, values, means)
