"""Say which of a sweep's combinations is best, and how sure that is."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from gridharvest.analysis.presenting.documents import as_records
from gridharvest.analysis.presenting.readable import counted, duration, listed, number, percent, period, short
from gridharvest.analysis.report.html.blocks import Finding
from gridharvest.analysis.sweeps.figures import (
    CO2_SAVED,
    DECLARED_DELAY,
    ENERGY,
    NET_BENEFIT,
    SAVED,
    SAVED_IN_WINDOWS,
    UNDECLARED_DELAY,
    WAIT,
    Figure,
    has_response,
    headline,
    main_figures,
    names_of,
    over_seeds,
    trade_off,
)
from gridharvest.analysis.sweeps.results import Sweep
from gridharvest.analysis.sweeps.settings import changes_work
from gridharvest.simulator.jobs import Floats

_PRAISE = {
    NET_BENEFIT: "has the highest net benefit",
    CO2_SAVED: "saves most CO2",
    SAVED: "saves most overall",
    SAVED_IN_WINDOWS: "saves most in the windows",
    UNDECLARED_DELAY: "delays undeclared jobs least",
    DECLARED_DELAY: "delays declared jobs least",
    ENERGY: "uses least energy",
    WAIT: "has the shortest mean wait",
}
_LOST_JOBS = ("unfit_jobs", "declared_killed_jobs", "undeclared_killed_jobs")
# A site does not choose these, so each of their values is ranked apart, as each load is.
_GIVENS = (
    "tariff",
    "carbon",
    "reward_per_kwh",
    "penalty_per_kwh",
    "price_per_core_hour",
    "delay_cost_per_core_hour",
    "accept.curve",
)
# A smaller share is no lead: policies that only reorder jobs would be ranked by the last digits of their energy.
_LEAST_LEAD = 0.001
# Shares of the energy in the windows: a cut with more above its cap is not met, and one that adds more is wasteful.
_MOST_ABOVE_CAP = 0.01
_MOST_ADDED = 0.01
_MOST_LOADS = 4
_LONGEST_NAME = 120


class Ranking:
    """A sweep's combinations in order of merit.

    Combinations compete only if they do the same work: the same load, and no more jobs lost than the others.
    One that misses its cap or uses more energy overall can be the best only if all of its rivals do so too.
    """

    def __init__(self, result: Sweep) -> None:
        self._result = result
        self._mean = headline(result, "mean")
        self._low = headline(result, "low")
        self._high = headline(result, "high")
        self._seeds = len(result.runs) // len(self._mean)
        self._names = names_of(self._mean, result.varied).map(lambda name: short(name, _LONGEST_NAME))
        self._aim, self._waits = trade_off(result)
        apart = [key for key in result.varied if changes_work(key) or key in _GIVENS]
        loads = names_of(self._mean, apart)
        lost = {name: over_seeds(result, name) for name in _LOST_JOBS}
        self._lost = pd.DataFrame(lost, self._mean.index).sum(axis=1)
        self.loses_jobs = self._lost > self._lost.groupby(loads).transform("min")
        in_windows_j = self._means("in_windows_baseline_energy_j").where(lambda joules: joules > 0)
        self._misses_cap = self._means("shortfall_above_cap_j") > _MOST_ABOVE_CAP * in_windows_j
        self._is_wasteful = self._means(SAVED.name) < -_MOST_ADDED * in_windows_j
        fair = self._mean[~self.loses_jobs].groupby(loads, sort=False)
        # For each load, the words that open its sentences and the rows that compete.
        self._rivals = {f"With {load}: " if apart else "": rows.index for load, rows in fair if len(rows) > 1}

    @cached_property
    def best(self) -> list[int]:
        """The rows of `headline` that do best on the sweep's aim, one for each load."""
        leaders = [self._leaders(rows) for rows in self._rivals.values()]
        return [order[0] for order in leaders if order]

    @cached_property
    def front(self) -> list[int]:
        """The rows that no rival beats on the aim and on the delays at once, load by load and best first."""
        figures = [each for each in (self._aim, *self._waits) if each.title in self._mean]
        costs = pd.DataFrame({each.name: self._cost(each) for each in figures}).fillna(0)
        rows = []
        for rivals in self._rivals.values():
            ordered = costs.loc[self._eligible(rivals)].sort_values(list(costs.columns), kind="stable")
            rows += ordered.index[_undominated(ordered.to_numpy())].tolist()
        # A rival that is ahead only in the last digits of the aim does not put the best off the front.
        return list(dict.fromkeys([*(row for row in self.best if row not in rows), *rows]))

    def records(self, rows: list[int]) -> list[dict[str, Any]]:
        """Return these rows' settings, and their main figures' means under the names and in the units of the runs."""
        means = {figure.name: self._means(figure.name) for figure in main_figures(self._result)}
        return as_records(self._mean[self._result.varied].assign(**means).loc[rows])

    def findings(self) -> list[Finding]:
        """Return a sentence on each combination that is best at something, then the warnings."""
        findings = []
        for opening, rows in list(self._rivals.items())[:_MOST_LOADS]:
            leaders = self._leaders(rows)
            merits: dict[int, list[str]] = {}
            for figure in self._contests:
                if order := leaders if figure is self._aim else self._order(figure, rows):
                    among = "" if order[0] == self._order(figure, rows)[0] else ", of those that are not left out"
                    merits.setdefault(order[0], []).append(self._merit(figure, order, among))
            for row, said in merits.items():
                costs = self._costs(row, rows)
                wins = leaders[:1] == [row]
                # Energy alone makes no combination the best: it has no common measure with waiting.
                is_best = (wins and self._aim in (NET_BENEFIT, CO2_SAVED)) or not costs
                subject = f"The best is {self._names[row]}: it" if is_best else self._names[row]
                sentence = f"{opening}{subject} {listed(said, len(said))}.{costs}"
                if wins and self._aim is NET_BENEFIT:
                    sentence += self._accounts(row) + self._range_of_delay_costs(row, self._eligible(rows))
                findings.append(Finding(sentence, basis=self._basis(row)))
            if not merits:
                sentence = f"{opening}These settings change neither energy nor waits."
                findings.append(Finding(sentence, basis=self._basis(rows[0])))
        return findings + self._warnings()

    @property
    def _contests(self) -> list[Figure]:
        """The figures whose leaders are named."""
        others = [SAVED, CO2_SAVED, *self._waits, SAVED_IN_WINDOWS] if has_response(self._result) else self._waits
        return list(dict.fromkeys([self._aim, *others]))

    def _means(self, name: str) -> "pd.Series[float]":
        """Return each combination's mean of any figure, which is NaN where the runs have none."""
        return over_seeds(self._result, name).reindex(self._mean.index)

    def _cost(self, figure: Figure) -> "pd.Series[float]":
        """Return the figure's means with the sign that makes less better."""
        return self._mean[figure.title] * (-1 if figure.more_is_better else 1)

    def _eligible(self, rows: "pd.Index[int]") -> "pd.Index[int]":
        for fault in (self._misses_cap, self._is_wasteful):
            rows = rows if fault[rows].all() else rows[~fault[rows]]
        return rows

    def _leaders(self, rows: "pd.Index[int]") -> list[int]:
        """Return the eligible rows in order of the aim; none if it tells no two rivals apart."""
        eligible = set(self._eligible(rows))
        return [row for row in self._order(self._aim, rows) if row in eligible]

    def _order(self, figure: Figure, rows: "pd.Index[int]") -> list[int]:
        """Return the rows best first, with ties settled by the other figures; none if the figure tells none apart."""
        if figure.title not in self._mean:
            return []
        values = self._cost(figure)[rows].dropna()
        is_level = np.isclose(values, values.min(), rtol=_LEAST_LEAD)
        if is_level.all():
            return []
        others = [each for each in (self._aim, *self._waits) if each is not figure and each.title in self._mean]
        level = self._mean.loc[values.index[is_level]].sort_values(
            [each.title for each in others], ascending=[not each.more_is_better for each in others]
        )
        return [*level.index, *values[~is_level].sort_values().index]

    def _merit(self, figure: Figure, order: list[int], among: str) -> str:
        """Say what the first row of `order` is best at, and whether its lead over the second is in doubt."""
        first = order[0]
        praise = _PRAISE[figure]
        if figure.more_is_better and self._mean[figure.title][first] <= 0:
            praise = praise.replace("saves most", "saves nothing, but loses least")
            praise = praise.replace("has the highest", "gains nothing, but has the highest")
        praise += among
        if len(order) == 1:
            return f"{praise} ({self._amount(figure, first)})"
        second = order[1]
        # All combinations share their seeds, so two are compared seed by seed.
        by_seed = self._by_seed(figure.name)
        lead = pd.Series(by_seed[first] - by_seed[second])
        doubt = ""
        if np.allclose(by_seed[first], by_seed[second], rtol=_LEAST_LEAD):
            doubt = f"; so does {self._names[second]}"
        elif abs(lead.mean()) <= lead.sem() * stdtrit(self._seeds - 1, 0.975):
            doubt = f"; its lead over {self._names[second]} may be chance"
        return f"{praise} ({self._amount(figure, first)}{doubt})"

    def _by_seed(self, name: str) -> Floats:
        return self._result.runs[name].to_numpy(float).reshape(-1, self._seeds)

    def _costs(self, row: int, rows: "pd.Index[int]") -> str:
        """Return a sentence on the figures in which the row is not the best, or "" if there are none."""
        figures = dict.fromkeys([self._aim, *([SAVED] if has_response(self._result) else []), *self._waits])
        behind = [
            f"{figure.in_a_sentence} {self._amount(figure, row)}"
            for figure in figures
            if row in (self._leaders(rows) if figure is self._aim else self._order(figure, rows))[1:]
            or (figure is self._aim and row not in self._eligible(rows))
        ]
        return f" Its other figures: {'; '.join(behind)}." if behind else ""

    def _accounts(self, row: int) -> str:
        """Return sentences on where the row's net benefit comes from."""
        accepting = self._means("declared_jobs")[row] / max(self._means("jobs")[row], 1)
        saved, alone, added, delay = (
            number(self._means(name)[row])
            for name in ("money_saved", "cut_alone_money_saved", "declarations_add_money_saved", "delay_cost")
        )
        paid = self._means("discount_paid")[row]
        return (
            f" With {percent(accepting)} of the jobs declared, the site saves {saved}: {alone} by the cut alone and "
            f"{added} by declarations. Undeclared jobs' delay costs {delay}, where the cut alone would cost "
            f"{number(self._means('cut_alone_delay_cost')[row])}"
            f"{f', and discounts cost {number(paid)}' if paid > 0 else ''}."
        )

    def _range_of_delay_costs(self, row: int, rivals: "pd.Index[int]") -> str:
        """Return a sentence on the costs of delay at which the row has the highest net benefit."""
        cash = (self._means(NET_BENEFIT.name) + self._means("delay_cost"))[rivals]
        hours = pd.Series(self._by_seed("undeclared_delay_core_hours").clip(0).mean(axis=1))[rivals]
        ties = (cash - cash[row]) / (hours - hours[row])
        low = ties[(hours > hours[row]) & (ties > 0)].max()
        high = ties[(hours < hours[row]) & (ties > 0)].min()
        bounds = [f"{word} {number(cost)}" for word, cost in (("above", low), ("below", high)) if pd.notna(cost)]
        if not bounds:
            return " It stays ahead whatever delay costs."
        return f" It stays ahead while a core-hour of delay costs {' and '.join(bounds)}."

    def _amount(self, figure: Figure, row: int) -> str:
        mean = figure.spelled(self._mean[figure.title][row])
        low = figure.spelled(self._low[figure.title][row])
        high = figure.spelled(self._high[figure.title][row])
        return mean if low == high else f"{mean}, 95% from {low} to {high}"

    def _warnings(self) -> list[Finding]:
        warnings = []
        of_all = f"of {counted(len(self._mean), 'combination')}"
        if self.loses_jobs.any():
            worst = int(self._lost.where(self.loses_jobs).argmax())
            sentence = (
                f"In {self.loses_jobs.sum():,} {of_all} more jobs never fit or are killed than in the others, up to "
                f"{number(self._lost[worst])} with {self._names[worst]}. These do less work, so they are not ranked."
            )
            warnings.append(Finding(sentence, True, self._basis(worst)))
        if self._misses_cap.any():
            above_j = self._means("shortfall_above_cap_j").where(self._misses_cap)
            worst = int(above_j.argmax())
            sentence = (
                f"In {self._misses_cap.sum():,} {of_all} the cap is missed by more than {percent(_MOST_ABOVE_CAP)} of "
                f"the windows' energy, by up to {number(above_j[worst] / SAVED.size)} kWh with {self._names[worst]}."
            )
            warnings.append(Finding(sentence + _set_aside(self._misses_cap), True, self._basis(worst)))
        if self._is_wasteful.any():
            worst = int(self._mean[SAVED.title].where(self._is_wasteful).argmin())
            sentence = (
                f"In {self._is_wasteful.sum():,} {of_all} the site clearly uses more energy overall than without "
                f"demand response. The worst is {self._names[worst]} (saved overall {self._amount(SAVED, worst)})."
            )
            warnings.append(Finding(sentence + _set_aside(self._is_wasteful), basis=self._basis(worst)))
        return warnings

    def _basis(self, row: int) -> str:
        result = self._result
        jobs = counted(round(over_seeds(result, "jobs")[row]), "simulated job")
        span = period(*result.submitted) if result.submitted else duration(over_seeds(result, "makespan_s")[row])
        chance = f"means over {self._seeds} seeds" if self._seeds > 1 else "one run, so no interval"
        return f"{result.site}, {span}, {jobs}; {chance}. Errors of the site model are not included."


def _set_aside(faulty: "pd.Series[bool]") -> str:
    return "" if faulty.all() else " These are left out of the choice of the best."


def _undominated(costs: Floats) -> list[int]:
    """Return the positions of the rows that no other matches in every column and beats in one. Rows are in order."""
    kept = []
    left = np.arange(len(costs))
    while len(left):
        # Nothing beats the first of those that are left, since whatever does would have come before it.
        first, left = left[0], left[1:]
        kept.append(int(first))
        left = left[(costs[left] < costs[first]).any(axis=1) | (costs[left] == costs[first]).all(axis=1)]
    return kept
