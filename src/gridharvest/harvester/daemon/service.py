"""The daemon's main loop."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.server import ThreadingHTTPServer
from pathlib import Path

from filelock import Timeout

from gridharvest.adapters.source import QueueSource, Source
from gridharvest.common.errors import HarvesterError
from gridharvest.harvester.configuration.location import DEFAULT_CONFIGURATION
from gridharvest.harvester.configuration.model import Configuration, load_configuration
from gridharvest.harvester.daemon.forecast_rounds import ForecastRounds
from gridharvest.harvester.daemon.logs import configure_logs, log
from gridharvest.harvester.daemon.monitoring import Monitor, serve
from gridharvest.harvester.daemon.queue_reads import QueueReads
from gridharvest.harvester.daemon.refreshing import Refreshing, Task
from gridharvest.harvester.daemon.site_figures import SiteFigures
from gridharvest.harvester.daemon.timetable import Schedule, Timetable
from gridharvest.harvester.harvesting.checking import describe_failure
from gridharvest.harvester.harvesting.harvester import Harvester
from gridharvest.harvester.harvesting.journal import note_failure
from gridharvest.harvester.harvesting.publisher import Pace
from gridharvest.harvester.harvesting.source_state import Event
from gridharvest.harvester.harvesting.status import lag_limit
from gridharvest.store.files.sidecars import locked, work_folder
from gridharvest.store.location import StorePath
from gridharvest.store.publication import needs_replacing

_TICK_S = 0.25
# A script that opens the store read-write for a moment is left to finish.
_CLIENT_GRACE_S = 2
_CLIENT_RETRY_S = 60


def daemon(
    configuration: str | os.PathLike[str] = DEFAULT_CONFIGURATION,
    store: StorePath | None = None,
    *,
    verbose: bool = False,
) -> None:
    """Harvest until SIGTERM or SIGINT; SIGHUP reloads the configuration. Call it in the main thread.

    Raises `HarvesterError` if the configuration is wrong, or if the store has a daemon already.
    """
    configure_logs(verbose=verbose)
    with ExitStack() as stack:
        signals = stack.enter_context(_noting_signals())
        settings = load_configuration(configuration)
        path = Path(store or settings.store).resolve()
        try:
            stack.enter_context(locked(path, "daemon.lock", wait=False))
            service = _Service(path, stack.enter_context(work_folder(path)), settings)
            stack.callback(service.close)
            service.configure(settings)
        except Timeout:
            raise HarvesterError(f"another daemon is already running on {path}") from None
        except Exception as error:
            note_failure(path, (source.name for source in settings.sources), describe_failure(error))
            raise
        log.info("started", store=str(path), sources=[source.name for source in settings.sources], pid=os.getpid())
        while signals.isdisjoint((signal.SIGTERM, signal.SIGINT)):
            if signal.SIGHUP in signals:
                signals.remove(signal.SIGHUP)
                service.reload(Path(configuration), store)
            service.tick()
    log.info("stopped")


@contextmanager
def _noting_signals() -> Iterator[set[int]]:
    """Yield a set to which SIGTERM, SIGINT and SIGHUP are added as they arrive."""
    received: set[int] = set()
    earlier = {
        number: signal.signal(number, lambda number, frame: received.add(number))
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    }
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


class _Service:
    """The running daemon: its harvester, schedules, metrics and refreshed files."""

    def __init__(self, store: Path, folder: Path, settings: Configuration) -> None:
        self._store = store
        self._harvester = Harvester(store, folder, Pace(settings.daemon.bytes_per_day, 0), is_daemon=True)
        self._timetable = Timetable(self._harvester.wake)
        self._monitor = Monitor(self._harvester.publisher)
        self._queues = QueueReads(self._harvester.publisher, folder)
        self._figures = SiteFigures(store, folder)
        self._forecasts = ForecastRounds(self._harvester.publisher, folder)
        self._server: ThreadingHTTPServer | None = None
        self._address: str | None = None
        self._sources: dict[str, Source] = {}
        self._failing: set[str] = set()
        self._tasks: dict[str, Task] = {}
        self._tasks_due: dict[str, Task] = {}
        self._refreshing: Refreshing | None = None
        self._free_store_at: float | None = None

    def configure(self, settings: Configuration) -> None:
        """Take up `settings`, and make every source due. What may fail comes first, so bad settings change nothing."""
        sources = {source.name: source for source in settings.chosen_sources()}
        limits = {name: lag_limit(source, settings, by_daemon=True) for name, source in sources.items()}
        settings.publish_to(self._store)

        for name, source in self._sources.items():
            if sources.get(name) != source:
                self._harvester.abandon(name)
        for name in sources:
            self._harvester.publisher.state(name)
        self._sources = sources
        self._monitor.lag_limits = limits
        self._harvester.publisher.pace.bytes_per_day = settings.daemon.bytes_per_day
        tasks = [Task("report", refresh) for refresh in settings.daemon.reports]
        tasks += [Task("calibrate", refresh) for refresh in settings.daemon.site_files]
        self._tasks = {task.name: task for task in tasks}
        self._tasks_due = {task.name: task for task in tasks if task.is_overdue()}
        schedules = {
            name: Schedule(source.every or settings.daemon.every, source.cron, source.timezone)
            for name, source in sources.items()
        }
        schedules |= {task.name: Schedule(task.every, task.settings.cron) for task in tasks}
        self._timetable.set(schedules)
        for name in sources:
            self._timetable.make_due(name)
        self._listen(settings.daemon.listen)
        self._figures.configure(settings.daemon.site_figures if self._server else None)
        has_queue = any(isinstance(source, QueueSource) and source.has_queue for source in sources.values())
        self._forecasts.configure(settings.daemon.forecasts if has_queue else None)

    def reload(self, configuration: Path, store: StorePath | None) -> None:
        """Read the configuration again. If that fails, log why and keep the old one."""
        try:
            settings = load_configuration(configuration)
            if Path(store or settings.store).resolve() != self._store:
                raise HarvesterError("another store needs a restart")
            self.configure(settings)
        except Exception as error:
            log.error("reload failed; the old configuration stays", error=describe_failure(error))
        else:
            log.info("reloaded", sources=list(self._sources))

    def tick(self) -> None:
        """Start what is due, wait a moment for reports, and deal with them."""
        for name in self._timetable.due():
            if name in self._sources:
                self._harvester.start(self._sources[name])
            else:
                self._tasks_due[name] = self._tasks[name]
        for event in self._harvester.advance(_TICK_S):
            self._record(event)
        self._queues.advance(self._sources.values())
        self._free_store()
        self._refresh()
        self._figures.advance(may_start=self._has_harvested_all())
        self._forecasts.advance(may_start=self._has_harvested_all())

    def close(self) -> None:
        self._timetable.close()
        self._figures.configure(None)
        self._forecasts.configure(None)
        if self._refreshing:
            self._refreshing.cancel()
        for event in self._harvester.stop():
            self._record(event)
        self._queues.close()
        self._listen(None)

    def _record(self, event: Event) -> None:
        """Count and log `event`. After a failure, put off the source's next harvest."""
        outcome = event.outcome
        name = outcome.source
        self._monitor.count(event)
        for gap in outcome.gaps:
            log.warning("records are missing", source=name, gap=gap)
        for warning in outcome.warnings:
            log.warning("harvest is incomplete", source=name, warning=warning)
        if outcome.error:
            failures = self._harvester.publisher.state(name).entry.failures
            retry_s = self._timetable.back_off(name, failures)
            log.error("harvest failed", source=name, error=outcome.error, failures=failures, retry_in_s=retry_s)
            self._failing.add(name)
            return
        if outcome.added or outcome.updated or outcome.rejected:
            write = log.warning if outcome.rejected else log.info
            write("harvested", source=name, added=outcome.added, updated=outcome.updated, rejected=outcome.rejected)
        elif event.complete:
            log.debug("nothing new", source=name)
        if event.complete and name in self._failing:
            self._failing.remove(name)
            log.info("recovered", source=name)

    def _free_store(self) -> None:
        """Replace the store under a read-write client that stays, since it locks all other clients out."""
        now = time.monotonic()
        try:
            with suppress(Timeout):
                if not needs_replacing(self._store, wait=False):
                    self._free_store_at = None
                elif self._free_store_at is None:
                    self._free_store_at = now + _CLIENT_GRACE_S
                elif now >= self._free_store_at and self._harvester.publisher.replace_store():
                    self._free_store_at = None
                    log.warning("replaced the store, which a client had opened read-write")
        except Exception as error:
            if now >= (self._free_store_at or now):
                log.error("cannot free the store from a read-write client", error=describe_failure(error))
                self._free_store_at = now + _CLIENT_RETRY_S

    def _has_harvested_all(self) -> bool:
        return "never harvested" not in self._monitor.states().values()

    def _refresh(self) -> None:
        """Finish the running refresh or start the next. None starts before every source has had a first harvest."""
        if refreshing := self._refreshing:
            if refreshing.is_over():
                self._refreshing = None
                with self._refresh_failures(refreshing.task):
                    refreshing.finish()
                    log.info("refreshed", file=str(refreshing.task.settings.out))
        elif self._tasks_due and self._has_harvested_all():
            task = self._tasks_due.pop(next(iter(self._tasks_due)))
            with self._refresh_failures(task):
                self._refreshing = Refreshing(task, self._store)

    @contextmanager
    def _refresh_failures(self, task: Task) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._monitor.refresh_failures += 1
            log.error("refresh failed; the old file stays", file=str(task.settings.out), error=str(error))

    def _listen(self, address: str | None) -> None:
        """Serve metrics at `address`, or nowhere if it is None."""
        if self._server and address != self._address:
            self._server.shutdown()
            self._server.server_close()
            self._server = None
        if address and not self._server:
            try:
                self._server = serve(address, self._monitor, self._figures)
                self._address = address
            except OSError as error:
                log.error("no metrics or health check; harvesting goes on", listen=address, error=str(error))
            else:
                log.info("listening", url=f"http://{address.rpartition(':')[0]}:{self._server.server_port}")
