"""Find the records in JSON input, in bounded memory, and gather them into tables for DuckDB.

The input may be one document, several appended to each other, or what `jq` leaves of them.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from gridharvest.adapters.contract import ORIGIN_STRIDE
from gridharvest.adapters.inputs import BLOCK_BYTES, HEAD_BYTES, Input
from gridharvest.adapters.parsing.arrays import from_texts, to_arrow
from gridharvest.common.errors import InputError

_PART_BYTES = 16 * 2**20
# A site's message of the day may come first.
DOCUMENT_START = re.compile(r'^[ \t]*(?:\{\s*["}]|\[\s*[{\]])', re.MULTILINE)
PLAIN_LIST = re.compile(rb"\s*\[")
_OPENING_LINE = re.compile(r"\n[\[{]")
_FIRST_KEY = re.compile(rb'\s*\{\s*"[^"]*"')
_NUMBERED_RECORD = rb'"\d[^"]{0,300}"\s*:\s*\{'

Shape = TypeVar("Shape")

_TABLE_BYTES = 16 * 2**20
_TABLE_RECORDS = 100_000
_OBJECT_ON_ONE_LINE = re.compile(r'\{\s*"')


def decode_document(source: Input, shape: type[Shape]) -> Shape:
    """Return the one JSON document in `source`, decoded as `shape`. Raises `InputError` for anything else."""
    document, *appended = islice(decode_in_parts(source, shape, None), 2)
    if appended:
        raise InputError(f"{source.name}: holds several JSON documents, where one is expected")
    return document


def decode_in_parts(source: Input, shape: type[Shape], opening: re.Pattern[bytes] | None) -> Iterator[Shape]:
    """Yield the documents in `source`, decoded as `shape`. A long one comes as several, each with some of its records.

    `opening` matches the start of a document, up to the bracket of the list of records, or of the object that has them
    by number. A document that it does not match is decoded whole. Each appended document must begin a line.
    """
    found = DOCUMENT_START.search(source.head)
    preamble = source.head[: found.start() if found else 0]
    text = bytearray()
    lines_before = preamble.count("\n")
    cut_at_size = _PART_BYTES
    for piece, appended in _pieces(source, preamble):
        if appended:
            yield _decode(source, text, shape, lines_before)
            lines_before += text.count(b"\n")
            text = bytearray()
            cut_at_size = _PART_BYTES
        data = piece.encode()
        source.check_room(len(text), len(text) + len(data))
        text += data
        if opening and len(text) >= cut_at_size:
            # If no cut is found, the next try waits until the text has doubled, so that tries cost little in all.
            cut_at_size = 2 * len(text)
            opened = opening.match(bytes(text[:HEAD_BYTES]))
            if opened and (comma := _last_likely_border(text, opened)):
                # Only a cut between two records gives a valid document.
                with suppress(msgspec.DecodeError, RecursionError):
                    yield msgspec.json.decode(text[:comma] + _closing(opened[0]), type=shape)
                    lines_before += text.count(b"\n", opened.end(), comma)
                    del text[opened.end() : comma + 1]
                    cut_at_size = _PART_BYTES
    yield _decode(source, text, shape, lines_before)


def _pieces(source: Input, preamble: str) -> Iterator[tuple[str, bool]]:
    """Yield the text in pieces, each with whether it begins an appended document.

    Lines can tell this: no string holds a line break, and within a document no opening bracket follows a closing one.
    """
    last_mark = ""
    at_line_start = False
    for number, block in enumerate(source.text_blocks()):
        text = block if number else block.removeprefix(preamble)
        starts = [line.start() + 1 for line in _OPENING_LINE.finditer(text)]
        for start, end in pairwise([0, *starts, len(text)]):
            piece = text[start:end]
            yield piece, at_line_start and last_mark in ("}", "]") and piece.startswith(("{", "["))
            last_mark = piece.rstrip()[-1:] or last_mark
            at_line_start = piece.endswith("\n")


def _decode(source: Input, text: bytearray, shape: type[Shape], lines_before: int) -> Shape:
    try:
        return msgspec.json.decode(text, type=shape)
    except RecursionError as error:
        raise InputError(f"{source.name}: JSON nested too deeply") from error
    except msgspec.DecodeError as error:
        # msgspec names a byte of this part, but the user needs a line of the file.
        byte = re.search(r" \(byte (\d+)\)", str(error))
        line = lines_before + text.count(b"\n", 0, int(byte[1]) if byte else None) + 1
        where = "" if isinstance(error, msgspec.ValidationError) else f", line {line}"
        raise InputError(f"{source.name}{where}: {str(error).removesuffix(byte[0] if byte else '')}") from error


def _last_likely_border(text: bytearray, opened: re.Match[bytes]) -> int | None:
    """Return the index of the last comma after which something begins as the first record does, or None."""
    first = _FIRST_KEY.match(text, opened.end())
    border = re.compile(rb"\}\s*,(?=\s*%s)" % (re.escape(first[0].lstrip()) if first else _NUMBERED_RECORD))
    tail = max(len(text) - BLOCK_BYTES, opened.end())
    return max((found.end() - 1 for found in border.finditer(text, tail)), default=None)


def _closing(opening: bytes) -> bytes:
    """Return the brackets that close those of `opening`."""
    inner = b"]" if opening.endswith(b"[") else b"}"
    is_within_object = len(opening.strip()) > 1
    return inner + b"}" if is_within_object else inner


def is_json_lines(source: Input) -> bool:
    """Return whether `source` has one object on each line. If it is read by line, a broken object costs only itself."""
    first_lines = [line.strip() for line in source.head.lstrip().split("\n", 2)[:2]]
    return bool(_OBJECT_ON_ONE_LINE.match(first_lines[0])) and all(line[:1] in ("{", "") for line in first_lines)


def json_values(source: Input, opening: re.Pattern[bytes] = PLAIN_LIST) -> Iterator[Any]:
    """Yield each document of `source`, or each item of one that is a list. `opening` is as for `decode_in_parts`."""
    for document in decode_in_parts(source, object, opening):
        yield from document if isinstance(document, list) else [document]


def json_texts(source: Input) -> Iterator[msgspec.Raw]:
    """Yield each document of `source`, or each item of one that is a list, as undecoded JSON."""
    for document in decode_in_parts(source, msgspec.Raw, PLAIN_LIST):
        is_list = memoryview(document)[0] == ord("[")
        yield from msgspec.json.decode(document, type=list[msgspec.Raw]) if is_list else [document]


def record_tables(
    inputs: Sequence[Input], records_of: Callable[[Input], Iterable[tuple[int, Any]]]
) -> Iterator[tuple[pa.Table, list[str]]]:
    """Yield the records of `inputs` as bounded tables of `position` and `text`, each with its list of origins.

    `records_of` takes an input, and yields each record's line or number and its JSON as bytes. Small inputs share a
    table.
    """
    positions: list[int] = []
    texts: list[Any] = []
    origins: list[str] = []
    size = 0
    for source in inputs:
        origins.append(source.name)
        for number, text in records_of(source):
            positions.append((len(origins) - 1) * ORIGIN_STRIDE + number)
            texts.append(text)
            size += len(text)
            if size >= _TABLE_BYTES or len(texts) >= _TABLE_RECORDS:
                yield _table(positions, texts), origins
                positions = []
                texts = []
                origins = [source.name]
                size = 0
    if texts:
        yield _table(positions, texts), origins


def _table(positions: list[int], texts: list[Any]) -> pa.Table:
    return pa.table({"position": to_arrow(np.array(positions)), "text": from_texts(texts).cast(pa.string())})
