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
# However steady a class is, that gives it no more than this many times its share of the jobs.
_MOST_SAY = 2


@dataclass(frozen=True)
class Weighed:
    """`noise` has the variance, from its jobs, of each entry of `cells.sums`.

    `disagreement` has, for each work class, the variance of how well one suits a kind of hardware.
    """

    cells: Cells
    noise: Array
    disagreement: Array

    @classmethod
    def by_precision(cls, cells: Cells) -> "Weighed":
        return cls(cells, cells.weights.data, np.zeros(cells.weights.shape[1]))

    def regroup(self, rows: Array) -> "Weighed":
        return Weighed(
            self.cells.regroup(rows), replace(self.cells, sums=self.noise).regroup(rows).sums, self.disagreement
        )

    @property
    def whole_noise(self) -> Array:
        """With the disagreement, for cells that have a kind of hardware in each row."""
        whole: Array = self.noise + self.disagreement[self.cells.weights.indices] * self.cells.weights.data**2
        return whole


def weigh(cells: Cells, kind: Array, offsets: Array, sizes: UnknownSizes) -> Weighed:
    """`kind` is each row's kind of hardware, and `offsets` its own departure from that."""
    table = replace(cells, sums=cells.sums - cells.weights.data * cells.spread(offsets)).regroup(kind)
    part, column = Network(table.weights).groups[1], table.weights.indices
    disagreement = _disagreement(table, part)
    damping = 1 / (1 + disagreement[column] * table.weights.data)
    factor = damping * _emphasis(table, part, damping * table.weights.data, disagreement, sizes)[column]
    if not disagreement.any() and np.allclose(factor, 1):
        return Weighed.by_precision(cells)
    if not np.array_equal(kind, np.arange(len(kind))):
        factor = table.matrix(factor)[cells.spread(kind), cells.weights.indices]
    return Weighed(cells.times(factor), cells.weights.data * factor**2, disagreement)


def _disagreement(table: Cells, part: Array) -> Array:
    """For each class, that of its connected `part`; 0 unless the classes there differ by more than chance.

    It is found by restricted maximum likelihood, roughly.
    """
    precision, free, own = table.weights.data, table.freedom(), part[table.weights.indices]

    def total(values: Array) -> Array:
        return np.bincount(own, values, int(part.max()) + 1)

    misfit, df = table.misfit(), total(free)
    differs = (df > 0.5) & (special.chdtrc(np.maximum(df, 1), total(precision * misfit**2)) < _SIGNIFICANCE)
    variance = ratio(total(misfit**2), df) * differs
    for _ in range(3 if differs.any() else 0):
        misfit = table.times(1 / (1 + variance[own] * precision)).misfit()
        for _ in range(5):
            say = (variance[own] + 1 / precision) ** -2
            variance = np.maximum(ratio(total(say * (misfit**2 - free / precision)), total(say * free)), 0) * differs
    found: Array = np.where(variance > _LEAST_DISAGREEMENT_SD**2, variance, 0)[part]
    return found


def _emphasis(table: Cells, part: Array, precision: Array, disagreement: Array, sizes: UnknownSizes) -> Array:
    """A factor for each class, which speaks for its own jobs as far as it can be believed. All speak for the rest."""

    def in_part(values: Array) -> Array:
        return np.bincount(part, values)[part]

    def shares(values: Array) -> Array:
        return ratio(values, in_part(values))

    information, linking_jobs = (table.column_totals(table.links(each)) for each in (precision, table.jobs * 1.0))
    mix = shares(sizes.credit * table.column_totals(table.jobs) * (information > 0))
    most = _MOST_SAY * shares(sizes.credit * linking_jobs)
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
