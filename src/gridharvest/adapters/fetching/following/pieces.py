"""Cut a growing log into pieces of whole records, and find again by content where the last one ended."""

import hashlib
import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from gridharvest.adapters.inputs import HEAD_BYTES, Input
from gridharvest.adapters.lines import MAX_RECORD_CHARS
from gridharvest.common.errors import InputError

# A step ends with the piece that takes it past half of this.
STEP_BYTES = 2**27
_PIECE_BYTES = 24 * 2**20
_START_BYTES = 2**10
_TAIL_BYTES = 2**16


def whole_lines(data: bytes) -> int:
    """Return the length of `data` up to and including its last line break."""
    return data.rfind(b"\n") + 1


@dataclass(frozen=True)
class Framing:
    """Where a log may be cut. Both functions return a length in bytes, which ends at a line break or is 0."""

    # Given bytes that start with a record, returns how many of them make whole records.
    whole_records: Callable[[bytes], int] = whole_lines
    # Given the start of the file, returns how much of it is a header that each later piece needs too.
    header: Callable[[bytes], int] = lambda start: 0


class Mark(NamedTuple):
    """A place in a log's decompressed text. The digests identify the log under any name, inode or compression."""

    offset: int = 0
    lines: int = 0
    start_digest: str = ""
    tail_digest: str = ""


def pieces(
    log: Input, framing: Framing, marks: Iterable[Mark], resumed: Callable[[Mark], None]
) -> Iterator[tuple[Input, Mark, bool]]:
    """Yield the rest of `log` in pieces, each with the mark after it and whether it holds whole records.

    Reading starts at the furthest of `marks` that fits the log, and `resumed` is called with that mark. The last piece
    is what follows the last whole record. It may be empty, and the mark does not move past it.
    """
    with log.open() as stream:
        start = _read(log, stream, HEAD_BYTES)
    header = start[: framing.header(start)]
    with ExitStack() as stack:
        # Find the furthest mark whose digests fit this file, and leave `stream` there.
        for mark in [*sorted(set(marks), reverse=True), Mark()]:
            if mark.offset and mark.start_digest != _digest(start[: min(mark.offset, _START_BYTES)]):
                continue
            stack.close()
            stream = stack.enter_context(log.open())
            tail = _tail_before(log, stream, mark.offset)
            if not mark.offset or _digest(tail) == mark.tail_digest:
                break
        resumed(mark)

        def piece(data: bytes) -> Input:
            repeated = header[: mark.offset] if data else b""
            return Input(log.name, repeated + data, mark.lines + 1 - repeated.count(b"\n"))

        rest = b""
        while block := _read(log, stream, min(STEP_BYTES, _PIECE_BYTES)):
            data = rest + block
            end = framing.whole_records(data)
            rest = data[end:]
            data = data[:end]
            if data:
                whole = piece(data)
                tail = (tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
                offset = mark.offset + end
                lines = mark.lines + data.count(b"\n")
                mark = Mark(offset, lines, _digest(start[: min(offset, _START_BYTES)]), _digest(tail))
                yield whole, mark, True
            if len(rest) > MAX_RECORD_CHARS:
                raise InputError(f"{log.name}, line {mark.lines + 1}: a record over {MAX_RECORD_CHARS >> 20} MiB")
        yield piece(rest), mark, False


def _tail_before(log: Input, stream: BinaryIO, offset: int) -> bytes:
    """Move `stream` to `offset`, and return the bytes just before it."""
    ahead = max(0, offset - _TAIL_BYTES)
    if isinstance(getattr(stream, "raw", None), io.FileIO):
        stream.seek(ahead)
    else:
        for passed in range(0, ahead, _PIECE_BYTES):
            _read(log, stream, min(_PIECE_BYTES, ahead - passed))
    return _read(log, stream, offset - ahead)


def _read(log: Input, stream: BinaryIO, size: int) -> bytes:
    try:
        return stream.read(size)
    # Each decompressor has an error class of its own. Only a failing disk or mount sets errno.
    except Exception as error:
        if getattr(error, "errno", None):
            raise
        raise InputError(f"{log.name}: damaged or cut short: {error}") from error


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
