"""Compare kinds of hardware, each seen through clusters of jobs (hosts or sites) that differ at random."""

import numpy as np
from scipy import special

from gridharvest.analysis.performance.grouped import Array, means, ratio
from gridharvest.analysis.performance.model.network import Network, summing_matrix
from gridharvest.analysis.performance.model.scatter import ASSUMED_HOST_SD, estimate_scatter
from gridharvest.analysis.performance.model.weighting import WeightedCells

_CHUNK_VALUES = 2**23


class ClusterFit:
    """The `effects` of kinds of hardware, from cells with a cluster in each row. `kind` is each cluster's kind.

    A cluster weighs at most as much as its own random offset allows, however many jobs it ran.
    """

    def __init__(self, weighted: WeightedCells, kind: Array, *, hosts_known: bool) -> None:
        cells = weighted.cells
        self.weighted = weighted
        self.cells = cells
        self.kind = kind
        self._totals = cells.row_totals(cells.weights.data)
        self._sums = cells.row_totals(cells.sums)
        self._per_total = ratio(np.ones(len(kind)), self._totals)
        self._noise = cells.row_totals(weighted.noise) * self._per_total**2
        self._squared_weights = cells.matrix(cells.weights.data**2)
        self.damping = 1 / (1 + ASSUMED_HOST_SD**2 * self._totals)
        for _ in range(2):
            self._solve()
            self.scatter = estimate_scatter(kind, self.offsets, self._noise, self._freedom(), hosts_known=hosts_known)
            self.damping = self.scatter.trust / (1 + self.scatter.variance[kind] * self._totals)
        self._solve()

    def _solve(self) -> None:
        self.network = Network(summing_matrix(self.kind, self.damping) @ self.cells.weights)
        column_means = ratio(self.cells.matrix(self.cells.sums).T @ self.damping, self.network.column_weights)
        right = np.bincount(self.kind, self.damping * self._sums) - self.network.weights @ column_means
        self.effects: Array = self.network.solved(right)
        self.work_effects: Array = column_means - self.network.column_means(self.effects)
        self.offsets = (self._sums - self.cells.weights @ self.work_effects) * self._per_total - self.effects[self.kind]
        self.offsets[self._totals == 0] = 0

    def _freedom(self) -> Array:
        """Return 1 less each cluster's leverage. One that alone ran its work, or alone is of its kind, has none."""
        per_column = ratio(np.ones(len(self.work_effects)), self.network.column_weights)
        by_work = self.damping * self._per_total * (self._squared_weights @ per_column)
        by_kind = ratio(self.damping * self._totals, self.network.row_weights[self.kind])
        free = 1 - np.maximum(by_work, by_kind)
        return np.where((self._totals > 0) & (free > 0.02), free, 0)

    @property
    def likely_offsets(self) -> Array:
        """The clusters' offsets, less the part that is probably noise."""
        likely: Array = self.offsets * ratio(self._variances, self._variances + self._noise)
        return likely

    @property
    def _variances(self) -> Array:
        return np.where(self.scatter.trust < 1, self.offsets**2, self.scatter.variance[self.kind])

    def margins(self, contrasts: Array) -> Array:
        """Return half the width of the 95% interval of `column @ effects`, for each column of `contrasts`."""
        by_kind = summing_matrix(self.kind, self.damping**2 * self.cells.noisiness(self.kind))
        of_jobs = by_kind @ self.cells.matrix(self.weighted.noise)
        squared = Network(of_jobs + (self.network.weights.power(2) * self.weighted.disagreement).tocsr())
        scatter = self.scatter
        margins = []
        step = max(1, _CHUNK_VALUES // max(self.cells.weights.shape))
        for start in range(0, contrasts.shape[1], step):
            of_kind = self.network.solved(contrasts[:, start : start + step])
            of_work = self.network.column_means(of_kind)
            # A job moves the estimate by its weight times (of_kind - of_work); a cluster, by the sum over its jobs.
            pull = self._totals[:, None] * of_kind[self.kind] - self.cells.weights @ of_work
            shares = pull**2 * (self.damping**2 * self._variances)[:, None]
            from_jobs = (
                squared.row_weights @ of_kind**2
                - 2 * (of_kind * (squared.weights @ of_work)).sum(axis=0)
                + squared.column_weights @ of_work**2
            )
            total = np.maximum(from_jobs + shares.sum(axis=0), 0)
            # Satterthwaite's degrees of freedom.
            estimate = self.kind % len(scatter.df)
            parts = np.stack([np.bincount(estimate, column) for column in shares.T])
            doubt = parts**2 @ (1 / scatter.df) + from_jobs**2 / max(self.cells.jobs.sum() - len(self.effects), 1)
            margins.append(special.stdtrit(ratio(total**2, doubt, np.inf), 0.975) * np.sqrt(total))
        return np.concatenate(margins)

    def differ_by(self, part: Array) -> bool:
        """Tell whether the clusters of a kind differ by `part` (their site), beyond the scatter within a part."""
        weight = self.damping * self._totals
        seen = weight > 0
        part = part[seen]
        weight = weight[seen]
        offsets = self.offsets[seen]
        kind = self.kind[seen]
        parts = len(np.unique(part))
        kinds = len(np.unique(kind))
        if not kinds < parts < len(part):
            return False
        centre = means(part, offsets, weights=weight)[part]
        between = weight @ (centre - means(kind, offsets, weights=weight)[kind]) ** 2 / (parts - kinds)
        within = weight @ (offsets - centre) ** 2 / (len(part) - parts)
        return bool(special.fdtrc(parts - kinds, len(part) - parts, between / max(within, 1e-3)) < 1e-3)
