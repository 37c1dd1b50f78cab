"""The trial jobs, and what they say of the whole production's cost."""

from dataclasses import dataclass, replace

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from gridharvest.analysis.jobs.outcomes import FAILED, HOST_WIDE_TRAFFIC, OUTCOME_KNOWN, SUCCEEDED
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.common.errors import AnalysisError

FEWEST_JOBS = 3
_MOST_JOBS = 100_000
BOUNDS = np.array([0.05, 0.95])
"""Every interval of a plan holds with 90% confidence."""


@dataclass(frozen=True)
class Estimate:
    """A positive figure whose logarithm follows Student's t."""

    value: float
    log_error: float
    df: int
    sample_error: float
    """The part of `log_error` that is sampling error. The rest is chance in the production itself."""

    def of_the_mean(self) -> "Estimate":
        """Return the estimate with only its sampling error."""
        return replace(self, log_error=self.sample_error)

    def at(self, probability: NDArray[np.float64] | float) -> NDArray[np.float64]:
        """Return the quantiles at these probabilities."""
        return np.asarray(self.value * np.exp(self.log_error * special.stdtrit(self.df, probability)))


def read_sample(connection: duckdb.DuckDBPyConnection, selection: Selection) -> pd.DataFrame:
    """Return a row for each successful or failed attempt of the workload. A cancelled job says nothing of the cost."""
    selection.require_jobs(connection)
    largest = connection.execute(f"""
        SELECT workload FROM {selection.jobs} GROUP BY workload ORDER BY count(*) DESC, workload LIMIT 10""").fetchall()
    names = ", ".join(name for (name,) in largest if name is not None) or "none"
    if selection.workload is None and len(largest) > 1:
        raise AnalysisError(f"choose the sample's workload with --workload ('*' for all); the largest are: {names}")
    sample = connection.execute(f"""
        SELECT workload, site, cpu_model, db12, hs23, wall_s, cpu_s, work_units, disk_read_bytes::DOUBLE AS read_bytes,
            coalesce({SUCCEEDED}, false) AS succeeded, {OUTCOME_KNOWN} AS judged,
            nullif(cores, 0)::DOUBLE AS cores, coalesce(nodes, 1) AS nodes,
            nullif(requested_memory_bytes, 0)::DOUBLE AS requested_memory_bytes,
            ({HOST_WIDE_TRAFFIC}) IS TRUE AS host_wide,
            CASE WHEN NOT host_wide THEN net_rx_bytes::DOUBLE + net_tx_bytes END AS network_bytes,
            try_cast(extra ->> 'input_bytes' AS DOUBLE) + try_cast(extra ->> 'output_bytes' AS DOUBLE) AS file_bytes
        FROM {selection.jobs}
        WHERE wall_s > 0 AND kind IN ('job', 'payload')
            AND ({SUCCEEDED} OR {FAILED} OR state IN ('preempted', 'requeued'))
        ORDER BY hash(job_id, wall_s) LIMIT {_MOST_JOBS}""").df()
    if (finished := int(sample["succeeded"].sum())) < FEWEST_JOBS:
        subject = "the selection" if selection.workload is None else f"the workload {selection.workload!r}"
        raise AnalysisError(
            f"a plan needs {FEWEST_JOBS} successful jobs with a wall time, and {subject} has {finished}; "
            f"the largest workloads are: {names}"
        )
    return sample


def slot_times_s(sample: pd.DataFrame) -> NDArray[np.float64]:
    """Return the wall time of each success, with the failed attempts dealt out among them at random."""
    done = sample.loc[sample["succeeded"], "wall_s"].to_numpy()
    lost = sample.loc[~sample["succeeded"], "wall_s"].to_numpy()
    retried = np.random.default_rng(0).integers(len(done), size=len(lost))
    return np.asarray(done + np.bincount(retried, lost, len(done)))


def total_cost(costs: NDArray[np.float64], amounts: NDArray[np.float64], wanted: float) -> Estimate:
    """Estimate the cost of `wanted` units, from attempts that each cost and yielded so much; a failure yields 0.

    This is the ratio estimator. Its error has two parts: sampling error, and chance in the production itself.
    """
    count = len(costs)
    rate = costs.sum() / amounts.sum()
    misses = (costs - rate * amounts) / costs.mean()
    variance = misses @ misses / (count - 1)
    attempts = wanted / amounts.mean()
    # A small sample of a skewed workload tends to miss its long jobs, and to look steadier than it is for that
    # very reason. Half of the degrees of freedom and a job more in the tail allow for that.
    variance += np.max(misses**2) / count
    error, sample_error = np.sqrt([variance * (1 / count + 1 / attempts), variance / count]).tolist()
    return Estimate(float(rate * wanted), error, max(count // 2, 2), sample_error)
