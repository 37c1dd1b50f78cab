"""How each source's harvests went. It lies beside the store, so that noting an empty one rewrites nothing there.

Losing it loses no record: the store's own cursors are never ahead of its records.
"""

import fcntl
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from gridharvest.adapters.contract import Cursor
from gridharvest.common.access import keep_access
from gridharvest.store.files.sidecars import sidecar

# Blanks at the file's end, in which a source's error finds room when the disk is full.
_ROOM_BYTES = 1024


class Entry(msgspec.Struct):
    """How one source's harvests have gone."""

    last_attempt: datetime | None = None
    # The start of the last harvest that succeeded and whose records are in the store.
    last_success: datetime | None = None
    last_error: str | None = None
    last_error_at: datetime | None = None
    # In a row; 0 after a success.
    failures: int = 0
    by_daemon: bool = False
    # Nothing new was found between the store's cursor, if it still equals `stored_cursor`, and `cursor`.
    stored_cursor: Cursor | None = None
    cursor: Cursor = {}

    def fail(self, error: str) -> None:
        """Note one more failure, with its message."""
        self.last_error = error
        self.last_error_at = datetime.now(UTC)
        self.failures += 1


def read_journal(store: Path) -> dict[str, Entry]:
    """Return each source's entry by its name. A missing or damaged journal is empty."""
    try:
        return msgspec.json.decode(_path(store).read_bytes(), type=dict[str, Entry])
    except (FileNotFoundError, msgspec.DecodeError):
        return {}


def update_journal(store: Path, entries: Mapping[str, Entry | None], folder: Path) -> None:
    """Write `entries` over those of the same sources; None removes one. `folder` is a work folder."""
    journal = {name: entry for name, entry in (read_journal(store) | dict(entries)).items() if entry}
    content = msgspec.json.encode(journal)
    draft = folder / "status"
    try:
        draft.write_bytes(content + b" " * _ROOM_BYTES * len(journal))
        keep_access(store, draft)
        draft.chmod(draft.stat().st_mode | stat.S_IWUSR)
        draft.replace(_path(store))
    except OSError:
        if not _path(store).exists():
            raise
        _overwrite(store, content)


def note_failure(store: Path, sources: Iterable[str], error: str) -> None:
    """Note `error` for `sources` whose harvest could not even start. An unwritable journal is left as it is."""
    with suppress(OSError):
        journal = read_journal(store)
        for source in sources:
            journal.setdefault(source, Entry()).fail(error)
        _overwrite(store, msgspec.json.encode(journal))


@contextmanager
def marked_out_of_date(store: Path) -> Iterator[None]:
    """Make `is_out_of_date` true during the block. The mark is a lock, since taking one needs no write."""
    with ExitStack() as stack:
        with suppress(OSError):
            fcntl.flock(stack.enter_context(_path(store).open("rb")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def is_out_of_date(store: Path) -> bool:
    """Return whether a harvester that is still running could not write the journal."""
    try:
        with _path(store).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _overwrite(store: Path, content: bytes) -> None:
    """Write the journal in place, which works on a full disk and in a folder that may not be changed."""
    with _path(store).open("r+b") as file:
        file.write(content.ljust(_path(store).stat().st_size))


def _path(store: Path) -> Path:
    return sidecar(store.resolve(), "status")
