"""Find the work whose jobs differ much in size, with nothing to show which machine got which."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from gridharvest.analysis.performance.grouped import Array, ratio
from gridharvest.analysis.performance.model.cells import Cells
from gridharvest.analysis.performance.model.network import Network

# Above this spread of log time on one machine, jobs begin to differ in size; at half as much again they surely do.
_NOISE_SD = 0.2
# Sorting jobs by size leaves little spread on each machine, but more in all than hardware explains.
_SORTED_NOISE_SD, _WIDEST_HARDWARE_SD = 0.12, 0.5
_SIGNIFICANCE = 0.005
# The variance of a tamed job's squared residual, as a share of its class's. Normal noise gives more.
_SQUARE_VARIANCE = 0.5


@dataclass(frozen=True)
class UnknownSizes:
    """By work class: `spread` is the standard deviation of log size that nothing accounts for, and `credit` is how
    much its jobs count. The sizes `are_alike` if every machine got much the same jobs."""

    spread: Array
    credit: Array
    are_alike: bool = False


def unknown_sizes(table: Cells, works: pd.DataFrame) -> UnknownSizes:
    """`table` has the compared hardware in its rows, and `works` describes its columns."""
    jobs = table.column_totals(table.jobs)
    cost = table.sums / table.weights.data
    centre = ratio(table.column_totals(table.jobs * cost), jobs)
    between = np.sqrt(ratio(table.column_totals(table.jobs * (cost - centre[table.weights.indices]) ** 2), jobs))
    within = works["spread"].to_numpy()
    total = np.hypot(within, between)
    is_known = (works["per_unit"] | (works["sign"] != "")).to_numpy()
    noise = np.where(total > _WIDEST_HARDWARE_SD, _SORTED_NOISE_SD, _NOISE_SD)
    varies = np.clip(2 * (within / noise - 1), 0, 1) * ~is_known
    if not varies.any():
        return UnknownSizes(varies, np.ones(len(jobs)))
    overlap = jobs * varies @ (0.7 * within - between) > 0
    if overlap and _agree_beyond_chance(table.only_columns(varies > 0)):
        return UnknownSizes(np.zeros(len(jobs)), np.ones(len(jobs)), are_alike=True)
    # Once a quarter of the jobs have known sizes, these count for a tenth.
    return UnknownSizes(varies * total, 1 - 0.9 * varies * min(1, 4 * jobs[is_known].sum() / jobs.sum()))


def _agree_beyond_chance(table: Cells) -> bool:
    """Whether the machines agree in each class's level, or in its spread, far better than random samples would."""
    df = len(table.sums) - Network(table.weights).parameters
    if df > 0 and _is_far_below(float(table.weights.data @ table.misfit() ** 2), df):
        return True
    enough = table.jobs >= 5
    usual = ratio(table.column_totals(table.squares * enough), table.column_totals(table.jobs * enough))
    gaps = ratio(table.squares / table.jobs, usual[table.weights.indices], 1) - 1
    df = int(enough.sum() - np.count_nonzero(usual))
    return df > 0 and _is_far_below(float((table.jobs * enough) @ gaps**2 / _SQUARE_VARIANCE), df)


def _is_far_below(chi_square: float, df: int) -> bool:
    return bool(chi_square < 0.6 * df and special.chdtr(df, chi_square) < _SIGNIFICANCE)
