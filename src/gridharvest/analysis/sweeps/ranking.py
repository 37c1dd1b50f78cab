"""Which of a sweep's combinations compete, which is best, and which are on the trade-off front."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gridharvest.analysis.presenting.documents import as_records
from gridharvest.analysis.sweeps.figures import SAVED, Figure, headline, main_figures, names_of, over_seeds, trade_off
from gridharvest.analysis.sweeps.results import Sweep
from gridharvest.analysis.sweeps.settings import changes_work
from gridharvest.simulator.jobs import Floats

# A smaller share is no lead: policies that only reorder jobs would be ranked by the last digits of their energy.
LEAST_LEAD = 0.001
# A share of the energy in the windows: with more above its cap a cut is not met, and with more added it is wasteful.
TOLERANCE = 0.01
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


class Ranking:
    """A sweep's combinations in order of merit. Each is known by its row in `table`, the sweep's `headline`.

    Combinations compete only if they do the same work: the same load, and no more jobs lost than the others.
    One that misses its cap or uses more energy overall can be the best only if all of its rivals do so too.
    """

    def __init__(self, result: Sweep) -> None:
        self.result = result
        self.table = headline(result)
        self.aim, self.delays = trade_off(result)
        apart = [key for key in result.varied if changes_work(key) or key in _GIVENS]
        terms = names_of(self.table, apart)
        self.lost_jobs = pd.DataFrame({name: self.means(name) for name in _LOST_JOBS}).sum(axis=1)
        self.loses_jobs = self.lost_jobs > self.lost_jobs.groupby(terms).transform("min")
        tolerance_j = TOLERANCE * self.means("in_windows_baseline_energy_j").where(lambda joules: joules > 0)
        self.misses_cap = self.means("shortfall_above_cap_j") > tolerance_j
        self.is_wasteful = self.means(SAVED.name) < -tolerance_j
        fair = self.table[~self.loses_jobs].groupby(terms, sort=False)
        # The rows that compete, by the load and prices that they share if the sweep varies those.
        self.rivals = {str(shared) if apart else "": rows.index for shared, rows in fair if len(rows) > 1}

    @cached_property
    def best(self) -> list[int]:
        """For each set of rivals, the row that does best on the aim, or else on the first delay that differs."""
        best = []
        for rows in self.rivals.values():
            orders = (self.eligible_order(figure, rows) for figure in (self.aim, *self.delays))
            best += next((order[:1] for order in orders if order), [])
        return best

    @cached_property
    def front(self) -> list[int]:
        """The rows that no rival beats on the aim and on the delays at once, in order of the aim."""
        figures = [each for each in (self.aim, *self.delays) if each.title in self.table]
        costs = pd.DataFrame({each.name: self._cost(each) for each in figures}).fillna(0)
        front = []
        for rows in self.rivals.values():
            ordered = costs.loc[self.eligible(rows)].sort_values(list(costs.columns), kind="stable")
            front += ordered.index[_undominated(ordered.to_numpy())].tolist()
        return front

    def records(self, rows: list[int]) -> list[dict[str, Any]]:
        """Return these rows' settings, and their main figures' means under the names and in the units of the runs."""
        means = {figure.name: self.means(figure.name) for figure in main_figures(self.result)}
        return as_records(self.table[self.result.varied].assign(**means).loc[rows])

    def means(self, name: str) -> "pd.Series[float]":
        """Return each combination's mean of any figure of the runs, which is NaN where they have none."""
        return over_seeds(self.result, name).reindex(self.table.index)

    def eligible(self, rows: "pd.Index[int]") -> "pd.Index[int]":
        """Return those of the rivals that may be the best."""
        for fault in (self.misses_cap, self.is_wasteful):
            rows = rows if fault[rows].all() else rows[~fault[rows]]
        return rows

    def order(self, figure: Figure, rows: "pd.Index[int]") -> list[int]:
        """Return the rows best first, with ties settled by the other figures; none if the figure tells none apart."""
        if figure.title not in self.table:
            return []
        values = self._cost(figure)[rows].dropna()
        is_level = np.isclose(values, values.min(), rtol=LEAST_LEAD)
        if is_level.all():
            return []
        others = [each for each in (self.aim, *self.delays) if each is not figure and each.title in self.table]
        level = self.table.loc[values.index[is_level]].sort_values(
            [each.title for each in (*others, figure)],
            ascending=[not each.more_is_better for each in (*others, figure)],
        )
        return [*level.index, *values[~is_level].sort_values().index]

    def eligible_order(self, figure: Figure, rows: "pd.Index[int]") -> list[int]:
        """Return the `order` of the rows that are `eligible`."""
        eligible = self.eligible(rows)
        allowed = set(eligible)
        return self.order(figure, eligible) or [row for row in self.order(figure, rows) if row in allowed]

    def _cost(self, figure: Figure) -> "pd.Series[float]":
        """Return the figure's means with the sign that makes less better."""
        return self.table[figure.title] * (-1 if figure.more_is_better else 1)


def _undominated(costs: Floats) -> list[int]:
    """Return the positions of the rows that no other beats in one column and matches in the rest. Rows are sorted."""
    kept: list[int] = []
    left = np.arange(len(costs))
    while len(left):
        # Nothing beats the first of those that are left, since whatever does would have come before it.
        first = costs[left[0]]
        kept += left[(costs[left] == first).all(axis=1)].tolist()
        left = left[(costs[left] < first).any(axis=1)]
    return kept
