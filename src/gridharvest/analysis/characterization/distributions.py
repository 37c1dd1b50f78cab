"""Distributions, kept as histograms of `value` and `jobs` whose bins are at most 1% wide."""

from typing import Any

import numpy as np
import pandas as pd

from gridharvest.simulator.jobs import Floats

Classes = dict[str, float]
"""The rows of a table, each with its lower bound."""

_LONG: Classes = {"1-10 min": 60, "10-60 min": 600, "1-6 h": 3600, "6-24 h": 21600, "over 1 day": 86400}
WAITS: Classes = {"under 1 min": 0, **_LONG}
RUN_TIMES: Classes = {"under 10 s": 0, "10-60 s": 10, **_LONG}
INTERARRIVALS: Classes = {"under 1 s": 0, "1-10 s": 1, "10-60 s": 10, **_LONG}
LIMIT_USES: Classes = {f"{low}-{low + 10}%": low / 100 for low in range(0, 100, 10)}
RUNS: Classes = {"1": 1, "2-4": 2, "5-9": 5, "10-99": 10, "100-999": 100, "1,000 or more": 1000}


def bin_of(seconds: str, classes: Classes) -> str:
    """Return SQL for the bin of a time. No bin straddles two classes: many jobs stop at exactly an hour or a day."""
    return " + ".join(
        [f"floor(100 * ln({seconds} + 0.001))", *(f"({seconds} >= {low})::INT" for low in classes.values())]
    )


def histogram_of(seconds: Floats, classes: Classes) -> dict[str, Any]:
    """Return the histogram of an array of times, as the columns `value`, `jobs`, `total` and `squares`."""
    seconds = np.sort(seconds)
    bounds = np.union1d(0.001 * np.exp(np.arange(3000) / 100), list(classes.values()))
    firsts = np.unique(np.searchsorted(seconds, bounds))
    firsts = firsts[firsts < len(seconds)]
    return {
        "value": seconds[firsts],
        "jobs": np.diff(firsts, append=len(seconds)),
        "total": np.add.reduceat(seconds, firsts),
        "squares": np.add.reduceat(seconds**2, firsts),
    }


def quantiles(histogram: pd.DataFrame, shares: dict[str, float]) -> pd.DataFrame:
    """Return a row for each `place`, and a column for the quantile at each of the named shares."""
    ordered = histogram[["place", "value", "jobs"]].sort_values("value")
    jobs = ordered.groupby("place")["jobs"]
    reached = jobs.cumsum() / jobs.transform("sum")
    return pd.DataFrame(
        {name: ordered[reached >= share].groupby("place")["value"].first() for name, share in shares.items()}
    )


def in_classes(histogram: pd.DataFrame, classes: Classes, name: str, sums: dict[str, str]) -> pd.DataFrame:
    """Sum a histogram into a row for each class, labelled in the column `name`. An empty one gives no rows.

    `sums` are the columns to add up, each with the name for its share.
    """
    place = np.searchsorted(list(classes.values()), histogram["value"], "right") - 1
    table = pd.DataFrame({name: list(classes)})
    for column, share in sums.items():
        table[column] = histogram[column].groupby(place).sum().reindex(table.index, fill_value=0)
        if histogram[column].isna().all():
            table[column] = np.nan
        table[share] = table[column] / table[column].sum()
    return table if len(histogram) else table.iloc[:0]
