"""Results of sweeps that never ran, for the page that shows them."""

import numpy as np
import pandas as pd

from gridharvest.analysis.sweeps.results import Sweep
from gridharvest.analysis.sweeps.sweep import _summary

KWH = 3.6e6
RESPONSE_FIGURES = {
    "in_windows_energy_saved_j": np.array([28, 16, 15]) * KWH,
    "in_windows_baseline_energy_j": np.array([65] * 3) * KWH,
    "energy_saved_j": np.array([-7, 0.2, 2]) * KWH,
    "undeclared_mean_wait_increase_s": np.array([2000, 20, -10]) * 60,
    "declared_mean_wait_increase_s": np.array([2300, 400, 270]) * 60,
    "undeclared_mean_delay_s": np.array([2000, 20, -10]) * 60,
    "declared_mean_delay_s": np.array([2300, 400, 270]) * 60,
    "shortfall_share": [0, 0, 0],
    "declared_jobs": [50] * 3,
    "undeclared_jobs": [50] * 3,
}


def made_up_sweep(values, key="method", aim="energy_j", **figures):
    """Each figure has a mean for each value. Three seeds give that mean, and 1% less and more."""
    figures = {"jobs": [100] * len(values), "makespan_s": [86400] * len(values), **figures}
    runs = pd.DataFrame({name: np.outer(means, [0.99, 1, 1.01]).ravel() for name, means in figures.items()})
    labels = pd.DataFrame({key: np.repeat(values, 3), "replicate": [1, 2, 3] * len(values)})
    return Sweep("north", [key], labels.join(runs), _summary(labels[[key]][::3], runs, 3), True, 0, [], aim=aim)
