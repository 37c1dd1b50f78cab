"""Copy the store while a client may be writing to it, and write as little as can be."""

import hashlib
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb

from gridharvest.common.errors import HarvesterError
from gridharvest.store.database import open_database
from gridharvest.store.files.sidecars import sidecar

# DuckDB's layout: three headers, of which each checkpoint rewrites one, then blocks.
_HEADER_BYTES = 3 * 2**12
_BLOCK_BYTES = 2**18
_TRIES = 10


@dataclass(frozen=True)
class Copied:
    """The `signature` of the version that was copied, and what the copy cost."""

    signature: str
    bytes_written: int


def signature(path: Path) -> str:
    """Return a digest of the file's headers, which changes with every checkpoint."""
    with path.open("rb") as file:
        return hashlib.sha256(file.read(_HEADER_BYTES)).hexdigest()


def copy_store(store: Path, target: Path) -> Copied:
    """Copy the file and a client's write-ahead log. If `target` exists, only the blocks that differ are written."""
    written = 0
    for _ in range(_TRIES):
        before = signature(store)
        if target.exists():
            written += _write_differing_blocks(store, target)
        else:
            shutil.copyfile(store, target)
            written += target.stat().st_size
        sidecar(target, "wal").unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.copyfile(sidecar(store, "wal"), sidecar(target, "wal"))
        # A checkpoint reuses no block of the last one, so the copy is whole if the headers stood still.
        if before == signature(target) == signature(store):
            return Copied(before, written)
    raise HarvesterError(f"another program keeps writing to {store}; it should open the store read-only")


def restore_tail(store: Path, copy: Path) -> None:
    """Put back the blocks that a checkpoint cut off the copy's end.

    DuckDB reads a file's header, closes it and opens it again. A client that does so across the replacement has the
    old header and the new file. One checkpoint overwrites no block of the old version, so that is still whole.
    """
    with suppress(FileNotFoundError), store.open("rb") as old, copy.open("ab") as new:
        old.seek(new.tell())
        shutil.copyfileobj(old, new)


def open_copy(path: Path, *, read_only: bool = False) -> duckdb.DuckDBPyConnection:
    """Return a connection to a copy of the store. A write-ahead log of another version of the file is deleted."""
    try:
        return open_database(path, read_only=read_only)
    except duckdb.Error:
        if not sidecar(path, "wal").exists():
            raise
    sidecar(path, "wal").unlink()
    return open_database(path, read_only=read_only)


def _write_differing_blocks(source: Path, target: Path) -> int:
    """Make `target` equal to `source`, and return the number of bytes that had to be written."""
    written = offset = 0
    with source.open("rb", buffering=0) as new, target.open("r+b") as old:
        while block := os.pread(new.fileno(), _BLOCK_BYTES if offset else _HEADER_BYTES, offset):
            if block != os.pread(old.fileno(), len(block), offset):
                old.seek(offset)
                written += old.write(block)
            offset += len(block)
        old.truncate(offset)
    return written
