"""What a back end's format hands over: batches of rows, each described by one SQL query."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from gridharvest.adapters.inputs import Input
from gridharvest.common.errors import UnrecognisedInput

# A position is `origin index * ORIGIN_STRIDE + line or record number`, so that many small
# files can share one batch and still be told apart. With one origin it is just the number.
ORIGIN_STRIDE = 2**40

# How far a source has come, as JSON that only the source reads. It is empty at the first harvest.
Cursor = dict[str, Any]

UNFINISHED = "unfinished jobs, left for a later import"

# `refuse_other_outputs` looks no further: a heading comes early, and other formats' records may quote one.
_OPENING_CHARS = 4096


@dataclass(frozen=True)
class SiteFacts:
    """What a log's header or the configuration says about a facility. A value is None where it says nothing."""

    site: str | None
    timezone: str | None = None
    cores: int | None = None
    nodes: int | None = None
    valid_from: datetime | None = None
    valid_to: datetime | None = None
    staff_groups: tuple[str, ...] = ()
    interactive_queues: tuple[str, ...] = ()


@dataclass(frozen=True)
class Host:
    """One machine of the inventory, from `valid_from` to `valid_to`; None leaves that end open.

    `cores` counts what the back end hands out to jobs.
    """

    host: str
    cpu_model: str | None = None
    cores: int | None = None
    memory_bytes: int | None = None
    hs23: float | None = None
    site: str | None = None
    valid_from: datetime | None = None
    valid_to: datetime | None = None
    gpus: int | None = None
    gpu_model: str | None = None
    features: tuple[str, ...] | None = None


@dataclass(frozen=True)
class InventoryFormat:
    """One way in which a back end's tool lists its hosts: how to recognise the saved output, and how to read it."""

    name: str
    recognises: Callable[[Input], bool]
    read: Callable[[Input], Iterable[Host]]


class FileDigests(NamedTuple):
    """Digests of a file's path and content, by which the store knows the file again.

    The path itself is not kept, since it may name a person.
    """

    path: str
    content: str

    @classmethod
    def of(cls, file: Input) -> "FileDigests":
        """Return the digests of `file`, which is read to its end."""
        if isinstance(file.content, bytes):
            content = xxhash.xxh3_128(file.content)
        else:
            with file.content.open("rb") as stream:
                content = hashlib.file_digest(stream, xxhash.xxh3_128)
        return cls(xxhash.xxh3_128_hexdigest(os.fsencode(Path(file.name).absolute())), content.hexdigest())


@dataclass(frozen=True)
class Batch:
    """Records as a DuckDB query over Arrow `tables`; the macros of `macros.sql` are available.

    The query returns `position`, `job_id` and any other columns of `record.COLUMNS`. Numbers and
    times may be left as text, and times without a zone as TIMESTAMP: `conform` reads them.
    Optional columns account for everything that is not a finished job:

    - `problem`: why the record cannot be read. It goes to `rejects` with `raw`, its text.
    - `skipped`: a plural noun phrase for records left out on purpose ("unfinished jobs").
      One such row may stand for several records; `records` then says how many.

    Two more qualify a job that is kept:

    - `flaw`: which cells could not be read and were left NULL, as `unreadable` words it, joined by "; ".
    - `withdrawn`: a list of the columns that are NULL (or, for `state`, unknown) on purpose. They are
      taken back from an earlier record of a virtual machine, or from a job stored in format 1.
    """

    backend: str
    query: str
    tables: Mapping[str, Any]
    origins: Sequence[str]
    sites: Sequence[SiteFacts] = ()
    notes: Sequence[str] = ()
    # The digests of those `origins` that are whole files. The caller of `Format.read` fills this in.
    files: Mapping[str, FileDigests] = field(default_factory=dict)


@dataclass(frozen=True)
class ReadOptions:
    """What the user has said about the input, where the records themselves may not say it."""

    source: str = "import"
    site: str | None = None
    timezone: str | None = None
    # The record's column for each of the file's own column names.
    columns: Mapping[str, str] = field(default_factory=dict)
    # Whether 01/02/2024 is in February; None refuses a file that leaves it open.
    day_first: bool | None = None
    # The field list of a dump that has no header, as it was given to the back end's tool.
    fields: str | None = None
    # False where `site` is only a default, such as a source's own name.
    site_named: bool = True


@dataclass(frozen=True)
class Format:
    """One way in which a back end writes records. Several may share a `name`.

    `recognises` looks at `Input.head` only. `read` takes all inputs of this format at once, so that
    small ones can share a batch, and raises `InputError` for an input that it cannot read at all.
    """

    name: str
    recognises: Callable[[Input], bool]
    read: Callable[[Sequence[Input], ReadOptions], Iterator[Batch]]
    # A generic format is tried after the others, since many back ends' files would also satisfy it.
    generic: bool = False
    # True for a table with a back end's own headings, which is read as any other table if the user maps its columns.
    yields_to_mapping: bool = False
    # Given a file that no format recognises, returns how `--column` would make this one read it, or None.
    advice: Callable[[Input], str | None] = lambda source: None


def refuse_other_outputs(source: Input, outputs: Mapping[str, str], advice: str) -> None:
    """Raise `UnrecognisedInput`, with `advice`, if `source` is a tool's output that cannot be read.

    `outputs` maps the name of each such output to a pattern with which one of its first lines begins.
    """
    opening = source.head[:_OPENING_CHARS].replace("\r\n", "\n")
    for name, pattern in outputs.items():
        if re.search(f"^(?:{pattern})", opening, re.MULTILINE):
            raise UnrecognisedInput(f"{source.name}: this looks like {name}, which is not read; {advice}")
