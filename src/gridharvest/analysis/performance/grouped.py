"""Statistics per group, on arrays too long for a data frame's `groupby`."""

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
_SIGN = np.uint32(1 << 31)


def codes(frame: pd.DataFrame, columns: Sequence[str]) -> Array:
    """A number for each distinct combination, in sorted order; unknown is a value like any other."""
    return frame.groupby(list(columns), dropna=False).ngroup().to_numpy()


def pairs(first: Array, second: Array) -> tuple[Array, Array, Array]:
    """A number for each distinct pair of codes, and the two members of each numbered pair."""
    width = int(second.max(initial=0)) + 1
    keys = first.astype(np.int64)
    keys *= width
    keys += second
    pair, keys = pd.factorize(keys, size_hint=1024)
    return pair, keys // width, keys % width


def ratio(above: Array, below: Array, otherwise: float = 0.0) -> Array:
    quotient: Array = np.divide(above, below, out=np.full(np.shape(above), otherwise, float), where=below > 0)
    return quotient


def means(group: Array, values: Array, size: int = 0, weights: Array | None = None) -> Array:
    """0 for an empty group."""
    weighted = values if weights is None else values * weights
    return ratio(np.bincount(group, weighted, size), np.bincount(group, weights, size))


def some_of_each(group: Array, counts: Array, most: float) -> Array:
    """A seeded random mask that keeps about `most` members of each group. `counts` are the groups' sizes."""
    share = ratio(np.full(len(counts), most), counts).astype(np.float32)
    kept: Array = np.random.default_rng(0).random(len(group), np.float32) < share[group]
    return kept


def variances_within(cell: Array, group: Array, values: Array, size: int = 0) -> Array:
    """For each group, the variance of the values about the means of their cells; 0 where no cell has two."""
    squares = (values - means(cell, values)[cell]) ** 2
    freedom = 1 - 1 / np.bincount(cell)[cell]
    return ratio(np.bincount(group, squares, size), np.bincount(group, freedom, size))


def quantiles(group: Array, values: Array, levels: Sequence[float], size: int = 0) -> Array:
    """A row per level and a column per group, in single precision; NaN for an empty group."""
    counts = np.bincount(group, minlength=size)
    result = np.full((len(levels), len(counts)), np.nan)
    # One sort of integers orders by group and value: with these bits flipped, floats compare as integers do.
    bits = values.astype(np.float32).view(np.uint32)
    bits ^= (bits.view(np.int32) >> 31).view(np.uint32) | _SIGN
    keys = group.astype(np.uint64)
    keys <<= 32
    keys |= bits
    keys.sort()

    def value_at(places: Array) -> Array:
        found = keys[places.astype(np.intp)].astype(np.uint32)
        return np.where(found & _SIGN, found ^ _SIGN, ~found).view(np.float32)

    filled = counts > 0
    starts = (np.cumsum(counts) - counts)[filled]
    for row, level in zip(result, levels, strict=True):
        place = starts + level * (counts[filled] - 1)
        below, above = value_at(np.floor(place)), value_at(np.ceil(place))
        row[filled] = below + (above - below) * (place % 1)
    return result


def medians(group: Array, values: Array, size: int = 0) -> Array:
    middle: Array = quantiles(group, values, [0.5], size)[0]
    return middle


def order_by(keys: Array) -> Array:
    """A stable `argsort` of non-negative integers, several times quicker where key and place fit in one word."""
    place_bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + place_bits > 63:
        return np.argsort(keys, kind="stable")
    packed = keys.astype(np.int64)
    packed <<= place_bits
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= (1 << place_bits) - 1
    return packed
