"""Weigh the work classes, so that a speed is the ratio on the selection's mix of work.

Weights by precision alone would let one steady workload speak for all. Weights by jobs alone would let the noise of a
wild one drown the rest.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from gridharvest.analysis.performance.grouped import Array, ratio
from gridharvest.analysis.performance.model.cells import Cells
from gridharvest.analysis.performance.model.network import Network
from gridharvest.analysis.performance.model.unknown_sizes import UnknownSizes

_SIGNIFICANCE = 0.01
_LEAST_DISAGREEMENT_SD = 0.01
# However steady a class is, its weight is no more than this many times its share of the jobs.
_MOST_OVERWEIGHT = 2


@dataclass(frozen=True)
class WeightedCells:
    """Cells whose weights need not be precisions, with the variances that go with them."""

    cells: Cells
    noise: Array
    """The variance, from its jobs, of each entry of `cells.sums`."""
    disagreement: Array
    """For each work class, the variance of how well one suits a kind of hardware."""

    @classmethod
    def by_precision(cls, cells: Cells) -> "WeightedCells":
        return cls(cells, cells.weights.data, np.zeros(cells.weights.shape[1]))

    def regroup(self, rows: Array) -> "WeightedCells":
        return WeightedCells(
            self.cells.regroup(rows), replace(self.cells, sums=self.noise).regroup(rows).sums, self.disagreement
        )

    @property
    def whole_noise(self) -> Array:
        """`noise` plus the disagreement, for cells that have a kind of hardware in each row."""
        whole: Array = self.noise + self.disagreement[self.cells.weights.indices] * self.cells.weights.data**2
        return whole


def reweight(cells: Cells, kind: Array, offsets: Array, sizes: UnknownSizes) -> WeightedCells:
    """Reweight the cells by class. `kind` is each row's kind of hardware, and `offsets` its own departure from that."""
    table = replace(cells, sums=cells.sums - cells.weights.data * cells.per_entry(offsets)).regroup(kind)
    part = Network(table.weights).groups[1]
    column = table.weights.indices
    disagreement = _disagreement(table, part)
    damping = 1 / (1 + disagreement[column] * table.weights.data)
    factor = damping * _emphasis(table, part, damping * table.weights.data, disagreement, sizes)[column]
    if not disagreement.any() and np.allclose(factor, 1):
        return WeightedCells.by_precision(cells)
    if not np.array_equal(kind, np.arange(len(kind))):
        factor = table.matrix(factor)[cells.per_entry(kind), cells.weights.indices]
    return WeightedCells(cells.reweighted(factor), cells.weights.data * factor**2, disagreement)


def _disagreement(table: Cells, part: Array) -> Array:
    """Return each class's disagreement: that of its connected `part`, or 0 if the classes there differ by chance.

    It is found by restricted maximum likelihood, roughly.
    """
    precision = table.weights.data
    free = table.freedom()
    own = part[table.weights.indices]

    def total(values: Array) -> Array:
        return np.bincount(own, values, int(part.max()) + 1)

    misfit = table.misfit()
    df = total(free)
    differs = (df > 0.5) & (special.chdtrc(np.maximum(df, 1), total(precision * misfit**2)) < _SIGNIFICANCE)
    variance = ratio(total(misfit**2), df) * differs
    for _ in range(3 if differs.any() else 0):
        misfit = table.reweighted(1 / (1 + variance[own] * precision)).misfit()
        for _ in range(5):
            trust = (variance[own] + 1 / precision) ** -2
            variance = (
                np.maximum(ratio(total(trust * (misfit**2 - free / precision)), total(trust * free)), 0) * differs
            )
    found: Array = np.where(variance > _LEAST_DISAGREEMENT_SD**2, variance, 0)[part]
    return found


def _emphasis(table: Cells, part: Array, precision: Array, disagreement: Array, sizes: UnknownSizes) -> Array:
    """Return a factor on each class's weight.

    A class stands for its own share of the jobs as far as it can be believed, and all stand for the rest together.
    """

    def in_part(values: Array) -> Array:
        return np.bincount(part, values)[part]

    def shares(values: Array) -> Array:
        return ratio(values, in_part(values))

    information, linking_jobs = (table.column_totals(table.links(each)) for each in (precision, table.jobs * 1.0))
    mix = shares(sizes.credit * table.column_totals(table.jobs) * (information > 0))
    most = _MOST_OVERWEIGHT * shares(sizes.credit * linking_jobs)
    pooled = shares(sizes.credit * information)
    for _ in range(20):
        full = pooled >= most
        pooled = np.where(full, most, shares(pooled * ~full) * (1 - in_part(most * full)))
        if (pooled <= most).all():
            break
    rows = table.column_totals(np.ones(len(precision)))
    belief = np.where(sizes.are_alike, 1, np.minimum(ratio(disagreement * information, rows - 1), 1))
    wanted = mix * belief + pooled * in_part(mix * (1 - belief))
    # The scale keeps the weights about equal to precisions.
    factor = ratio(wanted, shares(information), 1)
    factor *= ratio(in_part(factor * information), in_part(factor**2 * information), 1)
    return np.where(information > 0, factor, 1)
