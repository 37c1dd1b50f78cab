"""Sources that follow log files across growth, rotation, truncation and compression.

A subclass names its `formats` and, unless each line is a record, overrides `framing`.
"""

import copy
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar

from gridharvest.adapters.contract import Batch, Cursor, FileDigests, Format
from gridharvest.adapters.fetching.following import pieces as following_pieces
from gridharvest.adapters.fetching.following.files import LogFile, Progress, list_files
from gridharvest.adapters.fetching.following.pieces import Framing, Mark, pieces
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.record import TABLE_BACKENDS
from gridharvest.adapters.source import Fetched, Source
from gridharvest.common.errors import InputError, UnrecognisedInput
from gridharvest.common.quoting import literal
from gridharvest.common.yaml_files.reading import FilePath

_STEP_FILES = 5000
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Piece:
    """A part of a file, and the mark after it. The file is `done` if nothing follows.

    `content` is what to read, the reason why it cannot be read, or None if there is only a mark to move.
    """

    file: LogFile
    mark: Mark
    done: bool
    format: Format | None = None
    content: Input | InputError | None = None

    @property
    def is_reject(self) -> bool:
        """Whether the piece has failed for good. A file that may still be being written gets another try."""
        final = self.file.quiet or self.mark.offset > 0 or isinstance(self.content, UnrecognisedInput)
        return isinstance(self.content, InputError) and final

    @property
    def size(self) -> int:
        if not isinstance(self.content, Input):
            return 0
        return len(self.content.content) if isinstance(self.content.content, bytes) else self.file.size


class FollowedSource(Source):
    """The base of sources that read what has been added to log files since the last harvest."""

    # Each file is read as the first of these that recognises it.
    formats: ClassVar[Sequence[Format]]

    path: FilePath
    """A log file (its rotated copies are found beside it), a glob pattern, or a folder."""

    def framing(self, format: Format, log: Input) -> Framing | None:
        """Return where `log` may be cut, or None for a document, which is read whole each time it changes."""
        return Framing()

    def format_of(self, log: Input) -> Format | None:
        """Return the format of `log`, or None to pass it over, as a folder's notes and lock files must be."""
        return next((format for format in self.formats if format.recognises(log)), None)

    def read(self, format: Format, inputs: Sequence[Input], notes: dict[str, Any]) -> Iterator[Batch]:
        """Yield the batches of `inputs`. What later pieces must know goes in `notes`, JSON kept with the cursor."""
        return format.read(inputs, self.read_options)

    def document(self, format: Format, log: Input, *, quiet: bool) -> tuple[Input, bool]:
        """Return what to read of a file that has no framing, and whether that is all of it."""
        return log, True

    def grows(self, format: Format) -> bool:
        """Return whether such files are only ever added to, so that one that starts afresh has lost records."""
        return True

    def check(self) -> str:
        refusals = []
        try:
            files = list_files(self.path)
            if not files:
                self._require_folder()
            for log in (Input(str(file.path), file.path) for file in reversed(files) if file.size):
                try:
                    if format := self.format_of(log):
                        return f"{len(files)} file(s); the newest {format.name} log is {log.name}"
                    raise InputError(f"{log.name} holds no {self.type} records; it starts with {log.head[:60]!r}")
                except InputError as refusal:
                    refusals.append(str(refusal))
        except OSError as error:
            raise _unreadable(error) from None
        if refusals:
            raise InputError(refusals[0])
        return f"{self.path} holds no records yet"

    def fetch(self, cursor: Cursor, now: datetime) -> Iterator[Fetched]:
        try:
            progress = Progress(self.path, cursor)
        except OSError as error:
            raise _unreadable(error) from None
        if not progress.files and not (cursor and self.path.parent.is_dir()):
            self._require_folder()
        failures: list[OSError] = []
        for step in _steps(self._pieces(progress, failures)):
            yield from self._fetch_step(step, progress)
        if failures:
            raise _unreadable(failures[0])
        lost = progress.close()
        gap = _describe_gap(lost) if lost else None
        if gap or progress.cursor() != cursor:
            yield Fetched([], progress.cursor(), gap)

    def fetch_again(self, since: datetime, until: datetime) -> Iterator[Batch]:
        for step in self.model_copy(update={"since": since}).fetch({}, until):
            yield from step.batches

    def _require_folder(self) -> None:
        if not self.path.is_dir():
            raise InputError(f"{self.path}: no such file or folder")

    def _pieces(self, progress: Progress, failures: list[OSError]) -> Iterator[_Piece]:
        """Yield the new pieces of all unread files. If a file cannot be opened, its error is added to `failures`."""
        for file in progress.unread:
            mark = Mark()
            try:
                for piece in self._pieces_of(file, progress):
                    mark = piece.mark
                    yield piece
            except FileNotFoundError:
                continue
            except OSError as error:
                failures.append(error)
            except InputError as error:
                yield _Piece(file, mark, True, content=error)

    def _pieces_of(self, file: LogFile, progress: Progress) -> Iterator[_Piece]:
        log = Input(str(file.path), file.path)
        too_old = self.since and file.modified_ns < self.since.timestamp() * 1e9
        wanted = not too_old and bool(log.head.strip())
        format = self.format_of(log) if wanted else None
        # The file that the user named is never passed over: its lines are rejected one by one.
        if wanted and format is None and file.path == self.path:
            format = self.formats[0]
        if format is None:
            yield _Piece(file, Mark(), True)
        elif framing := self.framing(format, log):
            for content, mark, whole in pieces(
                log, framing, progress.earlier_marks, partial(progress.note_resumed, file)
            ):
                if whole:
                    yield _Piece(file, mark, False, format, content)
                elif not content.content:
                    yield _Piece(file, mark, True, format)
                elif file.quiet:
                    yield _Piece(file, mark, True, format, content)
                else:
                    _log.info("%s: its last record is half written, and waits for its end", file.path)
                    yield _Piece(file, mark, False, format)
        else:
            content, done = self.document(format, log, quiet=file.quiet)
            yield _Piece(file, Mark(), done, format, content)

    def _fetch_step(self, step: Sequence[_Piece], progress: Progress) -> Iterator[Fetched]:
        """Yield the batches of one step. The cursor moves with the last of them.

        A step that fails is tried again in halves, so that a bad file costs only itself.
        """
        notes = copy.deepcopy(progress.notes)
        held: list[Batch] = []
        try:
            for batch in self._batches(step, notes):
                if held:
                    yield Fetched(held, progress.cursor(), continues=True)
                held = [batch]
        except (InputError, FileNotFoundError) as error:
            if len(step) > 1:
                for half in (step[: len(step) // 2], step[len(step) // 2 :]):
                    yield from self._fetch_step(half, progress)
            elif isinstance(error, InputError):
                yield from self._fetch_step([replace(step[0], format=None, content=error)], progress)
            return
        progress.notes = notes
        for piece in step:
            retry = isinstance(piece.content, InputError) and not piece.is_reject
            grows = piece.format is not None and self.grows(piece.format)
            progress.advance(piece.file, piece.mark, done=piece.done and not retry, grows=grows)
        yield Fetched(held, progress.cursor())

    def _batches(self, step: Sequence[_Piece], notes: dict[str, Any]) -> Iterator[Batch]:
        readable = [(piece.format, piece.content) for piece in step if isinstance(piece.content, Input)]
        for format, group in groupby(readable, lambda pair: pair[0]):
            assert format
            inputs = [content for _, content in group]
            # The store compares a table's rows with those of its earlier versions.
            files = {log.name: FileDigests.of(log) for log in inputs} if format.name in TABLE_BACKENDS else {}
            yield from (replace(batch, files=files) for batch in self.read(format, inputs, notes))
        for piece in step:
            if piece.is_reject:
                yield self._rejection(piece)
            elif isinstance(piece.content, InputError):
                _log.warning("left for later, as it may be half written: %s", piece.content)

    def _rejection(self, piece: _Piece) -> Batch:
        """Return a batch with one reject, which says why the piece cannot be read."""
        name = str(piece.file.path)
        query = f"""
            SELECT {piece.mark.lines + 1} AS position, NULL::VARCHAR AS job_id, {literal(name)} AS raw,
                {literal(str(piece.content).removeprefix(f"{name}: "))} AS problem"""
        return Batch(self.type, query, {}, [name])


def _steps(all_pieces: Iterator[_Piece]) -> Iterator[list[_Piece]]:
    """Yield the pieces in groups of bounded size, each of which is stored at once."""
    step: list[_Piece] = []
    size = 0
    for piece in all_pieces:
        step.append(piece)
        size += piece.size
        if size >= following_pieces.STEP_BYTES // 2 or len(step) >= _STEP_FILES:
            yield step
            step = []
            size = 0
    if step:
        yield step


def _describe_gap(lost: Sequence[Path]) -> str:
    others = f" (as were {len(lost) - 1:,} more)" if len(lost) > 1 else ""
    return (
        f"{lost[0]} was truncated or replaced{others}, and no rotated copy lies beside it: "
        "any records written between the last harvest and then are missing"
    )


def _unreadable(error: OSError) -> InputError:
    return InputError(f"{error.filename or 'cannot read the log'}: {error.strerror or error}")
