"""Fit `cost = hardware + work class + the class's own curve in a proxy for size` by least squares."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, sparse

from gridharvest.analysis.performance.grouped import Array, means, ratio
from gridharvest.analysis.performance.model.network import dense_product

DRAWS = 32
# A job's fixed overhead bends the line, but few jobs cannot show that.
_FEWEST_JOBS_OF_A_CURVE = 20
_FURTHEST_SD = 4
# Keeps the equations solvable where each machine got one size. Real machines differ by much less.
_HARDWARE_SD = 1.0
# However steady a class is, it may suit some hardware better than the other classes do.
_LEAST_SD = 0.1
_CLIP_SD = 2.5
_ROUNDS = 4


class SizeRegression:
    """The fitted curves. All arguments but `classes` have a value for each job, and `proxy` is a logarithm.

    By class, `slope` is the change in cost for one standard deviation of the proxy, and `variance` is that of the
    residuals. `slope_errors` and `curve_errors` have a row for each of `DRAWS` random draws of the fit's error: in the
    slope, and as a share of the whole curve.
    """

    def __init__(self, hardware: Array, work: Array, cost: Array, proxy: Array, classes: int) -> None:
        self._hardware = hardware
        self._work = work
        self._jobs = np.bincount(work, minlength=classes)
        self._centre = self._mean(proxy)
        self._width = np.sqrt(self._mean((proxy - self._centre[work]) ** 2))
        line = self._line(work, proxy)
        self._square_mean = self._mean(line**2)
        self._skew = self._mean(line**3)
        self._bend_scale = np.ones(classes)
        bend_width = np.sqrt(self._mean(self._bend(work, line) ** 2))
        is_curved = (self._jobs >= _FEWEST_JOBS_OF_A_CURVE) & (bend_width > 0.1)
        self._bend_scale = ratio(is_curved.astype(float), bend_width)
        self._terms = (np.ones(len(work)), line, self._bend(work, line))

        shape = (int(hardware.max()) + 1, classes)
        self._overlaps = [sparse.csr_array((term, (hardware, work)), shape) for term in self._terms]
        free = np.maximum(self._jobs - 2 - is_curved, 1) * max(1 - shape[0] / len(work), 0.5)
        self.variance: Array = np.ones(classes)
        tamed = cost
        for _ in range(_ROUNDS):
            fitted = self._solve(tamed)
            self.variance = ratio(np.bincount(work, (tamed - fitted) ** 2, classes), free)
            limit = _CLIP_SD * np.sqrt(self.variance)[work]
            tamed = fitted + np.clip(cost - fitted, -limit, limit)
        self.residual: Array = tamed - fitted
        self.slope_errors, self.curve_errors = self._draw_errors()

    def curve(self, work: Array, proxy: Array) -> Array:
        """Return the part of the cost that the proxy explains, for any jobs of the fitted classes."""
        line = self._line(work, proxy)
        explained: Array = self.slope[work] * line + self._curvature[work] * self._bend(work, line)
        return explained

    def _mean(self, values: Array) -> Array:
        return means(self._work, values, len(self._jobs))

    def _line(self, work: Array, proxy: Array) -> Array:
        standard = ratio(proxy - self._centre[work], np.where(self._width > 1e-4, self._width, 0)[work])
        return np.clip(standard, -_FURTHEST_SD, _FURTHEST_SD)

    def _bend(self, work: Array, line: Array) -> Array:
        """Return the square less what the constant and the line have of it, so that each term is fitted by itself."""
        bend: Array = (line**2 - self._square_mean[work] - self._skew[work] * line) * self._bend_scale[work]
        return bend

    def _coefficients(self, values: Array) -> Sequence[Array]:
        return [self._mean(term * values) for term in self._terms]

    def _on_terms(self, coefficients: Sequence[Array]) -> Array:
        parts = [each[self._work] * term for each, term in zip(coefficients, self._terms, strict=True)]
        return np.asarray(np.sum(parts, axis=0))

    def _solve(self, cost: Array) -> Array:
        """Take the classes' terms out, solve for the hardware, and then for the terms. Returns the fitted costs."""
        weight = 1 / (self.variance + _LEAST_SD**2)
        normal = np.diag(self._overlaps[0] @ weight + _HARDWARE_SD**-2)
        for overlap in self._overlaps:
            normal -= dense_product((overlap * ratio(weight, self._jobs)).tocsr(), overlap)
        values, self._axes = linalg.eigh(normal)
        self._axis_variances = 1 / np.maximum(values, _HARDWARE_SD**-2)
        left = weight[self._work] * (cost - self._on_terms(self._coefficients(cost)))
        effects = self._axes @ (self._axis_variances * (self._axes.T @ np.bincount(self._hardware, left)))
        coefficients = self._coefficients(cost - effects[self._hardware])
        _, self.slope, self._curvature = coefficients
        fitted: Array = effects[self._hardware] + self._on_terms(coefficients)
        return fitted

    def _draw_errors(self) -> tuple[Array, Array]:
        """Draw `slope_errors` and `curve_errors`. An error in the hardware's effects moves all slopes the same way."""
        random = np.random.default_rng(0)
        root = (self._axes * np.sqrt(self._axis_variances)) @ self._axes.T
        hardware_errors = random.standard_normal((DRAWS, len(root))) @ root
        per_job = ratio(np.ones(len(self._jobs)), self._jobs)
        slope, curvature = (
            random.standard_normal((DRAWS, len(per_job))) * np.sqrt(self.variance * per_job)
            - (hardware_errors @ overlap) * per_job
            for overlap in self._overlaps[1:]
        )
        along_curve = self.slope * slope + self._curvature * curvature
        return slope, ratio(along_curve, np.broadcast_to(self.slope**2 + self._curvature**2, slope.shape))
