"""Bytes to be read, wherever they come from: a plain or compressed file, or a reply in memory."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import webencodings
from xopen import xopen

from gridharvest.adapters.errors import InputError

HEAD_BYTES = 2**16
BLOCK_BYTES = 2**20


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

    def blocks(self, size: int = BLOCK_BYTES) -> Iterator[bytes]:
        """The decompressed bytes."""
        with self.open() as stream:
            try:
                yield from iter(lambda: stream.read(size), b"")
            # Each decompressor has an error class of its own, with no common base.
            except Exception as error:
                raise InputError(f"{self.name}: damaged or cut short: {error}") from error

    def text_blocks(self, size: int = BLOCK_BYTES) -> Iterator[str]:
        """The text; a byte order mark overrules `encoding`. A stray byte costs only its character."""
        blocks: Iterator[str] = webencodings.iter_decode(self.blocks(size), self.encoding)[0]
        return blocks

    @cached_property
    def head(self) -> str:
        """The start of the text, for recognising the format."""
        return next(self.text_blocks(HEAD_BYTES), "")
