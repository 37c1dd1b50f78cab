"""Hold benchmark scores against the speeds that real work shows."""

from typing import Any

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.jobs.selection import Names, Selectable, Selection, selected
from gridharvest.analysis.performance.model.comparison import KEYS
from gridharvest.analysis.performance.model.fit import JobFit
from gridharvest.analysis.performance.speeds import perf

BENCHMARKS = ("db12", "hs23")
_MISLEADING_ERROR = 0.1


def compare_benchmarks(
    connection: duckdb.DuckDBPyConnection,
    selection: Selectable = Selection(),
    by: str = "cpu_model",
    *,
    scores: pd.DataFrame | None = None,
    workload: Names = None,
    fit: JobFit | None = None,
    **filters: Any,
) -> pd.DataFrame:
    """A row per benchmark and CPU model, host or site that has both a score and a speed.

    `score` is the median per-core score of its jobs, unless `scores` (the `by` column, and db12 or hs23) has one.
    `measured`, `low` and `high` are its `speed` in the benchmark's unit, scaled so that the median row of the
    `group` agrees. `error` is the share by which the score overstates that; it `misleads` if the error is
    over 10% and the score is outside the interval.
    """
    selection = selected(selection, filters)
    speeds = perf(connection, selection, by, workload=workload, fit=fit).table
    columns = [
        *KEYS[by],
        "benchmark",
        "score",
        "measured",
        "low",
        "high",
        "error",
        "misleads",
        "speed",
        "jobs",
        "group",
    ]
    typical = ", ".join(f"median({name}::FLOAT) FILTER ({name} > 0)::DOUBLE AS {name}" for name in BENCHMARKS)
    known = connection.execute(f"""
        SELECT {", ".join(KEYS[by])}, {typical} FROM {selection.jobs}
        WHERE {" OR ".join(f"{name} > 0" for name in BENCHMARKS)} GROUP BY ALL""").df()
    text = dict.fromkeys(KEYS[by], "str")
    table = speeds.astype(text).merge(known.astype(text), "left")
    if scores is not None:
        for name in scores.columns.intersection(list(BENCHMARKS)):
            table[name] = table[by].map(scores[scores[name] > 0].groupby(by)[name].median()).fillna(table[name])
    table = table.melt(list(speeds.columns), list(BENCHMARKS), "benchmark", "score").dropna(subset="score")
    table = table[table.duplicated(["benchmark", "group"], keep=False)]
    if table.empty:
        return pd.DataFrame(columns=columns)
    table["scale"] = np.log(table["score"] / table["speed"])
    scale = np.exp(table.groupby(["benchmark", "group"])["scale"].transform("median"))
    # The reference has no interval against itself, but its place among the others is as uncertain as theirs.
    width = (table["high"] / table["speed"]).where(table["high"] > table["speed"])
    width = width.fillna(width.groupby([table["benchmark"], table["group"]]).transform("min"))
    measured = table["speed"] * scale
    table = table.assign(measured=measured, low=measured / width, high=measured * width)
    table["error"] = table["score"] / measured - 1
    table["misleads"] = (table["error"].abs() > _MISLEADING_ERROR) & ~table["score"].between(
        table["low"], table["high"]
    )
    return table.sort_values(["benchmark", "group", "error"], ascending=[True, True, False], ignore_index=True)[columns]
