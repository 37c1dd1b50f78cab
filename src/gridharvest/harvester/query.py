"""Ad-hoc, read-only SQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import duckdb

from gridharvest.harvester.configuration.location import DEFAULT_STORE
from gridharvest.harvester.errors import HarvesterError
from gridharvest.harvester.store.reading import StorePath, connect

if TYPE_CHECKING:
    import pandas as pd


@contextmanager
def running(query: str, store: StorePath) -> Iterator[duckdb.DuckDBPyRelation]:
    """The query's result, to be fetched inside the block."""
    with connect(store) as connection:
        try:
            result = connection.sql(query)
            if result is None:
                raise HarvesterError("the statement returns no rows")
            yield result
        except duckdb.Error as error:
            raise HarvesterError(str(error)) from error


def sql(query: str, store: StorePath = DEFAULT_STORE) -> "pd.DataFrame":
    """Run a query on the store, read-only."""
    with running(query, store) as result:
        frame: pd.DataFrame = result.df()
    return frame
