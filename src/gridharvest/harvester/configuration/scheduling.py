"""What the configuration says about the daemon."""

import re
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, PositiveFloat, PositiveInt, model_validator

from gridharvest.adapters.fetching.settings import Duration, Settings
from gridharvest.common.yaml_files.reading import FilePath

DEFAULT_LISTEN = "127.0.0.1:9477"
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat", "sun")
_SHORTHANDS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
# How many of a schedule's coming runs are searched for its longest pause.
_RUNS_TO_SPAN_AN_HOUR = 62
_RUNS_TO_SPAN_A_WEEK = 200
_MIDNIGHT_RUNS = 20


def cron_trigger(line: str, zone: str | None = None) -> Any:
    """Return an APScheduler trigger that fires when cron would run `line` in `zone`. Raises ValueError for a bad line.

    APScheduler's own reader counts weekdays from Monday, and wants both kinds of day to fit.
    """
    from apscheduler.triggers.combining import OrTrigger
    from apscheduler.triggers.cron import CronTrigger

    try:
        minute, hour, day, month, weekdays = _SHORTHANDS.get(line.strip(), line).lower().split()
        weekday = ",".join(name for part in weekdays.split(",") for name in _weekday_names(part))
        # Where a line restricts both the day of the month and the weekday, either is enough.
        restricts_both = not day.startswith("*") and not weekdays.startswith("*")
        alternatives = [(day, "*"), ("*", weekday)] if restricts_both else [(day, weekday)]
        trigger = OrTrigger(
            [
                CronTrigger(minute=minute, hour=hour, month=month, day=on, day_of_week=named, timezone=zone or "UTC")
                for on, named in alternatives
            ]
        )
    except (ValueError, IndexError):
        raise ValueError(f"cron: {line!r} is not five crontab fields, such as '*/10 * * * *'") from None
    if trigger.get_next_fire_time(None, datetime.now(UTC)) is None:
        raise ValueError(f"cron: {line!r} never comes")
    return trigger


def _weekday_names(part: str) -> tuple[str, ...]:
    """Return the names of the days in one part of a crontab's weekday field, such as 1-5 or */2."""
    span, _, step = part.partition("/")
    ends = [int(end) if end.isdigit() else _WEEKDAYS.index(end) for end in span.replace("*", "0-6").split("-")]
    first = ends[0]
    last = ends[-1]
    if first and not last:
        # A range such as sat-sun ends on the next week's Sunday.
        last = 7
    if not first <= last <= 7:
        raise ValueError(part)
    return _WEEKDAYS[first : last + 1 : int(step or 1)]


def check_schedule(every: timedelta | None, cron: str | None) -> None:
    """Raise ValueError if both are given, or if `cron` is no crontab line."""
    if every and cron:
        raise ValueError("give either every or cron")
    if cron:
        cron_trigger(cron)


def longest_pause(every: timedelta, cron: str | None) -> timedelta:
    """Return the longest time between two runs. A cron schedule may rest at night, at weekends or for a month."""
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
        return pause(cron_trigger(cron), _RUNS_TO_SPAN_AN_HOUR)
    # Hours and days decide the long pauses, so one run an hour shows them.
    on_the_hour = cron_trigger(" ".join(["0", *hours_and_days]))
    return pause(on_the_hour, _MIDNIGHT_RUNS if hours_and_days[0] == "0" else _RUNS_TO_SPAN_A_WEEK)


def _address(value: object) -> object:
    """Return the value of `listen` as host:port, or None for off."""
    if value is None or str(value).lower() in ("off", "no", "false"):
        return None
    found = re.fullmatch(r"(?:(.*):)?(\d{1,5})", str(value))
    if not found or int(found[2]) > 65535:
        raise ValueError(f"write a port, an address such as {DEFAULT_LISTEN}, or off")
    return f"{found[1] or '127.0.0.1'}:{found[2]}"


class Refresh(Settings):
    """A file that the daemon writes again on a schedule."""

    out: FilePath
    """The file to write."""
    site: str | None = None
    """The site that it is about."""
    every: Duration | None = None
    """The time between two versions. The default is a day."""
    cron: str | None = None
    """A crontab schedule in UTC, in place of `every`."""

    @model_validator(mode="after")
    def _one_schedule(self) -> Self:
        check_schedule(self.every, self.cron)
        return self


class FigureSettings(Settings):
    """The site figures on /metrics. What is not given has the default of the command `metrics`."""

    most_sites: PositiveInt | None = None
    """How many sites are named."""
    most_names: PositiveInt | None = None
    """How many accounts, queues, hosts and users are named at each site."""
    users: bool = False
    """Whether each user's usage is shown, and no name is hidden."""
    public_names: tuple[str, ...] = ()
    """Names to show although they look like a user's."""


class ForecastSettings(Settings):
    """The forecasts that the daemon makes and stores, to keep score."""

    every: Duration = timedelta(minutes=15)
    """The time between two rounds of forecasts."""


def _switched(value: object) -> object:
    """Return the value of `site_figures` or `forecasts` as its settings, or None for off."""
    word = str(value).lower()
    if word in ("off", "no", "false"):
        return None
    return {} if word in ("on", "yes", "true", "none") else value


class DaemonSettings(Settings):
    """The daemon's schedule, and what it does besides harvesting."""

    every: Duration = timedelta(minutes=5)
    """The time between harvests, for sources with no schedule of their own."""
    listen: Annotated[str | None, BeforeValidator(_address)] = DEFAULT_LISTEN
    """The address or port at which /metrics and /health answer, or `off`."""
    site_figures: Annotated[FigureSettings | None, BeforeValidator(_switched)] = FigureSettings()
    """The sites' figures on /metrics, or `off`."""
    forecasts: Annotated[ForecastSettings | None, BeforeValidator(_switched)] = ForecastSettings()
    """The forecasts by which score is kept, or `off`."""
    write_gb_per_day: PositiveFloat = 20
    """New versions of the store are spaced out to write about this much at most."""
    reports: tuple[Refresh, ...] = ()
    """Reports to keep fresh."""
    site_files: tuple[Refresh, ...] = ()
    """Site files to keep fresh."""

    @property
    def bytes_per_day(self) -> float:
        return self.write_gb_per_day * 1e9
