"""How each source's harvests went. It lies beside the store, so that noting an empty one rewrites nothing there.

Losing it loses no record: the store's own cursors are never ahead of its records.
"""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

import msgspec

from gridharvest.adapters.source import Cursor
from gridharvest.common.access import keep_access
from gridharvest.harvester.store.files.beside import beside


class Entry(msgspec.Struct):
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


def read_journal(store: Path) -> dict[str, Entry]:
    try:
        return msgspec.json.decode(beside(store.resolve(), "status").read_bytes(), type=dict[str, Entry])
    except (FileNotFoundError, msgspec.DecodeError):
        return {}


def update_journal(store: Path, entries: Mapping[str, Entry | None], folder: Path) -> None:
    """None removes an entry. `folder` is a work folder."""
    journal = {name: entry for name, entry in (read_journal(store) | dict(entries)).items() if entry}
    (draft := folder / "status").write_bytes(msgspec.json.encode(journal))
    keep_access(store, draft)
    draft.replace(beside(store.resolve(), "status"))
