"""Control false discoveries when many hosts are tested at once."""

import numpy as np

from gridharvest.analysis.performance.grouped import Array

# Half of the 5% that the findings promise, since the p-values themselves are approximate.
FALSE_DISCOVERY_RATE = 0.025


def q_values(p_values: Array, tests: int = 0) -> Array:
    """Return Benjamini and Hochberg's q-values. `tests` may exceed the p-values given; the others count as 1."""
    from scipy.stats import false_discovery_control  # Slow to import, and plain speeds do not need it.

    if not len(p_values):
        return np.zeros(0)
    padded = np.pad(np.clip(p_values, 0, 1), (0, max(tests - len(p_values), 0)), constant_values=1)
    return np.asarray(false_discovery_control(padded))[: len(p_values)]
