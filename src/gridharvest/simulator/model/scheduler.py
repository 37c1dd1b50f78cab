"""The `scheduler` section of a site file."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, PrivateAttr

from gridharvest.common.errors import SimulationError
from gridharvest.simulator.model.caps import Limit
from gridharvest.simulator.model.parts import MAX_SECONDS, Part, Seconds

Bonus = Annotated[float, Field(ge=-MAX_SECONDS, le=MAX_SECONDS)]
Weight = Annotated[float, Field(ge=0, le=1e12)]
Period = Annotated[Seconds, Field(ge=1)]


class Priority(Part):
    """The multifactor order. Each factor is worth so many seconds of waiting."""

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


class Weights(Part):
    """The weighted order, which is Slurm's. A job's priority is the sum of each weight times a factor from 0 to 1."""

    age: Weight = 0
    """The factor is the time since the job became eligible, over `max_age_s`."""
    fair_share: Weight = 0
    size: Weight = 0
    """The factor is the mean of the job's shares of the site's nodes and of its cores."""
    qos: Weight = 0
    partition: Weight = 0
    max_age_s: Period = 604_800
    favor_small: bool = False
    """Whether the size factor is turned round, so that small jobs go first."""
    formula: Literal["fair_tree", "classic"] = "fair_tree"
    """How the fair-share factor follows from shares and usage."""
    half_life_s: Seconds = 604_800
    """How fast usage is forgotten. With 0 it never is."""
    period_s: Period = 300
    """How often age and fair share are worked out anew."""


class Hold(Part):
    """Stands in for dependencies, begin times and holds where the records have none. Drawn with a fixed seed."""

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
    """fcfs, easy, conservative, sjf, multifactor, slurm, ORDER+BACKFILL, or an installed policy's name."""
    default_time_limit_s: Seconds | None = None
    """The limit of jobs that have none; without it, their run time."""
    dispatch_delay_s: Seconds = 0
    """From the decision to start a job to its start. Its cores are taken meanwhile."""
    drain_s: Seconds = 0
    """For this long before downtime, only jobs whose limit ends before it may start."""
    by_node: bool = False
    """Whether nodes are chosen one by one, as Slurm does. Periodic backfill and preemption imply it."""
    requeue_delay_s: Seconds = 0
    """From a job's requeueing until it may start again. Slurm's is 121 s."""
    backfill_depth: int | None = Field(default=None, ge=1, le=100_000)
    """How many waiting jobs get a booking: by default 200 under conservative backfill and 500 under periodic."""
    backfill_interval_s: Period = 30
    """The time between two passes of periodic backfill."""
    backfill_window_s: Seconds = 86_400
    """How far ahead periodic backfill books nodes."""
    backfill_resolution_s: Period = 60
    """Periodic backfill rounds its bookings outwards to multiples of this."""
    capacity: list[Capacity] = Field(default_factory=list)
    priority: Priority = Field(default_factory=Priority)
    weights: Weights = Field(default_factory=Weights)
    limits: list[Limit] = Field(default_factory=list, max_length=10_000)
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
