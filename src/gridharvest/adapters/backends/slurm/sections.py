"""Sort a dump's lines by the header above them. Dumps that were appended to each other need not have the same."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from gridharvest.adapters.backends.slurm.aligned import widths_of_rule
from gridharvest.adapters.backends.slurm.headers import HEADER_LINE, header_layout
from gridharvest.adapters.backends.slurm.layout import Layout
from gridharvest.adapters.contract import ORIGIN_STRIDE
from gridharvest.adapters.lines import Lines
from gridharvest.adapters.parsing.arrays import matches, to_arrow, to_numpy

_NO_RECORD = -1


class Sections:
    """For files that all begin with the layout `first`. It remembers each one's last header from chunk to chunk."""

    def __init__(self, first: Layout) -> None:
        self._preamble_lines = first.header_line
        self._layouts = [replace(first, header_line=0)]
        self._reached: dict[str, int] = {}

    def split(self, lines: Lines) -> Iterator[tuple[Layout, pa.Table]]:
        """Each layout with its lines, but for headers and what stands above a file's first."""
        texts, positions = lines.table["text"].chunk(0), to_numpy(lines.table["position"].chunk(0))
        origin_starts = np.searchsorted(positions, np.arange(len(lines.origins) + 1) * ORIGIN_STRIDE)
        headers = _likely_headers(texts)
        numbers = np.empty(len(texts), np.int64)
        for origin, start, end in zip(lines.origins, origin_starts, origin_starts[1:], strict=False):
            number = self._reached.get(origin, 0)
            for row in headers[slice(*np.searchsorted(headers, [start, end]))]:
                below = texts[row + 1].as_py() if row + 1 < end else ""
                if layout := header_layout(texts[row].as_py(), widths_of_rule(below)):
                    numbers[start:row] = number
                    number, start = self._number(layout), row + (2 if layout.widths else 1)
                    numbers[row:start] = _NO_RECORD
            numbers[start:end] = self._reached[origin] = number
        numbers[positions % ORIGIN_STRIDE <= self._preamble_lines] = _NO_RECORD
        for number, layout in enumerate(self._layouts):
            rows = np.flatnonzero(numbers == number)
            if len(rows) and rows[-1] - rows[0] == len(rows) - 1:
                yield layout, lines.table.slice(rows[0], len(rows))
            elif len(rows):
                yield layout, lines.table.take(to_arrow(rows))

    def _number(self, layout: Layout) -> int:
        if layout not in self._layouts:
            self._layouts.append(layout)
        return self._layouts.index(layout)


def _likely_headers(texts: pa.Array) -> np.ndarray:
    """The rows that may be headers. Most lines begin with a digit, which is quick to see."""
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int32)[texts.offset :][: len(texts)]
    if not data.size:
        return starts[:0]
    first_bytes = np.frombuffer(data, np.uint8).take(starts, mode="clip")
    rows = np.flatnonzero((first_bytes < ord("0")) | (first_bytes > ord("9")))
    return rows.compress(matches(texts.take(to_arrow(rows)), HEADER_LINE))
