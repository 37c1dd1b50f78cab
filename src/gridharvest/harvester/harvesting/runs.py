"""One harvest of one source, in a thread of its own."""

import atexit
import json
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from uuid import uuid4

from gridharvest.adapters.contract import Batch, Cursor, ReadOptions
from gridharvest.adapters.rules import Listing
from gridharvest.adapters.source import Fetched, QueueSource, Source
from gridharvest.harvester.harvesting.checking import describe_failure
from gridharvest.harvester.harvesting.queues import QueueRead, read_live_queue
from gridharvest.harvester.harvesting.source_state import Load
from gridharvest.store.files.queue_files import queue_file
from gridharvest.store.staging import Staged, stage

# Each request has its timeout, and may be retried. Silence beyond all that is a hang.
_TIMEOUTS_TO_A_HANG = 10
HANG_GRACE_S = 120
_EXIT_GRACE_S = 5


@dataclass(frozen=True)
class Report:
    """What a run sends after each step. The `last` one has an `error`, or a load that is complete."""

    run: "Run"
    load: Load | None = None
    last: bool = False
    error: str | None = None


class _Abandoned(Exception):
    pass


class Run(threading.Thread):
    """One harvest, which calls `send` with a report for each step.

    It goes on only when its last report was `taken`, which bounds what lies staged. A thread cannot be killed, so one
    that hangs is abandoned: whatever it reports later is ignored.
    """

    def __init__(self, source: Source, store: Path, folder: Path, send: Callable[[Report], None]) -> None:
        super().__init__(name=f"harvest-{source.name}", daemon=True)
        self.source = source
        self.began = datetime.now(UTC)
        self.abandoned = False
        self.taken = threading.Semaphore(0)
        self._cursor: Cursor = {}
        self._store = store
        self._folder = folder
        self._send = send
        self._last_sign: float | None = time.monotonic()

    @property
    def patience_s(self) -> float:
        """How long the source may give no sign of life before it counts as hung."""
        return _TIMEOUTS_TO_A_HANG * self.source.timeout.total_seconds() + HANG_GRACE_S

    def start_from(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self.start()

    def is_hung(self) -> bool:
        last_sign = self._last_sign
        return last_sign is not None and time.monotonic() - last_sign > self.patience_s

    def abandon(self) -> None:
        self.abandoned = True
        self.taken.release()

    def run(self) -> None:
        scratch = self._folder / uuid4().hex
        try:
            scratch.mkdir(parents=True)
            report = Report(self, self._harvest(scratch), last=True)
        except Exception as error:
            report = Report(self, last=True, error=describe_failure(error))
        shutil.rmtree(scratch, ignore_errors=True)
        self._last_sign = None
        self._send(report)

    def _harvest(self, scratch: Path) -> Load:
        """Report each step as it is staged in `scratch`, and return a last load with the queue, hosts and rules."""
        cursor = self._cursor
        # The queue comes first: a job that ends meanwhile is then seen twice, which is harmless, and not missed.
        if isinstance(self.source, QueueSource) and self.source.has_queue:
            queue = read_live_queue(self.source, self._store, scratch)
            steps = partial(self.source.fetch_after_queue, queue.batches, _copied(cursor), self.began)
        else:
            queue_file(self._store, self.source.name).unlink(missing_ok=True)
            queue = QueueRead()
            steps = partial(self.source.fetch, _copied(cursor), self.began)
        for load in _staged_loads(steps, self.source.read_options, scratch, self._go_on):
            cursor = load.cursor
            load.batches = [self._move_out_of_scratch(batch) for batch in load.batches if not batch.is_empty]
            self._last_sign = None
            self._send(Report(self, load))
            self.taken.acquire()
            self._go_on()
        hosts = list(self.source.inventory())
        last = Load(cursor, complete_as_of=self.began)
        self._add_rules(last)
        self._add_queue(last, queue)
        hosts = hosts or [host for listing in last.rules.values() for host in listing.hosts]
        last.hosts = [replace(host, site=host.site or self.source.read_options.site) for host in hosts]
        return last

    def _add_rules(self, load: Load) -> None:
        """Add the source's rules to `load`. Jobs matter more, so a failure here is only a warning."""
        failures = []
        try:
            for listing in self.source.fetch_rules(_copied(self._cursor), self.began):
                self._go_on()
                if isinstance(listing, Listing):
                    load.rules[listing.site or self.source.site or self.source.name, listing.topic] = listing
                else:
                    failures.append(describe_failure(listing))
        except _Abandoned:
            raise
        except Exception as error:
            failures.append(describe_failure(error))
        if failures:
            others = f" (and {len(failures) - 1} more)" if len(failures) > 1 else ""
            load.warnings.append(f"some scheduling rules were not fetched: {failures[0]}{others}")

    def _add_queue(self, load: Load, queue: QueueRead) -> None:
        if queue.staged:
            load.queue = replace(queue.staged, batches=list(map(self._move_out_of_scratch, queue.staged.batches)))
        if queue.warning:
            load.warnings.append(queue.warning)
        load.drops_queue = not queue.staged and not queue.warning

    def _move_out_of_scratch(self, batch: Staged) -> Staged:
        moved = batch.path.replace(self._folder / batch.path.name)
        return replace(batch, path=moved)

    def _go_on(self) -> None:
        """Note a sign of life, or end the run if it was abandoned."""
        if self.abandoned:
            raise _Abandoned
        self._last_sign = time.monotonic()


def _staged_loads(
    steps: Callable[[], Iterator[Fetched]], options: ReadOptions, folder: Path, on_batch: Callable[[], None]
) -> Iterator[Load]:
    """Fetch a source's `steps`, and yield a load for each once all its records are staged in `folder`.

    If the source fails, the steps that it completed are still yielded before the error is raised.
    """
    # Each step that has been fetched whole, with its number of batches.
    fetched: deque[tuple[Fetched, int]] = deque()
    staged: list[Staged] = []
    failures: list[Exception] = []

    # One stream for all steps, so that the next is fetched while this one is parsed.
    def batches() -> Iterator[Batch]:
        try:
            count = 0
            for step in steps():
                for batch in step.batches:
                    on_batch()
                    count += 1
                    yield batch
                if not step.continues:
                    fetched.append((step, count))
                    count = 0
        except Exception as error:
            failures.append(error)

    def complete_loads() -> Iterator[Load]:
        while fetched:
            step, count = fetched[0]
            if len(staged) < count:
                return
            fetched.popleft()
            yield Load(_copied(step.cursor), staged[:count], [step.gap] if step.gap else [])
            del staged[:count]

    for batch in stage(batches(), options, folder):
        staged.append(batch)
        yield from complete_loads()
    yield from complete_loads()
    if failures:
        raise failures[0]


@atexit.register
def _let_runs_end() -> None:
    """Give running harvests a moment to end, since one that leaves DuckDB during shutdown aborts the process."""
    deadline = time.monotonic() + _EXIT_GRACE_S
    for thread in threading.enumerate():
        if isinstance(thread, Run):
            thread.abandon()
            thread.join(deadline - time.monotonic())


def _copied(cursor: Cursor) -> Cursor:
    """Return a copy of `cursor` as it will be read back from the store, safe from a source that changes its own."""
    copy: Cursor = json.loads(json.dumps(cursor))
    return copy
