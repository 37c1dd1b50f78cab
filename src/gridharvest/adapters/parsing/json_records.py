"""Records as JSON texts, for DuckDB to read: found in what `jq` leaves of a tool's output, and gathered into tables."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from gridharvest.adapters.contract import ORIGIN_STRIDE
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.arrays import from_texts, to_arrow
from gridharvest.adapters.parsing.json_documents import PLAIN_LIST, decode_in_parts

_TABLE_BYTES = 16 * 2**20
_TABLE_RECORDS = 100_000
_OBJECT_ON_ONE_LINE = re.compile(r'\{\s*"')


def is_json_lines(source: Input) -> bool:
    """Whether each line is an object. Read line by line, a broken one then costs only itself."""
    first_lines = [line.strip() for line in source.head.lstrip().split("\n", 2)[:2]]
    return bool(_OBJECT_ON_ONE_LINE.match(first_lines[0])) and all(line[:1] in ("{", "") for line in first_lines)


def json_values(source: Input, opening: re.Pattern[bytes] = PLAIN_LIST) -> Iterator[Any]:
    """Each document of the input, or each item of one that is a list. `opening` is as for `decode_in_parts`."""
    for document in decode_in_parts(source, object, opening):
        yield from document if isinstance(document, list) else [document]


def json_texts(source: Input) -> Iterator[msgspec.Raw]:
    """As `json_values`, but left undecoded."""
    for document in decode_in_parts(source, msgspec.Raw, PLAIN_LIST):
        is_list = memoryview(document)[0] == ord("[")
        yield from msgspec.json.decode(document, type=list[msgspec.Raw]) if is_list else [document]


def record_tables(
    inputs: Sequence[Input], records_of: Callable[[Input], Iterable[tuple[int, Any]]]
) -> Iterator[tuple[pa.Table, list[str]]]:
    """Bounded tables of `position` and `text`, each with its origins. Small inputs share one.

    `records_of` gives each record's line or number in the input, and its JSON as bytes.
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
                positions, texts, origins, size = [], [], [source.name], 0
    if texts:
        yield _table(positions, texts), origins


def _table(positions: list[int], texts: list[Any]) -> pa.Table:
    return pa.table({"position": to_arrow(np.array(positions)), "text": from_texts(texts).cast(pa.string())})
