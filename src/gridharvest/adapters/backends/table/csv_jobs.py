"""Job tables as CSV."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from gridharvest.adapters.backends.table.ids import ContentIds
from gridharvest.adapters.backends.table.job_table import OPTIONAL, SIZES, TIMES, JobTable, job_table
from gridharvest.adapters.backends.table.names import KNOWN_NAMES, Ground, candidates, grounds
from gridharvest.adapters.backends.table.proposals import mapping_advice
from gridharvest.adapters.backends.table.sample import Sample
from gridharvest.adapters.contract import Batch, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.tables.cells import read_cells, with_its_encoding
from gridharvest.adapters.tables.header import column_key, find_header, likely_header
from gridharvest.adapters.tables.reading import gathered, spelling_of, text_rows, values_query
from gridharvest.common.errors import InputError

# Tables of sites or hosts share other names with the view.
_TELLING = ("job_id", "submitted_at", "started_at", "ended_at", "wall_s", "cpu_s")
# A calendar of outages has times too, and may have nodes, but none of these.
_OF_JOBS = ("job_id", "submitted_at", "user_name", "cores", "gpus")


def recognises(source: Input) -> bool:
    header = find_header(source.head, KNOWN_NAMES)
    named = grounds(header.names if header else ())
    if any(named.get(name) is Ground.OWN for name in _TELLING):
        return True
    sure = {name for name, ground in named.items() if ground is not Ground.AMBIGUOUS}
    return len(sure) > 1 and bool(sure & TIMES) and (not sure.isdisjoint(_OF_JOBS) or sure >= {"wall_s", "nodes"})


def knows_better(source: Input, fields: Collection[str]) -> bool:
    """Whether the file is a job table that only shares some names with a tool's output, which has `fields`.

    It is if the tool would miss a time or a size, and a table's reading would miss no more columns than that.
    """
    header = find_header(source.head, KNOWN_NAMES)
    names = header.names if header else ()
    tool_s = set(map(column_key, fields))
    only_ours = sum(column_key(name) not in tool_s and bool(grounds([name]).keys() & (TIMES | SIZES)) for name in names)
    only_theirs = sum(column_key(name) in tool_s and not grounds([name]) for name in names)
    return only_ours >= max(1, only_theirs)


def advice(source: Input) -> str | None:
    first_row = likely_header(source.head)
    return f"if it is a table of jobs, {mapping_advice(first_row)}" if first_row else None


def read(inputs: Sequence[Input], options: ReadOptions, backend: str = "csv") -> Iterator[Batch]:
    with ContentIds() as ids:
        for table in gathered(chain.from_iterable(_read_one(source, options) for source in inputs)):
            yield table.as_batch(backend, ids)


def _read_one(source: Input, options: ReadOptions) -> Iterator[JobTable]:
    source = with_its_encoding(source)
    header = find_header(source.head, [*KNOWN_NAMES, *options.columns])
    if header is None:
        missing = f"a column {next(iter(options.columns))!r}" if options.columns else "a column of the jobs view"
        raise InputError(f"{source.name}: no header row with {missing}; {advice(source) or mapping_advice({})}")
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
