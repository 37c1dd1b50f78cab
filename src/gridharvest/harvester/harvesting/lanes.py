"""One source's way into the store: what it has staged, and how far it has come."""

from dataclasses import dataclass, field
from datetime import datetime

from gridharvest.adapters.contract import Host
from gridharvest.adapters.source import Cursor
from gridharvest.harvester.harvesting.journal import Entry
from gridharvest.store.staging import Staged


@dataclass
class Outcome:
    """What harvesting did for one source. `error` is None if it succeeded."""

    source: str
    jobs: int = 0
    added: int = 0
    updated: int = 0
    rejected: int = 0
    gaps: list[str] = field(default_factory=list)
    error: str | None = None

    def add(self, other: "Outcome") -> None:
        self.jobs += other.jobs
        self.added += other.added
        self.updated += other.updated
        self.rejected += other.rejected
        self.gaps += other.gaps
        self.error = self.error or other.error


@dataclass(frozen=True)
class Event:
    """Records of a source have reached the store, or its harvest has failed or is `complete`."""

    outcome: Outcome
    complete: bool = False


@dataclass
class Load:
    """What a source has fetched since the last publication, up to `cursor`."""

    cursor: Cursor
    batches: list[Staged] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    hosts: list[Host] = field(default_factory=list)
    # Set once a harvest has run to its end: when it began.
    complete_as_of: datetime | None = None
    failed_since: bool = False

    @property
    def jobs(self) -> int:
        return sum(tally.jobs for batch in self.batches for tally in batch.tallies)

    @property
    def has_content(self) -> bool:
        return bool(self.batches or self.gaps or self.hosts)

    def add(self, later: "Load") -> None:
        self.cursor = later.cursor
        self.batches += later.batches
        self.gaps += later.gaps
        self.hosts = later.hosts or self.hosts
        if later.complete_as_of:
            self.complete_as_of, self.failed_since = later.complete_as_of, False

    def delete_files(self) -> None:
        for batch in self.batches:
            batch.path.unlink(missing_ok=True)


@dataclass
class Lane:
    entry: Entry
    waiting: Load | None = None
    # Someone else moved the store's cursor: a restore, or a second harvest. Ours must not overwrite it.
    overtaken: bool = False

    @property
    def cursor(self) -> Cursor:
        return self.waiting.cursor if self.waiting else self.entry.cursor

    @property
    def needs_store(self) -> bool:
        """A first cursor is stored even with no record, as the base that later ones are checked against."""
        load = self.waiting
        return load is not None and (load.has_content or (self.entry.stored_cursor is None and bool(load.cursor)))

    def start_from(self, stored: Cursor | None) -> None:
        if self.overtaken or stored != self.entry.stored_cursor:
            self.entry.stored_cursor, self.entry.cursor, self.overtaken = stored, stored or {}, False
