"""What the robust fit leaves for linear statistics: a few sums per piece of hardware and work class."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gridharvest.analysis.performance.grouped import Array, order_by
from gridharvest.analysis.performance.model.network import Network, with_entries

_BORROWED_JOBS = 20


@dataclass(frozen=True)
class Cells:
    """A sparse table with hardware in the rows and work classes in the columns.

    An *entry* is a cell that has jobs. Each array has a value for each entry, in the order of `weights.data`.
    """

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
        """Add up the entries that share a row and a column. `values` are in the order of the fields."""
        keys = row.astype(np.int64) * shape[1] + column
        order: Array | slice = order_by(keys) if (keys[1:] < keys[:-1]).any() else slice(None)
        keys = keys[order]
        is_first = np.ones(len(keys), bool)
        is_first[1:] = keys[1:] != keys[:-1]
        starts = np.flatnonzero(is_first)
        row_starts = np.searchsorted(keys[starts], np.arange(shape[0] + 1) * shape[1]).astype(np.int32)
        weights, *rest = (np.add.reduceat(each[order], starts) for each in values)
        return cls(sparse.csr_array((weights, column[order][starts].astype(np.int32), row_starts), shape), *rest)

    def per_entry(self, row_values: Array) -> Array:
        """Return, for each entry, the value of its row."""
        return np.repeat(row_values, np.diff(self.weights.indptr))

    def matrix(self, entries: Array) -> sparse.csr_array:
        return with_entries(self.weights, entries)

    def row_totals(self, entries: Array) -> Array:
        totals: Array = self.matrix(entries) @ np.ones(self.weights.shape[1], dtype=entries.dtype)
        return totals

    def column_totals(self, entries: Array) -> Array:
        totals: Array = self.matrix(entries).T @ np.ones(self.weights.shape[0], dtype=entries.dtype)
        return totals

    def reweighted(self, factor: Array) -> "Cells":
        """Return the same mean costs, with each entry's weight multiplied by its factor."""
        sizes = None if self.sizes is None else self.sizes * factor
        return Cells(self.matrix(self.weights.data * factor), self.sums * factor, self.squares, self.jobs, sizes)

    def links(self, weights: Array) -> Array:
        """Return how much of each entry's weight compares its row with others; none if it is alone in its column."""
        share = weights / self.column_totals(weights)[self.weights.indices]
        return np.where(share < 1 - 1e-9, weights * (1 - share), 0)

    def effects(self, network: Network) -> tuple[Array, Array]:
        """Return the fitted effect of each row and of each column. `network` is that of `weights`."""
        return network.effects(self.row_totals(self.sums), self.column_totals(self.sums))

    def misfit(self, effects: tuple[Array, Array] | None = None) -> Array:
        """Return each entry's mean cost less the effects of its row and column, which are fitted unless given."""
        rows, columns = effects or self.effects(Network(self.weights))
        left: Array = self.sums / self.weights.data - self.per_entry(rows) - columns[self.weights.indices]
        return left

    def freedom(self) -> Array:
        """Return each entry's share of the degrees of freedom that the fit leaves in its connected part."""
        of_row, of_column = Network(self.weights).groups
        part = of_column[self.weights.indices]
        size = len(of_row) + len(of_column)
        effects = np.bincount(of_row, minlength=size) + np.bincount(of_column, minlength=size) - 1
        free: Array = 1 - effects[part] / np.bincount(part)[part]
        return free

    def noisiness(self, kind: Array) -> Array:
        """Return, for each row, the variance of its kind's jobs as a multiple of that of all jobs."""
        squares = np.bincount(kind, self.row_totals(self.squares))
        jobs = np.bincount(kind, self.row_totals(self.jobs))
        usual = (squares.sum() + 1) / (jobs.sum() + 1)
        factor: Array = (squares / usual + _BORROWED_JOBS) / (jobs + _BORROWED_JOBS)
        return factor[kind]

    def regroup(self, rows: Array, columns: Array | None = None) -> "Cells":
        """Give each row, and perhaps each column, a new number. Those with the same number merge; -1 is dropped."""
        columns = np.arange(self.weights.shape[1]) if columns is None else columns
        if all(np.array_equal(numbers, np.arange(len(numbers))) for numbers in (rows, columns)):
            return self
        row = self.per_entry(rows.astype(np.int32))
        column = columns.astype(np.int32)[self.weights.indices]
        kept = row >= 0 if (rows < 0).any() else slice(None)
        shape = (int(rows.max(initial=0)) + 1, int(columns.max(initial=0)) + 1)
        return Cells.of(row[kept], column[kept], shape, self.entries(kept))

    def only_columns(self, wanted: Array) -> "Cells":
        """Return a table of the same shape that is empty outside the wanted columns."""
        kept = np.flatnonzero(wanted[self.weights.indices])
        row = np.searchsorted(self.weights.indptr, kept, side="right") - 1
        return Cells.of(row, self.weights.indices[kept], self.weights.shape, self.entries(kept))

    def entries(self, kept: Array | slice = slice(None)) -> list[Array]:
        """Return the arrays of the kept entries, as `of` takes them."""
        fields = (self.weights.data, self.sums, self.squares, self.jobs, self.sizes)
        return [values[kept] for values in fields if values is not None]
