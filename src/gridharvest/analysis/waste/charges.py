"""What each job was charged for its cores, its memory and its GPUs, and how much of that was for nothing."""

import duckdb

from gridharvest.analysis.presenting.readable import percent

UNITS = ("cost", "billing_hours", "resource_hours")
RESOURCES = ("cpu", "memory", "gpu")
# A unit ranks the jobs only if nearly all their time has a charge in it.
_LEAST_CHARGED_SHARE = 0.95

_AS_RESOURCES = {"cpu": "coalesce(cores, 0)", "memory": "memory_cores", "gpu": "gpu_cores"}
_WEIGHTED = {
    "cpu": "coalesce(cores * weights['cores'], 0)",
    "memory": "coalesce(memory_gib * weights['memory_gib'], 0)",
    "gpu": "coalesce(gpus, 0) * (coalesce(weights['gpus'], 0) + coalesce(model_weight, 0))",
}
_PRICED = {
    "cpu": "coalesce(cores * core_price, 0)",
    "memory": "coalesce(memory_gib * gb_price, 0)",
    "gpu": "coalesce(gpus * gpu_price, 0)",
}
_LATEST_WEIGHTS = """(
    SELECT site AS rule_site, queue AS rule_queue, arg_max(billing, coalesce(valid_to, 'infinity')) AS weights
    FROM rule_partitions GROUP BY ALL
)"""
_MODEL_WEIGHTS = f"""(
    SELECT rule_site AS model_site, rule_queue AS model_queue, lower(entry.key[6:]) AS model,
        sum(entry.value) AS model_weight
    FROM (SELECT *, unnest(map_entries(weights)) AS entry FROM {_LATEST_WEIGHTS})
    WHERE starts_with(entry.key, 'gpus:') GROUP BY ALL
)"""


def best_unit(connection: duckdb.DuckDBPyConnection, jobs: str) -> tuple[str, list[str]]:
    """Return the first of `UNITS` in which the subquery `jobs` can be compared, and a note if rates go unused."""
    size = "wall_s * coalesce(cores, 1)"
    ((priced, billed, is_weighted, one_site),) = connection.execute(f"""
        SELECT coalesce(sum({size}) FILTER (cost IS NOT NULL) / sum({size}), 0),
            coalesce(sum({size}) FILTER (billing IS NOT NULL) / sum({size}), 0),
            bool_or(billing <> cores), min(coalesce(site, '')) = max(coalesce(site, ''))
        FROM {jobs}""").fetchall()
    if priced >= _LEAST_CHARGED_SHARE:
        return "cost", []
    notes = [f"Rates cover only {percent(priced)} of the core time, so the waste is not in money."] if priced else []
    # Each site has its own scale of billing, and one that only counts cores would hide idle GPUs and memory.
    by_billing = billed >= _LEAST_CHARGED_SHARE and is_weighted and one_site
    return "billing_hours" if by_billing else "resource_hours", notes


def with_waste(jobs: str, unit: str) -> str:
    """Return `jobs`, a result of `with_idle_shares`, with more columns, all in `unit`.

    They are its `charge`; `cpu_waste`, `memory_waste` and `gpu_waste`, each of that resource's own part of the
    charge; and the `judged_charge`, which is the parts whose use is known.
    """
    charges = {
        "cost": "cost",
        "billing_hours": "billing * hours",
        "resource_hours": f"nullif({_sum(_AS_RESOURCES)}, 0) * hours",
    }
    idle = {
        "cpu": "idle_core_share",
        "memory": "if(pays_for_memory, idle_memory_share, "
        "CASE WHEN memory_cores > 0 THEN idle_memory_cores / memory_cores ELSE idle_memory_cores END)",
        "gpu": "idle_gpu_share",
    }
    whole = _sum({name: f"{name}_part" for name in RESOURCES})
    judged = _sum({name: f"if(({idle[name]}) IS NULL, 0, {name}_part)" for name in RESOURCES})
    wastes = ", ".join(f"charge_a_part * {name}_part * {idle[name]} AS {name}_waste" for name in RESOURCES)
    return f"""(
        SELECT *, {charges[unit]} AS charge, charge / nullif({whole}, 0) AS charge_a_part, {wastes},
            charge_a_part * {judged} AS judged_charge
        FROM {_with_parts(jobs, unit)}
    )"""


def _with_parts(jobs: str, unit: str) -> str:
    """Add `cpu_part`, `memory_part` and `gpu_part`, the proportions in which a charge is split.

    Prices decide, then the partition's billing weights. What neither explains is split as resource-hours are, and
    marked `split_is_assumed`. Unless a job `pays_for_memory` as such, that part is for the cores that it blocks.
    """
    if unit == "resource_hours":
        parts = ", ".join(f"{_AS_RESOURCES[name]} AS {name}_part" for name in RESOURCES)
        return f"(SELECT *, {parts}, false AS pays_for_memory, false AS split_is_assumed FROM {jobs})"
    billed = ", ".join(
        f"if(has_weights, {_WEIGHTED[name]}, {_AS_RESOURCES[name]}) AS {name}_billed" for name in RESOURCES
    )
    with_billed = f"""(
        SELECT *, {_sum(_WEIGHTED)} > 0 AS has_weights, {billed} FROM {jobs}
        LEFT JOIN {_LATEST_WEIGHTS} ON site = rule_site AND queue = rule_queue
        LEFT JOIN {_MODEL_WEIGHTS} ON site = model_site AND queue = model_queue AND lower(gpu_model) = model
    )"""
    if unit == "billing_hours":
        parts = ", ".join(f"{name}_billed AS {name}_part" for name in RESOURCES)
        return f"""(
            SELECT *, {parts}, has_weights AS pays_for_memory, NOT has_weights AS split_is_assumed FROM {with_billed}
        )"""
    all_billed = _sum({name: f"{name}_billed" for name in RESOURCES})
    parts = ", ".join(f"{_PRICED[name]} + unexplained * {name}_billed AS {name}_part" for name in RESOURCES)
    return f"""(
        SELECT *, {_sum(_PRICED)} AS priced,
            -- A job that costs nothing is still split, so that its waste is 0 and not unknown.
            CASE WHEN priced = 0 THEN 1
                WHEN cost / hours > 1.000001 * priced THEN (cost / hours - priced) / nullif({all_billed}, 0)
                ELSE 0 END AS unexplained,
            {parts}, has_weights OR coalesce(gb_price, 0) > 0 AS pays_for_memory,
            unexplained > 0 AND NOT has_weights AS split_is_assumed
        FROM {with_billed}
    )"""


def _sum(terms: dict[str, str]) -> str:
    return f"({' + '.join(terms.values())})"
