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

    `disagreement` is the variance of how well a work class suits a kind of hardware.
    """

    cells: Cells
    noise: Array
    disagreement: float = 0.0

    @classmethod
    def by_precision(cls, cells: Cells) -> "Weighed":
        return cls(cells, cells.weights.data)

    def regroup(self, rows: Array) -> "Weighed":
        return Weighed(
            self.cells.regroup(rows), replace(self.cells, sums=self.noise).regroup(rows).sums, self.disagreement
        )

    @property
    def whole_noise(self) -> Array:
        """With the disagreement, for cells that have a kind of hardware in each row."""
        whole: Array = self.noise + self.disagreement * self.cells.weights.data**2
        return whole


def weigh(cells: Cells, kind: Array, offsets: Array, sizes: UnknownSizes) -> Weighed:
    """`kind` is each row's kind of hardware, and `offsets` its own departure from that."""
    table = replace(cells, sums=cells.sums - cells.weights.data * cells.spread(offsets)).regroup(kind)
    disagreement = _disagreement(table)
    damping = 1 / (1 + disagreement * table.weights.data)
    factor = damping * _emphasis(table, damping * table.weights.data, disagreement, sizes)[table.weights.indices]
    if not disagreement and np.allclose(factor, 1):
        return Weighed.by_precision(cells)
    if not np.array_equal(kind, np.arange(len(kind))):
        factor = table.matrix(factor)[cells.spread(kind), cells.weights.indices]
    return Weighed(cells.times(factor), cells.weights.data * factor**2, disagreement)


def _disagreement(table: Cells) -> float:
    """By restricted maximum likelihood, roughly; 0 unless the classes differ by more than chance."""
    precision = table.weights.data
    df = len(precision) - Network(table.weights).parameters
    if df < 1:
        return 0.0
    misfit = table.misfit()
    if special.chdtrc(df, precision @ misfit**2) > _SIGNIFICANCE:
        return 0.0
    free = df / len(precision)
    variance = float(np.mean(misfit**2)) / free
    for _ in range(3):
        misfit = table.times(1 / (1 + variance * precision)).misfit()
        for _ in range(5):
            say = (variance + 1 / precision) ** -2
            variance = max(float(say @ (misfit**2 / free - 1 / precision) / say.sum()), 0)
    return variance if variance > _LEAST_DISAGREEMENT_SD**2 else 0.0


def _emphasis(table: Cells, precision: Array, disagreement: float, sizes: UnknownSizes) -> Array:
    """A factor for each class, which speaks for its own jobs as far as it can be believed. All speak for the rest."""
    part = Network(table.weights).groups[1]

    def in_part(values: Array) -> Array:
        return np.bincount(part, values)[part]

    def shares(values: Array) -> Array:
        return ratio(values, in_part(values))

    information, linking_jobs = (table.column_totals(table.links(each)) for each in (precision, table.jobs * 1.0))
    mix = shares(sizes.credit * table.column_totals(table.jobs) * (information > 0))
    if sizes.are_alike:
        wanted = mix
    else:
        most = _MOST_SAY * shares(sizes.credit * linking_jobs)
        pooled = shares(sizes.credit * information)
        for _ in range(20):
            full = pooled >= most
            pooled = np.where(full, most, shares(pooled * ~full) * (1 - in_part(most * full)))
            if (pooled <= most).all():
                break
        rows = table.column_totals(np.ones(len(precision)))
        belief = np.minimum(ratio(disagreement * information, rows - 1), 1)
        wanted = mix * belief + pooled * in_part(mix * (1 - belief))
    # The scale keeps the weights about equal to precisions.
    factor = ratio(wanted, shares(information), 1)
    factor *= ratio(in_part(factor * information), in_part(factor**2 * information), 1)
    return np.where(information > 0, factor, 1)
