"""A run with demand response beside the same run without it, and beside one that ignores declarations."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridharvest.analysis.demand_response import indexes
from gridharvest.analysis.demand_response.effects import Effects, RunPair
from gridharvest.analysis.demand_response.money import CoreHours, worth
from gridharvest.analysis.demand_response.power import Spans
from gridharvest.analysis.demand_response.shifting import followed_series, holds
from gridharvest.analysis.presenting.readable import counted, duration, number, percent
from gridharvest.simulator.demand_response.calendar import with_power
from gridharvest.simulator.jobs import Flags, Floats, InitialState, Jobs
from gridharvest.simulator.model.incentives import Shifting
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.outcome import Outcome
from gridharvest.simulator.policies import Policy
from gridharvest.simulator.running import run_jobs

SPLIT = (
    "energy_saved_j",
    "in_windows_energy_saved_j",
    "co2_saved_kg",
    "shortfall_node_s",
    "shortfall_above_cap_j",
    "undeclared_killed_jobs",
    "undeclared_mean_wait_increase_s",
    "undeclared_mean_run_increase_s",
    "money_saved",
    "delay_cost",
    "net_break_even_discount",
)
"""The figures, by their flat names, that are split into `cut_alone` and `declarations_add`."""

_CLOSE_ENOUGH = 0.01


@dataclass(frozen=True)
class Comparison:
    """A run under a scenario, and its baseline. Both are metered from their beginning to `until_s`."""

    scenario: DemandResponse
    outcome: Outcome
    baseline: Outcome
    until_s: float
    cut_alone: Effects
    """Of the same windows under a scheduler that ignores declarations and shifts nothing."""
    held_s: Floats | None
    """For how long shifting held each job, if the scenario shifts."""
    assumptions: list[str]
    initial: InitialState | None = None
    """The jobs that it carries over draw power, but have no delays or credits."""

    @cached_property
    def power(self) -> pd.DataFrame:
        """All of `power_in_parts` in one table."""
        return pd.concat(map(pd.DataFrame, self.power_in_parts()), ignore_index=True)

    def power_in_parts(self) -> Iterator[Spans]:
        """Yield both runs' power over time, a part of the period at a time. `start_s` is in Unix seconds."""
        return self._pair.power_in_parts()

    @cached_property
    def losses(self) -> dict[str, NDArray[Any]]:
        """What each job lost, by column. A job that did not run in both runs, or was carried over, has NaN."""
        return {
            "declared": self.outcome.jobs.declared,
            "killed": self._effects.killed,
            "wait_increase_s": self._effects.wait_increase_s,
            "run_increase_s": self._effects.run_increase_s,
            "baseline_energy_j": self.baseline.job_energy_j,
            **({} if self.held_s is None else {"held_s": self.held_s}),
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
        declared = self.outcome.jobs.declared
        figures = self._priced(self._effects, indexes.delays(self._effects, self.outcome.jobs.cores, ~declared))
        means = indexes.mean_delays(self.cut_alone, self.outcome.jobs.cores, ~declared)
        whole = indexes.flattened(figures)
        alone = indexes.flattened(self._priced(self.cut_alone, means))
        added = {name: None if None in (whole[name], alone[name]) else whole[name] - alone[name] for name in SPLIT}
        return {
            **figures,
            "declared": indexes.delays(self._effects, self.outcome.jobs.cores, declared),
            "shifting": self._shifting(),
            "cut_alone": {name: alone[name] for name in SPLIT},
            "declarations_add": added,
            "delay_spared_s": alone["undeclared_mean_delay_s"] - whole["undeclared_mean_delay_s"],
            "shortfall_avoided_node_s": alone["shortfall_node_s"] - whole["shortfall_node_s"],
        }

    @property
    def cautions(self) -> list[str]:
        """Sentences on what was assumed, and on windows that miss the run."""
        scenario = self.scenario
        figures = self.figures
        notes = self.assumptions + [
            f"The {name} series does not cover the whole run; its nearest value is assumed for the rest."
            for name in self._pair.short_series
        ]
        if scenario.windows and not figures["in_windows"]["seconds"]:
            first, last = (pd.Timestamp(time, unit="s") for time in (self.baseline.first_submit_s, self.until_s))
            notes.append(f"No window falls within the run, from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC.")
        if scenario.delay_cost_per_core_hour is None and (figures["delay_cost"] or figures["cut_alone"]["delay_cost"]):
            notes.append(
                "To delay an undeclared job by an hour is assumed to cost as much as to run it for an hour; "
                "`delay_cost_per_core_hour` sets that."
            )
        if scenario.discount and figures["discount_paid"] is None:
            notes.append("The discount has no price to apply to; give `price_per_core_hour` or a `tariff`.")
        return notes

    @property
    def notes(self) -> list[str]:
        """The `cautions`, and a sentence for each way in which the cut fell short or a promise was not kept."""
        notes = self.cautions
        shortfall = self.figures["shortfall"]
        if share := shortfall["share"]:
            notes.append(f"Shortfall: jobs kept nodes in the normal state for {percent(share)} of the planned time.")
        if watts := shortfall["peak_above_cap_w"]:
            notes.append(f"Shortfall: the power cap was exceeded by up to {number(watts)} W.")
        if shortfall["energy_share"] > _CLOSE_ENOUGH:
            notes.append(_missed_cut(shortfall))
        if (alone_s := self._delay_alone_s) > 0 and self.figures["delay_spared_s"] < 0 and self._shields:
            notes.append(
                f"Shielding does not help here: it delays undeclared jobs by "
                f"{duration(self.figures['undeclared']['mean_delay_s'])} on average, and a scheduler that ignores "
                f"declarations by {duration(alone_s)}."
            )
        if late := self.figures["shifting"]["late_jobs"]:
            notes.append(
                f"{counted(late, 'shifted job')} of {self.figures['shifting']['jobs']:,} then queued for so long that "
                f"their added wait exceeds the accepted {duration(self.scenario.shifting.max_delay_s)}."
            )
        return notes

    @property
    def _delay_alone_s(self) -> float:
        seconds: float = self.figures["undeclared"]["mean_delay_s"] + self.figures["delay_spared_s"]
        return seconds

    @property
    def _shields(self) -> bool:
        return self.scenario.shielding.enabled and bool(self.outcome.jobs.declared.any())

    def _priced(self, effects: Effects, undeclared: dict[str, Any]) -> dict[str, Any]:
        """Return a run's sums, the delays of its undeclared jobs, and what they come to in money."""
        declared_hours = self._core_hours[self.outcome.jobs.declared & ~self._carried_over].sum()
        hours = CoreHours(float(self._core_hours.sum()), float(declared_hours), undeclared["delay_core_hours"])
        return {**effects.figures, **worth(self.scenario, effects.figures, hours), "undeclared": undeclared}

    def _shifting(self) -> dict[str, Any]:
        if self.held_s is None or not (held := self.held_s > 0).any():
            return {"jobs": 0, "mean_held_s": 0.0, "late_jobs": 0}
        late = self._effects.wait_increase_s[held] > self.scenario.shifting.max_delay_s
        return {"jobs": int(held.sum()), "mean_held_s": float(self.held_s[held].mean()), "late_jobs": int(late.sum())}

    @cached_property
    def _pair(self) -> RunPair:
        return RunPair(self.scenario, self.outcome, self.baseline, self.until_s)

    @cached_property
    def _effects(self) -> Effects:
        return self._pair.effects(self._carried_over)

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
        return _submitted_earlier(self.outcome.jobs, self.initial)


def compare(
    jobs: Jobs,
    sites: Sequence[Site],
    scenario: DemandResponse,
    policy: str | Policy | type[Policy] | None = None,
    progress: Callable[[str], None] | None = None,
    baseline: Outcome | None = None,
    initial: InitialState | None = None,
    *,
    until_s: float | None = None,
    cut_alone: Effects | None = None,
) -> Comparison:
    """Run the jobs without the scenario, with it, and with its windows alone. `jobs.declared` says who accepts.

    All are metered to `until_s`, by default the later end of the first two. `baseline`, from an earlier comparison of
    the same jobs, sites and policy, spares the first run; `cut_alone`, if windows and span are the same too, the last.
    """
    assumptions = sorted({note for site in sites for note in with_power(site, scenario)[1]})
    is_shifting = followed_series(scenario)
    carried_over = _submitted_earlier(jobs, initial)
    # A policy may keep state, which must not carry over from one run to the next.
    unused_policy = deepcopy(policy)
    baseline = baseline or run_jobs(jobs, sites, deepcopy(policy), progress, DemandResponse(), initial)

    held_s = None
    shifted = jobs
    if is_shifting:
        held_until_s = holds(jobs, sites, scenario, baseline.end_s, carried_over)
        held_s = np.nan_to_num(held_until_s - np.fmax(jobs.submit_s, jobs.begin_s))
        shifted = replace(jobs, begin_s=np.fmax(jobs.begin_s, held_until_s))
    outcome = run_jobs(shifted, sites, policy, progress, scenario, initial)
    if until_s is None:
        until_s = max(outcome.last_end_s, baseline.last_end_s)

    if cut_alone is None:
        blind = baseline
        if scenario.windows:
            nobody = replace(jobs, declared=np.broadcast_to(False, len(jobs)))
            blind = run_jobs(nobody, sites, unused_policy, progress, ignoring_declarations(scenario), initial)
        cut_alone = RunPair(scenario, blind, baseline, until_s).effects(carried_over)
    return Comparison(scenario, outcome, baseline, until_s, cut_alone, held_s, assumptions, initial)


def ignoring_declarations(scenario: DemandResponse) -> DemandResponse:
    """Return the scenario of the cut alone. It is the same whatever users are offered, and however many accept."""
    return scenario.model_copy(
        update={
            "accept": scenario.accept.model_copy(update={"share": 0, "curve": None, "seed": 1}),
            "shielding": scenario.shielding.model_copy(update={"enabled": False}),
            "shifting": Shifting(),
            "discount": None,
        }
    )


def _missed_cut(shortfall: dict[str, Any]) -> str:
    sentence = f"The cut is missed by {percent(shortfall['energy_share'])} of the windows' energy."
    if not shortfall["unavoidable_j"]:
        return sentence
    least = shortfall["energy_share"] * shortfall["unavoidable_j"] / shortfall["energy_j"]
    return (
        f"{sentence} No schedule can miss it by less than {percent(least)}: the idle nodes, or jobs that are longer "
        "than any gap between windows, are by themselves too much for it."
    )


def _submitted_earlier(jobs: Jobs, initial: InitialState | None) -> Flags:
    return jobs.submit_s < (initial.at_s if initial else -np.inf)
