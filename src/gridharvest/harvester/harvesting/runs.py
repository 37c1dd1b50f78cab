"""One harvest of one source, in a thread of its own."""

import atexit
import json
import shutil
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

from gridharvest.adapters.source import Cursor, Source
from gridharvest.harvester.harvesting.checking import describe_failure
from gridharvest.harvester.harvesting.lanes import Load
from gridharvest.harvester.harvesting.steps import staged_steps

# Each request has its timeout, and may be retried. Silence beyond all that is a hang.
_TIMEOUTS_TO_A_HANG = 10
HANG_GRACE_S = 120
_EXIT_GRACE_S = 5


@dataclass(frozen=True)
class Report:
    """A step of a run. The `last` one has an `error`, or a load that is complete."""

    run: "Run"
    load: Load | None = None
    last: bool = False
    error: str | None = None


class _Abandoned(Exception):
    pass


class Run(threading.Thread):
    """It goes on only when its last report was `taken`, which bounds what lies staged.

    A thread cannot be killed, so one that hangs is abandoned: whatever it reports later is ignored.
    """

    def __init__(self, source: Source, folder: Path, send: Callable[[Report], None]) -> None:
        super().__init__(name=f"harvest-{source.name}", daemon=True)
        self.source = source
        self.began = datetime.now(UTC)
        self.abandoned = False
        self.taken = threading.Semaphore(0)
        self._cursor: Cursor = {}
        self._folder = folder
        self._send = send
        self._last_sign: float | None = time.monotonic()

    @property
    def patience_s(self) -> float:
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
        cursor = self._cursor
        for step in staged_steps(self.source, _copied(cursor), self.began, scratch, self._go_on):
            cursor = _copied(step.cursor)
            batches = [
                replace(batch, path=batch.path.replace(self._folder / batch.path.name))
                for batch in step.batches
                if not batch.is_empty
            ]
            self._last_sign = None
            self._send(Report(self, Load(cursor, batches, [step.gap] if step.gap else [])))
            self.taken.acquire()
            self._go_on()
        hosts = [replace(host, site=host.site or self.source.read_options.site) for host in self.source.inventory()]
        return Load(cursor, hosts=hosts, complete_as_of=self.began)

    def _go_on(self) -> None:
        if self.abandoned:
            raise _Abandoned
        self._last_sign = time.monotonic()


@atexit.register
def _let_runs_end() -> None:
    """The process aborts if a thread comes back from DuckDB while Python shuts down."""
    deadline = time.monotonic() + _EXIT_GRACE_S
    for thread in threading.enumerate():
        if isinstance(thread, Run):
            thread.abandon()
            thread.join(deadline - time.monotonic())


def _copied(cursor: Cursor) -> Cursor:
    """As it will be when read back from the store, and safe from a source that changes its own."""
    copy: Cursor = json.loads(json.dumps(cursor))
    return copy
