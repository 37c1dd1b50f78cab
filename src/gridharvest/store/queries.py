"""Ad-hoc SQL, and views of people's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import duckdb

from gridharvest.common.errors import HarvesterError
from gridharvest.common.quoting import identifier
from gridharvest.store.location import DEFAULT_STORE, StorePath
from gridharvest.store.reading import connect, existing_store
from gridharvest.store.schema import OUR_NAMES

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_A_TIME = 2048


@dataclass(frozen=True)
class Result:
    connection: duckdb.DuckDBPyConnection
    relation: duckdb.DuckDBPyRelation

    def texts(self, expression: str) -> Iterator[list[str]]:
        """The expression for each row, a block at a time. A relation's own `iter_rows` would hold all rows."""
        rows = self.connection.execute(self.relation.project(expression).sql_query())
        while block := rows.fetchmany(_ROWS_AT_A_TIME):
            yield [text for (text,) in block]


@contextmanager
def running(query: str, store: StorePath) -> Iterator[Result]:
    """The query's result, to be fetched inside the block."""
    with connect(store) as connection:
        try:
            result = connection.sql(query)
            if result is None:
                raise HarvesterError("the statement returns no rows")
            yield Result(connection, result)
        except duckdb.Error as error:
            raise HarvesterError(str(error)) from error


def sql(query: str, store: StorePath = DEFAULT_STORE) -> "pd.DataFrame":
    """Run a query on the store, read-only."""
    with running(query, store) as result:
        frame: pd.DataFrame = result.relation.df()
    return frame


def save_view(name: str, query: str, store: StorePath = DEFAULT_STORE, *, table: bool = False) -> None:
    """Keep a query in the store as a view, or its present result as a `table`. One of that name is replaced."""
    with _changing_own(name, store) as connection:
        result = connection.extract_statements(query)
        if [statement.type for statement in result] != [duckdb.StatementType.SELECT]:
            raise HarvesterError("give one SELECT query")
        connection.execute(f"CREATE OR REPLACE {'TABLE' if table else 'VIEW'} {identifier(name)} AS {result[0].query}")


def drop_view(name: str, store: StorePath = DEFAULT_STORE, *, table: bool = False) -> None:
    """Delete a view, or a `table`, of your own."""
    with _changing_own(name, store) as connection:
        connection.execute(f"DROP {'TABLE' if table else 'VIEW'} {identifier(name)}")


@contextmanager
def _changing_own(name: str, store: StorePath) -> Iterator[duckdb.DuckDBPyConnection]:
    from gridharvest.store.publication import publishing

    if name.lower() in OUR_NAMES:
        raise HarvesterError(f"{name} belongs to gridharvest; choose another name")
    with publishing(existing_store(store)) as draft:
        try:
            yield draft.connection
        except duckdb.Error as error:
            raise HarvesterError(str(error)) from error
        draft.changed = True
