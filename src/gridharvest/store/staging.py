"""Run batches into Parquet files, outside the store's lock, and count what became of each record."""

import os
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

import duckdb

from gridharvest.adapters.conform import conformed_query, prepare_connection
from gridharvest.adapters.contract import ORIGIN_STRIDE, Batch, FileDigests, ReadOptions, SiteFacts
from gridharvest.common.errors import InputError
from gridharvest.common.quoting import literal
from gridharvest.store.database import open_database

# Each batch in flight holds about 150 MB.
_WORKERS = min(4, os.cpu_count() or 1)
# An origin with more rejects than this, and more than readable records, is junk or in another format.
MAX_REJECTS = 250_000
_QUICK_PARQUET = "FORMAT parquet, COMPRESSION lz4, WRITE_BLOOM_FILTER false, DICTIONARY_SIZE_LIMIT 1024"

Conform = Callable[[duckdb.DuckDBPyConnection, Batch, ReadOptions], str]


@dataclass
class Tally:
    """What became of the records of one origin."""

    jobs: int = 0
    rejected: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    zone_assumed: bool = False
    first_problem: str | None = None
    # Jobs that were kept without one of their cells.
    flawed: int = 0
    first_flaw: str | None = None

    def add(self, other: "Tally") -> None:
        self.jobs += other.jobs
        self.rejected += other.rejected
        self.skipped += other.skipped
        self.zone_assumed |= other.zone_assumed
        self.first_problem = self.first_problem or other.first_problem
        self.flawed += other.flawed
        self.first_flaw = self.first_flaw or other.first_flaw


@dataclass(frozen=True)
class Staged:
    """A batch on disk. `tallies` has an entry for each of `origins`."""

    path: Path
    backend: str
    origins: list[str]
    tallies: list[Tally]
    sites: list[SiteFacts]
    notes: list[str]
    options: ReadOptions
    files: Mapping[str, FileDigests]

    @property
    def is_empty(self) -> bool:
        return not self.sites and not any(tally.jobs or tally.rejected for tally in self.tallies)


def stage(
    batches: Iterable[Batch], options: ReadOptions, folder: Path, conform: Conform = conformed_query
) -> Iterator[Staged]:
    """Stage batches side by side, each through the SQL that `conform` gives, and yield them in their own order.

    Raises `InputError` as soon as an origin proves to hold mostly rejects, and too many to keep.
    """
    totals: dict[str, Tally] = defaultdict(Tally)
    with closing(_stage_all(batches, options, folder, conform)) as staged:
        for batch in staged:
            for origin, tally in zip(batch.origins, batch.tallies, strict=True):
                total = totals[origin]
                total.add(tally)
                if total.rejected > max(MAX_REJECTS, total.jobs + total.skipped.total()):
                    raise InputError(
                        f"{origin}: gave up after more than {MAX_REJECTS:,} unreadable records; {total.first_problem}"
                    )
            yield batch


def _stage_all(batches: Iterable[Batch], options: ReadOptions, folder: Path, conform: Conform) -> Generator[Staged]:
    batches = iter(batches)
    if (first := next(batches, None)) is None:
        return
    with open_database() as database, ThreadPoolExecutor(_WORKERS) as pool:
        # A batch is too small for DuckDB to share among threads, so the batches run in parallel instead.
        database.execute(f"SET threads = 1; SET temp_directory = {literal(str(folder / 'spill'))}")
        prepare_connection(database)
        running: deque[Future[Staged]] = deque()
        running.append(pool.submit(_stage_one, database.cursor(), first, options, folder, conform))
        # Else the first batch would stay in memory to the end.
        del first
        for batch in batches:
            running.append(pool.submit(_stage_one, database.cursor(), batch, options, folder, conform))
            if len(running) > _WORKERS:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def _stage_one(
    cursor: duckdb.DuckDBPyConnection, batch: Batch, options: ReadOptions, folder: Path, conform: Conform
) -> Staged:
    """Write the batch's conformed records to a new Parquet file in `folder`, count them, and close `cursor`."""
    path = folder / f"{uuid4().hex}.parquet"
    with cursor:
        try:
            query = conform(cursor, batch, options)
            cursor.execute(f"COPY ({query}) TO {literal(str(path))} ({_QUICK_PARQUET})")
        except (duckdb.DataError, duckdb.InvalidInputException, duckdb.OutOfMemoryException) as error:
            raise InputError(f"{batch.origins[0]}: {str(error).splitlines()[0]}") from error
        except duckdb.IOException as error:
            raise OSError(f"cannot stage {batch.origins[0]}: {str(error).splitlines()[0]}") from error
        tallies = _tally(cursor, path, len(batch.origins))
    return Staged(
        path, batch.backend, list(batch.origins), tallies, list(batch.sites), list(batch.notes), options, batch.files
    )


def _tally(cursor: duckdb.DuckDBPyConnection, path: Path, origin_count: int) -> list[Tally]:
    """Return a tally for each origin of the records in the Parquet file at `path`."""
    tallies = [Tally() for _ in range(origin_count)]
    outcomes = cursor.execute(f"""
        SELECT position // {ORIGIN_STRIDE}, CASE WHEN problem IS NULL THEN skipped END, problem IS NOT NULL,
            sum(records), count(zone) > 0, min(position) % {ORIGIN_STRIDE}, arg_min(problem, position), count(flaw),
            arg_min('line ' || position % {ORIGIN_STRIDE} || ': ' || flaw, position)
        FROM read_parquet({literal(str(path))}) GROUP BY ALL""").fetchall()
    for origin, skipped, rejected, count, zone_assumed, line, problem, flawed, flaw in outcomes:
        tally = tallies[origin]
        if rejected:
            tally.rejected = count
            tally.first_problem = f"line {line}: {problem}"
        elif skipped:
            tally.skipped[skipped] = count
        else:
            tally.jobs = count
            tally.zone_assumed = zone_assumed
            tally.flawed = flawed
            tally.first_flaw = flaw
    return tallies
