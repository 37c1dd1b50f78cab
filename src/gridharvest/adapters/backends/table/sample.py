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
# Seconds from the start of a trace, or the dates that they make.
_NEAR_1970 = r"^\s*(-?\d{1,8}([.,]\d*)?\s*$|19(69|7\d)-|\D*$)"


class Sample:
    """`query` gives the SQL that reads the fields asked for from the Arrow table `cells`."""

    def __init__(self, origin: str, cells: pa.Table, query: Callable[[Mapping[str, Field]], str]) -> None:
        self.origin = origin
        self.query = query
        self._cells = cells.slice(0, _ROWS)
        self._numbers: dict[Field, list[float | None]] = {}

    def texts(self, field: Field) -> list[str]:
        """The cells that are not empty."""
        return [
            text for value in self._cells[field.cell].to_pylist() if value is not None and (text := str(value).strip())
        ]

    def has_values(self, field: Field) -> bool:
        column = self._cells[field.cell]
        return bool(self.matching(field, r"\S")) if column.type == pa.string() else column.null_count < len(column)

    def is_list(self, field: Field) -> bool:
        return bool(pa.types.is_nested(self._cells[field.cell].type))

    def matching(self, field: Field, pattern: str) -> int:
        """How many cells contain the pattern."""
        column = self._cells[field.cell]
        if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
            return 0
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.timestamp(column.type.unit))
        return int(pc.sum(pc.match_substring_regex(column.cast(pa.string()), pattern)).as_py() or 0)

    def is_dated(self, field: Field) -> bool:
        """Whether a time column has real dates, and does not count from the start of a trace."""
        if field.kind is not Kind.TIME:
            return any(seconds and seconds > 1e8 for seconds in self.numbers(field))
        return self.matching(field, _NEAR_1970) < self.matching(field, "")

    def numbers(self, field: Field) -> list[float | None]:
        """Each row's value; a time as Unix seconds, as if it were UTC where it states no zone."""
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
        """Each row's seconds from one time to the other."""
        pairs = zip(self.numbers(first), self.numbers(last), strict=True)
        return [
            None if start is None or end is None or end < start or start <= 0 < end - 1e8 else end - start
            for start, end in pairs
        ]


@cache
def _database() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    database.execute("SET GLOBAL TimeZone = 'UTC'")
    prepare_connection(database)
    return database
