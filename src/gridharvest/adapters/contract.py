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

UNFINISHED = "unfinished jobs, left for a later import"


# A heading comes early, and other formats' records may quote one.
_OPENING_CHARS = 4096


@dataclass(frozen=True)
class SiteFacts:
    """What a log's header or the configuration says about a facility."""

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
    """One machine of the inventory. `cores` counts what the back end hands out; a None bound is open."""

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
    """A tool's description of its hosts, saved to a file."""

    name: str
    recognises: Callable[[Input], bool]
    read: Callable[[Input], Iterable[Host]]


class FileDigests(NamedTuple):
    """By these the store knows a file again. It keeps no path, since a path may name a person."""

    path: str
    content: str

    @classmethod
    def of(cls, file: Input) -> "FileDigests":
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
    # For the `origins` that are whole files. Whoever asked for the batch fills this in, not the format.
    files: Mapping[str, FileDigests] = field(default_factory=dict)


@dataclass(frozen=True)
class ReadOptions:
    """What the user knows and the records may not."""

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
    # Tried after the others, for formats that many back ends' files would also satisfy.
    generic: bool = False
    # For a table with a back end's own headings. If the user maps its columns, it is read as any other table.
    yields_to_mapping: bool = False
    # For a file that no format recognises: how `--column` would make this one read it, or None.
    advice: Callable[[Input], str | None] = lambda source: None


def refuse_other_outputs(source: Input, outputs: Mapping[str, str], instead: str) -> None:
    """`outputs` has, for each output's name, a pattern that one of its first lines begins with."""
    opening = source.head[:_OPENING_CHARS].replace("\r\n", "\n")
    for name, pattern in outputs.items():
        if re.search(f"^(?:{pattern})", opening, re.MULTILINE):
            raise UnrecognisedInput(f"{source.name}: this looks like {name}, which is not read; {instead}")
