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
    """The head start of each queue's jobs, in seconds."""
    size_s: Bonus = 0
    """The head start of a job as wide as the site. Narrower jobs get their share of it."""
    length: float = Field(default=0, ge=-1e6, le=1e6)
    """The handicap for each second of a job's time limit."""
    fair_share_s: Seconds = 86_400
    """The handicap of a user who had all of the recent use. Others get their share of it."""
    half_life_s: Period = 604_800
    """The time after which past use counts half."""


class Weights(Part):
    """The weighted order, which is Slurm's. A job's priority is the sum of each weight times a factor from 0 to 1."""

    age: Weight = 0
    """The weight of the time since the job became eligible, as a share of `max_age_s`."""
    fair_share: Weight = 0
    """The weight of the fair-share factor of the job's user in its account."""
    size: Weight = 0
    """The weight of the mean of the job's shares of the site's nodes and of its cores."""
    qos: Weight = 0
    """The weight of the priority of the job's QOS."""
    partition: Weight = 0
    """The weight of the priority of the job's partition."""
    max_age_s: Period = 604_800
    """The age beyond which a job gains no more priority."""
    favor_small: bool = False
    """Whether the size factor is turned round, so that small jobs go first."""
    formula: Literal["fair_tree", "classic"] = "fair_tree"
    """How the fair-share factor follows from shares and usage."""
    half_life_s: Seconds = 604_800
    """The time after which past usage counts half. With 0 it is never forgotten."""
    period_s: Period = 300
    """How often age and fair share are worked out anew."""


class Hold(Part):
    """A random delay that stands in for dependencies, begin times and holds. It is drawn with a fixed seed."""

    share: float = Field(ge=0, le=1)
    """The share of jobs that are held before they join the queue."""
    mean_s: Seconds
    """The mean length of the hold, which is exponentially distributed."""


class Capacity(Part):
    """How much of the site jobs can use, from some time on."""

    since: datetime | None = None
    """When this step begins. Without it, from the outset."""
    share: float = Field(gt=0, le=1)
    """The share of the site's cores that jobs can use at once. A wider job runs alone."""


class Scheduler(Part):
    """The policy and its settings."""

    policy: str = "easy"
    """One of `fcfs`, `easy`, `conservative`, `sjf`, `multifactor` and `slurm`, or `ORDER+BACKFILL`, or the name of an
    installed policy."""
    default_time_limit_s: Seconds | None = None
    """The time limit of jobs that have none. Without it, their run time."""
    dispatch_delay_s: Seconds = 0
    """The time from the decision to start a job to its start. Its cores are taken meanwhile."""
    drain_s: Seconds = 0
    """For this long before the whole site's downtime, only jobs whose time limit ends before it may start."""
    by_node: bool = False
    """Whether nodes are chosen one by one, as Slurm does. Periodic backfill and preemption imply it."""
    requeue_delay_s: Seconds = 0
    """The time from a job's requeueing until it may start again. Slurm's is 121 s."""
    backfill_depth: int | None = Field(default=None, ge=1, le=100_000)
    """How many waiting jobs backfill plans for: by default 200 under conservative backfill and 500 under periodic."""
    backfill_interval_s: Period = 30
    """The time between two passes of periodic backfill."""
    backfill_window_s: Seconds = 86_400
    """How far ahead periodic backfill books nodes."""
    backfill_resolution_s: Period = 60
    """Periodic backfill rounds its bookings outwards to multiples of this."""
    main_pass_delay_s: Seconds = 0
    """Under periodic backfill, the time from a change, such as a job's end, to the main pass that follows it."""
    main_pass_gap_s: Seconds = 0
    """The least time between two such passes. It is Slurm's `batch_sched_delay`."""
    capacity: list[Capacity] = Field(default_factory=list)
    """The share of the cores that can be used, in steps over time. Without it, all."""
    priority: Priority = Field(default_factory=Priority)
    """The settings of the multifactor order."""
    weights: Weights = Field(default_factory=Weights)
    """The settings of the weighted order, which the policy `slurm` uses."""
    limits: list[Limit] = Field(default_factory=list, max_length=10_000)
    """Caps on what may run at once."""
    holds: list[Hold] = Field(default_factory=list, max_length=100)
    """Random delays before jobs join the queue. They replace recorded dependencies, begin times and array limits."""
    _class_in_file: str | None = PrivateAttr(None)

    def distrust_policy(self) -> None:
        """Note that these settings come from a file. Anyone may have written it, so it may not import a module."""
        self._class_in_file = self.policy if ":" in self.policy else None

    def trusted_policy(self, named: object = None) -> str:
        """Return the policy's name. Raise `SimulationError` for a class that only a file has named, not the caller."""
        if self.policy == self._class_in_file != named:
            raise SimulationError(
                f"the site file names the policy {self.policy!r}, but a site file alone runs no code. If you trust "
                "that module, name it yourself: with simulate --policy, sweep --vary policy=, or policy= in Python"
            )
        return self.policy
