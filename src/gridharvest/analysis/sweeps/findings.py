"""Say which of a sweep's combinations is best, why, and how sure that is."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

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
    names_of,
)
from gridharvest.analysis.sweeps.ranking import LEAST_LEAD, TOLERANCE, Ranking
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
_MOST_LOADS = 4
_LONGEST_NAME = 120


def findings(ranking: Ranking) -> list[Finding]:
    """Return a sentence on each combination that is best at something, then the warnings."""
    wording = _Wording(ranking)
    rivals = list(ranking.rivals.items())[:_MOST_LOADS]
    return [each for terms, rows in rivals for each in wording.leaders(terms, rows)] + wording.warnings()


class _Wording:
    def __init__(self, ranking: Ranking) -> None:
        result = ranking.result
        self._ranking = ranking
        self._low = headline(result, "low")
        self._high = headline(result, "high")
        self._seeds = len(result.runs) // len(ranking.table)
        self._names = names_of(ranking.table, result.varied).map(lambda name: short(name, _LONGEST_NAME))
        savings = [SAVED, CO2_SAVED] if has_response(result) else []
        self._figures = list(dict.fromkeys([ranking.aim, *savings, *ranking.delays]))

    def leaders(self, terms: str, rows: "pd.Index[int]") -> list[Finding]:
        """Return a sentence on each of these rivals that is best at something. `terms` is what they share."""
        ranking = self._ranking
        opening = f"With {terms}: " if terms else ""
        orders = {figure: ranking.order(figure, rows) for figure in (*self._figures, SAVED_IN_WINDOWS)}
        leaders = orders | {ranking.aim: ranking.eligible_order(ranking.aim, rows)}
        merits: dict[int, list[str]] = {}
        for figure, order in leaders.items():
            if order:
                among = "" if order[:1] == orders[figure][:1] else ", of those that are not left out"
                merits.setdefault(order[0], []).append(self._merit(figure, order, among))
        if not merits:
            return [Finding(f"{opening}These settings change neither energy nor waits.", basis=self._basis(rows[0]))]

        found = []
        for row, said in merits.items():
            behind = [each for each in self._figures if row in orders[each] and leaders[each][:1] != [row]]
            # Energy alone makes no combination the best, since it has no common measure with waiting.
            is_best = row in ranking.best and (ranking.aim in (NET_BENEFIT, CO2_SAVED) or not behind)
            subject = f"The best is {self._names[row]}: it" if is_best else self._names[row]
            sentence = f"{opening}{subject} {listed(said, len(said))}."
            if behind:
                others = (f"{each.in_a_sentence} {each.spelled(ranking.table[each.title][row])}" for each in behind)
                sentence += f" Its other figures: {'; '.join(others)}."
            found.append(Finding(sentence, basis=self._basis(row)))
            if is_best and ranking.aim is NET_BENEFIT:
                sentence = f"{self._accounts(row)} {self._range_of_delay_costs(row, ranking.eligible(rows))}"
                found.append(Finding(sentence, basis=self._basis(row)))
        return found

    def warnings(self) -> list[Finding]:
        """Return a sentence on each kind of combination that does not compete."""
        ranking = self._ranking
        warnings = []

        def warn(faulty: "pd.Series[bool]", worst: int, words: str, urgent: bool) -> None:
            sentence = f"In {faulty.sum():,} of {counted(len(faulty), 'combination')} {words}"
            warnings.append(Finding(sentence, urgent, self._basis(worst)))

        if ranking.loses_jobs.any():
            worst = int(ranking.lost_jobs.where(ranking.loses_jobs).argmax())
            words = (
                f"more jobs never fit or are killed than in the others, up to {number(ranking.lost_jobs[worst])} with "
                f"{self._names[worst]}. These do less work, so they are not ranked."
            )
            warn(ranking.loses_jobs, worst, words, urgent=True)
        if ranking.misses_cap.any():
            above_j = ranking.means("shortfall_above_cap_j").where(ranking.misses_cap)
            worst = int(above_j.argmax())
            words = (
                f"the cap is missed by more than {percent(TOLERANCE)} of the windows' energy, by up to "
                f"{number(above_j[worst] / SAVED.size)} kWh with {self._names[worst]}.{_left_out(ranking.misses_cap)}"
            )
            warn(ranking.misses_cap, worst, words, urgent=True)
        if ranking.is_wasteful.any():
            worst = int(ranking.table[SAVED.title].where(ranking.is_wasteful).argmin())
            words = (
                "the site clearly uses more energy overall than without demand response. The worst is "
                f"{self._names[worst]} (saved overall {self._amount(SAVED, worst)}).{_left_out(ranking.is_wasteful)}"
            )
            warn(ranking.is_wasteful, worst, words, urgent=False)
        return warnings

    def _merit(self, figure: Figure, order: list[int], among: str) -> str:
        """Say what the first row of `order` is best at, and whether its lead over the second is in doubt."""
        first = order[0]
        praise = _PRAISE[figure] + among
        if figure.more_is_better and self._ranking.table[figure.title][first] <= 0:
            praise = praise.replace("saves most", "saves nothing, but loses least")
            praise = praise.replace("has the highest", "gains nothing, but has the highest")
        doubt = self._doubt(figure, first, order[1]) if len(order) > 1 else ""
        return f"{praise} ({self._amount(figure, first)}{doubt})"

    def _doubt(self, figure: Figure, first: int, second: int) -> str:
        # All combinations share their seeds, so two are compared seed by seed.
        by_seed = self._by_seed(figure.name)
        if np.allclose(by_seed[first], by_seed[second], rtol=LEAST_LEAD):
            return f"; so does {self._names[second]}"
        lead = pd.Series(by_seed[first] - by_seed[second])
        if abs(lead.mean()) <= lead.sem() * stdtrit(self._seeds - 1, 0.975):
            return f"; its lead over {self._names[second]} may be chance"
        return ""

    def _accounts(self, row: int) -> str:
        """Return sentences on where the row's net benefit comes from."""

        def mean(name: str) -> float:
            return float(self._ranking.means(name)[row])

        discounts = f" Discounts cost {number(mean('discount_paid'))}." if mean("discount_paid") > 0 else ""
        return (
            f"In that combination {percent(mean('declared_jobs') / max(mean('jobs'), 1))} of the jobs accept, and the "
            f"site saves {number(mean('money_saved'))}: {number(mean('cut_alone_money_saved'))} by the cut alone and "
            f"{number(mean('declarations_add_money_saved'))} by declarations.{discounts} Undeclared jobs' delay costs "
            f"{number(mean('delay_cost'))}, against {number(mean('cut_alone_delay_cost'))} with the cut alone."
        )

    def _range_of_delay_costs(self, row: int, rivals: "pd.Index[int]") -> str:
        """Return a sentence on the costs of delay at which the row has the highest net benefit."""
        cash = (self._ranking.means(NET_BENEFIT.name) + self._ranking.means("delay_cost"))[rivals]
        hours = pd.Series(self._by_seed("undeclared_delay_core_hours").clip(0).mean(axis=1))[rivals]
        ties = (cash - cash[row]) / (hours - hours[row])
        low = ties[(hours > hours[row]) & (ties > 0)].max()
        high = ties[(hours < hours[row]) & (ties > 0)].min()
        bounds = [f"{word} {number(cost)}" for word, cost in (("above", low), ("below", high)) if pd.notna(cost)]
        if not bounds:
            return "It stays ahead whatever delay costs."
        return f"It stays ahead while the cost of a core-hour of delay is {' and '.join(bounds)}."

    def _by_seed(self, name: str) -> Floats:
        return self._ranking.result.runs[name].to_numpy(float).reshape(-1, self._seeds)

    def _amount(self, figure: Figure, row: int) -> str:
        mean = figure.spelled(self._ranking.table[figure.title][row])
        low = figure.spelled(self._low[figure.title][row])
        high = figure.spelled(self._high[figure.title][row])
        return mean if low == high else f"{mean}, 95% from {low} to {high}"

    def _basis(self, row: int) -> str:
        result = self._ranking.result
        jobs = counted(round(self._ranking.means("jobs")[row]), "simulated job")
        span = period(*result.submitted) if result.submitted else duration(self._ranking.means("makespan_s")[row])
        chance = f"means over {self._seeds} seeds" if self._seeds > 1 else "one run, so no interval"
        return f"{result.site}, {span}, {jobs}; {chance}. Errors of the site model are not included."


def _left_out(faulty: "pd.Series[bool]") -> str:
    return "" if faulty.all() else " These are left out of the choice of the best."
