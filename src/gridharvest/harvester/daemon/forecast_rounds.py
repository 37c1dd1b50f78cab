"""Forecast the live queues from time to time, and hand the forecasts to the publisher."""

import json
import time
from collections.abc import Callable
from math import inf
from pathlib import Path

from gridharvest.harvester.configuration.scheduling import ForecastSettings, Refresh
from gridharvest.harvester.daemon.logs import log
from gridharvest.harvester.daemon.refreshing import Refreshing, Task
from gridharvest.harvester.harvesting.checking import describe_failure
from gridharvest.harvester.harvesting.publisher import Publisher

# The work takes a tenth of the time at most.
_REST_PER_BUSY_S = 9
_LONGEST_RUN_S = 1800


class ForecastRounds:
    """Runs one round at a time, in a process of its own. `folder` is a work folder."""

    def __init__(self, publisher: Publisher, folder: Path, clock: Callable[[], float] = time.monotonic) -> None:
        self._publisher = publisher
        self._clock = clock
        self._file = folder / "forecasts.json"
        self._task = Task(None, Refresh(out=self._file), (), _LONGEST_RUN_S, f"{__package__}.forecast_process")
        self._settings: ForecastSettings | None = None
        self._running: Refreshing | None = None
        self._began = -inf
        self._rest_until = -inf
        self._failures: dict[str | None, str] = {}

    def configure(self, settings: ForecastSettings | None) -> None:
        """Take up `settings`, or stop if they are None."""
        self._settings = settings
        if self._running and not settings:
            self._running.cancel()
            self._running = None

    def advance(self, *, may_start: bool) -> None:
        """Take the forecasts of a round that is over, publish those that wait, or start a round if one is due."""
        try:
            if self._running:
                if self._running.is_over():
                    self._finish(self._running)
            elif self._publisher.waiting_forecasts:
                self._publisher.publish_forecasts()
            elif may_start and self._is_due():
                self._began = self._clock()
                self._running = Refreshing(self._task, self._publisher.store)
        except Exception as error:
            log.error("no new forecasts", error=describe_failure(error))

    def _is_due(self) -> bool:
        if not self._settings:
            return False
        return self._clock() >= max(self._began + self._settings.every.total_seconds(), self._rest_until)

    def _finish(self, running: Refreshing) -> None:
        """Hand over the round's forecasts. A site's failure is logged only when it is new."""
        self._running = None
        busy_s = self._clock() - self._began
        self._rest_until = self._clock() + _REST_PER_BUSY_S * busy_s
        running.finish()
        result = json.loads(self._file.read_bytes())
        self._file.unlink()
        failures = dict(result["failures"])
        for site, reason in failures.items() - self._failures.items():
            log.warning("cannot forecast", site=site, error=reason)
        self._failures = failures
        self._publisher.waiting_forecasts = result["rows"]
        log.debug("new forecasts", jobs=len(result["rows"]), seconds=round(busy_s, 1))
