"""Run sources side by side and feed one publisher. `harvest` and the daemon differ only in when they start them."""

import logging
from contextlib import ExitStack
from pathlib import Path
from queue import Empty, SimpleQueue

from gridharvest.adapters.source import Source
from gridharvest.harvester.harvesting.checking import describe_failure
from gridharvest.harvester.harvesting.journal import marked_out_of_date, update_journal
from gridharvest.harvester.harvesting.publisher import Pace, Publisher
from gridharvest.harvester.harvesting.runs import Report, Run
from gridharvest.harvester.harvesting.source_state import Event, Outcome

# A dead mount hangs every new try too, and each costs a thread.
_MOST_HUNG_RUNS = 3


class Harvester:
    """The running harvests of one store. Use it from one thread, except for `wake`. `folder` is a work folder."""

    def __init__(self, store: Path, folder: Path, pace: Pace, *, is_daemon: bool = False) -> None:
        self.publisher = Publisher(store, pace)
        self.running: dict[str, Run] = {}
        self._folder = folder
        self._is_daemon = is_daemon
        self._abandoned: list[Run] = []
        self._reports: SimpleQueue[Report | None] = SimpleQueue()
        self._unwritten: set[str] = set()
        self._journal_works = True
        self._journal_mark = ExitStack()

    def start(self, source: Source) -> None:
        """Start a harvest of `source` in a thread, unless its last one still goes on."""
        if source.name in self.running:
            return
        self._abandoned = [run for run in self._abandoned if run.is_alive()]
        run = Run(source, self.publisher.store, self._folder, self._reports.put)
        self.running[source.name] = run
        entry = self.publisher.state(source.name).entry
        entry.last_attempt = run.began
        entry.by_daemon = self._is_daemon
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
        """Wait up to `wait_s` for the runs' reports, commit their loads, and return what happened to each source.

        With `at_once` the loads are published whatever the pace says.
        """
        failures = self._take_reports(wait_s) + self._abandon_hung_runs()
        events = self.publisher.commit(at_once=at_once)
        for event in events:
            # Its records were dropped, so what its run reports next would leave a hole.
            if event.outcome.error:
                self.abandon(event.outcome.source)
        events += failures
        self._count_failures(events)
        self._write_journal()
        return events

    def abandon(self, source: str) -> None:
        """Give up the named source's running harvest, if it has one. What that reports later is ignored."""
        if run := self.running.pop(source, None):
            run.abandon()
            self._abandoned.append(run)

    def stop(self) -> list[Event]:
        """End all harvests, publish their complete steps, and return the last events. The rest is fetched next time."""
        events = self.advance(0)
        for name in list(self.running):
            self.abandon(name)
        with self._journal_mark:
            return events + self.advance(0, at_once=True)

    def _take_reports(self, wait_s: float) -> list[Event]:
        """Hand each reported load to its source's state, and return an event for each harvest that failed."""
        failures = []
        for report in self._wait_for_reports(wait_s):
            if report.run.abandoned:
                if report.load:
                    report.load.delete_files()
                continue
            name = report.run.source.name
            state = self.publisher.state(name)
            if report.load:
                state.accept(report.load)
            if report.error:
                state.note_failed_harvest()
                failures.append(Event(Outcome(name, error=report.error)))
            if report.last:
                del self.running[name]
            report.run.taken.release()
        return failures

    def _wait_for_reports(self, wait_s: float) -> list[Report]:
        try:
            reports = [self._reports.get(timeout=wait_s)]
        except Empty:
            return []
        reports += [self._reports.get() for _ in range(self._reports.qsize())]
        return [report for report in reports if report]

    def _abandon_hung_runs(self) -> list[Event]:
        failures = []
        for name, run in list(self.running.items()):
            if run.is_hung():
                self.abandon(name)
                failures.append(Event(Outcome(name, error=f"it hung: no sign of life for {run.patience_s:.0f} s")))
        return failures

    def _count_failures(self, events: list[Event]) -> None:
        for event in events:
            entry = self.publisher.state(event.outcome.source).entry
            if event.outcome.error:
                entry.fail(event.outcome.error)
            elif event.complete:
                entry.failures = 0
            self._unwritten.add(event.outcome.source)

    def _write_journal(self) -> None:
        """Write the entries that have changed. If that fails, mark the journal as out of date until it works again."""
        if not self._unwritten:
            return
        try:
            entries = {name: self.publisher.state(name).entry for name in self._unwritten}
            update_journal(self.publisher.store, entries, self._folder)
        except OSError as error:
            if self._journal_works:
                logging.getLogger(__name__).warning("cannot note the sources' status: %s", error)
                self._journal_mark.enter_context(marked_out_of_date(self.publisher.store))
            self._journal_works = False
        else:
            self._journal_mark.close()
            self._unwritten.clear()
            self._journal_works = True
