"""Efficiencies and waste by user, account, workload or job, the costliest first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import duckdb
import pandas as pd

from gridharvest.analysis.accounting.account_tree import AccountTree
from gridharvest.analysis.accounting.chosen_work import in_accounts, require_known_names
from gridharvest.analysis.jobs.plain_values import as_names
from gridharvest.analysis.jobs.selection import Names, Selectable, Selection, require_store, selected
from gridharvest.analysis.jobs.synthetic import IS_SYNTHETIC, SYNTHETIC_NOTE
from gridharvest.analysis.presenting.documents import as_records
from gridharvest.analysis.presenting.readable import counted, percent
from gridharvest.analysis.waste.advice import LIKENESS, advise
from gridharvest.analysis.waste.charges import RESOURCES, UNITS, best_unit, with_waste
from gridharvest.analysis.waste.holdings import (
    ASSUMED_CORES_A_GPU,
    ASSUMED_GIB_A_CORE,
    HELD_MEMORY_BYTES,
    with_idle_shares,
)
from gridharvest.common.errors import AnalysisError
from gridharvest.common.quoting import literal

GROUPINGS = {
    "site": "site",
    "account": "group_name",
    "user": "user_name",
    "queue": "queue",
    "qos": "qos",
    "workload": "workload",
}
MOST_JOBS = 1000
"""Single jobs are listed up to this many, unless more are asked for."""

# A workload with a longer number is a grid's task, which is the same at every site.
_NUMBER_OF = {"workload": "[0-9]{1,5}"}
# Each efficiency is what was used over what was held, both summed over the jobs for which both are known.
_USED_AND_HELD = {
    "cpu": ("busy_cores * hours", "cores * hours"),
    "memory": ("peak_gib * hours", "memory_gib * hours"),
    "gpu": ("busy_gpus * hours", "gpus * hours"),
    "time_limit": ("CASE WHEN suspect IS NULL THEN wall_s END", "nullif(time_limit_s, 0)"),
}
_COUNTS_FOR_NOTES = {
    "uncharged_jobs": "(charge IS NULL)::INTEGER",
    "jobs_with_assumed_split": "(split_is_assumed AND charge > 0)::INTEGER",
    "jobs_on_unknown_nodes": "(NOT node_is_known)::INTEGER",
}
_AMOUNTS = {
    "jobs": "1",
    "charge": "charge",
    "judged_charge": "judged_charge",
    **{f"{name}_waste": f"{name}_waste" for name in RESOURCES},
    **{f"{name}_used": f"CASE WHEN {held} > 0 THEN {used} END" for name, (used, held) in _USED_AND_HELD.items()},
    **{f"{name}_held": f"CASE WHEN {used} >= 0 THEN {held} END" for name, (used, held) in _USED_AND_HELD.items()},
    **_COUNTS_FOR_NOTES,
}
_WASTE = f"""CASE WHEN judged_charge > 0 OR charge = 0 AND coalesce(cpu_waste, memory_waste, gpu_waste) = 0
    THEN {" + ".join(f"coalesce({name}_waste, 0)" for name in RESOURCES)} END"""
_FIGURES = ", ".join(
    [
        "jobs::BIGINT AS jobs, charge",
        f"{_WASTE} AS waste",
        *(f"{name}_waste" for name in RESOURCES),
        "round(coalesce(judged_charge, 0) / nullif(charge, 0), 9) AS judged_share",
        *(f"{name}_used / {name}_held AS {name}_efficiency" for name in _USED_AND_HELD),
    ]
)
_SUMS = ", ".join(f"sum({name}) AS {name}" for name in _AMOUNTS)
_ONE_JOB = (
    "site, job_id, attempt, group_name AS account, user_name AS user, queue, workload, state, started_at, wall_s, "
    f"time_limit_s, cores, gpus, {HELD_MEMORY_BYTES} AS held_memory_bytes, memory_bytes"
)
# Slurm's seff counts only the largest step, and not the batch script or the steps that ran beside it.
_SEFF_MEMORY_EFFICIENCY = """memory_efficiency
    * coalesce(try_cast(extra ->> 'max_step_rss_bytes' AS DOUBLE) / memory_bytes, 1)"""


@dataclass(frozen=True)
class Waste:
    """The result of `waste`."""

    table: pd.DataFrame
    """One row per group or job, by falling `waste`. docs/waste.md lists the columns."""
    total: dict[str, Any]
    """The same figures for all the jobs together, listed or not."""
    rows: int
    """How many groups or jobs there are, listed or not."""
    by: tuple[str, ...]
    unit: str
    """What charges and waste are in: cost, billing_hours or resource_hours."""
    currency: str | None
    notes: list[str]


def waste(
    connection: duckdb.DuckDBPyConnection,
    selection: Selectable = Selection(),
    *,
    by: str | Sequence[str] | None = None,
    job: Names = None,
    top: int | None = None,
    unit: str | None = None,
    **filters: Any,
) -> Waste:
    """Rank users, accounts, workloads or jobs by what their unused cores, memory and GPUs cost.

    `by` is "job", or any of site, account, user, queue, qos and workload; by default user and workload. `job` keeps
    the jobs or arrays with these ids, and lists them singly by default. `top` keeps the worst rows; of single jobs,
    1,000 by default. `unit` is cost, billing_hours or resource_hours; by default the first that suits these jobs.
    Raises `AnalysisError` for another value, or if no selected job ran.
    """
    selection = selected(selection, filters)
    ids = () if job is None else as_names(job, "job")
    groups = _groupings(by or ("job" if ids else "user,workload"))
    if unit not in (None, *UNITS):
        raise AnalysisError(f"the unit is one of {', '.join(UNITS)}, not {unit!r}")
    if top is not None and top < 1:
        raise AnalysisError(f"top is a number of rows, from 1 up, not {top}")
    all_jobs = f"(FROM {chosen_jobs(connection, selection)} WHERE wall_s > 0)"
    jobs = _with_ids(connection, all_jobs, ids) if ids else all_jobs
    if not _any(connection, jobs, "true"):
        raise AnalysisError("no job that passes these filters has a run time")
    if unit == "cost" and not _any(connection, jobs, "cost IS NOT NULL"):
        raise AnalysisError("no rate applies to these jobs; give `rates` in the configuration")
    unit, notes = (unit, []) if unit else best_unit(connection, jobs)
    judged = with_waste(with_idle_shares(jobs), unit)
    with connection.cursor() as scratch:
        if groups == ("job",):
            sums = _summed(judged, [])
            table, kinds = _worst_jobs(scratch, judged, top or MOST_JOBS)
        else:
            keys = list(dict.fromkeys([*(GROUPINGS[name] for name in groups), *LIKENESS]))
            scratch.execute(f"CREATE TEMP TABLE sums AS {_summed(judged, keys)}")
            sums = "FROM sums"
            if "site" not in groups and _numbers_clash(scratch, groups):
                groups = ("site", *groups)
                notes.append("Sites are kept apart, since each numbers its own users, accounts and so on.")
            table, kinds = _worst_groups(scratch, groups, top)
        counts = ", ".join(f"{name}::BIGINT AS {name}" for name in _COUNTS_FOR_NOTES)
        totals = scratch.execute(f"SELECT {_FIGURES}, {counts} FROM (SELECT {_SUMS} FROM ({sums}))").df()
        table = table.assign(unit=unit).join(advise(scratch, all_jobs, kinds))
    (total,) = as_records(totals)
    notes += _notes(total)
    total = {name: figure for name, figure in total.items() if name not in _COUNTS_FOR_NOTES}
    if _any(connection, jobs, IS_SYNTHETIC):
        notes.insert(0, SYNTHETIC_NOTE)
    rows = int(table.pop("rows")[0]) if "rows" in table else total["jobs"]
    ((currency,),) = connection.execute("SELECT any_value(currency) FROM rates").fetchall()
    return Waste(table, total, rows, groups, unit, currency if unit == "cost" else None, notes)


def chosen_jobs(connection: duckdb.DuckDBPyConnection, selection: Selection) -> str:
    """Return a subquery of the selected jobs, in which a group stands for its sub-accounts too, as in `usage`.

    Raises `AnalysisError` for a name that the store does not have.
    """
    require_store(connection)
    tree = AccountTree(connection)
    require_known_names(connection, selection, tree)
    conditions = ["true"]
    if groups := selection.names("group"):
        conditions.append(in_accounts(groups, tree))
    if groups := selection.names("not_group"):
        conditions.append(f"{in_accounts(groups, tree)} IS NOT TRUE")
    return f"(FROM {replace(selection, group=None, not_group=None).jobs} WHERE {' AND '.join(conditions)})"


def _any(connection: duckdb.DuckDBPyConnection, jobs: str, condition: str) -> bool:
    return bool(connection.execute(f"SELECT 1 FROM {jobs} WHERE {condition} LIMIT 1").fetchall())


def _groupings(by: str | Sequence[str]) -> tuple[str, ...]:
    words = (word.strip().lower() for given in as_names(by, "by") for word in given.split(","))
    names = tuple(dict.fromkeys("account" if word == "group" else word for word in words))
    if names != ("job",) and not set(names) <= set(GROUPINGS):
        raise AnalysisError(f"waste is by job alone, or by any of {', '.join(GROUPINGS)}; not by {','.join(names)!r}")
    return names


def _with_ids(connection: duckdb.DuckDBPyConnection, jobs: str, ids: Sequence[str]) -> str:
    """Return a subquery of the jobs and arrays with these ids. Raises `AnalysisError` for an id that none has."""
    listed = ", ".join(map(literal, ids))
    chosen = f"(FROM {jobs} WHERE job_id IN ({listed}) OR array_id IN ({listed}))"
    found = {name for (name,) in connection.execute(f"SELECT unnest([job_id, array_id]) FROM {chosen}").fetchall()}
    if missing := [name for name in ids if name not in found]:
        raise AnalysisError(f"no job {missing[0]!r} ran and ended among the selected jobs")
    return chosen


def _summed(judged: str, keys: Sequence[str]) -> str:
    sums = (f"sum({value}) AS {name}" for name, value in _AMOUNTS.items())
    return f"SELECT {', '.join([*keys, *sums])} FROM {judged} GROUP BY ALL"


def _numbers_clash(scratch: duckdb.DuckDBPyConnection, groups: Sequence[str]) -> bool:
    """Tell whether several sites in the table `sums` use one number as a name, as SWF logs do."""
    return any(
        scratch.execute(f"""
            SELECT 1 FROM sums WHERE regexp_full_match({GROUPINGS[name]}, '{_NUMBER_OF.get(name, "[0-9]+")}')
            GROUP BY {GROUPINGS[name]} HAVING count(DISTINCT [site]) > 1 LIMIT 1""").fetchall()
        for name in groups
    )


def _worst_jobs(scratch: duckdb.DuckDBPyConnection, judged: str, top: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the figures of the `top` jobs, and what `advise` needs of them."""
    amounts = ", ".join(f"{value} AS {name}" for name, value in _AMOUNTS.items() if value != name)
    order = "waste DESC NULLS LAST, charge DESC NULLS LAST, job_id, attempt, site"
    table = scratch.execute(f"""
        SELECT * EXCLUDE (extra), {_SEFF_MEMORY_EFFICIENCY} AS seff_memory_efficiency FROM (
            SELECT {_ONE_JOB}, {_FIGURES}, extra FROM (SELECT *, {amounts} FROM {judged})
            ORDER BY {order} LIMIT {int(top)}
        ) ORDER BY {order}""").df()
    own = ["held_memory_bytes", "time_limit_s", "memory_bytes", "wall_s"]
    return table.drop(columns="jobs"), table.rename(columns={"user": "user_name"})[[*LIKENESS, *own]]


def _worst_groups(
    scratch: duckdb.DuckDBPyConnection, groups: Sequence[str], top: int | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the figures of the `top` groups in the table `sums`, and the like jobs that wasted most in each."""
    names = ", ".join(f'"{name}"' for name in groups)
    keys = ", ".join(f'{GROUPINGS[name]} AS "{name}"' for name in groups)
    kind = f"struct_pack({', '.join(LIKENESS)}, jobs)"
    table = scratch.execute(f"""
        SELECT {names}, {_FIGURES}, count(*) OVER () AS rows,
            {", ".join(f"worst.{name} AS worst_{name}" for name in LIKENESS)}, worst.jobs::BIGINT AS worst_jobs, sites
        FROM (
            SELECT {keys}, {_SUMS}, count(DISTINCT [site]) AS sites,
                arg_max({kind}, (coalesce({_WASTE}, -1), coalesce(charge, -1), jobs, {kind})) AS worst
            FROM sums GROUP BY ALL
        ) ORDER BY waste DESC NULLS LAST, charge DESC NULLS LAST, {names}
        {"" if top is None else f"LIMIT {int(top)}"}""").df()
    kinds = table[[f"worst_{name}" for name in LIKENESS]].set_axis(list(LIKENESS), axis=1)
    return table.rename(columns={"worst_user_name": "worst_user"}), kinds


def _notes(total: dict[str, Any]) -> Iterator[str]:
    if uncharged := total["uncharged_jobs"]:
        yield f"The charge for {counted(uncharged, 'job')} is unknown, and so is their waste."
    if total["judged_share"] is not None and total["judged_share"] < 0.999:
        unjudged = percent(1 - total["judged_share"])
        yield f"For {unjudged} of the charge the records do not show what was used. None of that counts as waste."
    if total["waste"] is None:
        return
    if total["jobs_with_assumed_split"]:
        yield "A charge that no price or billing weight explains is assumed to be split as resource-hours are."
    if total["jobs_on_unknown_nodes"]:
        yield (
            f"Nodes that are not in the inventory are assumed to have {ASSUMED_GIB_A_CORE} GiB or more for each core, "
            f"and {ASSUMED_CORES_A_GPU} cores for each GPU."
        )
