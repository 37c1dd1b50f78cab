"""Number the rows that are alike."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from gridharvest.simulator.engine.state import PLENTY
from gridharvest.simulator.engine.tables import Array


class Alike(NamedTuple):
    numbers: Array
    """By row, the number of its set. Sets are numbered in the order in which they first appear."""
    samples: Array
    """By set, one of its rows."""


def alike(traits: Iterable[Array], count: int) -> Alike:
    """Return the sets of rows that agree in every one of these integer columns."""
    combined = np.zeros(count, np.int64)
    span = 1
    for trait in traits:
        # A column that was broadcast from one value need not be read.
        if not trait.strides[0]:
            continue
        low = int(trait.min())
        high = int(trait.max())
        if low == high:
            continue
        if span * (high - low + 1) >= PLENTY:
            combined = pd.factorize(combined)[0]
            trait = pd.factorize(trait)[0]
            span, low, high = count, 0, count
        combined *= high - low + 1
        combined += trait
        combined -= low
        span *= high - low + 1
    if span == 1:
        return Alike(constant(0, count), np.zeros(1, np.int64))
    numbers, distinct = pd.factorize(combined, size_hint=1)
    samples = np.empty(len(distinct), np.int64)
    samples[numbers] = np.arange(count)
    return Alike(numbers.astype(np.int32), samples)


def constant(value: int, count: int) -> Array:
    """Return a column that has the same value in every row, and takes no memory."""
    return np.ndarray(count, np.int32, np.int32(value), strides=(0,))


def looked_up(values: Array | list[int] | list[float], codes: Array) -> Array:
    """Return `values[codes]`. The code of a job with no label is -1, which finds the last value."""
    table = np.asarray(values)
    if (table == table[0]).all():
        return np.broadcast_to(table[0], len(codes))
    found: Array = table[codes]
    return found
