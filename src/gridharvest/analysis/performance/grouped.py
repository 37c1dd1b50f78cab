"""Statistics by group, on arrays of integer codes. `size` is always the least number of groups to return."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array = NDArray[Any]

IQR_PER_SD = 1.349
MAD_PER_SD = 0.6745
# A median's standard error, and half of its 95% interval, in standard errors of a mean.
MEDIAN_ERROR = 1.253
MEDIAN_MARGIN = 1.96 * MEDIAN_ERROR


def codes(frame: pd.DataFrame, columns: Sequence[str]) -> Array:
    """Number each row's combination of the columns, in sorted order. Unknown is a value like any other."""
    return frame.groupby(list(columns), dropna=False).ngroup().to_numpy()


def pairs(first: Array, second: Array) -> tuple[Array, Array, Array]:
    """Number the distinct pairs of codes. Return each pair's number, and for each number its first and second code."""
    width = int(second.max(initial=0)) + 1
    pair, keys = pd.factorize(first.astype(np.int64) * width + second, size_hint=1024)
    return pair, keys // width, keys % width


def ratio(above: Array, below: Array, otherwise: float = 0.0) -> Array:
    """Divide, giving `otherwise` where the divisor is not positive."""
    quotient: Array = np.divide(above, below, out=np.full(np.shape(above), otherwise, float), where=below > 0)
    return quotient


def means(group: Array, values: Array, size: int = 0, weights: Array | None = None) -> Array:
    """Return each group's mean, or 0 for an empty group."""
    weighted = values if weights is None else values * weights
    return ratio(np.bincount(group, weighted, size), np.bincount(group, weights, size))


def some_of_each(group: Array, counts: Array, most: float) -> Array:
    """Return a seeded random mask that keeps about `most` members of each group. `counts` are the groups' sizes."""
    share = ratio(np.full(len(counts), most), counts).astype(np.float32)
    kept: Array = np.random.default_rng(0).random(len(group), np.float32) < share[group]
    return kept


def variances_within(cell: Array, group: Array, values: Array, size: int = 0) -> Array:
    """Return, for each group, the variance of the values about the means of their cells; 0 where no cell has two."""
    squares = (values - means(cell, values)[cell]) ** 2
    freedom = 1 - 1 / np.bincount(cell)[cell]
    return ratio(np.bincount(group, squares, size), np.bincount(group, freedom, size))


def quantiles(group: Array, values: Array, levels: Sequence[float], size: int = 0) -> Array:
    """Return a row for each level and a column for each group, in single precision; NaN for an empty group."""
    counts = np.bincount(group, minlength=size)
    starts = np.cumsum(counts) - counts
    ordered = _sorted_within(group, values)
    filled = counts > 0
    result = np.full((len(levels), len(counts)), np.nan)
    for row, level in zip(result, levels, strict=True):
        place = starts[filled] + level * (counts[filled] - 1)
        below = ordered[np.floor(place).astype(np.intp)]
        above = ordered[np.ceil(place).astype(np.intp)]
        row[filled] = below + (above - below) * (place % 1)
    return result


def _sorted_within(group: Array, values: Array) -> Array:
    """Return the values in single precision, sorted by group and then by size, with NaN last.

    Each becomes one integer that sorts so, which is several times quicker than `lexsort` or a data frame's `groupby`.
    """
    single = values.astype(np.float32)
    single[np.isnan(single)] = np.nan
    keys = group.astype(np.int64) << 32
    keys += _in_numeric_order(single.view(np.int32))
    keys.sort()
    return _in_numeric_order(keys.astype(np.int32)).view(np.float32)


def _in_numeric_order(bits: Array) -> Array:
    """Turn the bits of floats into integers that sort as the floats do, or back."""
    turned: Array = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    return turned


def medians(group: Array, values: Array, size: int = 0) -> Array:
    """Return each group's median, or NaN for an empty group."""
    middle: Array = quantiles(group, values, [0.5], size)[0]
    return middle


def order_by(keys: Array) -> Array:
    """Return a stable `argsort` of non-negative integers.

    Where key and place fit in one word, sorting those words is five to ten times quicker.
    """
    place_bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + place_bits > 63:
        return np.argsort(keys, kind="stable")
    packed = keys.astype(np.int64)
    packed <<= place_bits
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= (1 << place_bits) - 1
    return packed
