"""Decode JSON documents: whole, or a long one in parts that each hold some of its records."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from gridharvest.adapters.errors import InputError
from gridharvest.adapters.inputs import BLOCK_BYTES, Input
from gridharvest.adapters.parsing.arrays import from_texts, to_arrow

_PART_BYTES = 16 * 2**20
# A site's message of the day may come first.
DOCUMENT_START = re.compile(r'^[ \t]*(?:\{\s*["}]|\[\s*[{\]])', re.MULTILINE)
PLAIN_LIST = re.compile(rb"\s*\[")
_FIRST_KEY = re.compile(rb'\s*\{\s*"[^"]*"')
_NUMBERED_RECORD = rb'"\d+"\s*:\s*\{'

Shape = TypeVar("Shape")


def decode_document(source: Input, shape: type[Shape]) -> Shape:
    (document,) = decode_in_parts(source, shape, None)
    return document


def decode_in_parts(source: Input, shape: type[Shape], opening: re.Pattern[bytes] | None) -> Iterator[Shape]:
    """Documents of the same `shape`, which share the records out among them. `msgspec.Raw` leaves one for DuckDB.

    `opening` matches the start of the document, up to the bracket of the list of records, or of the object that has
    them by number. A document that it does not match is decoded whole.
    """
    found = DOCUMENT_START.search(source.head)
    preamble = source.head[: found.start() if found else 0]
    head = source.head.removeprefix(preamble).encode()
    opened = opening.match(head) if opening else None
    text, lines_before, cut_at_size = bytearray(), preamble.count("\n"), _PART_BYTES
    for number, block in enumerate(source.text_blocks()):
        data = (block if number else block.removeprefix(preamble)).encode()
        source.check_room(len(text), len(text) + len(data))
        text += data
        if opened and len(text) >= cut_at_size:
            # If no cut is found, the next try waits until the text has doubled, so that tries cost little in all.
            cut_at_size = 2 * len(text)
            if comma := _last_likely_border(text, opened):
                # Only a cut between two records gives a valid document.
                with suppress(msgspec.DecodeError, RecursionError):
                    yield msgspec.json.decode(text[:comma] + _closing(opened[0]), type=shape)
                    lines_before += text.count(b"\n", opened.end(), comma)
                    del text[opened.end() : comma + 1]
                    cut_at_size = _PART_BYTES
    try:
        yield msgspec.json.decode(text, type=shape)
    except RecursionError as error:
        raise InputError(f"{source.name}: JSON nested too deeply") from error
    except msgspec.DecodeError as error:
        byte = re.search(r" \(byte (\d+)\)", str(error))
        line = lines_before + text.count(b"\n", 0, int(byte[1]) if byte else None) + 1
        where = "" if isinstance(error, msgspec.ValidationError) else f", line {line}"
        raise InputError(f"{source.name}{where}: {str(error).removesuffix(byte[0] if byte else '')}") from error


def _last_likely_border(text: bytearray, opened: re.Match[bytes]) -> int | None:
    """The place of a comma after which something begins as the first record does."""
    first = _FIRST_KEY.match(text, opened.end())
    border = re.compile(rb"\}\s*,(?=\s*%s)" % (re.escape(first[0].lstrip()) if first else _NUMBERED_RECORD))
    tail = max(len(text) - BLOCK_BYTES, opened.end())
    return max((found.end() - 1 for found in border.finditer(text, tail)), default=None)


def _closing(opening: bytes) -> bytes:
    return (b"]" if opening.endswith(b"[") else b"}") + b"}" * (len(opening.strip()) > 1)


def record_table(records: Sequence[msgspec.Raw], first: int) -> pa.Table:
    """`position`, counted from `first`, and each record's JSON as `text`."""
    return pa.table({"position": to_arrow(first + np.arange(len(records))), "text": from_texts(records)})
