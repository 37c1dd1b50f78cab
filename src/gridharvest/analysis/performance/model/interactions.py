"""Allow for workloads that suit one kind of hardware better than another."""

import numpy as np
from scipy import special

from gridharvest.analysis.performance.grouped import MAD_PER_SD, Array
from gridharvest.analysis.performance.model.cells import Cells
from gridharvest.analysis.performance.model.network import Network, merger

_SIGNIFICANCE = 1e-3
_LEAST_EXCESS = 1.5
_TAIL_DF = 3


def with_interactions(cells: Cells, kind: Array, offsets: Array) -> Cells | None:
    """`cells` with less weight wherever many jobs of one workload speak for a kind; None if workloads agree.

    The lost weight is the variance of how well a workload suits a kind, so it widens the intervals too.
    `offsets` are the rows' own departures from their kinds.
    """
    # Imaginary parts ride along, so that the two sums keep the same entries.
    both = merger(kind) @ cells.matrix(
        cells.weights.data + 1j * (cells.sums - cells.weights.data * cells.spread(offsets))
    )
    both.sort_indices()
    table = Cells(both.real, both.data.imag, np.zeros(0), np.zeros(0))
    precision = table.weights.data
    network = Network(table.weights)
    df = both.nnz - network.parameters
    if df < 1:
        return None

    def misfit(weight: Array) -> Array:
        sums = table.sums * weight / precision
        rows, columns = Network(table.matrix(weight)).effects(table.row_totals(sums), table.column_totals(sums))
        left: Array = table.sums / precision - table.spread(rows) - columns[table.weights.indices]
        return left

    left = misfit(precision)
    chi_square = precision @ left**2
    if chi_square < _LEAST_EXCESS * df or special.chdtrc(df, chi_square) > _SIGNIFICANCE:
        return None
    free = df / both.nnz
    variance = float(np.median(np.abs(left)) / MAD_PER_SD) ** 2 / free
    for _ in range(15):
        total = variance + 1 / precision
        trust = np.minimum((_TAIL_DF + 1) / (_TAIL_DF + left**2 / (free * total)) * 1.5, 1)
        left = misfit(trust / total)
        variance = max(float((trust / total**2) @ (left**2 / free - 1 / precision) / (trust / total**2).sum()), 0)
    factor = table.matrix(trust / (1 + variance * precision))[cells.spread(kind), cells.weights.indices]
    return Cells(cells.matrix(cells.weights.data * factor), cells.sums * factor, cells.squares, cells.jobs)
