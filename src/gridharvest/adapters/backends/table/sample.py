"""The first rows of a table, read on trial to see what a column holds."""

from collections.abc import Callable, Mapping
from functools import cache

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from gridharvest.adapters.conform import prepare_connection, register_table
from gridharvest.adapters.sql import local_time
from gridharvest.adapters.tables.reading import Field, Kind
from gridharvest.common.errors import InputError

_ROWS = 10_000
# Early in 1973. A smaller time counts from the start of a trace.
_EARLIEST_DATE_S = 1e8
# Seconds from the start of a trace, or the dates that they make.
_NEAR_1970 = r"^\s*(-?\d{1,8}([.,]\d*)?\s*$|19(69|7\d)-|\D*$)"


class Sample:
    """The first rows of `cells`. `query` takes fields by name, and returns SQL that reads them from that table."""

    def __init__(self, origin: str, cells: pa.Table, query: Callable[[Mapping[str, Field]], str]) -> None:
        self.origin = origin
        self.query = query
        self._cells = cells.slice(0, _ROWS)
        self._numbers: dict[Field, list[float | None]] = {}

    def texts(self, field: Field) -> list[str]:
        """Return the field's cells that are not empty, as text."""
        return [
            text for value in self._cells[field.cell].to_pylist() if value is not None and (text := str(value).strip())
        ]

    def has_values(self, field: Field) -> bool:
        """Return whether any of the field's cells holds more than spaces."""
        column = self._cells[field.cell]
        return bool(self.matching(field, r"\S")) if column.type == pa.string() else column.null_count < len(column)

    def is_list(self, field: Field) -> bool:
        return bool(pa.types.is_nested(self._cells[field.cell].type))

    def matching(self, field: Field, pattern: str) -> int:
        """Return how many of the field's cells contain `pattern`."""
        column = self._cells[field.cell]
        if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
            return 0
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.timestamp(column.type.unit))
        return int(pc.sum(pc.match_substring_regex(column.cast(pa.string()), pattern)).as_py() or 0)

    def is_dated(self, field: Field) -> bool:
        """Return whether a time column has real dates, and does not count from the start of a trace."""
        if field.kind is not Kind.TIME:
            return any(seconds and seconds > _EARLIEST_DATE_S for seconds in self.numbers(field))
        return self.matching(field, _NEAR_1970) < self.matching(field, "")

    def numbers(self, field: Field) -> list[float | None]:
        """Return each row's value as a number. A time is Unix seconds, as if it were UTC where it states no zone."""
        if field not in self._numbers:
            value = "try_cast(value::VARCHAR AS DOUBLE)"
            if field.kind is Kind.TIME:
                value = f"epoch({local_time.instant('value::VARCHAR', 'UTC')})"
            with _database().cursor() as cursor:
                register_table(cursor, "cells", self._cells)
                try:
                    rows = cursor.sql(
                        f"SELECT {value} FROM ({self.query({'value': field})}) ORDER BY position"
                    ).fetchall()
                except (duckdb.DataError, duckdb.InvalidInputException) as error:
                    raise InputError(f"{self.origin}: {str(error).splitlines()[0]}") from error
            self._numbers[field] = [number for (number,) in rows]
        return self._numbers[field]

    def between(self, first: Field, last: Field) -> list[float | None]:
        """Return each row's seconds from one time to the other, or None where they give no span."""
        return [_span(start, end) for start, end in zip(self.numbers(first), self.numbers(last), strict=True)]


def _span(start: float | None, end: float | None) -> float | None:
    if start is None or end is None or end < start:
        return None
    # Beside a real date, a time of 0 stands for an event that did not happen.
    return None if start <= 0 and end > _EARLIEST_DATE_S else end - start


@cache
def _database() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    database.execute("SET GLOBAL TimeZone = 'UTC'")
    prepare_connection(database)
    return database
