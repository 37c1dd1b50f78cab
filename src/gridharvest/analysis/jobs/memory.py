"""Keep DuckDB from taking memory that it does not need: by default it fills most of the machine's."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import duckdb

# With less for each thread, DuckDB may fail rather than spill to disk.
_MB_A_THREAD = 150
_LEAST_MB = 600


@contextmanager
def little_memory(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """Lower DuckDB's memory limit for the block, so that large sorts spill to disk, and empty its cache after it."""
    ((limit, threads),) = connection.execute(
        "SELECT current_setting('memory_limit'), current_setting('threads')"
    ).fetchall()
    connection.execute(f"SET memory_limit = '{max(_LEAST_MB, _MB_A_THREAD * threads)}MB'")
    try:
        yield
        # A low limit is the only way to empty the cache.
        with suppress(duckdb.OutOfMemoryException):
            connection.execute("SET memory_limit = '20MB'")
    finally:
        # The setting reads rounded down, so without a further digit it would shrink at every use.
        connection.execute("SET memory_limit = '{}'".format(re.sub(r"\.\d", r"\g<0>5", limit)))
