"""Bytes to be read, wherever they come from: a plain or compressed file, or a reply in memory."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

import webencodings
from xopen import xopen

from gridharvest.adapters.errors import InputError

HEAD_BYTES = 2**16
BLOCK_BYTES = 2**20
# For formats that are held in memory whole.
MAX_DOCUMENT_BYTES = 4 * 2**30
_HARMLESS_BYTES = 256 * 2**20
# Indented JSON, the most repetitive of them, stays well below this.
_MOST_EXPANSION = 400


@dataclass
class Input:
    """`name` is how messages refer to it. `first_line` numbers a piece cut from a longer file."""

    name: str
    content: Path | bytes
    first_line: int = 1
    encoding: str = "utf-8"

    def open(self) -> BinaryIO:
        if isinstance(self.content, bytes):
            return io.BytesIO(self.content)
        return xopen(self.content, "rb", threads=0)

    @property
    def plain_path(self) -> Path | None:
        """The file, if it is not compressed."""
        with self.open() as stream:
            is_plain = isinstance(getattr(stream, "raw", None), io.FileIO)
        return self.content if is_plain and isinstance(self.content, Path) else None

    def blocks(self, size: int = BLOCK_BYTES) -> Iterator[bytes]:
        """The decompressed bytes."""
        with self.open() as stream:
            try:
                yield from iter(lambda: stream.read(size), b"")
            # Each decompressor has an error class of its own, with no common base.
            except Exception as error:
                raise InputError(f"{self.name}: damaged or cut short: {error}") from error

    def document_blocks(self) -> Iterator[bytes]:
        """As `blocks`, for a caller that keeps them all."""
        size = 0
        for block in self.blocks():
            self.check_room(size, size := size + len(block))
            yield block

    def check_room(self, held: int, to_hold: int) -> None:
        """Once what a caller holds of it grows large, the input is measured, before it fills the memory."""
        if not held <= _HARMLESS_BYTES < to_hold:
            return
        stored = len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size
        for size in accumulate(map(len, self.blocks())):
            if size > MAX_DOCUMENT_BYTES:
                raise InputError(f"{self.name}: a document over {MAX_DOCUMENT_BYTES >> 30} GiB; split it")
            if size > _MOST_EXPANSION * stored:
                raise InputError(f"{self.name}: expands more than {_MOST_EXPANSION} times; if that is right, unpack it")

    def text_blocks(self, size: int = BLOCK_BYTES) -> Iterator[str]:
        """The text; a byte order mark overrules `encoding`. A stray byte costs only its character."""
        blocks: Iterator[str] = webencodings.iter_decode(self.blocks(size), self.encoding)[0]
        return blocks

    @cached_property
    def head(self) -> str:
        """The start of the text, for recognising the format."""
        return next(self.text_blocks(HEAD_BYTES), "")
