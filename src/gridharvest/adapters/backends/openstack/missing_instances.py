"""Notice the instances that Nova silently leaves out of its listings while their cell does not answer."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from gridharvest.adapters.contract import Batch, Cursor

# An instance that stays missing for longer was deleted and archived.
_LONGEST_OUTAGE = timedelta(days=7)


class InstanceTracker:
    """One harvest's account of the instances whose end is still to come. It is kept in the cursor."""

    def __init__(self, cursor: Cursor, now: datetime) -> None:
        self._now = now
        self._existing: set[str] = set(cursor.get("existing", ()))
        self._seen: set[str] = set()
        self.missing: set[str] = set(cursor.get("missing", ()))
        self._missing_since = datetime.fromisoformat(cursor["missing_since"]) if self.missing else now

    def noting(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Yield the batches of `instance_batch` unchanged, and note which instances they list."""
        for batch in batches:
            for instance in batch.tables["instances"].select(["id", "status", "launched", "updated"]).to_pylist():
                if instance["id"]:
                    self._note(**instance)
            yield batch

    def _note(self, id: str, status: str | None, launched: str | None, updated: str | None) -> None:
        # The first page of a plain listing may have a stub for each instance of such a cell.
        is_stub = status == "UNKNOWN" and updated is None
        if not is_stub:
            self._seen.add(id)
        # An instance that never launched may vanish with no trace, and a plain listing has no soft-deleted ones.
        if is_stub or (launched and status not in ("DELETED", "SOFT_DELETED")):
            self._existing.add(id)
        else:
            self._existing.discard(id)

    def close(self, *, all_were_listed: bool) -> str | None:
        """Bring `missing` up to date, and return a message about the gap if instances are given up."""
        self.missing = (self._existing if all_were_listed else self.missing) - self._seen
        if not self.missing or self._now - self._missing_since < _LONGEST_OUTAGE:
            return None
        lost = self.missing
        self.missing = set()
        self._existing -= lost
        return f"Nova no longer lists {len(lost)} instances whose end it never gave, such as {min(lost)}"

    @property
    def cursor(self) -> Cursor:
        since = self._missing_since.isoformat() if self.missing else None
        return {"existing": sorted(self._existing), "missing": sorted(self.missing), "missing_since": since}
