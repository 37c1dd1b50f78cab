"""Job tables as Parquet."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from gridharvest.adapters.backends.table.column_names import fields_of, find_candidates
from gridharvest.adapters.backends.table.content_ids import ContentIds
from gridharvest.adapters.backends.table.job_table import OPTIONAL, job_table
from gridharvest.adapters.backends.table.sample import Sample
from gridharvest.adapters.contract import Batch, ReadOptions, SiteFacts
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.arrays import to_arrow
from gridharvest.adapters.tables.header import Header
from gridharvest.adapters.tables.reading import Field, Kind, spelling_of, values_query
from gridharvest.adapters.tables.spelling import Spelling
from gridharvest.common.errors import InputError
from gridharvest.common.quoting import literal

_BATCH_ROWS = 250_000


def recognises(source: Input) -> bool:
    return source.head.startswith("PAR1")


def read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for source in inputs:
        try:
            with ContentIds() as ids:
                yield from _read_one(source, options, ids)
        except (pa.ArrowException, OSError, UnicodeError, msgspec.DecodeError) as error:
            if getattr(error, "errno", None):
                raise
            raise InputError(f"{source.name}: not a readable Parquet file: {error}") from error


def _read_one(source: Input, options: ReadOptions, ids: ContentIds) -> Iterator[Batch]:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(source.plain_path or pa.BufferReader(b"".join(source.document_blocks())), pre_buffer=False)
    header = Header(0, ",", tuple(file.schema_arrow.names))
    found = find_candidates(header.names, options.columns, source.name)
    fields = fields_of(found)
    site_list = (file.metadata.metadata or {}).get(b"gridharvest_sites")
    sites = msgspec.json.decode(site_list or b"[]", type=list[SiteFacts])
    table = None
    for cells in _parts(file, header.names, fields):
        if table is None:
            query = partial(_query, header, cells.schema, spelling_of(cells, fields, source.name, header, options))
            sample = Sample(source.name, cells, query)
            table = job_table(cells, _first_row(file, fields), found, sample, options, exported=site_list is not None)
        batch = replace(table, cells=cells).as_batch("parquet", ids)
        yield replace(batch, sites=sites)


def _parts(file: Any, names: Sequence[str], fields: Sequence[Field]) -> Iterator[pa.Table]:
    """Yield bounded tables of `position` and the cells of `fields`."""
    first = 1
    for piece in file.iter_batches(_BATCH_ROWS, columns=list({names[field.place] for field in fields}) or names[:1]):
        columns = {"position": to_arrow(first + np.arange(len(piece)))}
        for field in fields:
            column = piece.column(piece.schema.get_all_field_indices(names[field.place])[0])
            if pa.types.is_dictionary(column.type):
                column = column.dictionary_decode()
            # As text, a number that stands for a time is read as in any other table.
            if _is_text(column.type) or (field.kind is Kind.TIME and _is_number(column.type)):
                column = column.cast(pa.string())
            columns[field.cell] = column
        first += len(piece)
        yield pa.table(columns)


def _first_row(file: Any, fields: Sequence[Field]) -> dict[str, str]:
    """Return a first cell, as text, for each column that nothing reads, and "" for the others."""
    row = dict.fromkeys(file.schema_arrow.names, "")
    places = {field.place for field in fields}
    unknown = [
        column.name
        for place, column in enumerate(file.schema_arrow)
        if place not in places and (_is_text(column.type) or _is_number(column.type) or _is_time(column.type))
    ]
    if unknown:
        piece = next(file.iter_batches(1, columns=unknown))
        row |= {
            name: cell.cast(pa.string())[0].as_py() or ""
            for name, cell in zip(piece.schema.names, piece.columns, strict=True)
        }
    return row


def _is_text(type: pa.DataType) -> bool:
    return type in (pa.string(), pa.large_string(), pa.string_view(), pa.null())


def _is_number(type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_decimal(type))


def _is_time(type: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(type) or pa.types.is_date(type))


def _query(header: Header, schema: pa.Schema, spelling: Spelling, fields: Mapping[str, Field]) -> str:
    """Return SQL for the values of `fields`. A column whose type does not suit its meaning is read from its text."""
    typed = {name: _typed_value(name, field, schema.field(field.cell).type) for name, field in fields.items()}
    ready = {name: value for name, value in typed.items() if value}
    record = ", ".join(f"{literal(header.names[field.place])}, {field.cell}" for field in fields.values())
    rows = f"SELECT *, NULL::VARCHAR AS problem, json_object({record})::VARCHAR AS raw FROM cells"
    return values_query(rows, {name: fields[name] for name in fields if name not in ready}, spelling, OPTIONAL, ready)


def _typed_value(name: str, field: Field, type: pa.DataType) -> str | None:
    """Return SQL for the value of a column whose Parquet `type` suits its meaning, and None for any other."""
    if field.kind is Kind.TEXT:
        if name in ("hosts", "depends_on") and pa.types.is_nested(type):
            return f"try_cast({field.cell} AS VARCHAR[])"
        return f"to_json({field.cell})::VARCHAR" if pa.types.is_nested(type) else f"{field.cell}::VARCHAR"
    if field.kind is Kind.TIME:
        return field.cell if _is_time(type) else None
    if field.kind is Kind.DURATION and pa.types.is_duration(type):
        return f"epoch({field.cell})"
    if _is_number(type):
        return field.cell if field.scale == 1 else f"{field.cell}::DOUBLE * {field.scale}"
    return None
