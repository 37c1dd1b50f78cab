"""Commit what all sources have staged in one transaction, each source's records together with its cursor."""

import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb

from gridharvest.adapters.contract import Cursor
from gridharvest.harvester.harvesting.checking import describe_failure
from gridharvest.harvester.harvesting.journal import Entry, read_journal
from gridharvest.harvester.harvesting.source_state import Event, Load, Outcome, SourceState
from gridharvest.store.derived.books.filling import changing_rules
from gridharvest.store.derived.hardware import hosts_have_changed, observe_hosts
from gridharvest.store.dry_run import dry_run
from gridharvest.store.forecasts import store_forecasts
from gridharvest.store.live_queues import (
    drop_queue,
    has_stored_queue,
    queue_needs_storing,
    store_harvested_queue,
    store_later_queue,
)
from gridharvest.store.merging import Merged, merge, preview_merge
from gridharvest.store.publication import SPARE_FROM_BYTES, Draft, needs_replacing, publishing
from gridharvest.store.queue_staging import StagedQueue
from gridharvest.store.reading import connect_without_lock
from gridharvest.store.rules import observe_rules, rules_have_changed
from gridharvest.store.small_tables import Rows, read_cursors, save_cursor, save_gap

# With this much staged, publishing does not wait for the pace.
MOST_WAITING_JOBS = 1_000_000
_MOST_WAITING_BATCHES = 2000
# An allowance for what DuckDB itself writes to the copy.
_OWN_WRITES_BYTES = 4 * 2**20
# Beyond its first second, publishing takes at most a quarter of the time.
_REST_PER_BUSY_S = 3
_LONGEST_WAIT_S = 3600
_DAY_S = 86400
# Until then, a queue in which nothing has happened is worth no publication.
_QUIET_QUEUE_AGE = timedelta(hours=1)


class Pace:
    """How often the store may be replaced: less often as that takes longer or writes more.

    An hour's share of `bytes_per_day` may be spent at once, so a small store is never held back. Publications are
    at least `shortest_s` apart.
    """

    def __init__(self, bytes_per_day: float, shortest_s: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.bytes_per_day = bytes_per_day
        self._shortest_s = shortest_s
        self._clock = clock
        self._rest_until = clock() + shortest_s
        # When the budget will have covered all that was written.
        self._paid_at = clock() - _LONGEST_WAIT_S

    def allows(self) -> bool:
        """Return whether the store may be replaced now."""
        return self._clock() >= max(self._rest_until, self._paid_at)

    def spent(self, seconds: float, bytes_written: int) -> None:
        """Charge a publication that has just ended."""
        now = self._clock()
        rest_s = max(self._shortest_s, _REST_PER_BUSY_S * (seconds - 1))
        self._rest_until = now + min(rest_s, _LONGEST_WAIT_S)
        cost_s = _DAY_S * bytes_written / self.bytes_per_day
        paying_from = max(self._paid_at, now - _LONGEST_WAIT_S)
        self._paid_at = min(paying_from + cost_s, now + _LONGEST_WAIT_S)


class Publisher:
    """Holds the state of each source, and brings the waiting loads into the store. Use it from one thread.

    If a commit fails, its loads are dropped and their sources fetch them again.
    """

    def __init__(self, store: Path, pace: Pace) -> None:
        self.store = store
        self.pace = pace
        self.states = {name: SourceState(entry) for name, entry in read_journal(store).items()}
        self.publications = 0
        self.waiting_forecasts: Rows = ()
        """They go with the next publication of loads, or by `publish_forecasts`."""
        self._stored: dict[str, Cursor] = {}
        self._stored_version: tuple[int, int] | None = None

    def state(self, source: str) -> SourceState:
        """Return the state of the named source, which is made at first use."""
        return self.states.setdefault(source, SourceState(Entry()))

    def starting_cursor(self, source: str) -> Cursor:
        """Return the cursor from which the named source's next harvest starts."""
        state = self.state(source)
        if not state.waiting:
            state.start_from(self._stored_cursors().get(source))
        return state.cursor

    def commit(self, *, at_once: bool = False) -> list[Event]:
        """Settle the empty loads, publish the others if it is time to, and return an event for each load dealt with.

        It is time if the pace allows, if much is waiting, or if `at_once` is set.
        """
        events = []
        loads = {}
        for name, state in self.states.items():
            if state.waiting and state.needs_store:
                loads[name] = state.waiting
            elif state.waiting:
                events.append(state.settle(Outcome(name), published=False))
        is_full = (
            sum(load.jobs for load in loads.values()) >= MOST_WAITING_JOBS
            or sum(len(load.batches) for load in loads.values()) >= _MOST_WAITING_BATCHES
        )
        if loads and (at_once or is_full or self.pace.allows()):
            events += self._commit_loads(loads)
        return events

    def replace_store(self) -> bool:
        """Take the store away from a read-write client, and return whether the pace allowed that."""
        if not self.pace.allows():
            return False
        if needs_replacing(self.store):
            started = time.monotonic()
            with publishing(self.store, keep_spare=True) as draft:
                pass
            self._charge(started, draft)
        return True

    def offer_queue(self, queue: StagedQueue) -> None:
        """Publish a queue that was read between harvests, if the store is small enough to be copied at no real cost."""
        if self.store.stat().st_size >= SPARE_FROM_BYTES or not self.pace.allows():
            return
        started = time.monotonic()
        if dry_run(self.store, lambda connection: queue_needs_storing(connection, queue, timedelta(0))):
            with publishing(self.store, keep_spare=True) as draft:
                store_later_queue(draft, queue)
            self._charge(started, draft)

    def publish_forecasts(self) -> None:
        """Publish the waiting forecasts on their own, if the pace allows."""
        if self.pace.allows():
            started = time.monotonic()
            rows = self._take_forecasts()
            with publishing(self.store, keep_spare=True) as draft:
                store_forecasts(draft, rows)
            self._charge(started, draft)

    def _take_forecasts(self) -> Rows:
        """Return the waiting forecasts. They get one try, so that they cannot keep records out."""
        rows, self.waiting_forecasts = self.waiting_forecasts, ()
        return rows

    def _commit_loads(self, loads: Mapping[str, Load]) -> list[Event]:
        """Publish the loads, unless the store has all that they hold, and return an event for each."""
        started = time.monotonic()
        published = False
        try:
            outcomes = dry_run(self.store, lambda connection: self._preview(connection, loads))
            if outcomes is None:
                with publishing(self.store, keep_spare=True) as draft:
                    outcomes = self._apply(draft, loads)
                self._charge(started, draft)
                published = draft.changed
        except Exception as error:
            if len(loads) > 1:
                # One source's records must not keep the others' out.
                return [event for name, load in loads.items() for event in self._commit_loads({name: load})]
            (name,) = loads
            self.states[name].drop_load()
            return [Event(Outcome(name, error=describe_failure(error)))]
        return [self.states[outcome.source].settle(outcome, published=published) for outcome in outcomes]

    def _preview(self, connection: duckdb.DuckDBPyConnection, loads: Mapping[str, Load]) -> list[Outcome] | None:
        """Return each load's outcome if `_apply` would change nothing, and otherwise None."""
        if self._check_cursors(connection, loads) or any(load.gaps for load in loads.values()):
            return None
        outcomes = []
        for name, load in loads.items():
            merged = preview_merge(connection, load.batches)
            if merged is None or (load.hosts and hosts_have_changed(connection, name, load.hosts)):
                return None
            if any(rules_have_changed(connection, name, site, [listing]) for (site, _), listing in load.rules.items()):
                return None
            if load.queue and queue_needs_storing(connection, load.queue, _QUIET_QUEUE_AGE):
                return None
            if load.drops_queue and has_stored_queue(connection, name):
                return None
            outcomes.append(_outcome(name, load, merged))
        return outcomes

    def _apply(self, draft: Draft, loads: Mapping[str, Load]) -> list[Outcome]:
        """Write the loads to the draft, and return each one's outcome. Cursors alone are not worth a publication."""
        has_first_cursor = self._check_cursors(draft.connection, loads)
        outcomes = []
        for name, load in loads.items():
            outcomes.append(_outcome(name, load, merge(draft, load.batches)))
            for gap in load.gaps:
                save_gap(draft, name, gap)
            if load.hosts:
                observe_hosts(draft, name, load.hosts, datetime.now(UTC))
            for (site, _), listing in load.rules.items():
                with changing_rules(draft):
                    observe_rules(draft, name, site, [listing], load.complete_as_of or datetime.now(UTC))
            if load.drops_queue:
                drop_queue(draft, name)
            elif load.queue and (draft.changed or queue_needs_storing(draft.connection, load.queue, _QUIET_QUEUE_AGE)):
                store_harvested_queue(draft, load.queue)
        if draft.changed and self.waiting_forecasts:
            store_forecasts(draft, self._take_forecasts())
        if draft.changed or has_first_cursor:
            for name, load in loads.items():
                if not self.states[name].overtaken:
                    save_cursor(draft, name, load.cursor)
        return outcomes

    def _check_cursors(self, connection: duckdb.DuckDBPyConnection, loads: Mapping[str, Load]) -> bool:
        """Mark the sources that were overtaken, and return whether any other has no cursor in the store yet."""
        stored = read_cursors(connection)
        for name in loads:
            self.states[name].check_against(stored.get(name))
        return any(name not in stored and not self.states[name].overtaken for name in loads)

    def _charge(self, started: float, draft: Draft) -> None:
        if draft.changed:
            self.publications += 1
            self.pace.spent(time.monotonic() - started, draft.bytes_copied + _OWN_WRITES_BYTES)

    def _stored_cursors(self) -> dict[str, Cursor]:
        """Return the store's cursors. They are read again only when the file has changed."""
        if not self.store.exists():
            return {}
        status = self.store.stat()
        version = (status.st_ino, status.st_ctime_ns)
        if version != self._stored_version:
            with connect_without_lock(self.store) as connection:
                self._stored = read_cursors(connection)
            self._stored_version = version
        return self._stored


def _outcome(source: str, load: Load, merged: Merged) -> Outcome:
    return Outcome(source, load.jobs, merged.added, merged.updated, load.rejected + merged.doubtful, list(load.gaps))
