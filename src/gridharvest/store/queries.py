"""Ad-hoc SQL, and the users' own views."""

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
    """A query whose rows have yet to be fetched."""

    connection: duckdb.DuckDBPyConnection
    relation: duckdb.DuckDBPyRelation

    def texts(self, expression: str) -> Iterator[list[str]]:
        """Yield the text of the SQL `expression` for each row, a block of rows at a time, so that memory stays flat."""
        rows = self.connection.execute(self.relation.project(expression).sql_query())
        while block := rows.fetchmany(_ROWS_AT_A_TIME):
            yield [text for (text,) in block]


@contextmanager
def run_query(query: str, store: StorePath) -> Iterator[Result]:
    """Yield the result of a read-only query, to be fetched inside the block. A fault raises `HarvesterError`."""
    with connect(store) as connection:
        try:
            result = connection.sql(query)
            if result is None:
                raise HarvesterError("the statement returns no rows")
            yield Result(connection, result)
        except duckdb.Error as error:
            raise HarvesterError(str(error)) from error


def sql(query: str, store: StorePath = DEFAULT_STORE) -> "pd.DataFrame":
    """Run a query on the store, read-only, and return its rows."""
    with run_query(query, store) as result:
        frame: pd.DataFrame = result.relation.df()
    return frame


def save_view(name: str, query: str, store: StorePath = DEFAULT_STORE, *, table: bool = False) -> None:
    """Keep a query in the store as a view, or its present result as a `table`. One of that name is replaced."""
    with _changing_user_object(name, store) as connection:
        statements = connection.extract_statements(query)
        if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
            raise HarvesterError("give one SELECT query")
        kind = "TABLE" if table else "VIEW"
        connection.execute(f"CREATE OR REPLACE {kind} {identifier(name)} AS {statements[0].query}")


def drop_view(name: str, store: StorePath = DEFAULT_STORE, *, table: bool = False) -> None:
    """Delete a view, or a `table`, of your own."""
    with _changing_user_object(name, store) as connection:
        connection.execute(f"DROP {'TABLE' if table else 'VIEW'} {identifier(name)}")


@contextmanager
def _changing_user_object(name: str, store: StorePath) -> Iterator[duckdb.DuckDBPyConnection]:
    from gridharvest.store.publication import publishing

    if name.lower() in OUR_NAMES:
        raise HarvesterError(f"{name} belongs to gridharvest; choose another name")
    with publishing(existing_store(store)) as draft:
        try:
            yield draft.connection
        except duckdb.Error as error:
            raise HarvesterError(str(error)) from error
        draft.changed = True
