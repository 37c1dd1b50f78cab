"""The delays that demand response causes, over jobs and by user, and each user's credit for them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridharvest.simulator.jobs import Floats, Jobs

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


def delays(losses: Mapping[str, NDArray[Any]], chosen: NDArray[np.bool_]) -> dict[str, Any]:
    """Return counts, means and percentiles of `Comparison.losses` over the chosen jobs; all 0 if there are none."""
    ran = chosen & ~np.isnan(losses["wait_increase_s"])
    figures: dict[str, Any] = {"jobs": int(ran.sum()), "killed_jobs": int((losses["killed"] & chosen).sum())}
    for name in _DELAYS:
        seconds = losses[name][ran] if ran.any() else np.zeros(1)
        figures[f"mean_{name}"] = float(seconds.mean())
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
