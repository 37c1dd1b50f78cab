"""A run with fallback beside the same run without it."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gridharvest.analysis.demand_response import indexes
from gridharvest.analysis.demand_response.series import steps_of
from gridharvest.analysis.presenting.readable import number, percent
from gridharvest.simulator.cluster import Policy
from gridharvest.simulator.fallback.calendar import with_power
from gridharvest.simulator.fallback.metering import Meter
from gridharvest.simulator.jobs import Floats, Jobs
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.outcome import Outcome
from gridharvest.simulator.running import run_jobs

J_PER_KWH = 3.6e6


@dataclass(frozen=True)
class Comparison:
    """Both runs are metered from the first submission to the later one's end."""

    scenario: DemandResponse
    outcome: Outcome
    baseline: Outcome
    assumptions: list[str]

    @property
    def until_s(self) -> float:
        return max(self.outcome.last_end_s, self.baseline.last_end_s)

    @cached_property
    def power(self) -> pd.DataFrame:
        """One row for each span in which nothing changes: `start_s`, `seconds`, `power_w`, `baseline_w`,
        `in_window`, `cap_w`, and `tariff` and `carbon` where the scenario has them."""
        meter, calendar, (first, last) = self._meter, self._meter.calendar, self._span
        assert self.baseline.meter
        series = {name: (times - self._origin, values) for name, (times, values, _) in self._series.items()}
        windows = np.array([(each.start, each.end) for each in calendar.occurrences]).reshape(-1, 2)
        changes = [meter.steps[0], self.baseline.meter.steps[0], windows.ravel(), *(s[0] for s in series.values())]
        edges = np.unique(np.concatenate([[first, last], *changes]).clip(first, last))
        starts = edges[:-1]
        in_window, cap_w = np.zeros(len(starts), bool), np.full(len(starts), np.nan)
        for each, (begin, end) in zip(calendar.occurrences, np.searchsorted(starts, windows).tolist(), strict=True):
            in_window[begin:end] = True
            if each.cap_w is not None:
                cap_w[begin:end] = np.fmin(cap_w[begin:end], each.cap_w)
        return pd.DataFrame(
            {
                "start_s": starts + self._origin,
                "seconds": np.diff(edges),
                "power_w": meter.watts_at(starts),
                "baseline_w": self.baseline.meter.watts_at(starts),
                "in_window": in_window,
                "cap_w": cap_w,
                **{name: at[np.searchsorted(times, starts, "right") - 1] for name, (times, at) in series.items()},
            },
            copy=False,
        )

    @cached_property
    def jobs(self) -> pd.DataFrame:
        """What each job lost. A job that did not run in both runs has NaN."""
        outcome, baseline = self.outcome, self.baseline
        return pd.DataFrame(
            {
                "declared": outcome.jobs.declared,
                "killed": outcome.killed,
                "wait_increase_s": (outcome.wait_s - baseline.wait_s).round(6) + 0.0,
                "run_increase_s": (outcome.wall_s - baseline.wall_s).round(6) + 0.0,
                "baseline_energy_j": baseline.job_energy_j,
            }
        )

    @cached_property
    def users(self) -> pd.DataFrame:
        """Each user's delays, and with a tariff or reward their credit under both schemes."""
        return indexes.by_user(self.jobs, self.outcome.jobs, self._core_hours, self.figures["money_saved"])

    @cached_property
    def figures(self) -> dict[str, Any]:
        """The keys that `simulate --json` gains, but for `users`."""
        energy_j, baseline_j = (run.energy_j(self.until_s) or 0.0 for run in (self.outcome, self.baseline))
        power, declared = self.power, self.outcome.jobs.declared
        inside = indexes.power_saved(power[power["in_window"]])
        awake_s, planned_s = (loads.integral(*self._span) for loads in (self._meter.awake, self._meter.planned))
        above_w = (power["power_w"] - power["cap_w"]).clip(lower=0)
        capped = above_w.notna().any()
        return {
            **indexes.power_saved(power),
            "energy_j": energy_j,
            "baseline_energy_j": baseline_j,
            "energy_saved_j": baseline_j - energy_j,
            "rebound_j": inside["energy_saved_j"] - (baseline_j - energy_j),
            "in_windows": {"seconds": float(power["seconds"][power["in_window"]].sum()), **inside},
            "shortfall": {
                "node_s": awake_s,
                "share": awake_s / planned_s if planned_s else 0.0,
                "above_cap_j": float((above_w * power["seconds"]).sum()) if capped else None,
                "peak_above_cap_w": float(above_w.max()) if capped else None,
            },
            "declared": indexes.delays(self.jobs[declared]),
            "undeclared": indexes.delays(self.jobs[~declared]),
            **self._worth(inside["energy_saved_j"]),
        }

    @property
    def cautions(self) -> list[str]:
        """What was assumed, and windows that miss the run."""
        notes = self.assumptions + [
            f"The {name} series does not cover the whole run; its nearest value is assumed for the rest."
            for name, (_, _, covers) in self._series.items()
            if not covers
        ]
        if self.scenario.windows and not self.figures["in_windows"]["seconds"]:
            first, last = (pd.Timestamp(self._origin + time, unit="s") for time in self._span)
            notes.append(f"No window falls within the run, from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC.")
        return notes

    @property
    def notes(self) -> list[str]:
        notes, shortfall = self.cautions, self.figures["shortfall"]
        if share := shortfall["share"]:
            notes.append(f"Shortfall: jobs kept nodes in the normal state for {percent(share)} of the planned time.")
        if watts := shortfall["peak_above_cap_w"]:
            notes.append(f"Shortfall: the power cap was exceeded by up to {number(watts)} W.")
        return notes

    def _worth(self, saved_in_windows_j: float) -> dict[str, float | None]:
        def total(name: str, watts: Any) -> float | None:
            power = self.power
            return float((watts * power["seconds"] * power[name]).sum() / J_PER_KWH) if name in power else None

        saved_w = self.power["baseline_w"] - self.power["power_w"]
        bill, money, grams = (
            total("tariff", self.power["baseline_w"]),
            total("tariff", saved_w),
            total("carbon", saved_w),
        )
        if reward := self.scenario.reward_per_kwh:
            money = (money or 0) + reward * max(saved_in_windows_j, 0) / J_PER_KWH
        hours, declared_hours = float(self._core_hours.sum()), float(self._core_hours[self.outcome.jobs.declared].sum())
        price = self.scenario.price_per_core_hour or (bill / hours if bill and bill > 0 and hours else None)
        per_hour = money / declared_hours if money is not None and declared_hours else None
        return {
            "baseline_cost": bill,
            "money_saved": money,
            "co2_saved_kg": None if grams is None else grams / 1000,
            "break_even_per_core_hour": per_hour,
            "break_even_discount": per_hour / price if per_hour is not None and price else None,
        }

    @property
    def _core_hours(self) -> Floats:
        """What users are charged for: nobody pays for having been slowed."""
        return np.nan_to_num(self.baseline.wall_s) * self.baseline.jobs.cores / 3600

    @property
    def _meter(self) -> Meter:
        assert self.outcome.meter
        return self.outcome.meter

    @property
    def _origin(self) -> float:
        return float(self.outcome.jobs.submit_s.min())

    @cached_property
    def _span(self) -> tuple[float, float]:
        return self.baseline.first_submit_s - self._origin, self.until_s - self._origin

    @cached_property
    def _series(self) -> dict[str, tuple[Floats, Floats, bool]]:
        given = {"tariff": self.scenario.tariff, "carbon": self.scenario.carbon}
        zone, first = self.outcome.sites[0].timezone, self.baseline.first_submit_s
        return {name: steps_of(each, zone, first, self.until_s) for name, each in given.items() if each is not None}


def compare(
    jobs: Jobs,
    sites: Sequence[Site],
    scenario: DemandResponse,
    policy: str | Policy | None = None,
    progress: Callable[[str], None] | None = None,
    baseline: Outcome | None = None,
) -> Comparison:
    """Run the jobs without the scenario's windows and with them. `jobs.declared` says who accepts.

    `baseline`, from an earlier comparison of the same jobs, sites and policy, spares the first run.
    """
    assumptions = sorted({note for site in sites for note in with_power(site, scenario)[1]})
    # A policy may keep state, which must not carry over from one run to the next.
    baseline = baseline or run_jobs(jobs, sites, deepcopy(policy), progress, DemandResponse())
    return Comparison(scenario, run_jobs(jobs, sites, policy, progress, scenario), baseline, assumptions)
