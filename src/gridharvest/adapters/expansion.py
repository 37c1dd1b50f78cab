"""Refuse a small file that unpacks to far more than any log would, before it costs time or memory."""

import io
import zlib
from collections.abc import Callable
from typing import BinaryIO

from gridharvest.common.errors import InputError

_HARMLESS_BYTES = 32 * 2**20
_HARMLESS_LINES = 2_000_000
# Indented JSON, the most repetitive of the formats, stays well below both.
_MOST_EXPANSION = 400
_MOST_LINES_A_BYTE = 16

_SAMPLE_EVERY = 2**20
_SAMPLE_BYTES = 2**14
_MONOTONOUS_EXPANSION = 40


def check_expansion(name: str, stored: int, size: int, lines: int = 0) -> None:
    """Raise `InputError` if a file of `stored` bytes unpacks to more bytes (`size`) or `lines` than any log would."""
    if size > max(_HARMLESS_BYTES, _MOST_EXPANSION * stored):
        excess = f"expands more than {_MOST_EXPANSION} times"
    elif lines > max(_HARMLESS_LINES, _MOST_LINES_A_BYTE * stored):
        excess = f"expands to more than {lines - lines % 10**6:,} lines from {stored:,} bytes"
    else:
        return
    raise InputError(f"{name}: {excess}, as no log of jobs does; if that is right, store it uncompressed")


class WatchedStream(io.BufferedIOBase):
    """A decompressed stream that calls `measure` when it meets a stretch that only repeats itself.

    Measuring unpacks the file a second time, so an ordinary log is spared it.
    """

    def __init__(self, stream: BinaryIO, measure: Callable[[], object]) -> None:
        self._stream = stream
        self._measure = measure

    def read(self, size: int | None = -1) -> bytes:
        data = self._stream.read(-1 if size is None else size)
        starts = range(0, len(data) - _SAMPLE_BYTES + 1, _SAMPLE_EVERY)
        packed_sizes = (len(zlib.compress(data[start : start + _SAMPLE_BYTES], 1)) for start in starts)
        if any(packed * _MONOTONOUS_EXPANSION < _SAMPLE_BYTES for packed in packed_sizes):
            self._measure()
        return data

    def close(self) -> None:
        self._stream.close()
        super().close()
