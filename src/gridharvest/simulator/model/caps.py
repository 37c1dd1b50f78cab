"""Caps on what may run at once."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from gridharvest.simulator.model.parts import Count, Gibibytes, Names, Part, Seconds, check_span

_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_SLURM_WORDS = {"account": "group", "partition": "queue"}


def _in_our_words(word: Any) -> Any:
    return _SLURM_WORDS.get(word.lower(), word) if isinstance(word, str) else word


def _short_day(value: Any) -> Any:
    return value[:3].lower() if isinstance(value, str) and value.lower() in _DAY_NAMES else value


def _from_the_clock(value: Any) -> Any:
    found = re.fullmatch(r"(\d\d?):([0-5]\d)(?::00)?", value) if isinstance(value, str) else None
    return int(found[1]) + int(found[2]) / 60 if found else value


Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
WrittenDay = Annotated[Day, BeforeValidator(_short_day)]
Hour = Annotated[float, Field(ge=0, le=24), BeforeValidator(_from_the_clock)]

LABELS = ("user", "group", "queue", "qos", "gpu_model")
"""The conditions of a cap that name one of a job's labels."""


class Limit(Part):
    """A cap on the running jobs that match all of the conditions given. It delays jobs and refuses none."""

    queue: str | None = None
    """Only jobs in this queue or partition. The key may also be written `partition`."""
    user: str | None = None
    """Only jobs of this user."""
    group: str | None = None
    """Only jobs of this group or account, or of an account below it. The key may also be written `account`."""
    qos: str | None = None
    """Only jobs with this QOS."""
    gpu_model: str | None = None
    """Only jobs that ask for GPUs of this model."""
    min_cores: int | None = Field(default=None, ge=1)
    """Only jobs at least this wide."""
    max_cores: int | None = Field(default=None, ge=1)
    """Only jobs at most this wide."""
    longer_than_s: Seconds | None = None
    """Only jobs with a longer time limit."""
    per: Annotated[Literal["site", "user", "group", "queue", "qos"], BeforeValidator(_in_our_words)] = "site"
    """Whether the matching jobs count together, or those of each user, group (`account`), queue (`partition`) or QOS
    apart."""
    jobs: int | None = Field(default=None, ge=0, le=10**12)
    """The most jobs running at once."""
    cores: Count | None = None
    """The most cores in use at once. Under this cap and the next four, a job that needs more runs alone."""
    nodes: Count | None = None
    """The most nodes, summed over jobs. A job that gives no number counts the fewest that could hold it."""
    memory_gib: Gibibytes | None = None
    """The most memory that running jobs have asked for."""
    gpus: Count | None = None
    """The most GPUs in use at once."""
    resources: dict[str, Count] = Field(default_factory=dict)
    """The most of any other resource or licence, by name."""
    waived_qos: Names = Field(default_factory=list)
    """Jobs with these QOS count towards the cap, but it does not hold them."""
    waived_queues: Names = Field(default_factory=list)
    """The same for the jobs of these queues or partitions."""
    since: datetime | None = None
    """In force only from this time on."""
    until: datetime | None = None
    """In force only before this time."""
    days: list[WrittenDay] | None = Field(default=None, min_length=1)
    """In force only on these days."""
    hours: tuple[Hour, Hour] | None = None
    """In force only from the first local hour to the second, which may be on the next day."""
    at_most_s: Seconds | None = None
    """A job that has waited this long is no longer held."""
    at_most_waiting: Count | None = None
    """No job is held while more than this many of those counted together are waiting."""

    @property
    def amounts(self) -> dict[str, int]:
        """The most that may be in use, by resource. Memory is in bytes."""
        memory = None if self.memory_gib is None else round(self.memory_gib * 2**30)
        named = {"jobs": self.jobs, "cores": self.cores, "nodes": self.nodes, "memory": memory, "gpus": self.gpus}
        return {name: most for name, most in named.items() if most is not None} | self.resources

    @property
    def waived(self) -> dict[str, list[str]]:
        """The names of the jobs that it counts and does not hold, by label."""
        return {label: names for label, names in (("qos", self.waived_qos), ("queue", self.waived_queues)) if names}

    def counts_by(self, label: str) -> bool:
        """Return whether this one of `LABELS` decides which jobs the cap counts together."""
        return self.per == label or getattr(self, label) is not None

    def depends_on(self, label: str) -> bool:
        """Return whether the cap treats jobs differently by this one of `LABELS`."""
        return self.counts_by(label) or label in self.waived

    @model_validator(mode="before")
    @classmethod
    def _takes_slurm_s_words(cls, keys: Any) -> Any:
        if not isinstance(keys, dict):
            return keys
        renamed = {_in_our_words(key): value for key, value in keys.items()}
        if len(renamed) < len(keys):
            raise ValueError("account is another word for group, and partition for queue; give only one of each")
        return renamed

    @model_validator(mode="after")
    def _caps_something(self) -> Self:
        if not self.amounts:
            raise ValueError("a cap needs one of jobs, cores, nodes, memory_gib, gpus and resources")
        if self.jobs == 0 and all(end is None for end in (self.days, self.hours, self.until, self.at_most_s)):
            raise ValueError("jobs: 0 would hold jobs for ever; add days, hours, until or at_most_s")
        if self.since and self.until:
            check_span(self.since, self.until, "since", "until")
        if self.hours and self.hours[0] == self.hours[1]:
            raise ValueError("hours must be two different hours, such as [8, 17]")
        return self
