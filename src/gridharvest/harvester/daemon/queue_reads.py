"""Keep the queues fresh between harvests. Each read has a thread of its own, so that a slow server delays no other."""

import shutil
import threading
import time
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from math import inf
from pathlib import Path
from uuid import uuid4

from gridharvest.adapters.source import QueueSource, Source
from gridharvest.harvester.daemon.logs import log
from gridharvest.harvester.harvesting.checking import describe_failure
from gridharvest.harvester.harvesting.publisher import Publisher
from gridharvest.harvester.harvesting.queues import QueueRead, read_live_queue

_EXIT_GRACE_S = 5


class _Reading(threading.Thread):
    """One read of a queue, whose files lie in `scratch`."""

    def __init__(self, source: QueueSource, store: Path, folder: Path) -> None:
        super().__init__(name=f"queue-{source.name}", daemon=True)
        self.scratch = folder / uuid4().hex
        self.result = QueueRead()
        self._source = source
        self._store = store

    def run(self) -> None:
        try:
            self.scratch.mkdir()
        except OSError as error:
            self.result = QueueRead(warning=f"the queue was not read: {describe_failure(error)}")
        else:
            self.result = read_live_queue(self._source, self._store, self.scratch)


class QueueReads:
    """Reads each source's queue once its `queue_every` has passed since a read or a harvest last began."""

    def __init__(self, publisher: Publisher, folder: Path) -> None:
        self._publisher = publisher
        self._folder = folder
        self._running: dict[str, _Reading] = {}
        self._began: dict[str, float] = {}
        self._failing: set[str] = set()

    def advance(self, sources: Iterable[Source]) -> None:
        """Deal with the reads that have ended, and start those that are due."""
        for name in [name for name, reading in self._running.items() if not reading.is_alive()]:
            self._finish(name, self._running.pop(name))
        for source in sources:
            if isinstance(source, QueueSource) and source.has_queue and self._is_due(source):
                self._began[source.name] = time.monotonic()
                self._running[source.name] = _Reading(source, self._publisher.store, self._folder)
                self._running[source.name].start()

    def close(self) -> None:
        """Give the running reads a moment to end, since one that leaves DuckDB during shutdown aborts the process."""
        deadline = time.monotonic() + _EXIT_GRACE_S
        for reading in self._running.values():
            reading.join(deadline - time.monotonic())

    def _is_due(self, source: QueueSource) -> bool:
        harvested_at = self._publisher.state(source.name).entry.last_attempt
        if harvested_at and timedelta(0) <= datetime.now(UTC) - harvested_at < source.queue_every:
            return False
        waited_s = time.monotonic() - self._began.get(source.name, -inf)
        return source.name not in self._running and waited_s >= source.queue_every.total_seconds()

    def _finish(self, name: str, reading: _Reading) -> None:
        """Offer the read to the store. Of a run of failures, only the first and the recovery are logged."""
        warning = reading.result.warning
        try:
            if reading.result.staged:
                self._publisher.offer_queue(reading.result.staged)
        except Exception as error:
            warning = f"the queue was not stored: {describe_failure(error)}"
        shutil.rmtree(reading.scratch, ignore_errors=True)
        if warning and name not in self._failing:
            self._failing.add(name)
            log.warning("queue is incomplete or out of date", source=name, warning=warning)
        elif not warning and name in self._failing:
            self._failing.remove(name)
            log.info("queue recovered", source=name)
