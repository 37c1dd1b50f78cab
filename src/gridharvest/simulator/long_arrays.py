"""Arrays with an entry for each job, which take no memory while they are not in use.

The engine's own tables need about 120 bytes a job, and its inputs and results as much again. So in a long run those
live in temporary files, and are worked on in parts.
"""

import mmap
import os
from collections.abc import Callable, Iterator
from tempfile import TemporaryFile, gettempdir
from threading import Lock
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import DTypeLike, NDArray

_AT_A_TIME = 250_000
_LEAST_BYTES_ON_DISK = 2**24
_mappings: WeakSet[mmap.mmap] = WeakSet()
_listing = Lock()


def long_array(count: int, dtype: DTypeLike = float) -> NDArray[Any]:
    """Zeros. The file has no name, and goes with the array."""
    size = count * np.dtype(dtype).itemsize
    if size < _LEAST_BYTES_ON_DISK:
        return np.zeros(count, dtype)
    with TemporaryFile() as file:
        try:
            # A disk that filled up later would end the process with a bus error.
            os.posix_fallocate(file.fileno(), 0, size)
        except OSError as error:
            raise OSError(error.errno, f"{error.strerror}; TMPDIR names another folder", gettempdir()) from None
        mapping = mmap.mmap(file.fileno(), size)
    with _listing:
        _mappings.add(mapping)
    return np.frombuffer(mapping, dtype)


def set_aside() -> None:
    """Leave every long array to its file, until it is next used."""
    with _listing:
        for mapping in _mappings:
            mapping.madvise(mmap.MADV_DONTNEED)


def parts_of(count: int) -> Iterator[slice]:
    """Stretches of a long array. What was used for one is set aside before the next."""
    for first in range(0, count, _AT_A_TIME):
        yield slice(first, min(first + _AT_A_TIME, count))
        set_aside()


def in_parts(count: int, values_of: Callable[[slice], NDArray[Any]], dtype: DTypeLike = float) -> NDArray[Any]:
    """A long array of what `values_of` gives for each part."""
    values = long_array(count, dtype)
    for part in parts_of(count):
        values[part] = values_of(part)
    return values
