"""Cut one JSON document into its records without building Python objects for them."""

import re
from collections.abc import Iterator, Sequence
from typing import TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from gridharvest.adapters.errors import InputError
from gridharvest.adapters.inputs import Input

_CHUNK_BYTES = 16 * 2**20
# A site's message of the day may come first.
DOCUMENT_START = re.compile(r'^[ \t]*(?:\{\s*["}]|\[\s*[{\]])', re.MULTILINE)

Shape = TypeVar("Shape")


def decode_document(source: Input, shape: type[Shape]) -> Shape:
    """Give `msgspec.Raw` in `shape` for the parts that DuckDB is to parse."""
    document = bytearray()
    for block in source.text_blocks(document=True):
        document += block.encode()
    found = DOCUMENT_START.search(source.head)
    start = len(source.head[: found.start()].encode()) if found else 0
    try:
        return msgspec.json.decode(memoryview(document)[start:], type=shape)
    except RecursionError as error:
        raise InputError(f"{source.name}: JSON nested too deeply") from error
    except msgspec.DecodeError as error:
        byte = re.search(r"\(byte (\d+)\)", str(error))
        line = document.count(b"\n", 0, start + int(byte[1]) if byte else None) + 1
        where = "" if isinstance(error, msgspec.ValidationError) else f", line {line}"
        raise InputError(f"{source.name}{where}: {error}") from error


def record_tables(records: Sequence[msgspec.Raw]) -> Iterator[pa.Table]:
    """Bounded tables with `position`, counted from 1, and each record's JSON as `text`."""
    chunk_numbers = np.cumsum([len(record) for record in records]) // _CHUNK_BYTES
    for places in np.split(np.arange(len(records)), np.flatnonzero(np.diff(chunk_numbers)) + 1):
        texts = pa.array([bytes(records[place]) for place in places], pa.binary()).cast(pa.string())
        yield pa.table({"position": places + 1, "text": texts})
