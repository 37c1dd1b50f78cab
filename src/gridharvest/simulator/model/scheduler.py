"""The `scheduler` section of a site file."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, model_validator

from gridharvest.common.errors import SimulationError
from gridharvest.simulator.model.parts import MAX_SECONDS, Part, Seconds

_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def _short_day(value: Any) -> Any:
    return value[:3].lower() if isinstance(value, str) and value.lower() in _DAY_NAMES else value


def _from_the_clock(value: Any) -> Any:
    found = re.fullmatch(r"(\d\d?):([0-5]\d)(?::00)?", value) if isinstance(value, str) else None
    return int(found[1]) + int(found[2]) / 60 if found else value


Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
WrittenDay = Annotated[Day, BeforeValidator(_short_day)]
Hour = Annotated[float, Field(ge=0, le=24), BeforeValidator(_from_the_clock)]
Bonus = Annotated[float, Field(ge=-MAX_SECONDS, le=MAX_SECONDS)]


class Priority(Part):
    """The order of the multifactor policy. Each factor is worth so many seconds of waiting."""

    queues: dict[str, Bonus] = Field(default_factory=dict)
    """Head start of each queue's jobs."""
    size_s: Bonus = 0
    """Head start of a job as wide as the site; narrower jobs get their share of it."""
    length: float = Field(default=0, ge=-1e6, le=1e6)
    """Handicap for each second of a job's time limit."""
    fair_share_s: Seconds = 86_400
    """Handicap of a user who had all of the recent use; others get their share of it."""
    half_life_s: float = Field(default=604_800, ge=1, le=MAX_SECONDS)
    """How fast use is forgotten."""


class Limit(Part):
    """A cap on the running jobs that match all of the conditions given. It delays jobs and refuses none."""

    queue: str | None = None
    user: str | None = None
    group: str | None = None
    min_cores: int | None = Field(default=None, ge=1)
    """Only jobs at least this wide."""
    max_cores: int | None = Field(default=None, ge=1)
    """Only jobs at most this wide."""
    longer_than_s: Seconds | None = None
    """Only jobs with a longer time limit."""
    per: Literal["site", "user", "group", "queue"] = "site"
    """Whether the matching jobs count together, or those of each user, group or queue apart."""
    jobs: int | None = Field(default=None, ge=0, le=10**12)
    """The most jobs running at once."""
    cores: int | None = Field(default=None, ge=1, le=10**12)
    """The most cores in use at once. A wider job runs alone."""
    days: list[WrittenDay] | None = Field(default=None, min_length=1)
    """In force only on these days."""
    hours: tuple[Hour, Hour] | None = None
    """In force only from the first local hour to the second, which may be on the next day."""
    at_most_s: Seconds | None = None
    """A job that has waited this long is no longer held."""
    at_most_waiting: int | None = Field(default=None, ge=1, le=10**12)
    """No job is held while more than this many of those counted together are waiting."""

    @model_validator(mode="after")
    def _caps_something(self) -> Self:
        if self.jobs is None and self.cores is None:
            raise ValueError("a limit needs jobs or cores")
        if self.jobs == 0 and self.days is None and self.hours is None and self.at_most_s is None:
            raise ValueError("jobs: 0 would hold jobs for ever; add days, hours or at_most_s")
        if self.hours and self.hours[0] == self.hours[1]:
            raise ValueError("hours must be two different hours, such as [8, 17]")
        return self


class Hold(Part):
    """Waiting that has nothing to do with load: dependencies, begin times, holds. Drawn with a fixed seed."""

    share: float = Field(ge=0, le=1)
    """Share of jobs that are held before they join the queue."""
    mean_s: Seconds
    """Mean of the hold, which is exponentially distributed."""


class Capacity(Part):
    since: datetime | None = None
    """From this time on; without it, from the beginning."""
    share: float = Field(gt=0, le=1)
    """Share of the site's cores that jobs can use at once. A wider job runs alone."""


class Scheduler(Part):
    policy: str = "easy"
    """fcfs, easy, conservative, sjf, multifactor, or an installed policy's name. Give module:Class with --policy."""
    default_time_limit_s: Seconds | None = None
    """The limit of jobs that have none; without it, their run time."""
    dispatch_delay_s: Seconds = 0
    """From the decision to start a job to its start. Its cores are taken meanwhile."""
    drain_s: Seconds = 0
    """For this long before downtime, only jobs whose limit ends before it may start."""
    backfill_depth: int = Field(default=200, ge=1, le=100_000)
    """How many waiting jobs the conservative policy reserves for."""
    capacity: list[Capacity] = Field(default_factory=list)
    priority: Priority = Field(default_factory=Priority)
    limits: list[Limit] = Field(default_factory=list, max_length=1000)
    holds: list[Hold] = Field(default_factory=list, max_length=100)
    _class_in_file: str | None = PrivateAttr(None)

    def distrust_policy(self) -> None:
        """These settings come from a file, which anyone may have written: its word is not enough to import a module."""
        self._class_in_file = self.policy if ":" in self.policy else None

    def trusted_policy(self, named: object = None) -> str:
        """Raises `SimulationError` for a class that only a file names, and the caller has not `named` too."""
        if self.policy == self._class_in_file != named:
            raise SimulationError(
                f"the site file names the policy {self.policy!r}, but a site file alone runs no code. If you trust "
                "that module, name it yourself: with simulate --policy, sweep --vary policy=, or policy= in Python"
            )
        return self.policy
