"""The time or memory to ask for, and how often it will be too little."""

from dataclasses import dataclass

import duckdb
import numpy as np
import pandas as pd
from scipy import special

FEWEST_JOBS = 5
KILLED_JOB_NEEDS = 1.5
"""Assumed: a job stopped at its limit needed this much more than it had."""
_MARGIN = 1.1
_MOST_OVER_LARGEST = 3


@dataclass(frozen=True)
class Resource:
    need: str
    """The sample's column."""
    request: str
    kill_rate: str
    steps: tuple[tuple[float, float], ...]
    """From each amount on, the multiple to round up to."""


TIME = Resource("time_need", "recommended_time_s", "time_kill_rate", ((0, 60), (600, 300), (3600, 900), (21600, 3600)))
MEMORY = Resource(
    "memory_need", "recommended_memory_bytes", "memory_kill_rate", ((0, 2**26), (2**30, 2**28), (2**33, 2**30))
)


def recommend(sample: duckdb.DuckDBPyConnection, resource: Resource, kill_rate: float) -> pd.DataFrame:
    """The request and its expected kill rate by `number`, from the connection's table `sample`."""
    needs = f"(SELECT number, {resource.need}::DOUBLE AS need FROM sample WHERE need > 0)"
    seen = sample.execute(f"""
        SELECT number, count(*) AS jobs, quantile_disc(need, {1 - kill_rate}) AS usual, max(need) AS largest,
            avg(ln(need)) AS centre, greatest(stddev(ln(need)), 0.01) * sqrt(1 + 1 / jobs) AS spread
        FROM {needs} GROUP BY number HAVING jobs >= {FEWEST_JOBS} ORDER BY number""").df()
    # Too few jobs to show their own tail borrow that of a log-normal distribution.
    predicted = np.exp(seen["centre"] + seen["spread"] * special.stdtrit(seen["jobs"] - 1, 1 - kill_rate))
    borrowed = np.minimum(predicted, _MOST_OVER_LARGEST * seen["largest"]) * (seen["jobs"] * kill_rate < 1)
    wanted = np.maximum(_MARGIN * seen["usual"], borrowed)
    bounds, multiples = np.transpose(resource.steps)
    multiple = multiples[np.searchsorted(bounds, wanted, "right") - 1]
    seen["request"] = np.ceil(wanted / multiple) * multiple

    sample.register("requests", seen[["number", "request"]])
    over = sample.execute(f"""
        SELECT count(*) FILTER (need > request) AS jobs FROM {needs} JOIN requests USING (number)
        GROUP BY number ORDER BY number""").df()["jobs"]
    # A new job is equally likely to fall in any of the gaps between those seen. The request lies inside one of them.
    beyond = (seen["largest"] / seen["request"]).clip(upper=1) ** (1 / seen["spread"])
    rate = (over + np.where(over > 0, 0.5, beyond)) / (seen["jobs"] + 1)
    return pd.DataFrame({resource.request: seen["request"], resource.kill_rate: rate}).set_index(seen["number"])
