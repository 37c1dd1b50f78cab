"""Put the speeds of recorded jobs and of simulated nodes on one scale."""

from collections.abc import Collection, Mapping, Sequence
from statistics import median

import duckdb
import pandas as pd

from gridharvest.analysis.jobs.memory import little_memory
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.performance.speeds import perf
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.model.site import Site

_WIDEST_RANGE = 9


def comparable_speeds(connection: duckdb.DuckDBPyConnection, selection: Selection) -> pd.DataFrame:
    """Return the rows of `perf` in the group with most jobs, since speeds compare only within a group."""
    try:
        with little_memory(connection):
            table = perf(connection, selection, by="cpu_model").table.dropna(subset=["cpu_model", "speed"])
    except AnalysisError:
        return pd.DataFrame(columns=["cpu_model", "speed"])
    # An interval this wide would fit any hardware.
    table = table[table["high"] < _WIDEST_RANGE * table["low"]].copy()
    # The fit's last digits depend on the CPU, and a schedule would magnify them.
    table["speed"] = [float(f"{speed:.4g}") for speed in table["speed"]]
    return table if table.empty else table[table["group"] == table.groupby("group")["jobs"].sum().idxmax()]


def on_one_scale(
    connection: duckdb.DuckDBPyConnection, selection: Selection, sites: Sequence[Site], models: Collection[str]
) -> tuple[list[Site], dict[str, float]]:
    """Return the sites, and the speeds at which jobs on these CPU models were recorded, on one scale.

    Each site file has its own reference CPU. The store links them, through the models that it shares with each.
    """
    own = [site.recorded_speeds or {n.cpu_model: n.speed for n in site.nodes if n.cpu_model} for site in sites]
    if len(models) == 0 or (len(sites) == 1 and own[0].keys() >= set(models)):
        return list(sites), dict(own[0])
    table = comparable_speeds(connection, selection)
    measured = dict(zip(table["cpu_model"], table["speed"], strict=True))
    factors = [_scale_factor(measured, speeds) for speeds in own]
    if len(sites) == 1:
        if factors[0] is None and own[0]:
            return list(sites), dict(own[0])
        return list(sites), {model: speed / (factors[0] or 1) for model, speed in measured.items()} | own[0]
    scaled = []
    recorded: dict[str, float] = {}
    for site, speeds, factor in zip(sites, own, factors, strict=True):
        scale = factor or 1
        nodes = [kind.model_copy(update={"speed": kind.speed * scale}) for kind in site.nodes]
        scaled.append(site.model_copy(update={"nodes": nodes, "reference_speed": site.unknown_cpu_speed * scale}))
        recorded |= {model: speed * scale for model, speed in speeds.items()}
    return scaled, recorded | measured


def _scale_factor(measured: Mapping[str, float], stated: Mapping[str, float]) -> float | None:
    """Return what turns stated speeds into measured ones, or None if the two share no CPU model."""
    ratios = [measured[model] / speed for model, speed in stated.items() if model in measured]
    return median(ratios) if ratios else None
