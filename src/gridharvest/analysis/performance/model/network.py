"""Weighted least squares for `value = row effect + column effect`: hardware in rows, work in columns.

The normal equations are those of a resistor network. Its connected parts are the groups, and the
variance of a difference between two rows is the resistance between them.
"""

from functools import cached_property

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import LinearOperator, cg

from gridharvest.analysis.performance.grouped import Array, ratio

MOST_DENSE_ROWS = 1500
_CHUNK_VALUES = 2**23
_DRAWS = 16
# One multiplication in a sparse product takes about as long as this many in a dense one.
_SPARSE_STEP_COST = 100
# Keeps the equations solvable although each group's level is free.
_RIDGE = 1e-10


def summing_matrix(group: Array, factor: Array | None = None) -> sparse.csr_array:
    """Return the matrix that adds up the rows of each group, each times its `factor`."""
    places = (group.astype(np.int32), np.arange(len(group), dtype=np.int32))
    return sparse.csr_array((np.ones(len(group)) if factor is None else factor, places))


def with_entries(matrix: sparse.csr_array, entries: Array) -> sparse.csr_array:
    """Return a matrix that has `entries` in the places where `matrix` has its own."""
    return sparse.csr_array((entries, matrix.indices, matrix.indptr), matrix.shape)


class Network:
    """The normal equations for `weights`, which holds the precision of what each row saw of each column."""

    def __init__(self, weights: sparse.csr_array) -> None:
        self.weights = weights
        self.row_weights: Array = weights @ np.ones(weights.shape[1])
        self.column_weights: Array = weights.T @ np.ones(weights.shape[0])
        self._per_column = ratio(np.ones(weights.shape[1]), self.column_weights)

    @cached_property
    def groups(self) -> tuple[Array, Array]:
        """The connected part of each row and of each column."""
        rows, columns = self.weights.shape
        starts = np.pad(self.weights.indptr, (0, columns), mode="edge")
        graph = sparse.csr_array((self.weights.data, self.weights.indices + rows, starts), shape=(rows + columns,) * 2)
        part = csgraph.connected_components(graph, directed=False)[1]
        return part[:rows], part[rows:]

    @property
    def parameters(self) -> int:
        """How many effects the weights determine."""
        seen = self.row_weights > 0
        return int(seen.sum() + (self.column_weights > 0).sum()) - len(np.unique(self.groups[0][seen]))

    def column_means(self, row_values: Array) -> Array:
        """Return each column's weighted mean of its rows' values, for one vector or a matrix of them."""
        averaged: Array = ((self.weights.T @ row_values).T * self._per_column).T
        return averaged

    def effects(self, row_sums: Array, column_sums: Array, *, tolerance: float = 1e-6) -> tuple[Array, Array]:
        """Return the row and column effects, given the weighted sums of the values.

        Only differences within a group have meaning.
        """
        row_effects = self.row_effects(row_sums, column_sums, tolerance=tolerance)
        return row_effects, column_sums * self._per_column - self.column_means(row_effects)

    def row_effects(self, row_sums: Array, column_sums: Array, *, tolerance: float = 1e-6) -> Array:
        """Return the row effects alone, for one vector of sums or a matrix of them."""
        return self._iterate(row_sums - self.weights @ (column_sums.T * self._per_column).T, tolerance)

    def _iterate(self, right: Array, tolerance: float) -> Array:
        """Solve for the row effects by conjugate gradients."""
        # Scaled by the row weights, so that the tolerance means the same for light and heavy rows.
        scale = ratio(np.ones(len(right)), np.sqrt(self.row_weights)).reshape(-1, *[1] * (right.ndim - 1))

        def apply(flat: Array) -> Array:
            values = flat.reshape(right.shape)
            applied: Array = (1 + _RIDGE) * values - scale * (self.weights @ self.column_means(scale * values))
            return applied.ravel()

        operator = LinearOperator((right.size, right.size), apply, dtype=float)
        solution: Array = cg(operator, (scale * right).ravel(), rtol=tolerance, atol=1e-6, maxiter=1000)[0]
        return scale * solution.reshape(right.shape)

    @cached_property
    def _factored(self) -> tuple[Array, Array]:
        """The free rows, which are all but the heaviest of each group, and the Cholesky factor of their equations."""
        rows = self.weights.shape[0]
        scaled = self.weights * np.sqrt(self._per_column)
        normal = np.diag(self.row_weights * (1 + _RIDGE)) - dense_product(scaled, scaled)
        heaviest_first = np.argsort(-self.row_weights, kind="stable")
        free = np.ones(rows, dtype=bool)
        free[heaviest_first[np.unique(self.groups[0][heaviest_first], return_index=True)[1]]] = False
        return free, linalg.cholesky(normal[np.ix_(free, free)])

    def solved(self, right: Array) -> Array:
        """Return `inverse @ right`, for one vector or a matrix of them, without the cost of the whole inverse."""
        free, factor = self._factored
        effects = np.zeros(right.shape)
        effects[free] = linalg.cho_solve((factor, False), right[free], check_finite=False)
        return effects

    @cached_property
    def inverse(self) -> Array:
        """The covariance of the row effects. Dense."""
        return self.solved(np.eye(self.weights.shape[0]))

    @cached_property
    def information(self) -> Array:
        """Each row's precision against the rows it shares columns with."""
        shared: Array = self.row_weights - self.weights.power(2) @ self._per_column
        return np.where(shared > 1e-9 * self.row_weights, shared, 0)

    def resistances(self, reference: Array, noise: Array) -> Array:
        """Return the variance of each row's effect less that of row `reference[row]`.

        `noise` is the variance of each entry's weighted value, which is its weight if the weights are precisions.
        """
        rows = np.arange(len(reference))
        noisy = Network(with_entries(self.weights, noise))
        shares = with_entries(self.weights, self.weights.data * self._per_column[self.weights.indices])
        # With `shares`, this gives the covariance of the right-hand sides.
        mixed = with_entries(self.weights, noise - shares.data * noisy.column_weights[self.weights.indices] / 2)
        if len(rows) <= MOST_DENSE_ROWS:
            shared = dense_product(mixed, shares)
            covariance = self.inverse @ (np.diag(noisy.row_weights) - shared - shared.T) @ self.inverse
            own = covariance.diagonal()
            exact: Array = np.maximum(own + own[reference] - 2 * covariance[rows, reference], 0)
            return exact
        # The two rows' own noise is known. What the path between them adds is found by solving for random noise.
        local = ratio(noisy.row_weights - 2 * (mixed * shares).sum(axis=1), self.information**2)
        random = np.random.default_rng(0)
        roots = np.sqrt(noise)
        right = np.empty((len(rows), _DRAWS))
        for draw in right.T:
            plus_or_minus = 2 * random.integers(2, size=len(roots), dtype=np.int8) - 1
            drawn = Network(with_entries(self.weights, roots * plus_or_minus))
            draw[:] = drawn.row_weights - self.weights @ (drawn.column_weights * self._per_column)
        whole = self._iterate(right, 1e-2)
        own = right * ratio(np.ones(len(rows)), self.information)[:, None]
        path = ((whole - whole[reference]) ** 2 - (own - own[reference]) ** 2).mean(axis=1)
        return np.where(rows == reference, 0, local + local[reference] + np.maximum(path, 0))


def dense_product(first: sparse.csr_array, second: sparse.csr_array) -> Array:
    """Return `first @ second.T`, as a dense array. It is worked out in dense blocks if rows share many columns."""
    rows, columns = first.shape
    left = first.tocsc()
    right = second.tocsc()
    if np.diff(left.indptr).astype(float) @ np.diff(right.indptr) * _SPARSE_STEP_COST < rows * rows * columns:
        return np.asarray((first @ second.T).toarray())
    product = np.zeros((rows, rows))
    step = max(1, _CHUNK_VALUES // rows)
    for start in range(0, columns, step):
        product += left[:, start : start + step].toarray() @ right[:, start : start + step].toarray().T
    return product
