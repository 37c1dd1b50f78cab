"""Read the jobs' times from the store, less those whose own record disqualifies them."""

from itertools import compress

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.jobs.outcomes import CRASHED
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.performance.grouped import Array, means, pairs
from gridharvest.analysis.performance.sampling.sample import Sample
from gridharvest.analysis.performance.sampling.sizes import SIZE_PROXIES

_AT_LIMIT = "stopped at the time limit"
# The first condition that holds is the reason.
_UNFIT = {
    "pilot: its time is its slot's, not its work's": "kind = 'pilot'",
    "virtual machine lifetime": "kind = 'vm'",
    "suspect record": "suspect IS NOT NULL",
    "another record counts this work": "NOT counted",
    "failed": f"{CRASHED} OR state = 'out_of_memory'",
    # A job that counts its work is a fair measure even if it was told when to stop.
    _AT_LIMIT: "state = 'timeout' OR (work_units IS NULL AND time_limit_s > 0 AND wall_s >= 0.99 * time_limit_s)",
    "cancelled, preempted or requeued": "state NOT IN ('completed', 'unknown')",
    "used GPUs": "gpus > 0",
    "did no work": "work_units = 0",
    "no run time": "(wall_s BETWEEN 1e-6 AND 1e12 OR cpu_s BETWEEN 1e-6 AND 1e12) IS NOT TRUE",
}
_UNFIT_FOR_GPUS = {
    "used no GPU": "(gpus > 0) IS NOT TRUE",
    **{reason: condition for reason, condition in _UNFIT.items() if reason != "used GPUs"},
    "left its GPUs idle": "gpu_utilization < 0.05",
}
_UNIT = {
    "site": "site",
    # The first host of several says little about the job's time.
    "host": "CASE WHEN nodes > 1 THEN NULL ELSE host END",
}
_WORK = {
    "workload": "workload",
    "cores": "coalesce(cores, 1)",
    "nodes": "coalesce(nodes, 1)",
    # The Standard Workload Format numbers applications and users afresh in every log.
    "log": "CASE WHEN backend = 'swf' THEN coalesce(site, '') END",
}
# What batch systems and people call a job when the name is not meant to say anything.
_GENERIC_NAMES = (
    r"(?:.*/)?_?(?:(?:ba|c|tc|z)?sh|python[\d.]*|r|rscript|matlab|stdin|sbatch|srun|salloc|slurm|wrap|wrapper|batch"
    r"|(?:my|run|test)?[-_]?(?:job|script)|run|test|submit|main|a\.out|exec?|condor_exec\.exe|allocation"
    r"|s?interactive|qlogin|qrlogin|jupyter.*|default|none|unknown|\(null\)|)"
)
_AMOUNTS = ("wall_s", "cpu_s", "work_units")
BENCHMARKS = ("db12", "hs23")
_BATCH_ROWS = 2**19


def read_sample(connection: duckdb.DuckDBPyConnection, selection: Selection, *, with_times: bool, gpus: bool) -> Sample:
    """Read the selected jobs, with an account of those whose record disqualifies them.

    The jobs have `unit`, `work`, `user`, `wall_s`, `cpu_s`, `work_units` and, `with_times`, `at`; 0 is unknown. They
    also have the logarithm, or NaN, of each proxy for size and benchmark score that any of them has.
    """
    selection.require_jobs(connection)
    model = "gpu_model" if gpus else "cpu_model"
    unit = {"site": _UNIT["site"], model: model} | _UNIT
    work = _WORK | {"cores": "coalesce(gpus, 0)"} if gpus else _WORK
    reasons = _UNFIT_FOR_GPUS if gpus else _UNFIT
    units = _distinct(connection, selection, unit)
    works = _distinct(connection, selection, work)
    names = works["workload"].astype("str")
    works["unlabelled"] = names.isna() | names.str.fullmatch(_GENERIC_NAMES, case=False)
    unfit = " ".join(f"WHEN {condition} THEN {code}" for code, condition in enumerate(reasons.values(), 1))
    amounts = ", ".join(f"coalesce(try_cast({name} AS FLOAT), 0) AS {name}" for name in _AMOUNTS)
    for name in _present(connection, selection, [*SIZE_PROXIES] if gpus else [*SIZE_PROXIES, *BENCHMARKS]):
        amounts += f", CASE WHEN {name} > 0 THEN ln({name})::FLOAT ELSE 'NaN'::FLOAT END AS {name}"
    at = ", coalesce(try_cast(epoch(coalesce(started_at, ended_at, submitted_at)) AS UINTEGER), 0) AS at"
    batches = connection.sql(f"""
        SELECT {_key(unit)} AS unit, {_key(work)} AS work, (hash(user_name) >> 33)::INTEGER AS user,
            (CASE {unfit} ELSE 0 END)::UTINYINT AS unfit,
            {amounts} {at if with_times else ""}
        FROM {selection.records}""").to_arrow_reader(_BATCH_ROWS)
    rows_of = {"unit": units.index, "work": works.index}
    parts: dict[str, list[Array]] = {name: [] for name in batches.schema.names}
    for batch in batches:
        for name, found in parts.items():
            values = batch[name].to_numpy()
            found.append(rows_of[name].get_indexer(values).astype(np.int32) if name in rows_of else values.copy())
    jobs = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    sample = Sample(jobs, units.reset_index(drop=True), works.reset_index(drop=True), model=model)
    _leave_out_unfit(sample, list(reasons))
    return sample


def _present(connection: duckdb.DuckDBPyConnection, selection: Selection, columns: list[str]) -> list[str]:
    """Return those of the columns in which some selected record has a positive value."""
    tests = ", ".join(f"bool_or({name} > 0)" for name in columns)
    (found,) = connection.sql(f"SELECT {tests} FROM {selection.records}").fetchall()
    return list(compress(columns, found))


def _key(columns: dict[str, str]) -> str:
    return f"hash({', '.join(columns.values())})"


def _distinct(connection: duckdb.DuckDBPyConnection, selection: Selection, columns: dict[str, str]) -> pd.DataFrame:
    """Return the distinct values of some SQL expressions, by name, indexed by their `_key`."""
    named = ", ".join(f"{value} AS {name}" for name, value in columns.items())
    return (
        connection.execute(f"""
            SELECT *, hash({", ".join(columns)}) AS key
            FROM (SELECT DISTINCT {named} FROM {selection.records}) ORDER BY ALL""")
        .df()
        .set_index("key")
    )


def _leave_out_unfit(sample: Sample, reasons: list[str]) -> None:
    unfit = sample.jobs.pop("unfit")
    censored = _censored(sample, unfit == 0, unfit == 1 + reasons.index(_AT_LIMIT))
    for reason, count in zip(reasons, np.bincount(unfit, minlength=1 + len(reasons))[1:], strict=True):
        if count:
            sample.omissions[reason] = (int(count), set())
    sample.take(unfit == 0)
    sample.leave_out(censored[unfit == 0], "only the quickest jobs on this hardware beat the time limit")


def _censored(sample: Sample, finished: Array, stopped: Array) -> Array:
    """Mark the jobs that flatter their hardware, since a limit stopped most others there and they came close to it."""
    work = sample.jobs["work"]
    size = len(sample.works)
    result = np.zeros(len(work), dtype=bool)
    stops = np.bincount(work[stopped], minlength=size)
    rows = np.flatnonzero((stops >= 5)[work] & (finished | stopped)) if stops.any() else stops[:0]
    if len(rows):
        cell, cell_works, _ = pairs(work[rows], sample.fleets[sample.jobs["unit"][rows]])
        hit = stopped[rows]
        wall = sample.jobs["wall_s"][rows]
        limit, typical = (means(cell[part], wall[part], len(cell_works)) for part in (hit, ~hit))
        common = (means(cell, hit) > 0.5) & (np.bincount(cell) >= 10)
        result[rows] = (common & (typical > 0.7 * limit) & (typical < limit))[cell]
    return result
