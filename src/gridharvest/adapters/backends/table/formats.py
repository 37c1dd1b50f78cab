"""Read job tables as CSV or xlsx. A worksheet may hold whatever a CSV file may, such as sacct's output."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from gridharvest.adapters.backends.table import parquet
from gridharvest.adapters.backends.table.column_names import (
    KNOWN_NAMES,
    Match,
    fields_of,
    find_candidates,
    matched_columns,
)
from gridharvest.adapters.backends.table.content_ids import ContentIds
from gridharvest.adapters.backends.table.job_table import OPTIONAL, SIZES, TIMES, JobTable, job_table
from gridharvest.adapters.backends.table.proposals import mapping_advice
from gridharvest.adapters.backends.table.sample import Sample
from gridharvest.adapters.contract import Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.registry import recognise
from gridharvest.adapters.tables.cells import read_cells, with_its_encoding
from gridharvest.adapters.tables.header import column_key, find_header, likely_header
from gridharvest.adapters.tables.reading import gathered, spelling_of, text_rows, values_query
from gridharvest.adapters.tables.workbooks import FIRST_ROWS, is_workbook, worksheets
from gridharvest.common.errors import InputError, UnrecognisedInput

# Tables of sites or hosts share other names with the view.
_DISTINCTIVE = ("job_id", "submitted_at", "started_at", "ended_at", "wall_s", "cpu_s")
# A calendar of outages has times too, and may have nodes, but none of these.
_ONLY_IN_JOB_TABLES = ("job_id", "submitted_at", "user_name", "cores", "gpus")


def _recognises_csv(source: Input) -> bool:
    header = find_header(source.head, KNOWN_NAMES)
    named = matched_columns(header.names if header else ())
    if any(named.get(name) is Match.OWN for name in _DISTINCTIVE):
        return True
    sure = {name for name, match in named.items() if match is not Match.AMBIGUOUS}
    return (
        len(sure) > 1
        and bool(sure & TIMES)
        and (not sure.isdisjoint(_ONLY_IN_JOB_TABLES) or sure >= {"wall_s", "nodes"})
    )


def fits_job_table_better(source: Input, fields: Collection[str]) -> bool:
    """Return whether `source` is a job table that only shares some names with a tool's output, which has `fields`.

    It is if the tool's reader would miss a time or a size, and the table's reader would miss no more columns than that.
    """
    header = find_header(source.head, KNOWN_NAMES)
    names = header.names if header else ()
    tool_keys = set(map(column_key, fields))
    only_ours = sum(
        column_key(name) not in tool_keys and bool(matched_columns([name]).keys() & (TIMES | SIZES)) for name in names
    )
    only_theirs = sum(column_key(name) in tool_keys and not matched_columns([name]) for name in names)
    return only_ours >= max(1, only_theirs)


def _csv_advice(source: Input) -> str | None:
    first_row = likely_header(source.head)
    return f"if it is a table of jobs, {mapping_advice(first_row)}" if first_row else None


def read_csv(inputs: Sequence[Input], options: ReadOptions, backend: str = "csv") -> Iterator[Batch]:
    """Yield the jobs in CSV tables, as records of `backend`."""
    with ContentIds() as ids:
        for table in gathered(chain.from_iterable(_csv_tables(source, options) for source in inputs)):
            yield table.as_batch(backend, ids)


def _csv_tables(source: Input, options: ReadOptions) -> Iterator[JobTable]:
    """Yield one file in parts. The first part settles how all are read."""
    source = with_its_encoding(source)
    header = find_header(source.head, [*KNOWN_NAMES, *options.columns])
    if header is None:
        missing = f"a column {next(iter(options.columns))!r}" if options.columns else "a column of the jobs view"
        raise InputError(f"{source.name}: no header row with {missing}; {_csv_advice(source) or mapping_advice({})}")
    found = find_candidates(header.names, options.columns, f"{source.name}, line {header.line}")
    parts = read_cells(source, header, lambda row: True)
    if (cells := next(parts, None)) is None:
        return
    fields = fields_of(found)
    spelling = spelling_of(cells, fields, source.name, header, options)
    sample = Sample(source.name, cells, lambda fields: values_query(text_rows(header), fields, spelling, OPTIONAL, {}))
    first_row = {
        name: next(filter(None, cells[f"c{place}"][:20].to_pylist()), "") for place, name in enumerate(header.names)
    }
    table = job_table(cells, first_row, found, sample, options)
    yield table
    for cells in parts:
        yield replace(table, cells=cells)


def _recognises_xlsx(source: Input) -> bool:
    return is_workbook(source) and any(_format_of(sheet) for _, sheet in worksheets(source, FIRST_ROWS))


def _xlsx_advice(source: Input) -> str | None:
    return _first_advice(source) if is_workbook(source) else None


def _read_xlsx(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    """Yield the jobs of every worksheet that has any or, given a mapping, of every one that has a mapped column."""
    for source in inputs:
        titles = []
        read_titles = []
        for title, sheet in worksheets(source):
            titles.append(title)
            format = _format_of(sheet)
            if options.columns:
                is_job_table = find_header(sheet.head, options.columns) is not None
            else:
                is_job_table = format is not None and format.name == "csv"
            if is_job_table:
                yield from read_csv([sheet], options, "xlsx")
            elif format and not options.columns:
                yield from format.read([sheet], options)
            else:
                continue
            read_titles.append(title)
        if not read_titles:
            cause = (
                f"no worksheet has a column {next(iter(options.columns))!r}"
                if options.columns
                else _first_advice(source)
            )
            raise InputError(f"{source.name}: {cause}")
        if others := [title for title in titles if title not in read_titles]:
            note = f"Worksheets with no jobs, not read: {', '.join(others)}"
            yield Batch("xlsx", "SELECT 1 AS position, '' AS job_id WHERE false", {}, [source.name], notes=[note])


def _format_of(sheet: Input) -> Format | None:
    try:
        return recognise(sheet)
    except UnrecognisedInput:
        return None


def _first_advice(source: Input) -> str:
    advised = (_csv_advice(sheet) for _, sheet in worksheets(source, FIRST_ROWS))
    return next(filter(None, advised), "no worksheet holds a table of jobs")


FORMATS = [
    Format("csv", _recognises_csv, read_csv, generic=True, advice=_csv_advice),
    Format("parquet", parquet.recognises, parquet.read),
    Format("xlsx", _recognises_xlsx, _read_xlsx, generic=True, advice=_xlsx_advice),
]
