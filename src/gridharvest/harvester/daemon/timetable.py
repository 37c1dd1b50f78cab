"""When each task is due: its schedule, or its back-off after a failure."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from queue import SimpleQueue
from typing import Any

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.interval import IntervalTrigger

from gridharvest.harvester.configuration.scheduling import cron_trigger
from gridharvest.harvester.daemon.logs import log

_MOST_JITTER_S = 15
_FIRST_RETRY_S = 60
_LONGEST_RETRY_S = 1800
_MOST_PERIODS_TO_A_RETRY = 8
CLOCK_STEP_S = 30


@dataclass(frozen=True)
class Schedule:
    """When a task runs: by the crontab line `cron` in `zone` if there is one, and otherwise at the interval `every`."""

    every: timedelta
    cron: str | None = None
    zone: str | None = None

    def trigger(self) -> Any:
        """Return the schedule as an APScheduler trigger, with jitter."""
        if self.cron:
            trigger = cron_trigger(self.cron, self.zone)
            trigger.jitter = _MOST_JITTER_S
            return trigger
        seconds = self.every.total_seconds()
        return IntervalTrigger(seconds=seconds, jitter=min(seconds / 10, _MOST_JITTER_S), timezone="UTC")

    def retry_s(self, failures: int) -> float:
        """Return the seconds to wait after this many `failures` in a row. The wait doubles up to a limit."""
        period = self.every.total_seconds()
        delay: float = min(period, _FIRST_RETRY_S) * 2 ** min(failures - 1, 20)
        return min(delay, _MOST_PERIODS_TO_A_RETRY * period, _LONGEST_RETRY_S)


class Timetable:
    """Keeps track of which tasks are due. APScheduler's thread only notes them and calls `wake`."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._schedules: Mapping[str, Schedule] = {}
        self._due: SimpleQueue[str] = SimpleQueue()
        self._retry_at: dict[str, float] = {}
        self._clock_offset = _clock_offset()
        self._scheduler = BackgroundScheduler(
            executors={"default": DebugExecutor()},
            job_defaults={"coalesce": True, "misfire_grace_time": None},
            timezone="UTC",
        )
        self._scheduler.start()

    def set(self, schedules: Mapping[str, Schedule]) -> None:
        """Replace all schedules, and end all back-off: a reload is how an operator says that something is mended."""
        self._schedules = schedules
        self._retry_at.clear()
        self._scheduler.remove_all_jobs()
        for name, schedule in schedules.items():
            self._scheduler.add_job(self.make_due, schedule.trigger(), [name], id=name)

    def make_due(self, name: str) -> None:
        self._due.put(name)
        self._wake()

    def back_off(self, name: str, failures: int) -> float | None:
        """Hold the task back until its retry, and return the seconds until then, or None if it has no schedule."""
        if name not in self._schedules:
            return None
        delay = self._schedules[name].retry_s(failures)
        self._retry_at[name] = time.monotonic() + delay
        return delay

    def due(self) -> list[str]:
        """Return the names of the tasks that have become due since the last call."""
        # APScheduler goes by the wall clock, and would sit out the whole of a step back.
        offset = _clock_offset()
        step = offset - self._clock_offset
        self._clock_offset = offset
        if abs(step) > CLOCK_STEP_S:
            log.warning("the system clock stepped; schedules start again", step_s=round(step))
            self.set(self._schedules)
        names = [self._due.get() for _ in range(self._due.qsize())]
        for name in [name for name, at in self._retry_at.items() if at <= time.monotonic()]:
            del self._retry_at[name]
            names.append(name)
        return [name for name in dict.fromkeys(names) if name in self._schedules and name not in self._retry_at]

    def close(self) -> None:
        self._scheduler.shutdown()


def _clock_offset() -> float:
    return datetime.now(UTC).timestamp() - time.monotonic()
