"""Figures over spans of time, over jobs and over users."""

from typing import Any

import numpy as np
import pandas as pd

from gridharvest.simulator.jobs import Floats, Jobs

_PERCENTILES = {"median": 50, "p95": 95, "p99": 99, "max": 100}


def flattened(figures: dict[str, Any]) -> dict[str, Any]:
    """Nested figures under names such as `declared_jobs`."""
    flat: dict[str, Any] = {}
    for name, value in figures.items():
        flat |= {f"{name}_{key}": each for key, each in value.items()} if isinstance(value, dict) else {name: value}
    return flat


def power_saved(power: pd.DataFrame) -> dict[str, Any]:
    """Over these rows of `Comparison.power`."""
    energy_j, baseline_j = (float((power[name] * power["seconds"]).sum()) for name in ("power_w", "baseline_w"))
    peak_w, baseline_w = (float(power[name].max()) for name in ("power_w", "baseline_w"))
    peaks = {"peak_w": peak_w, "baseline_peak_w": baseline_w, "peak_saved_w": baseline_w - peak_w}
    return {
        "energy_j": energy_j,
        "baseline_energy_j": baseline_j,
        "energy_saved_j": baseline_j - energy_j,
        **(peaks if len(power) else dict.fromkeys(peaks)),
    }


def delays(jobs: pd.DataFrame) -> dict[str, Any]:
    """Over these rows of `Comparison.jobs`. No jobs lost no time."""
    ran = jobs["wait_increase_s"].notna().to_numpy()
    figures: dict[str, Any] = {"jobs": int(ran.sum()), "killed_jobs": int(jobs["killed"].sum())}
    for name in ("wait_increase_s", "run_increase_s"):
        seconds = jobs[name].to_numpy()[ran] if ran.any() else np.zeros(1)
        figures[f"mean_{name}"] = float(seconds.mean())
        percentiles = np.percentile(seconds, list(_PERCENTILES.values())).tolist()
        figures |= {f"{label}_{name}": value for label, value in zip(_PERCENTILES, percentiles, strict=True)}
    return figures


def by_user(losses: pd.DataFrame, jobs: Jobs, core_hours: Floats, money_saved: float | None) -> pd.DataFrame:
    """Each scheme shares out all the money saved: by declared core-hours, or by declared jobs' delay times cores."""
    delay_s = (losses["wait_increase_s"] + losses["run_increase_s"]).clip(lower=0)
    frame = losses.assign(
        user_name=jobs.user,
        declared_core_hours=core_hours * jobs.declared,
        delay_core_hours=delay_s * jobs.cores * jobs.declared / 3600,
    )
    groups = frame.dropna(subset="wait_increase_s").groupby("user_name", dropna=False)
    users = groups.agg(
        jobs=("declared", "size"),
        declared_jobs=("declared", "sum"),
        declared_core_hours=("declared_core_hours", "sum"),
        delay_core_hours=("delay_core_hours", "sum"),
    )
    for name in ("wait_increase_s", "run_increase_s"):
        users[f"mean_{name}"], users[f"p95_{name}"] = groups[name].mean(), groups[name].quantile(0.95)
    pot = np.nan if money_saved is None else max(money_saved, 0)
    for scheme, weight in (("flat", "declared_core_hours"), ("delay", "delay_core_hours")):
        users[f"{scheme}_credit"] = pot * users[weight] / (users[weight].sum() or 1)
    return users.reset_index().astype({"user_name": "str"}).sort_values("user_name", ignore_index=True)
