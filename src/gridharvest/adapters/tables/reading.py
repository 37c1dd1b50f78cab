"""Turn CSV inputs into SQL with the columns that a caller asks for, read as text, numbers or times."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import chain

import numpy as np
import pyarrow as pa

from gridharvest.adapters.contract import ORIGIN_STRIDE, Batch, ReadOptions
from gridharvest.adapters.errors import InputError
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import CHUNK_CHARS
from gridharvest.adapters.parsing.arrays import to_arrow, to_numpy
from gridharvest.adapters.sql.quoting import identifier, literal
from gridharvest.adapters.tables.cells import read_cells, with_its_encoding
from gridharvest.adapters.tables.header import Header, column_key, find_header
from gridharvest.adapters.tables.spelling import Spelling, find_spelling

_NO_VALUE = ("", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "unknown", "\\n")


RowTest = Callable[[Mapping[str, str]], bool]


class Kind(Enum):
    TEXT = auto()
    NUMBER = auto()
    TIME = auto()


@dataclass(frozen=True)
class Table:
    """`query` reads the Arrow table `cells`. It gives `position`, `problem`, `raw` and each column asked
    for, NULL unless it is `present`. Numbers are DOUBLE; times are text that `conform` reads."""

    query: str
    cells: pa.Table
    origins: list[str]
    present: frozenset[str]
    ignored: tuple[str, ...] = ()

    def batch(self, backend: str, query: str, notes: Sequence[str] = ()) -> Batch:
        """A batch whose `query` builds on this table's."""
        return Batch(backend, query, {"cells": self.cells}, self.origins, notes=notes)


def read_tables(
    inputs: Sequence[Input], kinds: Mapping[str, Kind], options: ReadOptions, may_lead: RowTest = lambda cells: True
) -> Iterator[Table]:
    """Bounded tables. Small files with the same header and spelling share one.

    A long file is cut only before a row that `may_lead`, going by its cells.
    """
    waiting: list[Table] = []
    size = 0
    for table in chain.from_iterable(_read_one(source, kinds, options, may_lead) for source in inputs):
        if waiting and (table.query != waiting[0].query or size > CHUNK_CHARS // 2):
            yield joined(waiting)
            waiting, size = [], 0
        waiting.append(table)
        size += table.cells.nbytes
    if waiting:
        yield joined(waiting)


def joined(tables: Sequence[Table]) -> Table:
    """One table from several that have the same query."""
    origins = list(dict.fromkeys(origin for table in tables for origin in table.origins))
    numbers = {origin: number for number, origin in enumerate(origins)}
    pieces = []
    for table in tables:
        index, line = divmod(to_numpy(table.cells["position"].combine_chunks()), ORIGIN_STRIDE)
        offsets = np.array([numbers[origin] * ORIGIN_STRIDE for origin in table.origins])
        pieces.append(table.cells.set_column(0, "position", to_arrow(offsets[index] + line)))
    return replace(tables[0], cells=pa.concat_tables(pieces).combine_chunks(), origins=origins)


def table_of(records: Sequence[Mapping[str, object]], kinds: Mapping[str, Kind], origin: str, first: int = 1) -> Table:
    """The same as `read_tables` gives, for records that came as dictionaries."""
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
    places = {name: place for place, name in enumerate(names)}
    query = _query(Header(0, ",", tuple(names)), places, kinds, Spelling())
    return Table(query, pa.table(columns), [origin], frozenset(names))


def column_places(
    names: Sequence[str], wanted: Mapping[str, Kind], options: ReadOptions, origin: str
) -> dict[str, int]:
    """Where each wanted column stands among `names`. The user's mapping comes first."""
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


def _read_one(source: Input, kinds: Mapping[str, Kind], options: ReadOptions, may_lead: RowTest) -> Iterator[Table]:
    source = with_its_encoding(source)
    header = find_header(source.head, [*kinds, *options.columns])
    if header is None:
        raise InputError(f"{source.name}: no header row with any of the columns {', '.join(kinds)}")
    places = column_places(header.names, kinds, options, f"{source.name}, line {header.line}")
    ignored = tuple(
        name.strip() for place, name in enumerate(header.names) if place not in places.values() and name.strip()
    )
    numbers, times = (
        [f"c{place}" for name, place in places.items() if kinds[name] is kind] for kind in (Kind.NUMBER, Kind.TIME)
    )
    query = None
    for cells in read_cells(source, header, lambda row: may_lead({name: row[at] for name, at in places.items()})):
        query = query or _query(
            header,
            places,
            kinds,
            find_spelling(cells, numbers, times, source.name, options.day_first, header.separator),
        )
        yield Table(query, cells, [source.name], frozenset(places), ignored)


def _query(header: Header, places: Mapping[str, int], kinds: Mapping[str, Kind], spelling: Spelling) -> str:
    cleaned, values, faults = [], [], []
    for name, kind in kinds.items():
        if name not in places:
            values.append(f"NULL::{'DOUBLE' if kind is Kind.NUMBER else 'VARCHAR'} AS {identifier(name)}")
            continue
        cell = f"t{places[name]}"
        cleaned.append(f"tidy_cell(c{places[name]}) AS {cell}")
        known = f"NOT list_contains({list(_NO_VALUE)}, lower({cell}))"
        if kind is Kind.TEXT:
            values.append(f"nfc_normalize(nullif({cell}, '')) AS {identifier(name)}")
        elif kind is Kind.TIME:
            values.append(f"{spelling.time(cell)} AS {identifier(name)}")
            message = f"unreadable({literal(name)}, {cell}) || '; write times as 2026-07-01 13:00:00+02:00'"
            faults.append(f"WHEN {identifier(name)} IS NULL AND {known} THEN {message}")
        else:
            values.append(f"{spelling.number(cell)} AS {identifier(name)}")
            faults.append(f"WHEN {identifier(name)} IS NULL AND {known} THEN unreadable({literal(name)}, {cell})")
    every_cell = [f"c{place}" for place in range(len(header.names))] or ["''"]
    separator = literal(header.separator)
    return f"""
        SELECT position, coalesce(raw, row_text) AS raw, {", ".join(map(identifier, kinds))},
            coalesce(problem, CASE
                WHEN regexp_matches(row_text, '(?i)^\\W*(grand )?(totals?|sum)[: ]*([,;|\\t][-.,;|\\t\\d ]*)?$')
                THEN 'a totals row'
                {" ".join(faults)}
            END) AS problem
        FROM (
            SELECT *, {", ".join(values)}
            FROM (SELECT *, {"".join(f"{column}, " for column in cleaned)}
                concat_ws({separator}, {", ".join(every_cell)}) AS row_text FROM cells)
        )
        -- Empty rows, and the header again where files were joined, are no records.
        WHERE problem IS NOT NULL OR regexp_matches(row_text, '[^\\s,;|]')
            AND row_text <> {literal(header.separator.join(header.names))}"""
