"""How much hosts of one kind differ beyond the noise of their jobs, and which of them are outliers."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from gridharvest.analysis.performance.grouped import MAD_PER_SD, Array, means, medians, ratio

ASSUMED_HOST_SD = 0.03
_BORROWED_DF = 3
_OUTLYING_SD = 2.5
# What giving outliers less weight leaves of a normal distribution's variance.
_TRIMMED_VARIANCE = 0.966
# More of a kind's hosts than this are no outliers: they are what the kind is like.
_MOST_OUTLIERS = 0.3
_ROUNDS = 15


@dataclass(frozen=True)
class Scatter:
    variance: Array
    """For each kind."""
    df: Array
    """For each kind, or one value if they share one estimate; infinite if nothing could be estimated."""
    trust: Array
    """For each host: 1, or less for one far from its like."""


def estimate_scatter(kind: Array, offsets: Array, noise: Array, free: Array, *, hosts_known: bool) -> Scatter:
    """Estimate the scatter from each host's residual `offsets`, whose variance is `free * (scatter + noise)`."""
    size = int(kind.max()) + 1
    seen = free > 0
    trust = np.ones(len(kind))
    df = np.bincount(kind, free, size)
    if not seen.any():
        return Scatter(np.full(size, ASSUMED_HOST_SD**2 * hosts_known), np.array([np.inf]), trust)
    kind = kind[seen]
    offsets = offsets[seen]
    noise = noise[seen]
    free = free[seen]

    def step(centred: Array, variance: Array, wide: Array) -> tuple[Array, Array, Array, Array]:
        """Return each host's weight and new residual, and each kind's estimate as a numerator and a denominator."""
        total = variance[kind] + noise
        weight = np.where(
            wide[kind], 1, _OUTLYING_SD**4 / np.maximum(centred**2 / (free * total), _OUTLYING_SD**2) ** 2
        )
        centred = offsets - means(kind, offsets, size, weight / total)[kind]
        excess = np.bincount(kind, weight * (centred**2 / _TRIMMED_VARIANCE - free * noise) / total**2, size)
        return weight, centred, excess, np.bincount(kind, weight * free / total**2, size)

    centred = offsets - medians(kind, offsets)[kind]
    wide = np.zeros(size, dtype=bool)
    sizes = np.abs(centred) / np.sqrt(free) / MAD_PER_SD
    pooled = float(np.quantile(sizes, 0.6)) ** 2
    for _ in range(_ROUNDS):
        trust[seen], centred, excess, evidence = step(centred, np.full(size, pooled), wide)
        pooled = max(excess.sum() / evidence.sum(), 0)
    wide = means(kind, trust[seen] < 0.3, size) > _MOST_OUTLIERS
    squares = np.bincount(kind, np.minimum(centred**2 / (pooled + noise), _OUTLYING_SD**2), size)
    if not wide.any() and not _unequal(squares, df):
        assumed_df = max(_BORROWED_DF - df.sum(), 0) * hosts_known
        pooled = (pooled * df.sum() + assumed_df * ASSUMED_HOST_SD**2) / (df.sum() + assumed_df)
        return Scatter(np.full(size, pooled), np.array([max(df.sum(), _BORROWED_DF)]), trust)

    variance = np.fmax(medians(kind, sizes, size) ** 2, pooled)
    for _ in range(_ROUNDS):
        trust[seen], centred, excess, evidence = step(centred, variance, wide)
        own = np.maximum(ratio(excess, evidence), 0)
        variance = (df * own + _BORROWED_DF * np.average(own, weights=df)) / (df + _BORROWED_DF)
    return Scatter(variance, df + _BORROWED_DF, trust)


def _unequal(squares: Array, df: Array) -> bool:
    """Tell whether the kinds' variances differ, by Bartlett's test."""
    squares = np.maximum(squares[df >= 1], 1e-3)
    df = df[df >= 1]
    if len(df) < 2:
        return False
    statistic = df.sum() * np.log(squares.sum() / df.sum()) - df @ np.log(squares / df)
    correction = 1 + ((1 / df).sum() - 1 / df.sum()) / (3 * (len(df) - 1))
    return bool(special.chdtrc(len(df) - 1, max(statistic, 0) / correction) < 0.01)
