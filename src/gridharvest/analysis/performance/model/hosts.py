"""Fit each host on its own evidence, with nothing borrowed from hosts of the same model."""

import numpy as np

from gridharvest.analysis.performance.grouped import Array, medians
from gridharvest.analysis.performance.model.cells import Cells
from gridharvest.analysis.performance.model.network import Network


class HostFit:
    """The `effects` of hosts on log time, and the `work_effects` of classes, from cells with a host in each row."""

    def __init__(self, cells: Cells) -> None:
        self.network = Network(cells.weights)
        self.effects, self.work_effects = cells.effects(self.network)
        weights = cells.weights.data
        misfit = cells.misfit((self.effects, self.work_effects))
        fitted = self.network.parameters
        # Jobs that a host ran side by side share its load, which shows as cells that miss by more than chance.
        self.dispersion = max(1.0, float(weights @ misfit**2 + 10) / (max(len(weights) - fitted, 0) + 10))
        self.df = max(int(cells.jobs.sum() - fitted), 2)

    @property
    def typicality(self) -> Array:
        """Highest for a host that is well measured, and neither slow nor fast for its group."""
        part = self.network.groups[0]
        distance = np.abs(self.effects - medians(part, self.effects)[part])
        merit: Array = -distance - 5 / np.sqrt(1 + self.network.information)
        return merit
