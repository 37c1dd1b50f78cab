"""Commit what all sources have staged in one transaction, each source's records together with its cursor."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from gridharvest.adapters.source import Cursor
from gridharvest.harvester.harvesting.checking import describe_failure
from gridharvest.harvester.harvesting.journal import Entry, read_journal
from gridharvest.harvester.harvesting.lanes import Event, Lane, Load, Outcome
from gridharvest.harvester.harvesting.pace import Pace
from gridharvest.store.cursors import read_cursors, save_cursor, save_gap
from gridharvest.store.derived.hardware import observe_hosts
from gridharvest.store.merging import merge
from gridharvest.store.publication import Draft
from gridharvest.store.reading import connect_without_lock
from gridharvest.store.rehearsal import publish_if_needed

# With this much staged, publishing does not wait for the pace.
MOST_WAITING_JOBS = 1_000_000
_MOST_WAITING_BATCHES = 2000
# An allowance for what DuckDB itself writes to the copy.
_OWN_WRITES_BYTES = 4 * 2**20


class Publisher:
    """Used from one thread. If a commit fails, its loads are dropped and their sources fetch them again."""

    def __init__(self, store: Path, pace: Pace) -> None:
        self.store = store
        self.pace = pace
        self.lanes = {name: Lane(entry) for name, entry in read_journal(store).items()}
        self.publications = 0
        self._stored: dict[str, Cursor] = {}
        self._stored_version: tuple[int, int] | None = None

    def lane(self, source: str) -> Lane:
        return self.lanes.setdefault(source, Lane(Entry()))

    def starting_cursor(self, source: str) -> Cursor:
        lane = self.lane(source)
        if not lane.waiting:
            lane.start_from(self._stored_cursors().get(source))
        return lane.cursor

    def accept(self, source: str, load: Load) -> None:
        lane = self.lane(source)
        if lane.waiting:
            lane.waiting.add(load)
        else:
            lane.waiting = load

    def commit(self, *, at_once: bool = False) -> list[Event]:
        """Settle the loads that need no write and, if the pace allows or they are many, publish the others."""
        ready = {name: lane for name, lane in self.lanes.items() if lane.waiting}
        events = [self._settle(lane, Outcome(name)) for name, lane in ready.items() if not lane.needs_store]
        loads = {name: lane.waiting for name, lane in ready.items() if lane.waiting}
        full = (
            sum(load.jobs for load in loads.values()) >= MOST_WAITING_JOBS
            or sum(len(load.batches) for load in loads.values()) >= _MOST_WAITING_BATCHES
        )
        if loads and (at_once or full or self.pace.allows()):
            events += self._publish(loads)
        return events

    def replace_store(self) -> bool:
        """Publish with no new records, if the pace allows. This takes the store away from a read-write client."""
        if not self.pace.allows():
            return False
        started = time.monotonic()
        self._spent(started, publish_if_needed(self.store, lambda draft: None)[1])
        return True

    def _spent(self, started: float, draft: Draft) -> None:
        if draft.changed:
            self.publications += 1
            self.pace.spent(time.monotonic() - started, draft.bytes_copied + _OWN_WRITES_BYTES)

    def _publish(self, loads: Mapping[str, Load]) -> list[Event]:
        started = time.monotonic()
        try:
            (outcomes, overtaken), draft = publish_if_needed(self.store, lambda draft: self._apply(draft, loads))
        except Exception as error:
            if len(loads) > 1:
                # One source's records must not keep the others' out.
                return [event for name, load in loads.items() for event in self._publish({name: load})]
            ((name, load),) = loads.items()
            load.delete_files()
            self.lanes[name].waiting = None
            return [Event(Outcome(name, error=describe_failure(error)))]
        self._spent(started, draft)
        for name, load in loads.items():
            lane = self.lanes[name]
            lane.overtaken = name in overtaken
            if draft.changed and not lane.overtaken:
                lane.entry.stored_cursor = load.cursor
        return [self._settle(self.lanes[outcome.source], outcome) for outcome in outcomes]

    def _apply(self, draft: Draft, loads: Mapping[str, Load]) -> tuple[list[Outcome], set[str]]:
        stored = read_cursors(draft.connection)
        overtaken = {
            name
            for name in loads
            if self.lanes[name].overtaken or stored.get(name) != self.lanes[name].entry.stored_cursor
        }
        outcomes = []
        for name, load in loads.items():
            merged = merge(draft, load.batches)
            for gap in load.gaps:
                save_gap(draft, name, gap)
            if load.hosts:
                observe_hosts(draft, name, load.hosts, datetime.now(UTC))
            rejected = merged.doubtful + sum(tally.rejected for batch in load.batches for tally in batch.tallies)
            outcomes.append(Outcome(name, load.jobs, merged.added, merged.updated, rejected, list(load.gaps)))
        if draft.changed or loads.keys() - stored.keys() - overtaken:
            for name in loads.keys() - overtaken:
                save_cursor(draft, name, loads[name].cursor)
        return outcomes, overtaken

    def _settle(self, lane: Lane, outcome: Outcome) -> Event:
        load, lane.waiting = lane.waiting, None
        assert load
        load.delete_files()
        if not lane.overtaken:
            lane.entry.cursor = load.cursor
        if load.complete_as_of:
            lane.entry.last_success = load.complete_as_of
        return Event(outcome, complete=bool(load.complete_as_of) and not load.failed_since)

    def _stored_cursors(self) -> dict[str, Cursor]:
        if not self.store.exists():
            return {}
        status = self.store.stat()
        if (version := (status.st_ino, status.st_ctime_ns)) != self._stored_version:
            with connect_without_lock(self.store) as connection:
                self._stored, self._stored_version = read_cursors(connection), version
        return self._stored
