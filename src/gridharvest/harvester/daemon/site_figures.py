"""Keep the site figures of /metrics fresh. A process of its own works them out, so no harvest or scrape waits."""

import time
from collections.abc import Callable, Iterator
from math import inf
from pathlib import Path

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from gridharvest.harvester.configuration.scheduling import FigureSettings, Refresh
from gridharvest.harvester.daemon.logs import log
from gridharvest.harvester.daemon.refreshing import Refreshing, Task

# The windows move on even while the store stays the same.
_EVERY_S = 300
# The work takes a tenth of the time at most, unless that would leave the figures stale.
_REST_PER_BUSY_S = 9
_LONGEST_REST_S = 600
_LONGEST_RUN_S = 600
_STALE_S = 1800


class SiteFigures(Collector):
    """Holds the newest output of `gridharvest metrics`. `text` and `collect` may be called from any thread."""

    def __init__(self, store: Path, folder: Path, clock: Callable[[], float] = time.monotonic) -> None:
        self._store = store
        self._file = folder / "site-figures.prom"
        self._clock = clock
        self._task: Task | None = None
        self._running: Refreshing | None = None
        self._began = -inf
        self._rest_until = -inf
        self._store_version: tuple[int, int] | None = None
        self._text = b""
        self._fresh_until = -inf
        self._failures = 0

    def configure(self, settings: FigureSettings | None) -> None:
        """Take up `settings`, or stop if they are None. Figures of other settings go at once: they may name users."""
        task = Task("metrics", Refresh(out=self._file), _options(settings), _LONGEST_RUN_S) if settings else None
        if task == self._task:
            return
        if self._running:
            self._running.cancel()
            self._running = None
        self._task = task
        self._began = self._rest_until = self._fresh_until = -inf

    def advance(self, *, may_start: bool) -> None:
        """Take the figures of a run that is over, or start a run if one is due."""
        try:
            if self._running:
                if self._running.is_over():
                    self._finish(self._running)
            elif self._task and may_start and self._clock() >= self._rest_until:
                self._start_if_due(self._task)
        except OSError as error:
            self._failures += 1
            self._rest_until = max(self._rest_until, self._clock() + _EVERY_S)
            log.error("no new site figures", error=str(error))

    def text(self) -> bytes:
        """Return the figures in Prometheus's text format, or nothing if they are stale."""
        return self._text if self._clock() < self._fresh_until else b""

    def collect(self) -> Iterator[Metric]:
        if self._task:
            yield GaugeMetricFamily("gridharvest_figures_up", "1 if the site figures are fresh", bool(self.text()))
            yield CounterMetricFamily("gridharvest_figure_failures", "Failed runs for site figures", self._failures)

    def _start_if_due(self, task: Task) -> None:
        if not self._store.exists():
            return
        status = self._store.stat()
        version = (status.st_ino, status.st_mtime_ns)
        if version != self._store_version or self._clock() >= self._began + _EVERY_S:
            self._store_version = version
            self._began = self._clock()
            self._running = Refreshing(task, self._store)

    def _finish(self, running: Refreshing) -> None:
        self._running = None
        busy_s = self._clock() - self._began
        self._rest_until = self._clock() + min(_REST_PER_BUSY_S * busy_s, _LONGEST_REST_S)
        running.finish()
        self._text = self._file.read_bytes()
        self._fresh_until = self._began + _STALE_S
        log.debug("new site figures", seconds=round(busy_s, 1))


def _options(settings: FigureSettings) -> tuple[str, ...]:
    """Return the options of `gridharvest metrics` that stand for the `settings`."""
    options = ["--background", *(f"--public-name={name}" for name in settings.public_names)]
    if settings.most_sites:
        options.append(f"--most-sites={settings.most_sites}")
    if settings.most_names:
        options.append(f"--most-names={settings.most_names}")
    if settings.users:
        options.append("--users")
    return tuple(options)
