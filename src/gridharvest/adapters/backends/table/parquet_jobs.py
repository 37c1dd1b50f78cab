"""Job tables as Parquet."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
import pyarrow as pa

from gridharvest.adapters.backends.table.ids import ContentIds
from gridharvest.adapters.backends.table.records import KINDS, ignored_note, job_records
from gridharvest.adapters.contract import Batch, ReadOptions, SiteFacts
from gridharvest.adapters.errors import InputError
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.arrays import to_arrow
from gridharvest.adapters.tables.reading import column_places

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
    names = file.schema_arrow.names
    places = column_places(names, KINDS, options, source.name)
    if not places:
        raise InputError(f"{source.name}: none of its columns is in the jobs view; map them with --column")
    notes = ignored_note([name for place, name in enumerate(names) if place not in places.values()])
    theirs = [names[place] for place in places.values()]
    sites = msgspec.json.decode((file.metadata.metadata or {}).get(b"gridharvest_sites", b"[]"), type=list[SiteFacts])
    first = 1
    for piece in file.iter_batches(_BATCH_ROWS, columns=theirs):
        table = pa.table({name: piece[names[place]] for name, place in places.items()})
        table = table.append_column("position", to_arrow(first + np.arange(len(table))))
        first += len(table)
        rows = _rows(table.schema)
        listed = "hosts" in places and pa.types.is_nested(table.schema.field("hosts").type)
        query = job_records(rows, places, hosts_as_text=not listed)
        yield ids.added_to(Batch("parquet", query, {"records": table}, [source.name], sites, notes), rows, places)


def _rows(schema: pa.Schema) -> str:
    columns = []
    for field in schema:
        if pa.types.is_duration(field.type):
            columns.append(f"epoch({field.name}) AS {field.name}")
        elif pa.types.is_null(field.type) or pa.types.is_dictionary(field.type):
            columns.append(f"{field.name}::VARCHAR AS {field.name}")
        else:
            columns.append(field.name)
    return f"SELECT {', '.join(columns)}, NULL AS problem, to_json(records) AS raw FROM records"
