"""Runs sources side by side and feeds one publisher. `harvest` and the daemon differ only in when they start them."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from gridharvest.adapters.source import Source
from gridharvest.harvester.harvesting.checking import describe_failure
from gridharvest.harvester.harvesting.journal import marked_out_of_date, update_journal
from gridharvest.harvester.harvesting.lanes import Event, Outcome
from gridharvest.harvester.harvesting.pace import Pace
from gridharvest.harvester.harvesting.publisher import Publisher
from gridharvest.harvester.harvesting.runs import Report, Run

# A dead mount hangs every new try too, and each costs a thread.
_MOST_HUNG_RUNS = 3


class Harvester:
    """Used from one thread, except for `wake`. `folder` is a work folder."""

    def __init__(self, store: Path, folder: Path, pace: Pace, *, is_daemon: bool = False) -> None:
        self.publisher = Publisher(store, pace)
        self.running: dict[str, Run] = {}
        self._folder = folder
        self._is_daemon = is_daemon
        self._abandoned: list[Run] = []
        self._reports: SimpleQueue[Report | None] = SimpleQueue()
        self._to_note: set[str] = set()
        self._journal_works = True
        self._journal_mark = ExitStack()

    def start(self, source: Source) -> None:
        """Does nothing while the source's last run goes on."""
        if source.name in self.running:
            return
        self._abandoned = [run for run in self._abandoned if run.is_alive()]
        run = self.running[source.name] = Run(source, self._folder, self._reports.put)
        entry = self.publisher.lane(source.name).entry
        entry.last_attempt, entry.by_daemon = run.began, self._is_daemon
        try:
            if sum(old.source.name == source.name for old in self._abandoned) >= _MOST_HUNG_RUNS:
                raise TimeoutError(f"its last {_MOST_HUNG_RUNS} harvests still hang; a new one starts when one ends")
            run.start_from(self.publisher.starting_cursor(source.name))
        except Exception as error:
            self._reports.put(Report(run, last=True, error=describe_failure(error)))

    def wake(self) -> None:
        """End the wait in `advance`. Safe in a signal handler."""
        self._reports.put(None)

    def advance(self, wait_s: float, *, at_once: bool = False) -> list[Event]:
        """Take what the runs have reported, and publish it if it is time to or if told to do so `at_once`."""
        failures = []
        for report in self._reported(wait_s):
            name = report.run.source.name
            if report.run.abandoned:
                if report.load:
                    report.load.delete_files()
                continue
            if report.load:
                self.publisher.accept(name, report.load)
            if report.error:
                # An earlier harvest that still waits for publication must not pass for a recovery.
                if waiting := self.publisher.lane(name).waiting:
                    waiting.failed_since = True
                failures.append(Event(Outcome(name, error=report.error)))
            if report.last:
                del self.running[name]
            report.run.taken.release()
        for name, run in list(self.running.items()):
            if run.is_hung():
                self.abandon(name)
                failures.append(Event(Outcome(name, error=f"it hung: no sign of life for {run.patience_s:.0f} s")))

        events = self.publisher.commit(at_once=at_once)
        for event in events:
            # Its records were dropped, so what its run reports next would leave a hole.
            if event.outcome.error:
                self.abandon(event.outcome.source)
        self._note(events + failures)
        return events + failures

    def abandon(self, source: str) -> None:
        if run := self.running.pop(source, None):
            run.abandon()
            self._abandoned.append(run)

    def stop(self) -> list[Event]:
        """Publish the steps that are complete. The others are fetched again next time."""
        events = self.advance(0)
        for name in list(self.running):
            self.abandon(name)
        with self._journal_mark:
            return events + self.advance(0, at_once=True)

    def _reported(self, wait_s: float) -> Iterator[Report]:
        with suppress(Empty):
            reports = [self._reports.get(timeout=wait_s)]
            reports += [self._reports.get() for _ in range(self._reports.qsize())]
            yield from filter(None, reports)

    def _note(self, events: list[Event]) -> None:
        for event in events:
            entry = self.publisher.lane(event.outcome.source).entry
            if event.outcome.error:
                entry.fail(event.outcome.error)
            elif event.complete:
                entry.failures = 0
            self._to_note.add(event.outcome.source)
        if not self._to_note:
            return
        try:
            entries = {name: self.publisher.lane(name).entry for name in self._to_note}
            update_journal(self.publisher.store, entries, self._folder)
        except OSError as error:
            if self._journal_works:
                logging.getLogger(__name__).warning("cannot note the sources' status: %s", error)
                self._journal_mark.enter_context(marked_out_of_date(self.publisher.store))
            self._journal_works = False
        else:
            self._journal_mark.close()
            self._to_note.clear()
            self._journal_works = True
