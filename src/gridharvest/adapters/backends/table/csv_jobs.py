"""Job tables as CSV."""

from collections.abc import Iterator, Sequence

from gridharvest.adapters.backends.table.ids import ContentIds
from gridharvest.adapters.backends.table.records import KINDS, ignored_note, job_records
from gridharvest.adapters.contract import Batch, ReadOptions
from gridharvest.adapters.errors import InputError
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.tables.header import column_key, find_header
from gridharvest.adapters.tables.reading import read_tables

# Tables of sites or hosts share other names with the view.
_TELLING = ("job_id", "submitted_at", "started_at", "ended_at", "wall_s", "cpu_s")


def recognises(source: Input) -> bool:
    header = find_header(source.head, KINDS)
    return header is not None and any(column_key(name) in header.keys for name in _TELLING)


def read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    with ContentIds() as ids:
        for table in read_tables(inputs, KINDS, options):
            if table.present.isdisjoint(_TELLING):
                raise InputError(f"{table.origins[0]}: a job table needs one of the columns {', '.join(_TELLING)}")
            batch = table.batch("csv", job_records(table.query, table.present), ignored_note(table.ignored))
            yield ids.added_to(batch, table.query, table.present)
