"""Cut text inputs into bounded Arrow tables of numbered lines, for DuckDB to parse."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa

from gridharvest.adapters.contract import ORIGIN_STRIDE
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.arrays import split_lines, to_arrow
from gridharvest.common.errors import InputError

# Large enough to pay for planning a query.
CHUNK_CHARS = 28 * 2**20
MAX_LINE_CHARS = 8 * 2**20
MAX_RECORD_CHARS = 128 * 2**20
MAX_RECORD_LINES = 250_000
# A line costs memory however short it is. Where lines are shorter than any log's, each counts as an ordinary one.
_SHORT_LINE_CHARS = 20
_ORDINARY_LINE_CHARS = 100
_SAMPLE_CHARS = 2**13


@dataclass(frozen=True)
class Lines:
    """A chunk of text. `table` has `position` and `text` for every line, blank ones included.

    `origins` names the inputs to which the positions refer.
    """

    table: pa.Table
    origins: list[str]


def read_lines(inputs: Sequence[Input], starts_record: Callable[[str], bool] = lambda line: True) -> Iterator[Lines]:
    """Yield the lines of `inputs` in chunks of bounded size.

    Small inputs share a chunk. A large one is cut only before a line for which `starts_record` is true.
    """
    pieces: list[pa.Table] = []
    origins: list[str] = []
    size = 0
    for source in inputs:
        line_number = source.first_line
        for texts in _record_groups(source, starts_record):
            lines = pa.concat_arrays([split_lines(text) for text in texts])
            first = len(origins) * ORIGIN_STRIDE + line_number
            pieces.append(pa.table({"position": to_arrow(first + np.arange(len(lines))), "text": lines}))
            origins.append(source.name)
            line_number += len(lines)
            size += sum(map(_weight, texts))
            if size >= CHUNK_CHARS // 2:
                yield Lines(pa.concat_tables(pieces).combine_chunks(), origins)
                pieces = []
                origins = []
                size = 0
    if pieces:
        yield Lines(pa.concat_tables(pieces).combine_chunks(), origins)


def text_chunks(source: Input, starts_record: Callable[[str], bool]) -> Iterator[str]:
    """Yield the text of `source` in chunks of whole records. Every line ends in a plain line feed."""
    return map("".join, _record_groups(source, starts_record))


def _record_groups(source: Input, starts_record: Callable[[str], bool]) -> Iterator[list[str]]:
    """Yield each chunk of whole records as a list of small texts, which fit the cache and whose memory is reused."""
    texts: list[str] = []
    size = uncut_lines = 0
    for index, text in _whole_lines(source):
        size += _weight(text)
        if size >= CHUNK_CHARS and (cut := _last_record_start(text, starts_record)) is not None:
            if done := [part for part in (*texts, text[:cut]) if part]:
                yield done
            texts = [text[cut:]]
            size = _weight(text[cut:])
            uncut_lines = 0
            continue
        texts.append(text)
        if size >= CHUNK_CHARS:
            uncut_lines += text.count("\n")
        if uncut_lines > MAX_RECORD_LINES:
            raise InputError(f"{_place(source, index)}: no new record in {MAX_RECORD_LINES:,} lines")
        if size > MAX_RECORD_CHARS + CHUNK_CHARS:
            raise InputError(f"{_place(source, index)}: still in one record after {MAX_RECORD_CHARS >> 20} MiB")
    if texts:
        yield texts


def _weight(text: str) -> int:
    """Return how many characters `text` counts for in a chunk. Lines are counted only if a sample shows short ones."""
    if text.count("\n", -_SAMPLE_CHARS) * _SHORT_LINE_CHARS <= _SAMPLE_CHARS:
        return len(text)
    return max(len(text), text.count("\n") * _ORDINARY_LINE_CHARS)


def _whole_lines(source: Input) -> Iterator[tuple[int, str]]:
    """Yield the index of each block of `source`, and the text of the lines that end in it."""
    rest = ""
    index = 0
    for index, block in enumerate(source.text_blocks()):
        # A CR at the end may be half of a CRLF, so it waits for the next block.
        held = "\r" if block.endswith("\r") else ""
        text = _with_plain_line_ends(rest + block.removesuffix(held))
        cut = text.rfind("\n") + 1
        rest = text[cut:] + held
        if len(rest) > MAX_LINE_CHARS:
            raise InputError(f"{_place(source, index)}: a line longer than {MAX_LINE_CHARS >> 20} MiB")
        if cut:
            yield index, text[:cut]
    if rest:
        yield index, rest.removesuffix("\r") + "\n"


def _place(source: Input, block_index: int) -> str:
    """Return the file and line at which a block begins, for a message."""
    breaks = sum(block.count("\n") for block in islice(source.text_blocks(), block_index))
    return f"{source.name}, line {source.first_line + breaks}"


def _with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _last_record_start(text: str, starts_record: Callable[[str], bool]) -> int | None:
    """Return the index in `text` of the last line that starts a record, or None if no line does."""
    end = text.rfind("\n")
    while end > 0:
        start = text.rfind("\n", 0, end) + 1
        if starts_record(text[start:end]):
            return start
        end = start - 1
    return None
