"""One source's way into the store: what it has staged, and how far it has come."""

from dataclasses import dataclass, field
from datetime import datetime

from gridharvest.adapters.contract import Cursor, Host
from gridharvest.adapters.rules import Listing
from gridharvest.harvester.harvesting.journal import Entry
from gridharvest.store.queue_staging import StagedQueue
from gridharvest.store.staging import Staged


@dataclass
class Outcome:
    """What harvesting did for one source. `error` is None if it succeeded, even with `warnings`."""

    source: str
    jobs: int = 0
    added: int = 0
    updated: int = 0
    rejected: int = 0
    gaps: list[str] = field(default_factory=list)
    error: str | None = None
    warnings: list[str] = field(default_factory=list)

    def add(self, other: "Outcome") -> None:
        self.jobs += other.jobs
        self.added += other.added
        self.updated += other.updated
        self.rejected += other.rejected
        self.gaps += other.gaps
        self.error = self.error or other.error
        self.warnings += other.warnings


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
    # The latest listing of each site and topic.
    rules: dict[tuple[str, str], Listing] = field(default_factory=dict)
    # The queue as the last whole harvest read it. A source that is set to read none `drops_queue`.
    queue: StagedQueue | None = None
    drops_queue: bool = False
    warnings: list[str] = field(default_factory=list)
    # Set once a harvest has run to its end: when it began.
    complete_as_of: datetime | None = None
    # Whether a later harvest has failed.
    failed_since: bool = False

    @property
    def jobs(self) -> int:
        return sum(tally.jobs for batch in self.batches for tally in batch.tallies)

    @property
    def rejected(self) -> int:
        return sum(tally.rejected for batch in self.batches for tally in batch.tallies)

    @property
    def has_content(self) -> bool:
        return bool(self.batches or self.gaps or self.hosts or self.rules or self.queue)

    def add(self, later: "Load") -> None:
        """Append the same source's `later` load."""
        self.cursor = later.cursor
        self.batches += later.batches
        self.gaps += later.gaps
        self.hosts = later.hosts or self.hosts
        if later.complete_as_of:
            self.rules |= later.rules
            self.drops_queue = later.drops_queue
            if later.queue or later.drops_queue:
                self._delete_queue_files()
                self.queue = later.queue
            self.warnings = later.warnings
            self.complete_as_of = later.complete_as_of
            self.failed_since = False

    def delete_files(self) -> None:
        for batch in self.batches:
            batch.path.unlink(missing_ok=True)
        self._delete_queue_files()

    def _delete_queue_files(self) -> None:
        if self.queue:
            self.queue.delete_files()


@dataclass
class SourceState:
    """One source's cursors, and the load that it has waiting for publication.

    There are three cursors, each at or ahead of the one before: `entry.stored_cursor` is in the store, nothing new
    was found up to `entry.cursor`, and records are staged up to `waiting.cursor`. Only this class moves them.
    """

    entry: Entry
    waiting: Load | None = None
    # Someone else moved the store's cursor: a restore, or a second harvest. Ours must not overwrite it.
    overtaken: bool = False

    @property
    def cursor(self) -> Cursor:
        """Where the next harvest starts."""
        return self.waiting.cursor if self.waiting else self.entry.cursor

    @property
    def needs_store(self) -> bool:
        """Whether the waiting load has anything that the store may lack."""
        if self.waiting is None:
            return False
        # A first cursor is stored even with no record, as the base that later ones are checked against.
        return self.waiting.has_content or (self.entry.stored_cursor is None and bool(self.waiting.cursor))

    def start_from(self, stored: Cursor | None) -> None:
        """Go back to the store's cursor, `stored`, if someone else has moved it."""
        self.check_against(stored)
        if self.overtaken:
            self.entry.stored_cursor = stored
            self.entry.cursor = stored or {}
            self.overtaken = False

    def check_against(self, stored: Cursor | None) -> None:
        """Mark the source as overtaken if the store's cursor, `stored`, is not the one that it left there."""
        if stored != self.entry.stored_cursor:
            self.overtaken = True

    def accept(self, load: Load) -> None:
        """Add `load` to what waits for publication."""
        if self.waiting:
            self.waiting.add(load)
        else:
            self.waiting = load

    def note_failed_harvest(self) -> None:
        """Keep an earlier harvest that still waits for publication from passing for a recovery."""
        if self.waiting:
            self.waiting.failed_since = True

    def settle(self, outcome: Outcome, *, published: bool) -> Event:
        """Move past the waiting load, all of which is now in the store, and return the event that says so.

        `published` says whether the store was replaced, and so has the load's cursor too.
        """
        load = self.waiting
        assert load
        self.drop_load()
        if not self.overtaken:
            self.entry.cursor = load.cursor
            if published:
                self.entry.stored_cursor = load.cursor
        if load.complete_as_of:
            self.entry.last_success = load.complete_as_of
        outcome.warnings = load.warnings
        return Event(outcome, complete=bool(load.complete_as_of) and not load.failed_since)

    def drop_load(self) -> None:
        """Delete the waiting load and move no cursor, so that the next harvest fetches its records again."""
        if self.waiting:
            self.waiting.delete_files()
        self.waiting = None
