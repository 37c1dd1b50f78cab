"""Read sacct's text, with delimiters or aligned.

The lines are sorted by the header above them, those of one record are joined, and jobs are told from steps.
`text_records` has the SQL that does the rest.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridharvest.adapters.backends.slurm import aligned
from gridharvest.adapters.backends.slurm.cells import zone_offsets
from gridharvest.adapters.backends.slurm.headers import (
    HEADER_LINE,
    begins_with_a_job,
    find_layout,
    header_layout,
    listed_layout,
)
from gridharvest.adapters.backends.slurm.layout import Layout
from gridharvest.adapters.backends.slurm.text_records import lines_query
from gridharvest.adapters.contract import ORIGIN_STRIDE, Batch, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import Lines, read_lines
from gridharvest.adapters.parsing.arrays import count_in_each, matches, text_buffers, to_arrow, to_numpy
from gridharvest.common.errors import InputError

_ZONE_NAME = re.compile(r":\d\d ?[A-Z]{3}")
_MARKS_WITHIN_FIELDS = tuple(":-=/.+")

# In place of a layout's number, for a line that is a header or stands above the first.
_NO_RECORD = -1

# A script passed to --wrap can be long; few of its lines hold the delimiter.
_MOST_LINES = 500
_MOST_TRIES = 8
# With fewer delimiters than this, a line may well be a shell pipeline.
_FEWEST_DELIMITERS = 3


def recognises(source: Input) -> bool:
    return bool(find_layout(source.head) or begins_with_a_job(source.head))


def read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for first, group in groupby(inputs, lambda source: _first_layout(source, options)):
        sources = list(group)
        sections = _Sections(first)
        names_zones = any(_ZONE_NAME.search(source.head, 0, 4096) for source in sources)
        zones = zone_offsets(options.timezone) if names_zones else {}
        for lines in read_lines(sources, first.starts_job):
            for layout, section in sections.split(lines):
                tables = _jobs_and_steps(_records(section, layout), layout)
                yield Batch("slurm", lines_query(layout, zones), tables, lines.origins)


def _first_layout(source: Input, options: ReadOptions) -> Layout:
    """Return the layout with which `source` begins. Raises `InputError`, with advice, if it cannot be told."""
    layout = find_layout(source.head)
    if options.fields and not (layout and layout.header_line):
        return listed_layout(source, options.fields)
    if not layout:
        raise InputError(
            f"{source.name}: no sacct header with JobID. For the output of `sacct -n`, give sacct's own "
            "--format list as --fields; or run sacct again with -P and without -n"
        )
    if layout.delimiter in _MARKS_WITHIN_FIELDS:
        raise InputError(
            f"{source.name}: the delimiter {layout.delimiter!r} also occurs within fields; "
            "run sacct again without --delimiter"
        )
    return layout


def _records(lines: pa.Table, layout: Layout) -> pa.Table:
    """Return one row for each record, with the delimiter between its cells."""
    if layout.widths:
        lines = lines.set_column(1, "text", aligned.with_tabs(lines["text"].chunk(0), layout.widths))
    return _rejoin(lines, layout)


def _jobs_and_steps(lines: pa.Table, layout: Layout) -> dict[str, pa.Table]:
    """Return the tables `job_lines` and `step_lines`. A step's `above` is the position of the job line before it."""
    is_step = matches(lines["text"].chunk(0), layout.step_pattern())
    above = np.maximum.accumulate(np.where(is_step, 0, to_numpy(lines["position"].chunk(0))))
    steps = lines.take(to_arrow(np.flatnonzero(is_step))).append_column("above", to_arrow(above[is_step]))
    return {"job_lines": lines.take(to_arrow(np.flatnonzero(~is_step))), "step_lines": steps}


class _Sections:
    """Sorts lines by the header above them, since dumps that were appended to each other may have different ones.

    All the files begin with the layout `first`. Each file's last header is remembered from chunk to chunk.
    """

    def __init__(self, first: Layout) -> None:
        self._preamble_lines = first.header_line
        self._layouts = [replace(first, header_line=0)]
        self._last_layout: dict[str, int] = {}

    def split(self, lines: Lines) -> Iterator[tuple[Layout, pa.Table]]:
        """Yield each layout with its lines. Headers, and what stands above a file's first header, are left out."""
        texts = lines.table["text"].chunk(0)
        positions = to_numpy(lines.table["position"].chunk(0))
        origin_starts = np.searchsorted(positions, np.arange(len(lines.origins) + 1) * ORIGIN_STRIDE)
        headers = _likely_headers(texts)
        # For each line, the place of its layout in `_layouts`.
        numbers = np.empty(len(texts), np.int64)
        for origin, start, end in zip(lines.origins, origin_starts, origin_starts[1:], strict=False):
            number = self._last_layout.get(origin, 0)
            for row in headers[slice(*np.searchsorted(headers, [start, end]))]:
                below = texts[row + 1].as_py() if row + 1 < end else ""
                if layout := header_layout(texts[row].as_py(), aligned.widths_of_rule(below)):
                    numbers[start:row] = number
                    number = self._number(layout)
                    start = row + (2 if layout.widths else 1)
                    numbers[row:start] = _NO_RECORD
            numbers[start:end] = self._last_layout[origin] = number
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
    """Return the rows that may be headers. Most lines begin with a digit, which rules them out quickly."""
    offsets, data = text_buffers(texts)
    starts = offsets[:-1]
    if not data.size:
        return starts[:0]
    first_bytes = np.frombuffer(data, np.uint8).take(starts, mode="clip")
    rows = np.flatnonzero((first_bytes < ord("0")) | (first_bytes > ord("9")))
    return rows.compress(matches(texts.take(to_arrow(rows)), HEADER_LINE))


def _rejoin(lines: pa.Table, layout: Layout) -> pa.Table:
    """Return `lines` with those of one record joined, where a name, comment or command holds a line break.

    A joined record has the position of its first line.
    """
    lines = _join_broken_records(lines, layout)
    return _join_last_field(lines, layout) if layout.ends_in_long_text else lines


def _join_last_field(lines: pa.Table, layout: Layout) -> pa.Table:
    """Join records whose last field runs on. The first line looks whole, so all up to the next record is added."""
    texts = lines["text"].chunk(0)
    positions = to_numpy(lines["position"].chunk(0))
    opens = matches(texts, layout.opening_pattern())
    opens |= np.diff(positions // ORIGIN_STRIDE, prepend=-1) > 0
    if opens.all():
        return lines
    # A line with all the fields is a record, though its id be unreadable.
    opens |= count_in_each(texts, layout.delimiter) >= max(len(layout.fields) - 1, _FEWEST_DELIMITERS)
    firsts = np.flatnonzero(opens)
    groups = pa.ListArray.from_arrays(np.append(firsts, len(texts)), texts)
    return pa.table({"position": positions[firsts], "text": pc.utf8_rtrim(pc.binary_join(groups, "\n"), "\n")})


def _join_broken_records(lines: pa.Table, layout: Layout) -> pa.Table:
    """Join records that a line break cut before their last field, and that so begin with too few delimiters."""
    texts = lines["text"].chunk(0)
    delimiters = count_in_each(texts, layout.delimiter)
    needed = len(layout.fields) - 1
    if not ((delimiters > 0) & (delimiters < needed)).any():
        return lines

    whole = delimiters == needed
    long = np.flatnonzero(delimiters > needed)
    whole[long] = matches(texts.take(long), layout.pattern())
    wholes_before = np.cumsum(whole)
    delimiters_so_far = np.cumsum(delimiters)
    positions = lines["position"].to_numpy()

    # A broken record ends no sooner than where it has all its delimiters. If those lines do not fit the layout,
    # the next try takes in the next line that has a delimiter.
    firsts = np.flatnonzero(~whole & (delimiters > 0))
    reached = delimiters_so_far[firsts] - delimiters[firsts] + needed
    lasts = np.maximum(firsts + 1, np.searchsorted(delimiters_so_far, reached))
    joined: dict[int, tuple[int, str]] = {}
    for _ in range(_MOST_TRIES):
        inside = lasts < len(texts)
        firsts = firsts[inside]
        lasts = lasts[inside]
        open_run = (wholes_before[lasts] == wholes_before[firsts]) & (
            positions[lasts] - positions[firsts] <= _MOST_LINES
        )
        firsts = firsts[open_run]
        lasts = lasts[open_run]
        spans = pa.ListViewArray.from_arrays(firsts, lasts - firsts + 1, texts)
        offsets = np.concatenate([[0], np.cumsum(lasts - firsts + 1)])
        candidates = pc.binary_join(pa.ListArray.from_arrays(offsets, spans.flatten()), "\n")
        fits = matches(candidates, layout.pattern())
        found = zip(lasts[fits].tolist(), candidates.filter(fits).to_pylist(), strict=True)
        joined.update(zip(firsts[fits].tolist(), found, strict=True))
        firsts = firsts[~fits]
        lasts = lasts[~fits]
        lasts = np.searchsorted(delimiters_so_far, delimiters_so_far[lasts] + 1)

    # Each joined record replaces its first line, and its other lines are dropped.
    keep = np.ones(len(texts), bool)
    starts = np.zeros(len(texts), bool)
    records = []
    for first, (last, text) in sorted(joined.items()):
        if keep[first]:
            keep[first + 1 : last + 1] = False
            starts[first] = True
            records.append(text)
    texts = pc.replace_with_mask(texts, pa.array(starts), pa.array(records, pa.string()))
    return pa.table({"position": positions, "text": texts}).filter(keep)
