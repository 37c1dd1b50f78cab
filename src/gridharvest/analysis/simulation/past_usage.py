"""The work that was done before a simulation begins, which counts towards fair share."""

import duckdb
import pandas as pd

from gridharvest.analysis.jobs.outcomes import REPLAYABLE, REPLAYED_CORES
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.jobs.times import dated_jobs
from gridharvest.simulator.jobs import PastUsage
from gridharvest.simulator.model.rules import Partition
from gridharvest.simulator.model.site import Site

# Usage is summed over spans that grow with their age, which suits a half-life of minutes as well as one of months.
_SPANS_PER_DOUBLING = 4
_AMOUNTS = {"cores": REPLAYED_CORES, "gpus": "gpus", "nodes": "nodes", "memory_gib": "requested_memory_bytes / 2 ** 30"}


def read_past_usage(connection: duckdb.DuckDBPyConnection, selection: Selection, until_s: float) -> pd.DataFrame:
    """Return what the selected jobs used before `until_s`, by `at_s` and the labels that billing goes by.

    Those are `user_name`, `group_name`, `queue`, `qos` and `gpu_model`. The columns `cores`, `gpus`, `nodes` and
    `memory_gib` are each that amount times seconds.
    """
    # Whole numbers add up to the same sum in any order.
    sums = ", ".join(
        f"coalesce(sum(round(seconds * {amount})::HUGEINT), 0)::DOUBLE AS {name}" for name, amount in _AMOUNTS.items()
    )
    return connection.execute(f"""
        SELECT user_name, group_name, queue, qos, gpu_model, {sums},
            {until_s} - sum(weight * round(age_s)::HUGEINT) / sum(weight) AS at_s
        FROM (
            SELECT *, least(wall_s, {until_s} - start_s) AS seconds, {until_s} - start_s - seconds / 2 AS age_s,
                ceil(seconds * {REPLAYED_CORES})::HUGEINT AS weight
            FROM {dated_jobs(selection)} WHERE {REPLAYABLE} AND start_s < {until_s}
        )
        GROUP BY user_name, group_name, queue, qos, gpu_model, floor({_SPANS_PER_DOUBLING} * log2(1 + age_s))
        ORDER BY at_s, user_name, group_name, queue, qos, gpu_model""").df()


def decayed(usage: pd.DataFrame, at_s: float, half_life_s: float) -> pd.DataFrame:
    """Return what is left at `at_s` of the rows of `read_past_usage`, in one row for each set of labels."""
    left = usage[list(_AMOUNTS)].mul(0.5 ** ((at_s - usage["at_s"]) / half_life_s), axis=0)
    labels = [usage[name] for name in usage.columns.difference([*_AMOUNTS, "at_s"])]
    return left.groupby(labels, dropna=False).sum().reset_index().assign(at_s=at_s)


def billed_usage(usage: pd.DataFrame, site: Site) -> list[PastUsage]:
    """Return the rows of `read_past_usage` as the site's partitions and QOS would have charged them."""
    partitions = {partition.name: partition for partition in site.partitions}
    first = next(iter(site.partitions), Partition(name=""))
    usual = next((partition for partition in site.partitions if partition.default), first)
    factors = {qos.name: qos.usage_factor for qos in site.qos}
    usual_factor = next((qos.usage_factor for qos in site.qos if qos.default), 1)
    billed = []
    for row in usage.astype(object).where(usage.notna(), None).to_dict("records"):
        partition = partitions.get(row["queue"], usual)
        amount = sum(partition.billing.get(name, 0) * row[name] for name in _AMOUNTS)
        amount += partition.billing_of_model(row["gpu_model"]) * row["gpus"]
        factor = factors.get(row["qos"], 1) if row["qos"] else usual_factor
        billed.append(PastUsage(row["user_name"], row["group_name"], row["at_s"], amount * factor))
    return billed
