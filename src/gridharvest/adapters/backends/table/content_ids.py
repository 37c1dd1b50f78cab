"""Ids for rows that have none. The same row gets the same id in any file; equal rows within a file stay apart."""

from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import Self

import duckdb

from gridharvest.adapters.conform import prepare_connection, register
from gridharvest.adapters.contract import ORIGIN_STRIDE, Batch
from gridharvest.adapters.record import COLUMNS
from gridharvest.common.errors import InputError


class ContentIds:
    """Makes ids from a row's values and from how many equal rows came before it in its file.

    It remembers the rows that it has seen, so a long file can go through it a batch at a time.
    """

    def __init__(self) -> None:
        self._cleanup = ExitStack()
        self._origins: dict[str, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def added_to(self, batch: Batch, rows: str, present: Collection[str]) -> Batch:
        """Return `batch` with a `job_id`, unless that is among the `present` columns already.

        `rows` is the query for the values as they were read, on which the batch's own query builds.
        """
        if "job_id" in present:
            return batch
        values = ", ".join(f"{name}::VARCHAR" for name in COLUMNS if name in present)
        origins = [self._origins.setdefault(name, len(self._origins)) for name in batch.origins]
        register(self._database, batch)
        try:
            self._database.execute(f"""
                CREATE OR REPLACE TABLE fresh AS
                SELECT position, {origins}[1 + position // {ORIGIN_STRIDE}] AS origin,
                    ('0x' || left(md5(to_json([{values}])), 16))::UBIGINT AS digest
                FROM ({rows});
                CREATE OR REPLACE TABLE numbered AS
                SELECT position, digest,
                    coalesce(earlier, 0) + row_number() OVER (PARTITION BY origin, digest ORDER BY position) AS repeat
                FROM fresh LEFT JOIN (
                    SELECT *, count(*) AS earlier FROM seen SEMI JOIN fresh USING (origin, digest) GROUP BY ALL
                ) USING (origin, digest);
                INSERT INTO seen SELECT origin, digest FROM fresh""")
        except (duckdb.DataError, duckdb.InvalidInputException) as error:
            raise InputError(f"{batch.origins[0]}: {str(error).splitlines()[0]}") from error
        ids = self._database.sql("SELECT position, printf('%016x-%d', digest, repeat) AS job_id FROM numbered")
        query = f"FROM ({batch.query}) JOIN ids USING (position)"
        return replace(batch, query=query, tables={**batch.tables, "ids": ids.to_arrow_table()})

    @cached_property
    def _database(self) -> duckdb.DuckDBPyConnection:
        spill = self._cleanup.enter_context(TemporaryDirectory(prefix="gridharvest-"))
        database = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": spill})
        self._cleanup.enter_context(database)
        database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        database.execute("CREATE TABLE seen (origin INTEGER, digest UBIGINT)")
        prepare_connection(database)
        return database
