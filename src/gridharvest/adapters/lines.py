"""Cut text inputs into bounded Arrow tables of numbered lines, for DuckDB to parse."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa

from gridharvest.adapters.arrays import split_lines, to_arrow
from gridharvest.adapters.contract import ORIGIN_STRIDE
from gridharvest.adapters.errors import InputError
from gridharvest.adapters.inputs import Input

# Large enough to pay for planning a query; under 32 MiB, so that the allocator reuses the memory.
CHUNK_CHARS = 28 * 2**20
MAX_LINE_CHARS = 8 * 2**20
MAX_RECORD_CHARS = 128 * 2**20


@dataclass(frozen=True)
class Lines:
    """`table` has `position` and `text`, for every line, blank ones included."""

    table: pa.Table
    origins: list[str]


def read_lines(inputs: Sequence[Input], starts_record: Callable[[str], bool] = lambda line: True) -> Iterator[Lines]:
    """Small inputs share a chunk. A large one is cut only before a line that `starts_record`."""
    pieces: list[pa.Table] = []
    origins: list[str] = []
    size = 0
    for source in inputs:
        line_number = source.first_line
        for text in text_chunks(source, starts_record):
            lines = split_lines(text)
            first = len(origins) * ORIGIN_STRIDE + line_number
            pieces.append(pa.table({"position": to_arrow(first + np.arange(len(lines))), "text": lines}))
            origins.append(source.name)
            line_number += len(lines)
            size += len(text)
            if size >= CHUNK_CHARS // 2:
                yield Lines(pa.concat_tables(pieces).combine_chunks(), origins)
                pieces, origins, size = [], [], 0
    if pieces:
        yield Lines(pa.concat_tables(pieces).combine_chunks(), origins)


def text_chunks(source: Input, starts_record: Callable[[str], bool]) -> Iterator[str]:
    """Whole records, each line with a plain line break at its end."""
    blocks: list[str] = []
    size = open_line = 0
    cut_at = CHUNK_CHARS
    for index, block in enumerate(source.text_blocks()):
        blocks.append(block)
        size += len(block)
        last_break = max(block.rfind("\n"), block.rfind("\r", max(0, block.rfind("\n"))))
        open_line = open_line + len(block) if last_break < 0 else len(block) - last_break
        if open_line > MAX_LINE_CHARS:
            raise InputError(f"{_place(source, index)}: a line longer than {MAX_LINE_CHARS >> 20} MiB")
        # A CR at the end may be half of a CRLF, so the cut waits for the next block.
        if size < cut_at or block.endswith("\r"):
            continue
        text = _with_plain_line_ends("".join(blocks))
        cut = _last_record_start(text, starts_record)
        if cut:
            yield text[:cut]
        blocks, size = [text[cut:]], len(text) - cut
        cut_at = size + CHUNK_CHARS
        if size > MAX_RECORD_CHARS:
            raise InputError(f"{_place(source, index)}: still in one record after {MAX_RECORD_CHARS >> 20} MiB")
    if size:
        yield _with_plain_line_ends("".join(blocks)).removesuffix("\n") + "\n"


def _place(source: Input, block_index: int) -> str:
    breaks = sum(block.count("\n") for block in islice(source.text_blocks(), block_index))
    return f"{source.name}, line {source.first_line + breaks}"


def _with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _last_record_start(text: str, starts_record: Callable[[str], bool]) -> int:
    end = text.rfind("\n")
    while end > 0:
        start = text.rfind("\n", 0, end) + 1
        if starts_record(text[start:end]):
            return start
        end = start - 1
    return 0
