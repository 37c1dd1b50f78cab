"""What the configuration says about the daemon."""

import re
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, PositiveFloat, model_validator

from gridharvest.adapters.fetching.settings import Duration, Settings
from gridharvest.common.yaml_files.reading import FilePath

DEFAULT_LISTEN = "127.0.0.1:9477"
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat", "sun")
_SHORTHANDS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}


def cron_trigger(line: str, zone: str | None = None) -> Any:
    """With cron's meaning. APScheduler's own reader counts weekdays from Monday, and wants both kinds of day to fit."""
    from apscheduler.triggers.combining import OrTrigger
    from apscheduler.triggers.cron import CronTrigger

    try:
        minute, hour, day, month, weekdays = _SHORTHANDS.get(line.strip(), line).lower().split()
        weekday = ",".join(name for part in weekdays.split(",") for name in _weekday_names(part))
        either = not day.startswith("*") and not weekdays.startswith("*")
        trigger = OrTrigger(
            [
                CronTrigger(minute=minute, hour=hour, month=month, day=on, day_of_week=named, timezone=zone or "UTC")
                for on, named in ([(day, "*"), ("*", weekday)] if either else [(day, weekday)])
            ]
        )
    except (ValueError, IndexError):
        raise ValueError(f"cron: {line!r} is not five crontab fields, such as '*/10 * * * *'") from None
    if trigger.get_next_fire_time(None, datetime.now(UTC)) is None:
        raise ValueError(f"cron: {line!r} never comes")
    return trigger


def _weekday_names(part: str) -> tuple[str, ...]:
    span, _, step = part.partition("/")
    ends = [int(end) if end.isdigit() else _WEEKDAYS.index(end) for end in span.replace("*", "0-6").split("-")]
    first, last = ends[0], ends[-1] or (7 if ends[0] else 0)
    if not first <= last <= 7:
        raise ValueError(part)
    return _WEEKDAYS[first : last + 1 : int(step or 1)]


def check_schedule(every: timedelta | None, cron: str | None) -> None:
    if every and cron:
        raise ValueError("give either every or cron")
    if cron:
        cron_trigger(cron)


def longest_pause(every: timedelta, cron: str | None) -> timedelta:
    """Between two runs. A cron schedule may rest at night, at weekends or for a month."""
    if not cron:
        return every
    _, *hours_and_days = _SHORTHANDS.get(cron.strip(), cron).split()

    def pause(trigger: Any, runs: int) -> timedelta:
        times = [datetime.now(UTC)]
        for _ in range(runs):
            times.append(trigger.get_next_fire_time(None, times[-1] + timedelta(seconds=1)))
        longest: timedelta = max(later - earlier for earlier, later in pairwise(times[1:]))
        return longest

    if set(hours_and_days) == {"*"}:
        return pause(cron_trigger(cron), 62)
    return pause(cron_trigger(" ".join(["0", *hours_and_days])), 200 if hours_and_days[0] != "0" else 20)


def _address(value: object) -> object:
    if value is None or str(value).lower() in ("off", "no", "false"):
        return None
    found = re.fullmatch(r"(?:(.*):)?(\d{1,5})", str(value))
    if not found or int(found[2]) > 65535:
        raise ValueError(f"write a port, an address such as {DEFAULT_LISTEN}, or off")
    return f"{found[1] or '127.0.0.1'}:{found[2]}"


class Refresh(Settings):
    """A file that the daemon writes again on a schedule."""

    out: FilePath
    site: str | None = None
    every: Duration | None = None
    """The default is a day."""
    cron: str | None = None

    @model_validator(mode="after")
    def _one_schedule(self) -> Self:
        check_schedule(self.every, self.cron)
        return self


class DaemonSettings(Settings):
    every: Duration = timedelta(minutes=5)
    """For sources with no schedule of their own."""
    listen: Annotated[str | None, BeforeValidator(_address)] = DEFAULT_LISTEN
    """Where /metrics and /health answer."""
    write_gb_per_day: PositiveFloat = 20
    """Publications are spaced out to write about this much at most."""
    reports: tuple[Refresh, ...] = ()
    site_files: tuple[Refresh, ...] = ()

    @property
    def bytes_per_day(self) -> float:
        return self.write_gb_per_day * 1e9
