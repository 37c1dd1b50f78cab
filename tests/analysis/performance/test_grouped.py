import numpy as np
import pytest

from gridharvest.analysis.performance.grouped import quantiles


def test_quantiles_by_group_are_those_of_numpy():
    random = np.random.default_rng(0)
    # Group 3 is empty, and group 4 has one value.
    group = np.append(random.integers(3, size=200), 4)
    values = random.normal(size=len(group))
    levels = [0, 0.25, 0.5, 1]
    found = quantiles(group, values, levels, size=6)
    for each in (0, 1, 2, 4):
        assert found[:, each] == pytest.approx(np.quantile(values[group == each], levels), abs=1e-6)
    assert np.isnan(found[:, [3, 5]]).all()
