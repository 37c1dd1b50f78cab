"""Bytes to be read, wherever they come from: a plain or compressed file, or a reply in memory."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, cast

import webencodings
from xopen import xopen

from gridharvest.adapters.expansion import WatchedStream, check_expansion
from gridharvest.common.errors import InputError

HEAD_BYTES = 2**16
BLOCK_BYTES = 2**20
# For formats that are held in memory whole.
MAX_DOCUMENT_BYTES = 4 * 2**30
_HARMLESS_BYTES = 256 * 2**20


@dataclass
class Input:
    """A file or a reply to read. Messages call it `name`; `first_line` numbers a piece cut from a longer file."""

    name: str
    content: Path | bytes
    first_line: int = 1
    encoding: str = "utf-8"

    def open(self) -> BinaryIO:
        """Return the decompressed stream. Reading it raises `InputError` if the file expands far more than a log."""
        stream = self._unwatched()
        if isinstance(self.content, bytes) or _is_plain_file(stream):
            return stream
        return cast(BinaryIO, WatchedStream(stream, lambda: self._unpacked_size))

    @property
    def stored_size(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size

    @property
    def plain_path(self) -> Path | None:
        """The file's path, or None if the input is compressed or in memory."""
        with self.open() as stream:
            is_plain = _is_plain_file(stream)
        return self.content if is_plain and isinstance(self.content, Path) else None

    def blocks(self, size: int = BLOCK_BYTES) -> Iterator[bytes]:
        """Yield the decompressed bytes, `size` at a time."""
        return self._blocks_of(self.open, size)

    def document_blocks(self) -> Iterator[bytes]:
        """Yield `blocks` for a caller that keeps them all. Raises `InputError` if they would not fit in memory."""
        size = 0
        for block in self.blocks():
            self.check_room(size, size + len(block))
            size += len(block)
            yield block

    def check_room(self, held: int, to_hold: int) -> None:
        """Raise `InputError` if the whole input is too large for memory.

        It is measured only once, when the bytes that a caller keeps grow from a harmless `held` to a large `to_hold`.
        """
        if held <= _HARMLESS_BYTES < to_hold and self._unpacked_size > MAX_DOCUMENT_BYTES:
            raise InputError(f"{self.name}: a document over {MAX_DOCUMENT_BYTES >> 30} GiB; split it")

    def text_blocks(self, size: int = BLOCK_BYTES) -> Iterator[str]:
        """Yield the text. A byte order mark overrules `encoding`, and a stray byte costs only its character."""
        blocks: Iterator[str] = webencodings.iter_decode(self.blocks(size), self.encoding)[0]
        return blocks

    @cached_property
    def head(self) -> str:
        """The start of the text, for recognising the format."""
        return next(self.text_blocks(HEAD_BYTES), "")

    def _unwatched(self) -> BinaryIO:
        return io.BytesIO(self.content) if isinstance(self.content, bytes) else xopen(self.content, "rb", threads=0)

    def _blocks_of(self, opener: Callable[[], BinaryIO], size: int) -> Iterator[bytes]:
        with opener() as stream:
            try:
                yield from iter(lambda: stream.read(size), b"")
            except InputError:
                raise
            # Each decompressor has an error class of its own, with no common base.
            except Exception as error:
                raise InputError(f"{self.name}: damaged or cut short: {error}") from error

    @cached_property
    def _unpacked_size(self) -> int:
        """The decompressed size. Raises `InputError` as soon as the file proves to expand far more than a log."""
        stored = self.stored_size
        size = lines = 0
        for block in self._blocks_of(self._unwatched, BLOCK_BYTES):
            size += len(block)
            lines += block.count(b"\n") or block.count(b"\r")
            check_expansion(self.name, stored, size, lines)
        return size


def _is_plain_file(stream: BinaryIO) -> bool:
    return isinstance(getattr(stream, "raw", None), io.FileIO)
