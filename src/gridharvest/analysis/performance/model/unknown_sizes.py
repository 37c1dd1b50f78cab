"""Find the work whose jobs differ much in size, with nothing to show which machine got which."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from gridharvest.analysis.performance.grouped import Array, ratio
from gridharvest.analysis.performance.model.cells import Cells
from gridharvest.analysis.performance.model.network import Network
from gridharvest.analysis.performance.sampling.sizes import has_known_size

# Above this spread of log time on one machine, jobs begin to differ in size; at half as much again they surely do.
_NOISE_SD = 0.2
# Sorting jobs by size leaves little spread on each machine, but more in all than hardware explains.
_SORTED_NOISE_SD = 0.12
_WIDEST_HARDWARE_SD = 0.5
_SIGNIFICANCE = 0.005
# The variance of a tamed job's squared residual, as a share of its class's. Normal noise gives more.
_SQUARE_VARIANCE = 0.5


@dataclass(frozen=True)
class UnknownSizes:
    """What the unknown sizes mean for each work class."""

    spread: Array
    """The standard deviation of log size that nothing accounts for."""
    credit: Array
    """How much the class's jobs count, up to 1."""
    are_alike: Array
    """Whether all machines that are compared with it got much the same jobs."""


def unknown_sizes(table: Cells, works: pd.DataFrame) -> UnknownSizes:
    """Judge each class's sizes. `table` has the compared hardware in its rows, and `works` describes its columns."""
    jobs = table.column_totals(table.jobs)
    cost = table.sums / table.weights.data
    centre = ratio(table.column_totals(table.jobs * cost), jobs)
    between = np.sqrt(ratio(table.column_totals(table.jobs * (cost - centre[table.weights.indices]) ** 2), jobs))
    within = works["spread"].to_numpy()
    total = np.hypot(within, between)
    is_known = has_known_size(works)
    noise = np.where(total > _WIDEST_HARDWARE_SD, _SORTED_NOISE_SD, _NOISE_SD)
    varies = np.clip(2 * (within / noise - 1), 0, 1) * ~is_known
    varies *= table.column_totals(np.ones(len(cost))) > 1
    if not varies.any():
        return UnknownSizes(varies, np.ones(len(jobs)), varies > 0)
    part = Network(table.weights).groups[1]

    def in_part(values: Array) -> Array:
        return np.bincount(part, values)[part]

    varied = table.only_columns(varies > 0)
    levels_agree = _is_far_below(*map(in_part, _misfit_of_levels(varied)))
    spreads_agree = _is_far_below(*map(in_part, _misfit_of_spreads(varied)))
    are_alike = (levels_agree | spreads_agree) & (in_part(jobs * varies * (0.7 * within - between)) > 0)
    varies *= ~are_alike
    # Once a quarter of the jobs have known sizes, these count for a tenth.
    credit = 1 - 0.9 * varies * np.minimum(1, 4 * ratio(in_part(jobs * is_known), in_part(jobs)))
    return UnknownSizes(varies * total, credit, are_alike)


def _misfit_of_levels(table: Cells) -> tuple[Array, Array]:
    """Return, by class, a chi-square for how the machines differ in its mean cost, and the degrees of freedom."""
    return table.column_totals(table.weights.data * table.misfit() ** 2), table.column_totals(table.freedom())


def _misfit_of_spreads(table: Cells) -> tuple[Array, Array]:
    """Return, by class, a chi-square for how the machines differ in its spread, and the degrees of freedom."""
    enough = (table.jobs >= 5) & (table.squares > 0)
    usual = ratio(table.column_totals(table.squares * enough), table.column_totals(table.jobs * enough))
    gaps = ratio(table.squares / table.jobs, usual[table.weights.indices], 1) - 1
    chi_square = table.column_totals(table.jobs * enough * gaps**2 / _SQUARE_VARIANCE)
    return chi_square, np.maximum(table.column_totals(enough * 1.0) - 1, 0)


def _is_far_below(chi_square: Array, df: Array) -> Array:
    """Tell whether the machines agree far better than random samples would."""
    below: Array = (df > 0.5) & (chi_square < 0.6 * df) & (special.chdtr(np.maximum(df, 1), chi_square) < _SIGNIFICANCE)
    return below
