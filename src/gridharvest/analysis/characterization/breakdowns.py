"""The tables of a characterization, from the tallies."""

from typing import Any

import numpy as np
import pandas as pd

from gridharvest.analysis.characterization.distributions import RUNS, in_classes
from gridharvest.analysis.characterization.timeline import OTHER_SUMS, SUMS

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
DAY_HOURS = range(8, 20)
_MIX_SUMS = ["jobs", "timed", "wall_s", "core_s", "waited", "wait_s"]
# A longer number is the id of a task or production, which a grid runs at many sites.
_LOCAL_NUMBERS = {"user_name": r"\d+", "workload": r"\d{1,5}"}


def quotient(part: Any, whole: Any) -> Any:
    """Divide numbers or series, giving NaN where the whole is zero or unknown."""
    if isinstance(whole, pd.Series):
        return part / whole.where(whole > 0)
    return part / whole if whole > 0 else part * np.nan


def shares(mix: pd.DataFrame, key: str) -> pd.DataFrame:
    """Return a row for each known value of `key`: jobs and core time, their shares, and the mean run time and wait."""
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
    """Return the `shares` by size. Classes end at powers of two, and are named after the sizes seen in them."""
    mix = mix.assign(power=np.ceil(np.log2(mix["size"])))
    seen = mix.groupby("power")["size"].agg(["min", "max"]).astype(int).reset_index(drop=True)
    names = [str(low) if low == high else f"{low}-{high}" for low, high in seen.itertuples(index=False)]
    sizes = pd.DataFrame({"size": names, "min_cores": seen["min"], "max_cores": seen["max"]})
    return sizes.join(shares(mix, "power").drop(columns="power"))


def by_state(mix: pd.DataFrame) -> pd.DataFrame:
    """Return the `shares` by outcome. They are of the jobs whose outcome is known, so the others' row has none."""
    table = shares(mix, "state").sort_values("jobs", ascending=False, kind="stable", ignore_index=True)
    for amount, share in (("jobs", "job_share"), ("core_hours", "core_time_share")):
        known = table[amount].where(table["state"] != "unknown")
        table[share] = quotient(known, known.sum())
    return table


def by_class(mix: pd.DataFrame) -> pd.DataFrame:
    """Return the `shares` of pairs of opposites, such as staff and users, each among the jobs for which it is known."""
    flags = {
        ("sequential", "parallel"): (mix["size"] == 1).astype(float).where(mix["size"].notna()),
        ("staff", "users"): mix["staff"],
        ("interactive", "batch"): mix["interactive"],
    }
    parts = []
    for names, flag in flags.items():
        # One site's staff or queues say nothing of another's.
        if "sequential" not in names and not flag.notna().groupby(mix["site"]).any().all():
            continue
        part = shares(mix.assign(flag=flag), "flag")[::-1]
        parts.append(part.assign(flag=np.where(part["flag"], *names)))
    return pd.concat(parts, ignore_index=True).rename(columns={"flag": "class"})


def other_utilizations(days: pd.DataFrame, key: str) -> pd.DataFrame:
    """Return the utilization of GPUs and of memory, indexed by `key`. A site of unknown size leaves it unknown."""
    sums = days.groupby(key)[OTHER_SUMS].sum(skipna=False)
    return pd.DataFrame(
        {
            f"utilization_of_{resource}": quotient(sums[f"{resource}_busy_s"], sums[f"{resource}_capacity_s"])
            for resource in ("gpus", "memory")
        }
    )


def rates(steps: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return arrival rates, mean sizes and utilization for each value of `keys`.

    Sites add their jobs but not their hours, so `jobs_per_hour` is the sum of each site's own rate. `hours` is how
    long the rate was observed, at the site with least.
    """
    by_site = steps.groupby(["site", *keys])[SUMS].sum(skipna=False)
    by_site["jobs_per_hour"] = quotient(3600 * by_site["jobs"], by_site["active_s"])
    each = by_site.groupby(keys)
    sums = each.sum(min_count=1).assign(capacity_s=each["capacity_s"].sum(skipna=False))
    return pd.DataFrame(
        {
            "jobs": sums["jobs"].astype(int),
            "jobs_per_hour": sums["jobs_per_hour"],
            "mean_cores": quotient(sums["cores"], sums["sized"]),
            "mean_parallel_cores": quotient(sums["parallel_cores"], sums["parallel"]),
            "mean_wall_s": quotient(sums["wall_s"], sums["timed"]),
            "utilization": quotient(sums["busy_s"], sums["capacity_s"]),
            "hours": each["active_s"].min() / 3600,
        }
    ).reset_index()


def by_period(week: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """Return the `rates` by day, night and weekend, and by any further `keys`."""
    period = np.select([week["weekday"] >= 5, week["hour"].isin(DAY_HOURS)], ["weekend", "day"], "night")
    return rates(week.assign(period=period), ["period", *keys])


def by_period_and_class(week: pd.DataFrame, mix: pd.DataFrame) -> pd.DataFrame:
    """Return `by_period` for interactive and batch jobs apart; no rows unless every site tells them apart."""
    if week["site"].nunique() != mix["site"].nunique():
        week = week.iloc[:0]
    return by_period(week.assign(**{"class": np.where(week["interactive"], "interactive", "batch")}), "class")


def by_name(tally: pd.DataFrame, name: str, keys: list[str]) -> pd.DataFrame:
    """Sum `jobs` and `core_s` for each user or application, within each of the `keys`.

    A name is the same at every site, and its `site` is then empty; but each site's numbers are its own.
    """
    codes, names = pd.factorize(tally[name])
    local = np.asarray(names.astype("str").str.fullmatch(_LOCAL_NUMBERS[name]), bool)[codes]
    named = tally.assign(site=tally["site"].where(local, ""))
    return named.groupby([*keys, "site", name], as_index=False, sort=False)[["jobs", "core_s"]].sum(min_count=1)


def ranked(tally: pd.DataFrame, name: str, mix: pd.DataFrame) -> pd.DataFrame:
    """Return the users or applications by falling core time. Shares are of all jobs, named or not.

    Among several sites, `site` tells apart those that are known only by a number.
    """
    sums = by_name(tally, name, [])
    table = sums[[name, "jobs"]].assign(
        job_share=quotient(sums["jobs"], mix["jobs"].sum()),
        core_hours=sums["core_s"] / 3600,
        core_time_share=quotient(sums["core_s"], mix["core_s"].sum()),
        site=sums["site"].where((sums["site"] != "") & (mix["site"].nunique() > 1)),
    )
    return table.sort_values(["core_hours", "jobs", name], ascending=[False, False, True], ignore_index=True)


def by_application_runs(applications: pd.DataFrame) -> pd.DataFrame:
    """Count how many of the `ranked` applications ran how often."""
    runs = applications.assign(value=applications["jobs"], applications=1)
    return in_classes(runs, RUNS, "runs", {"applications": "application_share", "jobs": "job_share"})
