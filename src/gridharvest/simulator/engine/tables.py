"""Tables whose rows are declared as dataclasses, so that mypy checks the fields that compiled code reads.

A table is a NumPy array of records. A row that is declared frozen is never written once the run has begun.
"""

from dataclasses import fields
from functools import cache
from typing import Annotated, Any, Protocol, TypeVar, cast, get_args, overload

import numpy as np
from numpy.typing import NDArray

Row = TypeVar("Row", covariant=True)
Record = TypeVar("Record")

Index = Annotated[int, np.int32]
"""The number of a row in another table, or `NONE`."""
Code = Annotated[int, np.int8]
"""One of a few named constants."""
Array = NDArray[Any]

NONE = -1


class Table(Protocol[Row]):
    """A number gives a row, and a field's name gives its column."""

    @overload
    def __getitem__(self, key: int) -> Row: ...
    @overload
    def __getitem__(self, key: str | slice | Array) -> Array: ...
    def __setitem__(self, key: Any, value: Any) -> None: ...
    def __len__(self) -> int: ...


def table_of(row: type[Record], count: int, **columns: Any) -> Table[Record]:
    """Return a table with these columns and zeros in the others. Rows that are never touched take no memory."""
    table = np.zeros(count, _layout(cast(type, row)))
    for name, values in columns.items():
        table[name] = values
    return cast(Table[Record], table)


def record_of(row: type[Record], **values: Any) -> Record:
    """Return a single row that compiled code changes in place."""
    return cast(Record, cast(Array, table_of(row, 1, **values)).view(_attribute_layout(cast(type, row)))[0])


def enlarged(table: Record, count: int) -> Record:
    """Return a table or array with at least `count` rows: the same, or a copy with zeros added."""
    old = cast(Array, table)
    if len(old) >= count:
        return table
    new = np.zeros((count, *old.shape[1:]), old.dtype)
    new[: len(old)] = old
    return cast(Record, new)


def lists_of(owners: Array, members: Array, count: int) -> tuple[Array, Array]:
    """Return `(starts, items)`, so that `items[starts[n] : starts[n + 1]]` are the members of owner n, in order."""
    starts = np.zeros(count + 1, np.int64)
    if len(owners):
        np.cumsum(np.bincount(owners, minlength=count), out=starts[1:])
    return starts, members[np.argsort(owners, kind="stable")].astype(np.int32)


@cache
def _layout(row: type) -> np.dtype[np.void]:
    kinds = [(field.name, (get_args(field.type) or [field.type])[-1]) for field in fields(row)]
    # The widest fields come first, so that alignment wastes no bytes.
    return np.dtype(sorted(kinds, key=lambda kind: -np.dtype(kind[1]).itemsize), align=True)


@cache
def _attribute_layout(row: type) -> np.dtype[Any]:
    """Return the layout under which Python, too, reads a row's fields as attributes."""
    return np.dtype((np.record, _layout(row)))
