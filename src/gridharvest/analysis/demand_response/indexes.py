"""The delays that demand response causes, over jobs and by user, and each user's credit for them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridharvest.analysis.demand_response.effects import Effects
from gridharvest.simulator.jobs import Flags, Floats, Integers, Jobs

_DELAYS = ("wait_increase_s", "run_increase_s")
_PERCENTILES = {"median": 50, "p95": 95, "p99": 99, "max": 100}


def flattened(figures: dict[str, Any]) -> dict[str, Any]:
    """Return the figures with nested ones lifted to the top, under names such as `declared_jobs`."""
    flat: dict[str, Any] = {}
    for name, value in figures.items():
        if isinstance(value, dict):
            flat |= {f"{name}_{key}": each for key, each in value.items()}
        else:
            flat[name] = value
    return flat


def mean_delays(effects: Effects, cores: Integers, chosen: Flags) -> dict[str, Any]:
    """Return counts and means over the chosen jobs; all 0 if there are none. A delay is added wait plus run time."""
    ran = chosen & ~np.isnan(effects.wait_increase_s)
    count = int(ran.sum())
    wait_s = effects.wait_increase_s[ran]
    run_s = effects.run_increase_s[ran]
    return {
        "jobs": count,
        "killed_jobs": int((effects.killed & chosen).sum()),
        "mean_wait_increase_s": float(wait_s.sum()) / max(count, 1),
        "mean_run_increase_s": float(run_s.sum()) / max(count, 1),
        "mean_delay_s": float(wait_s.sum() + run_s.sum()) / max(count, 1),
        "delay_core_hours": float(((wait_s + run_s) * cores[ran]).sum()) / 3600,
    }


def delays(effects: Effects, cores: Integers, chosen: Flags) -> dict[str, Any]:
    """Return `mean_delays` and the percentiles of added wait and run time."""
    ran = chosen & ~np.isnan(effects.wait_increase_s)
    figures = mean_delays(effects, cores, chosen)
    for name in _DELAYS:
        seconds = getattr(effects, name)[ran] if ran.any() else np.zeros(1)
        percentiles = np.percentile(seconds, list(_PERCENTILES.values())).tolist()
        figures |= {f"{label}_{name}": value for label, value in zip(_PERCENTILES, percentiles, strict=True)}
    return figures


def by_user(
    losses: Mapping[str, NDArray[Any]], jobs: Jobs, core_hours: Floats, money_saved: float | None
) -> pd.DataFrame:
    """Return a row for each user, with their delays and their credit under two schemes.

    Each scheme shares out all the money saved: by declared core-hours, or by declared jobs' delay times cores.
    """
    # Unknown users form one more group, and jobs that did not run in both runs are in none.
    names = [np.nan, *jobs.user.categories]
    codes = np.where(np.isnan(losses["wait_increase_s"]), -1, jobs.user.codes.astype(np.int32) + 1)
    user = pd.Series(pd.Categorical.from_codes(codes, pd.RangeIndex(len(names))))

    def grouped(values: NDArray[Any]) -> Any:
        return pd.Series(values, copy=False).groupby(user)

    users = grouped(jobs.declared).agg(jobs="size", declared_jobs="sum")
    users["declared_core_hours"] = grouped(core_hours * jobs.declared).sum()
    delay_s = np.maximum(losses["wait_increase_s"] + losses["run_increase_s"], 0)
    users["delay_core_hours"] = grouped(delay_s * jobs.cores * jobs.declared / 3600).sum()
    for name in _DELAYS:
        seconds = grouped(losses[name])
        users[f"mean_{name}"] = seconds.mean()
        users[f"p95_{name}"] = seconds.quantile(0.95)
    pot = np.nan if money_saved is None else max(money_saved, 0)
    for scheme, weight in (("flat", "declared_core_hours"), ("delay", "delay_core_hours")):
        users[f"{scheme}_credit"] = pot * users[weight] / (users[weight].sum() or 1)
    users.insert(0, "user_name", pd.array([names[code] for code in users.index], "str"))
    return pd.DataFrame(users).sort_values("user_name", ignore_index=True)
