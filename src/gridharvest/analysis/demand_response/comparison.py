"""A run with demand response beside the same run without it."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridharvest.analysis.demand_response import indexes
from gridharvest.analysis.demand_response.power import Spans, Totals, power_spans, steps_of
from gridharvest.analysis.presenting.readable import number, percent
from gridharvest.simulator.demand_response.calendar import with_power
from gridharvest.simulator.demand_response.metering import Meter, Steps
from gridharvest.simulator.jobs import Flags, Floats, InitialState, Jobs
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.outcome import Outcome
from gridharvest.simulator.policies import Policy
from gridharvest.simulator.running import run_jobs

J_PER_KWH = 3.6e6


@dataclass(frozen=True)
class Comparison:
    """A run under a scenario, and its baseline. Both are metered from their beginning to the later one's end."""

    scenario: DemandResponse
    outcome: Outcome
    baseline: Outcome
    assumptions: list[str]
    initial: InitialState | None = None
    """The jobs that it carries over draw power, but have no delays or credits."""

    @property
    def until_s(self) -> float:
        return max(self.outcome.last_end_s, self.baseline.last_end_s)

    @cached_property
    def power(self) -> pd.DataFrame:
        """All of `power_in_parts` in one table."""
        return pd.concat(map(pd.DataFrame, self.power_in_parts()), ignore_index=True)

    def power_in_parts(self) -> Iterator[Spans]:
        """Yield both runs' power over time, a part of the period at a time. `start_s` is in Unix seconds."""
        assert self.baseline.meter
        origin = self._origin
        watts = {"power_w": self._meter.watts, "baseline_w": self.baseline.meter.watts}
        series = {name: Steps(steps.times - origin, steps.values) for name, (steps, _) in self._series.items()}
        for spans in power_spans(self._meter.calendar, watts, series, self._span):
            yield spans | {"start_s": spans["start_s"] + origin}

    @cached_property
    def losses(self) -> dict[str, NDArray[Any]]:
        """What each job lost, by column. A job that did not run in both runs, or was carried over, has NaN."""
        return {
            "declared": self.outcome.jobs.declared,
            "killed": self.outcome.killed & ~self._carried_over,
            "wait_increase_s": self._increase(self.outcome.wait_s, self.baseline.wait_s),
            "run_increase_s": self._increase(self.outcome.wall_s, self.baseline.wall_s),
            "baseline_energy_j": self.baseline.job_energy_j,
        }

    @property
    def jobs(self) -> pd.DataFrame:
        """`losses` as a table."""
        return pd.DataFrame(self.losses)

    @cached_property
    def users(self) -> pd.DataFrame:
        """Each user's delays, and with a tariff or reward their credit under both schemes."""
        return indexes.by_user(self.losses, self.outcome.jobs, self._core_hours, self.figures["money_saved"])

    @cached_property
    def figures(self) -> dict[str, Any]:
        """The keys that `simulate --json` gains, but for `users`."""
        energy_j = self.outcome.energy_j(self.until_s) or 0.0
        baseline_j = self.baseline.energy_j(self.until_s) or 0.0
        declared = self.outcome.jobs.declared
        whole = Totals()
        inside = Totals()
        for spans in self.power_in_parts():
            whole.add(spans)
            inside.add({name: values[spans["in_window"]] for name, values in spans.items()})
        saved_inside_j = inside.baseline_j - inside.energy_j
        awake_s = self._meter.awake.integral(*self._span)
        planned_s = self._meter.planned.integral(*self._span)
        capped = not np.isnan(whole.peak_above_cap_w)
        return {
            **whole.saving(),
            "energy_j": energy_j,
            "baseline_energy_j": baseline_j,
            "energy_saved_j": baseline_j - energy_j,
            "rebound_j": saved_inside_j - (baseline_j - energy_j),
            "in_windows": {"seconds": inside.seconds, **inside.saving()},
            "shortfall": {
                "node_s": awake_s,
                "share": awake_s / planned_s if planned_s else 0.0,
                "above_cap_j": whole.above_cap_j if capped else None,
                "peak_above_cap_w": whole.peak_above_cap_w if capped else None,
            },
            "declared": indexes.delays(self.losses, declared),
            "undeclared": indexes.delays(self.losses, ~declared),
            **self._worth(whole, saved_inside_j),
        }

    @property
    def cautions(self) -> list[str]:
        """Sentences on what was assumed, and on windows that miss the run."""
        notes = self.assumptions + [
            f"The {name} series does not cover the whole run; its nearest value is assumed for the rest."
            for name, (_, covers) in self._series.items()
            if not covers
        ]
        if self.scenario.windows and not self.figures["in_windows"]["seconds"]:
            first, last = (pd.Timestamp(self._origin + time, unit="s") for time in self._span)
            notes.append(f"No window falls within the run, from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC.")
        return notes

    @property
    def notes(self) -> list[str]:
        """The `cautions`, and a sentence for each way in which the cut fell short."""
        notes = self.cautions
        shortfall = self.figures["shortfall"]
        if share := shortfall["share"]:
            notes.append(f"Shortfall: jobs kept nodes in the normal state for {percent(share)} of the planned time.")
        if watts := shortfall["peak_above_cap_w"]:
            notes.append(f"Shortfall: the power cap was exceeded by up to {number(watts)} W.")
        return notes

    def _worth(self, whole: Totals, saved_in_windows_j: float) -> dict[str, float | None]:
        """Return the figures in money and carbon. Each is None unless the scenario has what it needs."""
        bill = whole.baseline_cost / J_PER_KWH if "tariff" in self._series else None
        money = whole.money_saved / J_PER_KWH if "tariff" in self._series else None
        grams = whole.carbon_saved / J_PER_KWH if "carbon" in self._series else None
        if reward := self.scenario.reward_per_kwh:
            money = (money or 0) + reward * max(saved_in_windows_j, 0) / J_PER_KWH
        hours = float(self._core_hours.sum())
        declared_hours = float(self._core_hours[self.outcome.jobs.declared & ~self._carried_over].sum())
        price = self.scenario.price_per_core_hour or (bill / hours if bill and bill > 0 and hours else None)
        per_hour = money / declared_hours if money is not None and declared_hours else None
        return {
            "baseline_cost": bill,
            "money_saved": money,
            "co2_saved_kg": None if grams is None else grams / 1000,
            "break_even_per_core_hour": per_hour,
            "break_even_discount": per_hour / price if per_hour is not None and price else None,
        }

    @cached_property
    def _core_hours(self) -> Floats:
        """Each job's core-hours in the baseline, which users are charged for: nobody pays for having been slowed."""
        baseline = self.baseline
        seconds = baseline.wall_s
        if self.initial:
            seconds = np.minimum(seconds, baseline.end_s - self.initial.at_s)
        hours: Floats = np.nan_to_num(seconds) * baseline.jobs.cores / 3600
        return hours

    @cached_property
    def _carried_over(self) -> Flags:
        return self.outcome.jobs.submit_s < (self.initial.at_s if self.initial else -np.inf)

    def _increase(self, after: Floats, before: Floats) -> Floats:
        # Adding 0 turns the -0 that rounding can leave into 0.
        increase = (after - before).round(6) + 0.0
        increase[self._carried_over] = np.nan
        return increase

    @property
    def _meter(self) -> Meter:
        assert self.outcome.meter
        return self.outcome.meter

    @cached_property
    def _origin(self) -> float:
        """The instant from which the meters count."""
        return float(self.outcome.jobs.submit_s.min())

    @cached_property
    def _span(self) -> tuple[float, float]:
        return self.baseline.first_submit_s - self._origin, self.until_s - self._origin

    @cached_property
    def _series(self) -> dict[str, tuple[Steps, bool]]:
        given = {"tariff": self.scenario.tariff, "carbon": self.scenario.carbon}
        zone = self.outcome.sites[0].timezone
        first = self.baseline.first_submit_s
        return {name: steps_of(each, zone, first, self.until_s) for name, each in given.items() if each is not None}


def compare(
    jobs: Jobs,
    sites: Sequence[Site],
    scenario: DemandResponse,
    policy: str | Policy | type[Policy] | None = None,
    progress: Callable[[str], None] | None = None,
    baseline: Outcome | None = None,
    initial: InitialState | None = None,
) -> Comparison:
    """Run the jobs without the scenario's windows and with them. `jobs.declared` says who accepts.

    `baseline`, from an earlier comparison of the same jobs, sites and policy, spares the first run.
    """
    assumptions = sorted({note for site in sites for note in with_power(site, scenario)[1]})
    # A policy may keep state, which must not carry over from one run to the next.
    baseline = baseline or run_jobs(jobs, sites, deepcopy(policy), progress, DemandResponse(), initial)
    outcome = run_jobs(jobs, sites, policy, progress, scenario, initial)
    return Comparison(scenario, outcome, baseline, assumptions, initial)
