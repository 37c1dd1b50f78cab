"""Turn CSV inputs into SQL with the columns that a caller asks for, read as text, numbers or times."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from gridharvest.adapters.contract import ORIGIN_STRIDE, Batch, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import CHUNK_CHARS
from gridharvest.adapters.parsing.arrays import to_arrow, to_numpy
from gridharvest.adapters.tables.cells import read_cells, with_its_encoding
from gridharvest.adapters.tables.header import Header, column_key, find_header
from gridharvest.adapters.tables.spelling import Spelling, find_spelling
from gridharvest.common.errors import InputError
from gridharvest.common.quoting import identifier, literal

_NO_VALUE = ("", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "unknown", "\\n")
_TOTALS = r"(?i)^\W*(grand )?(totals?|sum)[: ]*([,;|\t][-.,;:|\t\d ]*)?$"

RowTest = Callable[[Mapping[str, str]], bool]


class Kind(Enum):
    """What the cells of a column are read as."""

    TEXT = auto()
    NUMBER = auto()
    TIME = auto()
    # A number or a clock reading such as 1-02:00:05; read as seconds.
    DURATION = auto()
    # A number, which a signal may follow: 1:0.
    EXIT_CODE = auto()


_ALSO_NO_VALUE = {
    Kind.TIME: ("never", "0000-00-00"),
    Kind.DURATION: ("unlimited", "infinite", "partition_limit"),
}


class Field(NamedTuple):
    """One of a table's columns and how to read it. A plain number in it is multiplied by `scale`."""

    place: int
    kind: Kind
    scale: float = 1

    @property
    def cell(self) -> str:
        return f"c{self.place}"


@dataclass(frozen=True)
class Table:
    """Rows of text in the Arrow table `cells`, with the `query` that reads their values.

    The query gives `position`, `problem`, `flaw`, `raw` and each column asked for, which is NULL unless it is
    `present`. Numbers are DOUBLE, and times are text that `conform` reads.
    """

    query: str
    cells: pa.Table
    origins: list[str]
    present: frozenset[str]

    def batch(self, backend: str, query: str, notes: Sequence[str] = ()) -> Batch:
        """Return a batch whose `query` builds on this table's."""
        return Batch(backend, query, {"cells": self.cells}, self.origins, notes=notes)

    def reads_like(self, other: "Table") -> bool:
        return self.query == other.query


AnyTable = TypeVar("AnyTable", bound=Table)


def read_tables(
    inputs: Sequence[Input],
    kinds: Mapping[str, Kind],
    options: ReadOptions,
    may_lead: RowTest = lambda cells: True,
    optional: Collection[str] = (),
) -> Iterator[Table]:
    """Yield the inputs' rows in tables of bounded size. Small files with the same header and spelling share one.

    A long file is cut only before a row that `may_lead`, going by its cells. An unreadable cell is its row's
    `problem`, or only a `flaw` if its column is `optional`.
    """
    return gathered(chain.from_iterable(_read_one(source, kinds, options, may_lead, optional) for source in inputs))


def gathered(tables: Iterable[AnyTable]) -> Iterator[AnyTable]:
    """Yield the same rows in fewer tables, by joining small neighbours that are read alike."""
    waiting: list[AnyTable] = []
    size = 0
    for table in tables:
        if waiting and (not table.reads_like(waiting[0]) or size > CHUNK_CHARS // 2):
            yield joined(waiting)
            waiting = []
            size = 0
        waiting.append(table)
        size += table.cells.nbytes
    if waiting:
        yield joined(waiting)


def joined(tables: Sequence[AnyTable]) -> AnyTable:
    """Return one table with the rows of several that have the same query."""
    origins = list(dict.fromkeys(origin for table in tables for origin in table.origins))
    numbers = {origin: number for number, origin in enumerate(origins)}
    pieces = []
    for table in tables:
        index, line = divmod(to_numpy(table.cells["position"].combine_chunks()), ORIGIN_STRIDE)
        offsets = np.array([numbers[origin] * ORIGIN_STRIDE for origin in table.origins])
        pieces.append(table.cells.set_column(0, "position", to_arrow(offsets[index] + line)))
    return replace(tables[0], cells=pa.concat_tables(pieces).combine_chunks(), origins=origins)


def table_of(
    records: Sequence[Mapping[str, object]],
    kinds: Mapping[str, Kind],
    origin: str,
    first: int = 1,
    optional: Collection[str] = (),
) -> Table:
    """Return a table like those of `read_tables` for records that came as dictionaries, numbered from `first`."""
    names = [name for name in kinds if any(name in record for record in records)]
    no_text = pa.nulls(len(records), pa.string())
    columns = {
        "position": pa.array(range(first, first + len(records)), pa.int64()),
        "problem": no_text,
        "raw": no_text,
    }
    for place, name in enumerate(names):
        values = (record.get(name) for record in records)
        columns[f"c{place}"] = pa.array(["" if value is None else str(value) for value in values], pa.string())
    fields = {name: Field(place, kinds[name]) for place, name in enumerate(names)}
    query = _query(Header(0, ",", tuple(names)), fields, kinds, Spelling(), optional)
    return Table(query, pa.table(columns), [origin], frozenset(names))


def column_places(
    names: Sequence[str], wanted: Mapping[str, Kind], options: ReadOptions, origin: str
) -> dict[str, int]:
    """Return where each wanted column stands among `names`. The user's mapping comes first."""
    ours = {column_key(name): name for name in wanted}
    keys = [column_key(name) for name in names]
    places = {}
    for theirs, target in options.columns.items():
        if column_key(target) not in ours:
            raise InputError(f"cannot map to {target!r}; the columns are {', '.join(wanted)}")
        if column_key(theirs) not in keys:
            raise InputError(f"{origin}: no column {theirs!r}; it has {', '.join(names)}")
        places[ours[column_key(target)]] = keys.index(column_key(theirs))
    taken = set(places.values())
    for place, key in enumerate(keys):
        if key in ours and place not in taken and ours[key] not in places:
            if keys.count(key) > 1:
                raise InputError(f"{origin}: the column {names[place]!r} appears twice")
            places[ours[key]] = place
    return places


def spelling_of(
    cells: pa.Table, fields: Collection[Field], origin: str, header: Header, options: ReadOptions
) -> Spelling:
    """Return how those of `fields` that are text in `cells` spell their numbers and times."""
    written = [field for field in fields if cells[field.cell].type == pa.string()]
    numbers = [field.cell for field in written if field.kind not in (Kind.TEXT, Kind.TIME)]
    times = [field.cell for field in written if field.kind is Kind.TIME]
    return find_spelling(cells, numbers, times, origin, options.day_first, header.separator)


def text_rows(header: Header) -> str:
    """Return SQL for the rows of `cells` that are records, each with its text as `raw`."""
    every_cell = [f"c{place}" for place in range(len(header.names))] or ["''"]
    return f"""
        SELECT * REPLACE (
            coalesce(raw, row_text) AS raw,
            coalesce(problem, CASE WHEN regexp_matches(row_text, {literal(_TOTALS)}) THEN 'a totals row' END) AS problem
        )
        FROM (SELECT *, concat_ws({literal(header.separator)}, {", ".join(every_cell)}) AS row_text FROM cells) joined
        -- Empty rows, and the header again where files were joined, are no records.
        WHERE joined.problem IS NOT NULL OR regexp_matches(row_text, '[^\\s,;|]')
            AND row_text <> {literal(header.separator.join(header.names))}"""


def values_query(
    rows: str, fields: Mapping[str, Field], spelling: Spelling, optional: Collection[str], ready: Mapping[str, str]
) -> str:
    """Return SQL that reads each of `fields` from the text cells of `rows`. `ready` has SQL for further columns.

    An unreadable cell is its row's `problem`, or only a `flaw` if its column is `optional`.
    """
    cleaned = {f"tidy_cell({field.cell}::VARCHAR) AS t{field.place}" for field in fields.values()}
    values = {**ready, **{name: _value(f"t{field.place}", field, spelling) for name, field in fields.items()}}
    faults = {name: _fault(name, field) for name, field in fields.items() if field.kind is not Kind.TEXT}
    problems = [fault for name, fault in faults.items() if name not in optional]
    flaws = [fault for name, fault in faults.items() if name in optional] or ["NULL"]
    return f"""
        SELECT {", ".join(["position", "raw", *map(identifier, values)])},
            coalesce({", ".join(["problem", *problems])}) AS problem,
            nullif(concat_ws('; ', {", ".join(flaws)}), '') AS flaw
        FROM (
            SELECT {", ".join(["*", *(f"{value} AS {identifier(name)}" for name, value in values.items())])}
            FROM (SELECT {", ".join(["*", *sorted(cleaned)])} FROM ({rows}))
        )"""


def _read_one(
    source: Input, kinds: Mapping[str, Kind], options: ReadOptions, may_lead: RowTest, optional: Collection[str]
) -> Iterator[Table]:
    source = with_its_encoding(source)
    header = find_header(source.head, [*kinds, *options.columns])
    if header is None:
        raise InputError(f"{source.name}: no header row with any of the columns {', '.join(kinds)}")
    places = column_places(header.names, kinds, options, f"{source.name}, line {header.line}")
    fields = {name: Field(place, kinds[name]) for name, place in places.items()}
    query = None
    for cells in read_cells(source, header, lambda row: may_lead({name: row[at] for name, at in places.items()})):
        if query is None:
            spelling = spelling_of(cells, fields.values(), source.name, header, options)
            query = _query(header, fields, kinds, spelling, optional)
        yield Table(query, cells, [source.name], frozenset(places))


def _query(
    header: Header,
    fields: Mapping[str, Field],
    kinds: Mapping[str, Kind],
    spelling: Spelling,
    optional: Collection[str],
) -> str:
    blanks = {
        name: "NULL::VARCHAR" if kind in (Kind.TEXT, Kind.TIME) else "NULL::DOUBLE" for name, kind in kinds.items()
    }
    in_order = {name: fields[name] for name in kinds if name in fields}
    return values_query(text_rows(header), in_order, spelling, optional, blanks)


def _value(cell: str, field: Field, spelling: Spelling) -> str:
    match field.kind:
        case Kind.TEXT:
            return f"nfc_normalize(nullif({cell}, ''))"
        case Kind.TIME:
            return spelling.time(cell)
        case Kind.DURATION:
            return spelling.duration(cell, field.scale)
        case Kind.EXIT_CODE:
            return f"""CASE WHEN regexp_full_match({cell}, '[0-9]+:[0-9]+') THEN try_cast(before({cell}, ':') AS DOUBLE)
                ELSE {spelling.number(cell)} END"""
        case Kind.NUMBER:
            return spelling.number(cell) if field.scale == 1 else f"{spelling.number(cell)} * {field.scale}"


def _fault(name: str, field: Field) -> str:
    """Return SQL for the message about a cell that could not be read. It is NULL for one that says "unknown"."""
    cell = f"t{field.place}"
    no_value = [*_NO_VALUE, *_ALSO_NO_VALUE.get(field.kind, ())]
    message = f"unreadable({literal(name)}, {cell})"
    if field.kind is Kind.TIME:
        message += " || '; write times as 2026-07-01 13:00:00+02:00'"
    elif field.kind is Kind.DURATION:
        message += f" || if(contains({cell}, ':'), '; write durations as 26:00:05', '')"
    return f"CASE WHEN {identifier(name)} IS NULL AND NOT list_contains({no_value}, lower({cell})) THEN {message} END"
