"""What the robust fit leaves for linear statistics: a few sums per piece of hardware and work class."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gridharvest.analysis.performance.grouped import Array, order_by
from gridharvest.analysis.performance.model.network import Network

_BORROWED_JOBS = 20


@dataclass(frozen=True)
class Cells:
    """Hardware is in the rows and work classes are in the columns. The arrays follow the entries of `weights`."""

    weights: sparse.csr_array
    """The precision of each cell's mean cost."""
    sums: Array
    """Precision times mean cost."""
    squares: Array
    """The jobs' squared residuals, each as a share of its class's variance."""
    jobs: Array
    sizes: Array | None = None
    """Precision times the mean cost that was put down to size."""

    @classmethod
    def of(cls, row: Array, column: Array, shape: tuple[int, int], values: list[Array]) -> "Cells":
        """Add up the entries that share a row and a column. `values`, in the order of the fields, is used up."""
        keys = row.astype(np.int64)
        keys *= shape[1]
        keys += column
        order: Array | slice = order_by(keys) if (keys[1:] < keys[:-1]).any() else slice(None)
        keys = keys[order]
        starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]][: len(keys)])
        row_starts = np.searchsorted(keys[starts], np.arange(shape[0] + 1) * shape[1]).astype(np.int32)
        del keys
        weights, *rest = (np.add.reduceat(values.pop(0)[order], starts) for _ in range(len(values)))
        return cls(sparse.csr_array((weights, column[order][starts].astype(np.int32), row_starts), shape), *rest)

    def spread(self, row_values: Array) -> Array:
        """Each entry's value from its row's."""
        return np.repeat(row_values, np.diff(self.weights.indptr))

    def matrix(self, entries: Array) -> sparse.csr_array:
        return sparse.csr_array((entries, self.weights.indices, self.weights.indptr), self.weights.shape)

    def row_totals(self, entries: Array) -> Array:
        totals: Array = self.matrix(entries) @ np.ones(self.weights.shape[1], dtype=entries.dtype)
        return totals

    def column_totals(self, entries: Array) -> Array:
        totals: Array = self.matrix(entries).T @ np.ones(self.weights.shape[0], dtype=entries.dtype)
        return totals

    def times(self, factor: Array) -> "Cells":
        """The same mean costs, with each entry's weight multiplied."""
        sizes = None if self.sizes is None else self.sizes * factor
        return Cells(self.matrix(self.weights.data * factor), self.sums * factor, self.squares, self.jobs, sizes)

    def links(self, weights: Array) -> Array:
        """What each entry's weight tells of its row against the others; nothing if it is alone in its column."""
        share = weights / self.column_totals(weights)[self.weights.indices]
        return np.where(share < 1 - 1e-9, weights * (1 - share), 0)

    def misfit(self) -> Array:
        """Each entry's mean cost, less the fitted effects of its row and column."""
        rows, columns = Network(self.weights).effects(self.row_totals(self.sums), self.column_totals(self.sums))
        left: Array = self.sums / self.weights.data - self.spread(rows) - columns[self.weights.indices]
        return left

    def freedom(self) -> Array:
        """Each entry's share of the degrees of freedom that the fit leaves in its connected part."""
        of_row, of_column = Network(self.weights).groups
        part = of_column[self.weights.indices]
        size = len(of_row) + len(of_column)
        effects = np.bincount(of_row, minlength=size) + np.bincount(of_column, minlength=size) - 1
        free: Array = 1 - effects[part] / np.bincount(part)[part]
        return free

    def noisiness(self, kind: Array) -> Array:
        """For each row, how much its kind's jobs vary compared with all jobs, as a factor on their variance."""
        squares, jobs = (np.bincount(kind, self.row_totals(entries)) for entries in (self.squares, self.jobs))
        usual = (squares.sum() + 1) / (jobs.sum() + 1)
        factor: Array = (squares / usual + _BORROWED_JOBS) / (jobs + _BORROWED_JOBS)
        return factor[kind]

    def regroup(self, rows: Array, columns: Array | None = None) -> "Cells":
        """Give each row, and perhaps each column, a new number. Those with the same number merge; -1 is dropped."""
        columns = np.arange(self.weights.shape[1]) if columns is None else columns
        if all(np.array_equal(numbers, np.arange(len(numbers))) for numbers in (rows, columns)):
            return self
        row, column = self.spread(rows.astype(np.int32)), columns.astype(np.int32)[self.weights.indices]
        kept = row >= 0 if (rows < 0).any() else slice(None)
        shape = (int(rows.max(initial=0)) + 1, int(columns.max(initial=0)) + 1)
        return Cells.of(row[kept], column[kept], shape, self.entries(kept))

    def only_columns(self, wanted: Array) -> "Cells":
        kept = np.flatnonzero(wanted[self.weights.indices])
        row = np.searchsorted(self.weights.indptr, kept, side="right") - 1
        return Cells.of(row, self.weights.indices[kept], self.weights.shape, self.entries(kept))

    def entries(self, kept: Array | slice = slice(None)) -> list[Array]:
        fields = (self.weights.data, self.sums, self.squares, self.jobs, self.sizes)
        return [values[kept] for values in fields if values is not None]
