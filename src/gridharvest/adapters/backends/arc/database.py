"""Open A-REX's SQLite database without writing to it, and read its jobs in pages."""

import os
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import MAX_LINE_CHARS, read_lines
from gridharvest.common.errors import InputError

MAGIC = "SQLite format 3\0"
PAGE_ROWS = 50_000
# A-REX writes a job's end first and its events a moment later. A start read too early would be missing.
SETTLING_S = 600

_NUMBERS = (
    *("ExitCode", "SubmitTime", "EndTime", "NodeCount", "CPUCount", "UsedMemory", "UsedWalltime"),
    *("UsedCPUUserTime", "UsedCPUKernelTime", "StageInVolume", "StageOutVolume"),
)
# Ids are handed out on first use, so their meaning differs from one database to the next.
_LOOKUPS = {
    "status": ("Status", "StatusID"),
    "queue": ("Queues", "QueueID"),
    "dn": ("Users", "UserID"),
    "vo": ("WLCGVOs", "VOID"),
}
_EVENTS = ("ACCEPTED", "SUBMIT", "LRMSSTART", "LRMSEND", "CANCELING", "FINISHING", "FINISHED")
_INFORMATION = ("jobname", "localuser", "nodenames", "benchmark", "lrms", "projectname")
_DUMPED = re.compile(r"CREATE (TABLE|(UNIQUE )?INDEX) |INSERT INTO ", re.IGNORECASE)


@contextmanager
def opened(path: Path, name: str, *, at_rest: bool = False) -> Iterator[sqlite3.Connection]:
    """Give a read-only connection to the database at `path`, which messages call `name`.

    In WAL mode a reader never holds A-REX up. `at_rest` says that nothing writes the file, so that none of that mode's
    side files need be made.
    """
    # With no log of its own the file is complete, and SQLite could not make one in a folder that is not ours.
    immutable = not Path(f"{path.resolve()}-wal").exists() and (at_rest or not os.access(path.parent, os.W_OK))
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable={immutable:d}", uri=True)) as db:
            db.text_factory = lambda text: text.decode(errors="replace")
            yield db
    except sqlite3.Error as error:
        raise InputError(f"{name}: not a readable ARC accounting database: {error}") from None


@contextmanager
def opened_input(source: Input) -> Iterator[sqlite3.Connection]:
    """Give a read-only connection to `source`, which is the database itself, a compressed copy, or its SQL dump."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "accounting.db")
        if not source.head.startswith(MAGIC):
            _restore(source, path)
        elif plain := source.plain_path:
            path = plain
        else:
            with path.open("wb") as copy:
                copy.writelines(source.blocks())
        with opened(path, source.name, at_rest=True) as db:
            yield db


def _restore(dump: Input, path: Path) -> None:
    """Build a database at `path` from an SQL dump.

    Only tables, indexes and literal rows are made: a dump is data, and may not attach files or run queries.
    """
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA synchronous = OFF")
        db.set_authorizer(_deny_queries)
        for number, statement in _statements(dump):
            try:
                if _DUMPED.match(statement):
                    db.execute(statement)
            except sqlite3.Error as error:
                raise InputError(f"{dump.name}, line {number}: {error}") from None
        db.commit()


def _deny_queries(action: int, *details: str | None) -> int:
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_SELECT else sqlite3.SQLITE_OK


def _statements(dump: Input) -> Iterator[tuple[int, str]]:
    """Yield the number of each statement's first line, and its text."""
    statement = ""
    first = 0
    for lines in read_lines([dump]):
        for number, line in zip(lines.table["position"].to_pylist(), lines.table["text"].to_pylist(), strict=True):
            if "\0" in line:
                raise InputError(f"{dump.name}, line {number}: a NUL byte, which no SQL dump has")
            if not statement:
                first = number
                line = "" if line.startswith("--") else line.lstrip()
            statement += f"{line}\n" if line else ""
            if line.rstrip().endswith(";") and sqlite3.complete_statement(statement):
                yield first, statement
                statement = ""
            elif len(statement) > MAX_LINE_CHARS:
                raise InputError(f"{dump.name}, line {first}: a statement over {MAX_LINE_CHARS >> 20} MiB")
    if statement:
        raise InputError(f"{dump.name}, line {first}: the dump ends inside a statement")


def pages(db: sqlite3.Connection, after: float = float("-inf"), until: float = float("inf")) -> Iterator[pa.Table]:
    """Yield tables of the jobs that ended between two Unix times, in order of their end, with every value as text."""
    columns = _columns(db)
    query = f"""
        SELECT EndTime, RecordID, {", ".join(f"CAST({value} AS TEXT)" for value in columns.values())} FROM AAR
        WHERE (EndTime, RecordID) > (?, ?) AND (EndTime <= ? OR typeof(EndTime) = 'text')
        ORDER BY EndTime, RecordID LIMIT {PAGE_ROWS}"""
    last = (after, float("inf"))
    while rows := db.execute(query, (*last, until)).fetchall():
        last = rows[-1][:2]
        _, positions, *values = zip(*rows, strict=True)
        texts = {name: pa.array(column, pa.string()) for name, column in zip(columns, values, strict=True)}
        yield pa.table({"position": pa.array(positions, pa.int64()), **texts})


def _columns(db: sqlite3.Connection) -> dict[str, str]:
    """Return the SQLite expression for each column of a page."""

    def keyed_value(table: str, prefix: str, value: str, key: str) -> str:
        # The + keeps SQLite on the index by record: by key, it would scan all jobs for each job.
        return f"(SELECT max({value}) FROM {table} t WHERE t.RecordID = AAR.RecordID AND +{prefix}Key = '{key}')"

    columns = {name: name for name in ("JobID", "LocalJobID", *_NUMBERS)}
    columns |= {key: keyed_value("JobEvents", "Event", "EventTime", key) for key in _EVENTS}
    columns |= {key: keyed_value("JobExtraInfo", "Info", "InfoValue", key) for key in _INFORMATION}
    lookups = dict(_LOOKUPS)
    # ARC 7 gives the benchmark a table of its own.
    if db.execute("SELECT 1 FROM pragma_table_info('AAR') WHERE name = 'BenchmarkID'").fetchall():
        lookups["benchmark"] = ("Benchmarks", "BenchmarkID")
    columns |= {name: f"(SELECT Name FROM {table} WHERE ID = {key})" for name, (table, key) in lookups.items()}
    columns["endpoint"] = "(SELECT URL FROM Endpoints WHERE ID = EndpointID)"
    columns["recent"] = f"EndTime > {time.time() - SETTLING_S}"
    return columns
