"""Tame the outliers among jobs: fit `cost = host + work class on its CPU model + noise`, with Student's t noise."""

import numpy as np
import pandas as pd
from scipy import sparse

from gridharvest.analysis.performance.grouped import Array, codes, means, pairs, ratio
from gridharvest.analysis.performance.model.network import Network, summing_matrix
from gridharvest.analysis.performance.sampling.sample import Sample

FEWEST_JOBS = 5
_FEWEST_JOBS_OF_A_PAIRING = 12
_FEWEST_JOBS_OF_A_POOL = 20
_MOST_ODD_JOBS = 0.25
_TAIL_DF = 4
_LEAST_SD = 0.005
_SD_IF_UNKNOWN = 0.2
# A small class borrows this many jobs' worth of spread from the others.
_BORROWED_DF = 4
# The mean slope of the influence function, for normal and for t noise alike.
_USUAL_SLOPE = 0.58
_MOST_ROUNDS = 40


class RobustFit:
    """Each job's `residual`, its `tamed` residual in which outliers count less, and each class's `spread`.

    Fitted values plus `tamed` are Huber's pseudo-observations: least squares on them gives the robust estimate and
    its variance, so everything later is linear.
    The sample's jobs must be ordered by unit.
    """

    def __init__(self, sample: Sample) -> None:
        self._unit_jobs = np.bincount(sample.jobs["unit"], minlength=len(sample.units))
        self._starts = np.r_[0, np.cumsum(self._unit_jobs)].astype(np.int32)
        # A host with few jobs cannot tell which of them is the outlier, so it is judged with its fleet.
        own = self._unit_jobs >= FEWEST_JOBS
        self._row = pd.factorize(np.where(own, np.arange(len(own)), -1 - sample.fleets))[0]
        self._merge = None if own[self._unit_jobs > 0].all() else summing_matrix(self._row)
        if self._merge is None:
            self._row = np.arange(len(own))
        self._column, self._work = _pairings(sample)
        self._classes = len(sample.works)

        self.residual: Array = sample.jobs["cost"].astype(float)
        self._jobs = self._totals(np.ones(len(sample)))
        leverage = ratio(np.ones(self._row.max() + 1), np.bincount(self._row, self._unit_jobs))[self._row]
        columns = np.bincount(self._work, minlength=self._classes)
        self._free = np.maximum(self._jobs - columns - self._totals(np.repeat(leverage, self._unit_jobs)), 0)
        self.residual -= self._per_job(ratio(self._totals(self.residual), self._jobs))
        scale = self._iterate()

        self.tamed = self._per_job(_TAIL_DF * scale)
        self.tamed /= self.tamed + self.residual**2
        slope = (self._totals(self.tamed * (2 * self.tamed - 1)) + _BORROWED_DF * _USUAL_SLOPE) / (
            self._jobs + _BORROWED_DF
        )
        self.tamed *= self.residual
        self.tamed /= self._per_job(np.maximum(slope, 0.25))
        self.spread: Array = np.sqrt(self._variances(self._totals(self.tamed**2), self._jobs))
        self._spare_unlike_hosts(sample, ~own)

    def _spare_unlike_hosts(self, sample: Sample, pooled: Array) -> None:
        """Leave a small pool's jobs untamed where many are odd: its hosts differ, and are judged later as hosts."""
        small = pooled & (np.bincount(self._row, self._unit_jobs)[self._row] < _FEWEST_JOBS_OF_A_POOL)
        jobs = np.flatnonzero(np.repeat(small, self._unit_jobs))
        pool = self._row[sample.jobs["unit"][jobs]]
        odd = np.abs(self.residual[jobs]) > 2 * self.spread[sample.jobs["work"][jobs]]
        spared = jobs[(means(pool, odd) > _MOST_ODD_JOBS)[pool]]
        self.tamed[spared] = self.residual[spared]

    def _matrix(self, values: Array) -> sparse.csr_array:
        return sparse.csr_array((values, self._column, self._starts), (len(self._unit_jobs), len(self._work)))

    def _totals(self, values: Array) -> Array:
        """Sum a value of each job by work class."""
        return np.bincount(self._work, self._matrix(values).T @ np.ones(len(self._unit_jobs)), self._classes)

    def _per_job(self, of_class: Array) -> Array:
        return of_class[self._work].take(self._column)

    def _variances(self, squares: Array, jobs: Array) -> Array:
        own = ratio(squares * self._jobs, jobs * self._free)
        free = self._free
        usual = np.median(own[free >= 1]) if (free >= 1).any() else _SD_IF_UNKNOWN**2
        blended: Array = np.maximum((own * free + usual * _BORROWED_DF) / (free + _BORROWED_DF), _LEAST_SD**2)
        return blended

    def _rough_scale(self) -> Array:
        return self._variances(ratio(self._totals(np.abs(self.residual)) ** 2, self._jobs), self._jobs)

    def _iterate(self) -> Array:
        """Fit by reweighted least squares, and return the squared scale of each class."""
        # Wild classes get little say from the start, as they do in the end.
        self._refit(self._per_job(1 / (self._rough_scale() + 0.1)))
        scale = self._rough_scale()
        # With many jobs, the last Newton step in `tamed` does more cheaply what further rounds would.
        settled = np.clip(len(self.residual) / 5e7, 1e-3, 0.05)
        for _ in range(_MOST_ROUNDS):
            squares = self.residual**2
            weight = (_TAIL_DF + 1) / (squares + self._per_job(_TAIL_DF * scale))
            squares *= weight
            previous = scale
            scale = self._variances(self._totals(squares), self._totals(weight))
            if self._refit(weight) < settled and np.median(np.abs(np.log(scale / previous))) < 0.2:
                break
        return scale

    def _refit(self, weight: Array) -> float:
        """Move the residuals to the weighted least-squares fit. Returns the typical move in standard deviations."""
        weighted = self._matrix(weight * self.residual)
        row_sums = np.bincount(self._row, weighted @ np.ones(len(self._work)))
        column_sums = weighted.T @ np.ones(len(self._row))
        del weighted
        network = Network(self._matrix(weight) if self._merge is None else self._merge @ self._matrix(weight))
        rows, columns = network.effects(row_sums, column_sums, tolerance=1e-3)
        self.residual -= np.repeat(rows[self._row], self._unit_jobs)
        self.residual -= columns.take(self._column)
        return float(np.sqrt(abs(rows @ row_sums + columns @ column_sums) / len(weight)))


def _pairings(sample: Sample) -> tuple[Array, Array]:
    """Return each job's column, and each column's class.

    A class has a column on each CPU model, lest a model that suits it badly look like a heap of outliers.
    Where that leaves too few jobs, they join the class's largest column.
    """
    units = sample.units
    hardware = codes(units.assign(site=units["site"].where(units[sample.model].isna())), [sample.model, "site"])
    pairing, _, work = pairs(hardware[sample.jobs["unit"]], sample.jobs["work"])
    counts = pd.Series(np.bincount(pairing))
    target = np.where(counts >= _FEWEST_JOBS_OF_A_PAIRING, counts.index, counts.groupby(work).transform("idxmax"))
    column, kept = pd.factorize(target)
    return column.astype(np.int32)[pairing], work[kept]
