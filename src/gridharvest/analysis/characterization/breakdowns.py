"""The tables of a characterization, from the tallies."""

from typing import Any

import numpy as np
import pandas as pd

from gridharvest.analysis.characterization.timeline import SUMS

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
DAY_HOURS = range(8, 20)
_MIX_SUMS = ["jobs", "timed", "wall_s", "core_s", "waited", "wait_s"]


def quotient(part: Any, whole: Any) -> Any:
    """NaN where the whole is zero or unknown."""
    if isinstance(whole, pd.Series):
        return part / whole.where(whole > 0)
    return part / whole if whole > 0 else part * np.nan


def shares(mix: pd.DataFrame, key: str) -> pd.DataFrame:
    """For each known value of `key`: its jobs and core time, their shares, and its mean run time and wait."""
    sums = mix.groupby(key)[_MIX_SUMS].sum(min_count=1)
    return pd.DataFrame(
        {
            "jobs": sums["jobs"],
            "job_share": quotient(sums["jobs"], sums["jobs"].sum()),
            "core_hours": sums["core_s"] / 3600,
            "core_time_share": quotient(sums["core_s"], sums["core_s"].sum()),
            "mean_wall_s": quotient(sums["wall_s"], sums["timed"]),
            "mean_wait_s": quotient(sums["wait_s"], sums["waited"]),
        }
    ).reset_index()


def by_size(mix: pd.DataFrame) -> pd.DataFrame:
    """Classes end at powers of two, and are named after the sizes seen in them."""
    mix = mix.assign(power=np.ceil(np.log2(mix["size"])))
    seen = mix.groupby("power")["size"].agg(["min", "max"]).astype(int).reset_index(drop=True)
    names = [str(low) if low == high else f"{low}-{high}" for low, high in seen.itertuples(index=False)]
    sizes = pd.DataFrame({"size": names, "min_cores": seen["min"], "max_cores": seen["max"]})
    return sizes.join(shares(mix, "power").drop(columns="power"))


def by_class(mix: pd.DataFrame) -> pd.DataFrame:
    """Pairs of opposites. Each pair's shares are of the jobs for which it is known."""
    flags = {
        ("sequential", "parallel"): (mix["size"] == 1).astype(float).where(mix["size"].notna()),
        ("staff", "users"): mix["staff"],
        ("interactive", "batch"): mix["interactive"],
    }
    parts = []
    for names, flag in flags.items():
        part = shares(mix.assign(flag=flag), "flag")[::-1]
        parts.append(part.assign(flag=np.where(part["flag"], *names)))
    return pd.concat(parts, ignore_index=True).rename(columns={"flag": "class"})


def rates(steps: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Sites add their jobs but not their hours, so `jobs_per_hour` is the sum of each site's own rate."""
    by_site = steps.groupby(["site", *keys])[SUMS].sum()
    by_site["jobs_per_hour"] = quotient(3600 * by_site["jobs"], by_site["active_s"])
    sums = by_site.groupby(keys).sum(min_count=1)
    return pd.DataFrame(
        {
            "jobs": sums["jobs"].astype(int),
            "jobs_per_hour": sums["jobs_per_hour"],
            "mean_cores": quotient(sums["cores"], sums["sized"]),
            "mean_parallel_cores": quotient(sums["parallel_cores"], sums["parallel"]),
            "mean_wall_s": quotient(sums["wall_s"], sums["timed"]),
            "utilization": quotient(sums["busy_s"], sums["capacity_s"]),
        }
    ).reset_index()


def by_period(week: pd.DataFrame) -> pd.DataFrame:
    period = np.select([week["weekday"] >= 5, week["hour"].isin(DAY_HOURS)], ["weekend", "day"], "night")
    return rates(week.assign(period=period), ["period"])


def ranked(tally: pd.DataFrame, name: str, mix: pd.DataFrame) -> pd.DataFrame:
    """Users or applications, by falling core time. Shares are of all jobs, named or not."""
    sums = tally.groupby(name, as_index=False, sort=False)[["jobs", "core_s"]].sum(min_count=1)
    table = sums.assign(
        job_share=quotient(sums["jobs"], mix["jobs"].sum()),
        core_hours=sums["core_s"] / 3600,
        core_time_share=quotient(sums["core_s"], mix["core_s"].sum()),
    ).drop(columns="core_s")
    return table.sort_values(["core_hours", "jobs", name], ascending=[False, False, True], ignore_index=True)


def run_time_variation(applications: pd.DataFrame) -> "pd.Series[float]":
    """The coefficient of variation of each application's run times at one size on one site, given five runs."""
    runs = applications[applications["timed"] >= 5]
    mean = runs["wall_s"] / runs["timed"]
    variance = (runs["wall_squares"] - runs["timed"] * mean**2).clip(lower=0) / (runs["timed"] - 1)
    return pd.Series(quotient(variance**0.5, mean), dtype=float).dropna()


def gini(amounts: "pd.Series[float]") -> float:
    """0 if all are equal, near 1 if one has everything."""
    ordered = np.sort(amounts.dropna().to_numpy(float))
    weights = 2 * np.arange(len(ordered)) - len(ordered) + 1
    return float(quotient(weights @ ordered, len(ordered) * ordered.sum()))


def quantile(histogram: pd.DataFrame, share: float) -> float:
    if histogram.empty:
        return np.nan
    return float(np.quantile(histogram["value"], share, weights=histogram["jobs"], method="inverted_cdf"))


def binned(histogram: pd.DataFrame, lower_bounds: dict[str, float], name: str) -> pd.DataFrame:
    """The histogram in a few named bins; no rows if it is empty."""
    place = np.searchsorted(list(lower_bounds.values()), histogram["value"], "right") - 1
    jobs = np.bincount(place, histogram["jobs"], len(lower_bounds)).astype(int)
    table = pd.DataFrame({name: list(lower_bounds), "jobs": jobs, "job_share": quotient(jobs, jobs.sum())})
    return table if jobs.any() else table.iloc[:0]
