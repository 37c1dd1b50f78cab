"""Split CSV text into cells, keeping each row's line number and setting ragged rows aside."""

import io
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import csv

from gridharvest.adapters.inputs import BLOCK_BYTES, Input
from gridharvest.adapters.lines import text_chunks
from gridharvest.adapters.parsing.arrays import count_in_each, to_arrow
from gridharvest.adapters.tables.header import Header
from gridharvest.common.errors import InputError

# Each costs a call into Python.
_MOST_RAGGED_ROWS = 250_000


def with_its_encoding(source: Input) -> Input:
    """Return the input, set to Windows-1252 unless it starts as UTF-8. Spreadsheets save that and leave no mark."""
    block = next(source.blocks(), b"")
    # A full block may end in the middle of a character.
    sample = block if len(block) < BLOCK_BYTES else block.rpartition(b"\n")[0]
    try:
        sample.decode()
    except UnicodeDecodeError:
        return replace(source, encoding="cp1252")
    return source


def read_cells(source: Input, header: Header, may_lead: Callable[[list[str]], bool]) -> Iterator[pa.Table]:
    """Yield the rows below the header in tables of bounded size, as `position`, `problem`, `raw`, `c0`, `c1`, ...

    A table begins only at a row whose cells `may_lead`.
    """

    def starts_row(line: str) -> bool:
        # Each quoted stretch counts as part of one cell.
        parts = line.split('"')
        parts[1::2] = [quoted.replace(header.separator, " ") for quoted in parts[1::2]]
        cells = "".join(parts).split(header.separator)
        return len(parts) % 2 == 1 and len(cells) == len(header.names) and may_lead(cells)

    line = source.first_line + header.line
    for index, text in enumerate(text_chunks(source, starts_row)):
        rows = text if index else text.split("\n", header.line)[-1]
        if rows:
            yield _split(rows, header, line, source.name)
            line += rows.count("\n")


def _split(text: str, header: Header, first_line: int, origin: str) -> pa.Table:
    names = [f"c{place}" for place in range(len(header.names))]
    ragged: list[csv.InvalidRow] = []

    def set_aside(row: csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip" if len(ragged) <= _MOST_RAGGED_ROWS else "error"

    data = text.encode()
    try:
        cells = csv.read_csv(
            io.BytesIO(data),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(
                delimiter=header.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).combine_chunks()
    except pa.ArrowInvalid:
        if len(ragged) <= _MOST_RAGGED_ROWS:
            raise
        raise InputError(
            f"{origin}, line {first_line + ragged[0].number - 1}: gave up after {_MOST_RAGGED_ROWS:,} rows "
            f"that do not have the header's {len(names)} fields"
        ) from None

    fits = np.ones(len(cells) + len(ragged), bool)
    fits[[row.number - 1 for row in ragged]] = False
    heights = np.ones(len(fits), np.int64)
    heights[~fits] += np.array([row.text.count("\n") for row in ragged], np.int64)
    if '"' in text and len(cells):
        heights[fits] += sum(count_in_each(column.chunk(0), "\n") for column in cells.columns)
    positions = first_line + np.cumsum(heights) - heights

    no_text = pa.nulls(len(cells), pa.string())
    table = pa.table({"position": to_arrow(positions[fits]), "problem": no_text, "raw": no_text})
    for name in names:
        table = table.append_column(name, cells[name])
    broken = [
        {
            "position": position,
            "problem": f"expected {len(names)} fields, found {row.actual_columns}",
            "raw": row.text,
        }
        for position, row in zip(positions[~fits].tolist(), ragged, strict=True)
        if row.text.strip(f" \t{header.separator}")
    ]
    return pa.concat_tables([table, pa.Table.from_pylist(broken, table.schema)]) if broken else table
