"""Powers, logarithms and sums of products whose every bit is the same on every CPU.

NumPy, BLAS and the C library choose their code by the CPU, and the last bits of their results differ. A schedule
magnifies that. These functions use only operations that IEEE 754 defines exactly, and are good to about 15 digits.
"""

import math
from typing import Any

import numpy as np

_LN_2 = 0.6931471805599453
# Taylor series, highest power first: of exp(x), and of artanh(x) / x in powers of x squared.
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ARTANH_SERIES = tuple(1 / power for power in range(21, 0, -2))


def exp2(power: Any) -> Any:
    """2 to a finite power, or to each of an array's. Whole powers are exact."""
    whole = np.rint(power)
    rest = (power - whole) * _LN_2
    series = 0.0 * rest
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    return np.ldexp(series, np.int32(whole))


def log2(value: Any) -> Any:
    """Of a positive, finite number, or of each of an array's. NaN stays NaN, and powers of two are exact."""
    whole = np.frexp(value * math.sqrt(0.5))[1]
    near_one = np.ldexp(np.float64(value), -whole)
    ratio = (near_one - 1) / (near_one + 1)
    squared, series = ratio * ratio, 0.0
    for coefficient in _ARTANH_SERIES:
        series = series * squared + coefficient
    return whole + 2 / _LN_2 * ratio * series


def exp(power: Any) -> Any:
    return exp2(power / _LN_2)


def log(value: Any) -> Any:
    return _LN_2 * log2(value)


def dot(left: Any, right: Any) -> float:
    return float(np.multiply(left, right).sum())


def interpolated(places: Any, known_places: Any, known_values: Any) -> Any:
    """Like `np.interp`, which some compilers build with a fused multiply-add. `known_places` must rise."""
    known_places, known_values = np.asarray(known_places), np.asarray(known_values)
    places = np.clip(places, known_places[0], known_places[-1])
    before = np.searchsorted(known_places[1:-1], places, "right")
    slopes = np.diff(known_values) / np.diff(known_places)
    return known_values[before] + slopes[before] * (places - known_places[before])
