"""Say which of a sweep's combinations is best, and how sure that is."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from gridharvest.analysis.presenting.readable import counted, duration, listed, number, period, short
from gridharvest.analysis.report.html.blocks import Finding
from gridharvest.analysis.sweeps.figures import (
    DECLARED_WAIT,
    ENERGY,
    SAVED,
    SAVED_IN_WINDOWS,
    UNDECLARED_WAIT,
    WAIT,
    Figure,
    headline,
    names_of,
    over_seeds,
    trade_off,
)
from gridharvest.analysis.sweeps.sweep import Sweep

_PRAISE = {
    SAVED: "saves most overall",
    SAVED_IN_WINDOWS: "saves most in the windows",
    UNDECLARED_WAIT: "adds least wait for undeclared jobs",
    DECLARED_WAIT: "adds least wait for declared jobs",
    ENERGY: "uses least energy",
    WAIT: "has the shortest mean wait",
}
_LOST_JOBS = ("unfit_jobs", "declared_killed_jobs", "undeclared_killed_jobs")
# A smaller share is no lead: policies that only reorder jobs would be ranked by the last digits of their energy.
_LEAST_LEAD = 0.001
_MOST_LOADS = 4
_LONGEST_NAME = 120


class Ranking:
    """A sweep's combinations in order of merit.

    Combinations compete only if they do the same work: the same load, and no more jobs lost than the others.
    """

    def __init__(self, result: Sweep) -> None:
        self._result = result
        self._mean = headline(result, "mean")
        self._low = headline(result, "low")
        self._high = headline(result, "high")
        self._seeds = len(result.runs) // len(self._mean)
        self._names = names_of(self._mean, result.varied).map(lambda name: short(name, _LONGEST_NAME))
        self._energy, self._waits = trade_off(result)
        work = [key for key in result.varied if key.split(".")[0] in ("load", "work")]
        loads = names_of(self._mean, work)
        lost = {name: over_seeds(result, name) for name in _LOST_JOBS}
        self._lost = pd.DataFrame(lost, self._mean.index).sum(axis=1)
        self.loses_jobs = self._lost > self._lost.groupby(loads).transform("min")
        fair = self._mean[~self.loses_jobs].groupby(loads, sort=False)
        # For each load, the words that open its sentences and the rows that compete.
        self._rivals = {f"With {load}: " if work else "": rows.index for load, rows in fair if len(rows) > 1}

    @property
    def best(self) -> list[int]:
        """The rows of `headline` that do best on energy, one for each load."""
        leaders = [self._order(self._energy, rows) for rows in self._rivals.values()]
        return [order[0] for order in leaders if order]

    def findings(self) -> list[Finding]:
        """Return a sentence on each combination that is best at something, then the warnings."""
        findings = []
        figures = [self._energy, *self._waits, *([SAVED_IN_WINDOWS] if self._energy is SAVED else [])]
        for opening, rows in list(self._rivals.items())[:_MOST_LOADS]:
            merits: dict[int, list[str]] = {}
            for figure in figures:
                if order := self._order(figure, rows):
                    merits.setdefault(order[0], []).append(self._merit(figure, order))
            for row, said in merits.items():
                costs = self._costs(row, rows)
                subject = self._names[row] if costs else f"The best is {self._names[row]}: it"
                sentence = f"{opening}{subject} {listed(said, len(said))}.{costs}"
                findings.append(Finding(sentence, basis=self._basis(row)))
            if not merits:
                sentence = f"{opening}These settings change neither energy nor waits."
                findings.append(Finding(sentence, basis=self._basis(rows[0])))
        return findings + self._warnings()

    def _order(self, figure: Figure, rows: "pd.Index[int]") -> list[int]:
        """Return the rows best first, with ties settled by the other figures; none if the figure tells none apart."""
        known = self._mean.loc[rows].dropna(subset=figure.title)
        values = known[figure.title] * (-1 if figure.more_is_better else 1)
        is_level = np.isclose(values, values.min(), rtol=_LEAST_LEAD)
        if is_level.all():
            return []
        others = [each for each in (self._energy, *self._waits) if each is not figure]
        level = known[is_level].sort_values(
            [each.title for each in others], ascending=[not each.more_is_better for each in others]
        )
        return [*level.index, *values[~is_level].sort_values().index]

    def _merit(self, figure: Figure, order: list[int]) -> str:
        """Say what the first row of `order` is best at, and whether its lead over the second is in doubt."""
        first, second = order[:2]
        praise = _PRAISE[figure]
        if figure.more_is_better and self._mean[figure.title][first] <= 0:
            praise = praise.replace("saves most", "saves nothing, but loses least")
        # All combinations share their seeds, so two are compared seed by seed.
        by_seed = self._result.runs[figure.name].to_numpy(float).reshape(-1, self._seeds)
        lead = pd.Series(by_seed[first] - by_seed[second])
        doubt = ""
        if np.allclose(by_seed[first], by_seed[second], rtol=_LEAST_LEAD):
            doubt = f"; so does {self._names[second]}"
        elif abs(lead.mean()) <= lead.sem() * stdtrit(self._seeds - 1, 0.975):
            doubt = f"; its lead over {self._names[second]} may be chance"
        return f"{praise} ({self._amount(figure, first)}{doubt})"

    def _costs(self, row: int, rows: "pd.Index[int]") -> str:
        """Return a sentence on the figures in which the row is not the best, or "" if there are none."""
        behind = [
            f"{figure.words.lower()} {self._amount(figure, row)}"
            for figure in (self._energy, *self._waits)
            if row in self._order(figure, rows)[1:]
        ]
        return f" Its other figures: {'; '.join(behind)}." if behind else ""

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
        if self._energy is SAVED and (wasteful := self._high[SAVED.title].fillna(self._mean[SAVED.title]) < 0).any():
            worst = int(self._mean[SAVED.title].argmin())
            sentence = (
                f"In {wasteful.sum():,} {of_all} the site clearly uses more energy overall than without demand "
                f"response. The worst is {self._names[worst]} (saved overall {self._amount(SAVED, worst)})."
            )
            warnings.append(Finding(sentence, basis=self._basis(worst)))
        return warnings

    def _basis(self, row: int) -> str:
        result = self._result
        jobs = counted(round(over_seeds(result, "jobs")[row]), "simulated job")
        span = period(*result.submitted) if result.submitted else duration(over_seeds(result, "makespan_s")[row])
        chance = f"means over {self._seeds} seeds" if self._seeds > 1 else "one run, so no interval"
        return f"{result.site}, {span}, {jobs}; {chance}. Errors of the site model are not included."
