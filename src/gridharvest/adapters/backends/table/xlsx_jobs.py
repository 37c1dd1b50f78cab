"""Job tables in xlsx workbooks. A worksheet may hold whatever a CSV file may, such as sacct's output."""

from collections.abc import Iterator, Sequence

from gridharvest.adapters.backends.table import csv_jobs
from gridharvest.adapters.contract import Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.registry import recognise
from gridharvest.adapters.tables.header import find_header
from gridharvest.adapters.tables.workbooks import FIRST_ROWS, is_workbook, worksheets
from gridharvest.common.errors import InputError, UnrecognisedInput


def recognises(source: Input) -> bool:
    return is_workbook(source) and any(_format_of(sheet) for _, sheet in worksheets(source, FIRST_ROWS))


def advice(source: Input) -> str | None:
    return _first_advice(source) if is_workbook(source) else None


def read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    """Every worksheet that holds jobs; with a mapping, every one that has a mapped column."""
    for source in inputs:
        titles, read_titles = [], []
        for title, sheet in worksheets(source):
            titles.append(title)
            format = _format_of(sheet)
            if find_header(sheet.head, options.columns) if options.columns else format and format.name == "csv":
                yield from csv_jobs.read([sheet], options, "xlsx")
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
    advised = (csv_jobs.advice(sheet) for _, sheet in worksheets(source, FIRST_ROWS))
    return next(filter(None, advised), "no worksheet holds a table of jobs")
