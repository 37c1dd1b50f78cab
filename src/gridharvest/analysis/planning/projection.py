"""The plan's tables: the production at each site alone, and split over them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gridharvest.analysis.planning.bandwidth import BandwidthLimits
from gridharvest.analysis.planning.deadline import obstacle, slots_needed
from gridharvest.analysis.planning.run_times import DRAWS, RunTimes
from gridharvest.analysis.planning.sample import BOUNDS, Estimate
from gridharvest.analysis.planning.schedule import PlannedSite, Uncertain, fastest_split, shared_ends_s
from gridharvest.analysis.planning.slots import JobShape
from gridharvest.simulator.jobs import Floats

_PART = [
    "core_hours",
    "core_hours_low",
    "core_hours_high",
    "elapsed_s",
    "elapsed_s_low",
    "elapsed_s_high",
    "network_bytes_per_s",
]
_EVEN_CHANCE = 0.5


@dataclass(frozen=True)
class Production:
    """The work that is planned, and the terms that it must meet."""

    jobs: int
    shape: JobShape
    times: RunTimes
    core_hours: Estimate
    network_bytes: Estimate | None
    limits: BandwidthLimits
    deadline_s: float | None
    wanted_chance: float


class Projection:
    """A production's cost and duration at some sites, with random draws for all that is uncertain.

    `site_table` has a row by site with `slots`, `wait_s`, `memory_fit`, `speed` and `log_error`. `waits` has, for some
    sites, waits that are each as likely.
    """

    def __init__(self, production: Production, site_table: pd.DataFrame, waits: Mapping[str, Floats]) -> None:
        self.production = production
        self.site_table = site_table
        random = np.random.default_rng(0)
        chances = (np.arange(DRAWS) + 0.5) / DRAWS
        cost = production.core_hours
        traffic = production.network_bytes
        job_bytes = Uncertain.exact(0)
        if traffic:
            job_bytes = Uncertain(traffic.value / production.jobs, traffic.at(chances) / production.jobs)
        # The sample's error is common to all sites; each site's speed has its own.
        common = cost.of_the_mean().at(chances) / cost.value
        self._luck = cost.at(chances) / cost.value / common
        self.sites: dict[str, PlannedSite] = {}
        for name, row in zip(site_table.index, site_table.fillna({"wait_s": 0}).to_dict("records"), strict=True):
            pace = Uncertain(
                1 / row["speed"], common * np.exp(random.normal(0, row["log_error"], DRAWS)) / row["speed"]
            )
            wait_s = Uncertain(row["wait_s"], random.choice(waits.get(name, [row["wait_s"]]), DRAWS))
            self.sites[name] = PlannedSite(row["slots"], wait_s, pace, job_bytes, production.limits.at(name))

    def alone(self) -> pd.DataFrame:
        """Return `Plan.sites`: the whole production at each site alone, quickest first."""
        rows = [self._part(self.production.jobs, site) | self._needs(name) for name, site in self.sites.items()]
        table = self.site_table.drop(columns="log_error").join(pd.DataFrame(rows, self.site_table.index))
        return _with_site_column(table.sort_values(["elapsed_s", "core_hours"]))

    def split(self) -> tuple[pd.DataFrame, dict[str, Any]]:
        """Return `Plan.split`, and the whole split's `elapsed_s` with bounds, `chance` and `network_bytes_per_s`."""
        jobs = self.production.jobs
        times = self.production.times
        limit = self.production.limits.total
        usable = {name: site for name, site in self.sites.items() if site.slots >= 1}
        counts = fastest_split(jobs, list(usable.values()), times) if usable else np.zeros(0)
        parts = {name: (count, site) for count, (name, site) in zip(counts, usable.items(), strict=True) if count}
        rows = [{"jobs": int(count), "share": count / jobs} | self._part(count, site) for count, site in parts.values()]
        table = pd.DataFrame(rows, pd.Index(parts, name="site"), ["jobs", "share", *_PART])
        whole = dict.fromkeys(("elapsed_s", "elapsed_s_low", "elapsed_s_high", "chance", "network_bytes_per_s"))
        if parts:
            expected = [(count, site.as_expected()) for count, site in parts.values()]
            planned = list(parts.values())
            whole |= self._ending(shared_ends_s(expected, times, limit), shared_ends_s(planned, times, limit))
            if self.production.network_bytes:
                whole["network_bytes_per_s"] = float(table["network_bytes_per_s"].sum())
            if table["network_bytes_per_s"].sum() > limit:
                # The sites hold each other up, and end together.
                table = table.assign(**{name: whole[name] for name in _PART if name.startswith("elapsed")})
        return _with_site_column(table.sort_values("jobs", ascending=False, kind="stable")), whole

    def _part(self, jobs: float, site: PlannedSite) -> dict[str, Any]:
        production = self.production
        times = self.production.times
        hours = production.core_hours.value * jobs / production.jobs
        low, high = np.quantile(hours * site.pace.draws * self._luck, BOUNDS)
        row = dict.fromkeys([*_PART, "chance"], np.nan)
        row |= {"core_hours": hours * site.pace.value, "core_hours_low": low, "core_hours_high": high}
        if site.slots >= 1:
            expected = site.as_expected()
            row |= self._ending(expected.ends_s(jobs, times), site.ends_s(jobs, times))
            if production.network_bytes:
                row["network_bytes_per_s"] = jobs * site.job_bytes.value / float(expected.computing_s(jobs, times))
        elif site.slots == 0 and production.deadline_s:
            row["chance"] = 0
        return row

    def _ending(self, expected_s: Floats, ends_s: Floats) -> dict[str, Any]:
        low, high = np.quantile(ends_s, BOUNDS).tolist()
        middle = float(np.median(expected_s))
        row = {"elapsed_s": middle, "elapsed_s_low": min(low, middle), "elapsed_s_high": max(high, middle)}
        if deadline_s := self.production.deadline_s:
            row["chance"] = float(np.mean(ends_s <= deadline_s))
        return row

    def _needs(self, name: str) -> dict[str, Any]:
        """Return the cores and bandwidth with which the site alone meets the deadline."""
        production = self.production
        site = self.sites[name]
        row: dict[str, Any] = dict.fromkeys(
            ("cores_needed", "cores_for_even_chance", "bandwidth_needed_bytes_per_s"), np.nan
        )
        row |= {"bandwidth_limit_bytes_per_s": site.bandwidth if site.bandwidth < np.inf else np.nan, "obstacle": None}
        if not production.deadline_s:
            return row
        if production.network_bytes and production.deadline_s > site.wait_s.value:
            running_s = production.deadline_s - site.wait_s.value
            row["bandwidth_needed_bytes_per_s"] = production.network_bytes.value / running_s
        memory_fit = self.site_table["memory_fit"].fillna(1)[name]
        if not memory_fit:
            return row | {"obstacle": "memory"}
        task = (production.jobs, site, production.times, production.deadline_s)
        for column, chance in (("cores_needed", production.wanted_chance), ("cores_for_even_chance", _EVEN_CHANCE)):
            cores = np.maximum(slots_needed(*task, chance) * production.shape.cores, production.shape.widest)
            row[column] = np.ceil(cores / memory_fit - 1e-9)
        if np.isnan(row["cores_needed"]):
            row["obstacle"] = obstacle(*task, production.wanted_chance)
        return row


def _with_site_column(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(table.index.where(table.index != "")).reset_index()
