"""Pass arrays between NumPy and Arrow without copying.

`pyarrow.array` and `to_numpy` would do, but they import pandas, which takes longer than a small import.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_TEXTS_AT_ONCE = 4096


def to_arrow(numbers: np.ndarray) -> pa.Array:
    """Return `numbers` as an Arrow array of 64-bit integers."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(numbers, np.int64))]
    return pa.Array.from_buffers(pa.int64(), len(numbers), buffers)


def to_numpy(array: pa.Array) -> np.ndarray:
    """Return an Arrow array of numbers or booleans, which has no nulls, as a NumPy array."""
    if pa.types.is_boolean(array.type):
        return np.from_dlpack(array.cast(pa.int8())).astype(bool)
    return np.from_dlpack(array)


def split_lines(text: str) -> pa.Array:
    """Return the lines of `text`, which ends with a line break, as Arrow strings without their breaks."""
    encoded = text.encode()
    ends = np.flatnonzero(np.frombuffer(encoded, np.uint8) == ord("\n")) + 1
    offsets = np.concatenate([[0], ends], dtype=np.int32)
    lines = pa.Array.from_buffers(pa.binary(), len(ends), [None, pa.py_buffer(offsets), pa.py_buffer(encoded)])
    return pc.binary_slice(lines, 0, -1).view(pa.string())


def text_buffers(texts: pa.Array) -> tuple[np.ndarray, pa.Buffer]:
    """Return the offsets and the bytes of Arrow strings: text `i` runs from offset `i` to offset `i + 1`."""
    _, offsets, data = texts.buffers()
    return np.frombuffer(offsets, np.int32)[texts.offset :][: len(texts) + 1], data


def count_in_each(texts: pa.Array, mark: str) -> np.ndarray:
    """Return how often each text holds `mark`. For a single byte, NumPy is three times as quick as Arrow."""
    if len(mark.encode()) > 1:
        return to_numpy(pc.count_substring(texts, mark))
    bounds, data = text_buffers(texts)
    characters = np.frombuffer(data, np.uint8)
    counts = np.empty(len(texts), np.int64)
    # A few texts at a time, so that the work stays in the cache.
    for first in range(0, len(texts), _TEXTS_AT_ONCE):
        some = bounds[first : first + _TEXTS_AT_ONCE + 1]
        marks = np.flatnonzero(characters[some[0] : some[-1]] == ord(mark))
        counts[first : first + _TEXTS_AT_ONCE] = np.diff(np.searchsorted(marks, some - some[0]))
    return counts


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    """Return whether each text contains the RE2 `pattern`. RE2 takes linear time on any input."""
    return to_numpy(pc.match_substring_regex(texts, pattern))


def from_lines(lines: Iterable[str]) -> pa.Array:
    """Return `lines`, of which none holds a line break, as Arrow strings."""
    return split_lines("".join(f"{line}\n" for line in lines))


def from_texts(texts: Sequence[Any]) -> pa.Array:
    """Return `texts`, which are buffers of UTF-8, as large Arrow strings."""
    offsets = np.cumsum([0, *map(len, texts)])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(texts))]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)
