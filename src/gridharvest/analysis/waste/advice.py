"""The request that like jobs should make. Jobs are alike if they share their site, user, workload, cores and GPUs."""

from math import ceil
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.presenting.readable import counted, data_size
from gridharvest.analysis.profiles.needs import DRAW, jobs_for_advice, with_needs
from gridharvest.analysis.profiles.requests import KILL_RATE, MEMORY, TIME, recommend
from gridharvest.analysis.simulation.requests import REQUESTS
from gridharvest.analysis.waste.holdings import HELD_MEMORY_BYTES

LIKENESS = ("site", "user_name", "workload", "cores", "gpus")
ADVICE_COLUMNS = ("recommended_cores", "recommended_gpus", MEMORY.request, TIME.request, "advice", "advice_withheld")
_BUSIEST = 0.95
# Fewer cores or GPUs slow a job, so that a small cut may save nothing.
_MOST_KEPT_SHARE = 0.5
# A request for time or memory that is nearly right is not worth changing.
_MOST_ASKED_SHARE = 0.75
_ASSUMED_GPU_BYTES = 16 * 2**30


def advise(scratch: duckdb.DuckDBPyConnection, jobs: str, kinds: pd.DataFrame) -> pd.DataFrame:
    """Return `ADVICE_COLUMNS` for each row of `kinds`, from the like jobs in the subquery `jobs`.

    `kinds` has the columns of `LIKENESS`. Where its rows are single jobs, it also has what each had and used:
    `held_memory_bytes`, `time_limit_s`, `memory_bytes` and `wall_s`. The table `sample` is made in `scratch`.
    """
    numbers = kinds.groupby(list(LIKENESS), dropna=False).ngroup()
    _read_sample(scratch, jobs, kinds[list(LIKENESS)].assign(number=numbers).drop_duplicates("number"))
    found = _requests_and_use(scratch).join([recommend(scratch, resource, KILL_RATE) for resource in (TIME, MEMORY)])
    found = found.reindex(numbers).set_axis(kinds.index)
    rows = kinds.join(found.drop(columns=kinds.columns, errors="ignore"))
    rows = rows.astype(dict.fromkeys(rows.select_dtypes("number"), float))
    advice = pd.DataFrame(map(_advice, rows.to_dict("records")), kinds.index, ADVICE_COLUMNS)
    return advice.astype(dict.fromkeys(ADVICE_COLUMNS[:4], "Int64") | dict.fromkeys(ADVICE_COLUMNS[4:], "str"))


def _read_sample(scratch: duckdb.DuckDBPyConnection, jobs: str, kinds: pd.DataFrame) -> None:
    scratch.register("kinds", kinds)
    types = {"cores": "INTEGER", "gpus": "INTEGER"}
    alike = " AND ".join(
        f"job.{name} IS NOT DISTINCT FROM kinds.{name}::{types.get(name, 'VARCHAR')}" for name in LIKENESS
    )
    like_jobs = f"(SELECT job.*, number FROM {jobs} AS job JOIN kinds ON {alike} WHERE job.workload IS NOT NULL)"
    sampled = f"""(
        FROM {like_jobs} JOIN (
            SELECT number, {jobs_for_advice(KILL_RATE)} / count(*) AS advised FROM {like_jobs} GROUP BY number
        ) USING (number) WHERE {DRAW} < advised
    )"""
    scratch.execute(f"""
        CREATE TEMP TABLE sample AS
        SELECT number, cores AS width, time_need, memory_need, partial_memory, nodes, time_limit_s, timed_out,
            {HELD_MEMORY_BYTES} AS held_memory_bytes, memory_need > held_memory_bytes AS lacked_memory,
            gpu_memory_bytes, coalesce({REQUESTS["requested_cores"]}, cores) AS requested_cores,
            -- A job that crashed may never have begun its work.
            CASE WHEN (succeeded OR timed_out) AND suspect IS NULL THEN cpu_s / wall_s END AS busy_cores,
            CASE WHEN (succeeded OR timed_out) AND suspect IS NULL THEN gpu_utilization * gpus END AS busy_gpus
        FROM {with_needs(sampled, "advised")}""")


def _requests_and_use(scratch: duckdb.DuckDBPyConnection) -> pd.DataFrame:
    query = f"""
        SELECT number, quantile_disc(requested_cores, 0.5) AS requested_cores, max(nodes) AS nodes,
            quantile_disc(held_memory_bytes, 0.5) AS held_memory_bytes,
            quantile_disc(nullif(time_limit_s, 0), 0.5) AS time_limit_s,
            quantile_disc(busy_cores, {_BUSIEST}) AS busy_cores, quantile_disc(busy_gpus, {_BUSIEST}) AS busy_gpus,
            max(gpu_memory_bytes) AS gpu_memory_bytes, count(*) FILTER (timed_out) / count(*) AS timed_out,
            count(*) FILTER (lacked_memory) / count(*) AS lacked_memory,
            NULL::DOUBLE AS memory_bytes, NULL::DOUBLE AS wall_s
        FROM sample GROUP BY number"""
    return scratch.execute(query).df().set_index("number")


def _advice(row: dict[Any, Any]) -> tuple[float, float, float, float, str | None, str | None]:
    """Return `ADVICE_COLUMNS` for one kind of job. A figure that is unknown is NaN, and so compares as false."""
    if pd.isna(row["workload"]):
        return np.nan, np.nan, np.nan, np.nan, None, "no workload label"
    gpus = _gpus(row)
    cores = _cores(row, gpus)
    # On fewer cores or GPUs, a run grows by at most the time that they need for all of its work (Brent's bound).
    slowdown = 1.0
    if cores < row["cores"]:
        slowdown += row["busy_cores"] / cores
    if 0 < gpus < row["gpus"]:
        slowdown += row["busy_gpus"] / gpus
    memory = row[MEMORY.request]
    time = row[TIME.request]
    withheld = {"memory": row[MEMORY.withheld], "time": row[TIME.withheld]}
    if memory < row["memory_bytes"]:
        memory, withheld["memory"] = np.nan, "this job used more than its like"
    if time < row["wall_s"]:
        time, withheld["time"] = np.nan, "this job ran longer than its like"
    if time > 0:
        time = TIME.rounded_up(time * round(slowdown, 2))
    reasons = "; ".join(f"{name}: {reason}" for name, reason in withheld.items() if isinstance(reason, str))
    return cores, gpus, memory, time, "; ".join(_changes(row, cores, gpus, memory, time)) or None, reasons or None


def _gpus(row: dict[Any, Any]) -> float:
    if not (row["gpus"] > 0 and row["busy_gpus"] >= 0):
        return np.nan
    if row["busy_gpus"] == 0 and row["gpu_memory_bytes"] == 0:
        return 0
    # A model may be spread over GPUs for their memory alone.
    needed = ceil(np.nanmax([row["busy_gpus"], row["gpu_memory_bytes"] / _ASSUMED_GPU_BYTES, row["nodes"], 1]))
    return float(needed if needed <= _MOST_KEPT_SHARE * row["gpus"] else row["gpus"])


def _cores(row: dict[Any, Any], gpus: float) -> float:
    if not (row["cores"] > 0 and row["busy_cores"] >= 0):
        return np.nan
    # One busy thread often shows as a little over one core.
    needed = ceil(np.nanmax([row["busy_cores"] - 0.05, row["nodes"], row["gpus"] if np.isnan(gpus) else gpus, 1]))
    return float(needed if needed <= _MOST_KEPT_SHARE * row["cores"] else row["cores"])


def _changes(row: dict[Any, Any], cores: float, gpus: float, memory: float, time: float) -> list[str]:
    """Return in words the parts of the request that are worth changing."""
    changes = []
    if gpus < row["gpus"]:
        changes.append(f"{counted(int(gpus), 'GPU')}, not {row['gpus']:.0f}" if gpus else "no GPU")
    if cores < row["cores"]:
        given = "a whole node" if row["requested_cores"] <= cores else f"{row['requested_cores']:,.0f}"
        changes.append(f"{counted(int(cores), 'core')}, not {given}")
    is_narrower = bool(changes)
    asked = row["held_memory_bytes"]
    in_all = " in all" if row["nodes"] > 1 else ""
    if memory <= _MOST_ASKED_SHARE * asked or (memory > asked and row["lacked_memory"] > KILL_RATE):
        changes.append(f"{data_size(memory)}{in_all}, not {data_size(asked)}")
    elif is_narrower and asked > 0:
        # Memory is often given by the core, and would shrink with them.
        changes.append(f"still {data_size(asked)}{in_all}")
    asked = row["time_limit_s"]
    if time <= _MOST_ASKED_SHARE * asked or (time > asked and (row["timed_out"] > KILL_RATE or is_narrower)):
        changes.append(f"{_time_limit(time)}, not {_time_limit(asked)}")
    return changes


def _time_limit(seconds: float) -> str:
    """Spell a limit to the minute. One that was rounded down would kill jobs."""
    hours, minutes = divmod(ceil(seconds / 60), 60)
    return " ".join(f"{count:,} {unit}" for count, unit in ((hours, "h"), (minutes, "min")) if count)
