"""Compare kinds of hardware, each seen through clusters of jobs (hosts or sites) that differ at random."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from gridharvest.analysis.performance.grouped import MAD_PER_SD, Array, means, medians, ratio
from gridharvest.analysis.performance.model.cells import Cells
from gridharvest.analysis.performance.model.network import Network

ASSUMED_HOST_SD = 0.03
_BORROWED_DF = 3
_OUTLYING_SD = 2.5
_WINSORIZED_VARIANCE = 0.978
_CHUNK_VALUES = 2**23


@dataclass(frozen=True)
class _Scatter:
    """How the clusters of each kind differ beyond what their jobs' noise explains."""

    variance: Array
    df: Array
    """One value if the kinds share one estimate of the variance."""
    trust: Array
    """For each cluster: 1, or less for one far from its like."""


class ClusterFit:
    """A cluster weighs at most as much as its own random offset allows, however many jobs it ran."""

    def __init__(self, cells: Cells, kind: Array, *, hosts_known: bool) -> None:
        self.cells, self.kind, self._hosts_known = cells, kind, hosts_known
        self._totals, self._sums = cells.row_totals(cells.weights.data), cells.row_totals(cells.sums)
        self._noise = ratio(np.ones(len(kind)), self._totals)
        self._squared_weights = cells.matrix(cells.weights.data**2)
        self.damping = 1 / (1 + ASSUMED_HOST_SD**2 * self._totals)
        for _ in range(2):
            self._solve()
            self.scatter = self._scatter()
            self.damping = self.scatter.trust / (1 + self.scatter.variance[kind] * self._totals)
        self._solve()

    def _by_kind(self, factor: Array) -> sparse.csr_array:
        merge = sparse.csr_array((factor, (self.kind.astype(np.int32), np.arange(len(factor), dtype=np.int32))))
        return merge @ self.cells.weights

    def _solve(self) -> None:
        self.network = Network(self._by_kind(self.damping))
        column_means = ratio(self.cells.matrix(self.cells.sums).T @ self.damping, self.network.column_weights)
        right = np.bincount(self.kind, self.damping * self._sums) - self.network.weights @ column_means
        self.effects: Array = self.network.inverse @ right
        self.work_effects: Array = column_means - self.network.column_means(self.effects)
        self.offsets = (self._sums - self.cells.weights @ self.work_effects) * self._noise - self.effects[self.kind]
        self.offsets[self._totals == 0] = 0

    def _scatter(self) -> _Scatter:
        kind, noise, size = self.kind, self._noise, len(self.effects)
        per_column = ratio(np.ones(len(self.work_effects)), self.network.column_weights)
        # A cluster that alone ran its work, or alone is of its kind, shows nothing of the scatter.
        by_work = self.damping * noise * (self._squared_weights @ per_column)
        by_kind = ratio(self.damping * self._totals, self.network.row_weights[kind])
        free = np.where(self._totals > 0, 1 - np.maximum(by_work, by_kind), 0)
        free[free < 0.02] = 0
        seen, df = free > 0, np.bincount(kind, free, size)
        assumed_df = max(0.0, _BORROWED_DF - df.sum()) if self._hosts_known else 0.0
        trust = np.ones(len(kind))
        if not seen.any():
            return _Scatter(np.full(size, ASSUMED_HOST_SD**2 * bool(assumed_df)), np.array([np.inf]), trust)

        kind, noise, free, offsets = kind[seen], noise[seen], free[seen], self.offsets[seen]
        spread = np.median(np.abs(offsets - medians(kind, offsets)[kind])) / MAD_PER_SD
        pooled = spread**2
        variance, centred = np.full(size, pooled), offsets - medians(kind, offsets)[kind]
        for own in (False, True):
            for _ in range(20):
                total = variance[kind] + noise
                trust[seen] = _OUTLYING_SD**4 / np.maximum(centred**2 / (free * total), _OUTLYING_SD**2) ** 2
                centred = offsets - means(kind, offsets, size, trust[seen] / total)[kind]
                squares = np.minimum(centred**2, _OUTLYING_SD**2 * free * total) / _WINSORIZED_VARIANCE
                excess = np.bincount(kind, (squares - free * noise) / total**2, size)
                evidence = np.bincount(kind, free / total**2, size)
                if own:
                    variance = (df * np.maximum(ratio(excess, evidence), 0) + _BORROWED_DF * pooled) / (
                        df + _BORROWED_DF
                    )
                else:
                    pooled = max(excess.sum() / evidence.sum(), 0)
                    variance = np.full(size, pooled)
            if not own and not _kinds_scatter_unequally(np.bincount(kind, squares / total, size), df):
                variance = (variance * df.sum() + assumed_df * ASSUMED_HOST_SD**2) / (df.sum() + assumed_df)
                return _Scatter(variance, np.array([max(df.sum(), _BORROWED_DF)]), trust)
        return _Scatter(variance, df + _BORROWED_DF, trust)

    def margins(self, contrasts: Array) -> Array:
        """Half the width of the 95% interval of `column @ effects`, for each column of `contrasts`."""
        squared = Network(self._by_kind(self.damping**2 * self.cells.noisiness(self.kind)))
        scatter = self.scatter
        variance = np.where(scatter.trust < 1, self.offsets**2, scatter.variance[self.kind])
        margins = []
        step = max(1, _CHUNK_VALUES // max(self.cells.weights.shape))
        for start in range(0, contrasts.shape[1], step):
            of_kind = self.network.inverse @ contrasts[:, start : start + step]
            of_work = self.network.column_means(of_kind)
            # A job moves the estimate by its weight times (of_kind - of_work); a cluster, by the sum over its jobs.
            pull = self._totals[:, None] * of_kind[self.kind] - self.cells.weights @ of_work
            shares = pull**2 * (self.damping**2 * variance)[:, None]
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
        """Whether the clusters of a kind differ by `part` (their site), beyond the scatter within a part."""
        weight = self.damping * self._totals
        seen = weight > 0
        part, weight, offsets, kind = part[seen], weight[seen], self.offsets[seen], self.kind[seen]
        parts, kinds = len(np.unique(part)), len(np.unique(kind))
        if not kinds < parts < len(part):
            return False
        centre = means(part, offsets, weights=weight)[part]
        between = weight @ (centre - means(kind, offsets, weights=weight)[kind]) ** 2 / (parts - kinds)
        within = weight @ (offsets - centre) ** 2 / (len(part) - parts)
        return bool(special.fdtrc(parts - kinds, len(part) - parts, between / max(within, 1e-3)) < 1e-3)


def _kinds_scatter_unequally(squares: Array, df: Array) -> bool:
    """Bartlett's test."""
    squares, df = np.maximum(squares[df >= 1], 1e-3), df[df >= 1]
    if len(df) < 2:
        return False
    statistic = df.sum() * np.log(squares.sum() / df.sum()) - df @ np.log(squares / df)
    correction = 1 + ((1 / df).sum() - 1 / df.sum()) / (3 * (len(df) - 1))
    return bool(special.chdtrc(len(df) - 1, max(statistic, 0) / correction) < 0.01)
