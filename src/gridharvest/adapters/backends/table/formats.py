"""Read job tables as CSV or xlsx. A worksheet may hold whatever a CSV file may, such as sacct's output."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from gridharvest.adapters.backends.table import parquet
from gridharvest.adapters.backends.table.column_names import KNOWN_NAMES, Ground, candidates, grounds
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
_TELLING = ("job_id", "submitted_at", "started_at", "ended_at", "wall_s", "cpu_s")
# A calendar of outages has times too, and may have nodes, but none of these.
_OF_JOBS = ("job_id", "submitted_at", "user_name", "cores", "gpus")


def _recognises_csv(source: Input) -> bool:
    header = find_header(source.head, KNOWN_NAMES)
    named = grounds(header.names if header else ())
    if any(named.get(name) is Ground.OWN for name in _TELLING):
        return True
    sure = {name for name, ground in named.items() if ground is not Ground.AMBIGUOUS}
    return len(sure) > 1 and bool(sure & TIMES) and (not sure.isdisjoint(_OF_JOBS) or sure >= {"wall_s", "nodes"})


def fits_job_table_better(source: Input, fields: Collection[str]) -> bool:
    """Whether the file is a job table that only shares some names with a tool's output, which has `fields`.

    It is if the tool would miss a time or a size, and a table's reading would miss no more columns than that.
    """
    header = find_header(source.head, KNOWN_NAMES)
    names = header.names if header else ()
    tool_s = set(map(column_key, fields))
    only_ours = sum(column_key(name) not in tool_s and bool(grounds([name]).keys() & (TIMES | SIZES)) for name in names)
    only_theirs = sum(column_key(name) in tool_s and not grounds([name]) for name in names)
    return only_ours >= max(1, only_theirs)


def _csv_advice(source: Input) -> str | None:
    first_row = likely_header(source.head)
    return f"if it is a table of jobs, {mapping_advice(first_row)}" if first_row else None


def read_csv(inputs: Sequence[Input], options: ReadOptions, backend: str = "csv") -> Iterator[Batch]:
    with ContentIds() as ids:
        for table in gathered(chain.from_iterable(_csv_tables(source, options) for source in inputs)):
            yield table.as_batch(backend, ids)


def _csv_tables(source: Input, options: ReadOptions) -> Iterator[JobTable]:
    source = with_its_encoding(source)
    header = find_header(source.head, [*KNOWN_NAMES, *options.columns])
    if header is None:
        missing = f"a column {next(iter(options.columns))!r}" if options.columns else "a column of the jobs view"
        raise InputError(f"{source.name}: no header row with {missing}; {_csv_advice(source) or mapping_advice({})}")
    found = candidates(header.names, options.columns, f"{source.name}, line {header.line}")
    parts = read_cells(source, header, lambda row: True)
    if (cells := next(parts, None)) is None:
        return
    fields = [candidate.field for rivals in found.values() for candidate in rivals]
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
    """Every worksheet that holds jobs; with a mapping, every one that has a mapped column."""
    for source in inputs:
        titles, read_titles = [], []
        for title, sheet in worksheets(source):
            titles.append(title)
            format = _format_of(sheet)
            if find_header(sheet.head, options.columns) if options.columns else format and format.name == "csv":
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
