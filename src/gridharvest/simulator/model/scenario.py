"""What a demand-response file holds."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from gridharvest.common.yaml_files.reading import FilePath
from gridharvest.simulator.model.caps import Hour, WrittenDay
from gridharvest.simulator.model.incentives import Curve, Shifting
from gridharvest.simulator.model.parts import Part, Seconds, check_span

Share = Annotated[float, Field(ge=0, le=1)]


def _series_form(value: Any) -> str:
    forms = {"hourly": list, "steps": dict, "file": str | Path}
    return next((form for form, kind in forms.items() if isinstance(value, kind)), "constant")


Series = Annotated[
    Annotated[float, Tag("constant")]
    | Annotated[list[float], Field(min_length=24, max_length=24), Tag("hourly")]
    | Annotated[dict[datetime, float], Field(min_length=1), Tag("steps")]
    | Annotated[FilePath, Tag("file")],
    Discriminator(_series_form),
]
"""One value; one for each local hour; values by the time from which they hold; or a CSV file of those."""


class Accept(Part):
    """The jobs that accept the effects: those that match any of these."""

    share: Share = 0
    """This share of all jobs, drawn with `seed`. A greater share takes the same jobs and some more."""
    curve: Curve | None = None
    """In place of `share`: the share that accepts at each discount, with straight lines between the points."""
    seed: int = Field(default=1, ge=0)
    users: list[str] = Field(default_factory=list)
    groups: list[str] = Field(default_factory=list)
    queues: list[str] = Field(default_factory=list)
    workloads: list[str] = Field(default_factory=list)
    jobs: list[str] = Field(default_factory=list)
    file: FilePath | None = None
    """A CSV file with the column job_id, and optionally accept (yes or no)."""
    extra: dict[str, str | bool] = Field(default_factory=dict)
    """Harvested fields of `jobs.extra`, such as a QOS or comment, each with a pattern in which * is any text."""

    @model_validator(mode="before")
    @classmethod
    def _just_a_file(cls, value: Any) -> Any:
        return {"file": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _has_one_share(self) -> Self:
        if self.share and self.curve:
            raise ValueError("give share or curve, not both; with a curve, the discount decides the share")
        return self


class Window(Part):
    """A time in which nodes fall back. With `hours`, `days` or `months`, it recurs between `start` and `end`."""

    start: datetime | None = None
    end: datetime | None = None
    hours: tuple[Hour, Hour] | None = None
    """From the first local hour to the second, which may be on the next day."""
    days: list[WrittenDay] | None = Field(default=None, min_length=1)
    months: list[Annotated[int, Field(ge=1, le=12)]] | None = Field(default=None, min_length=1)
    method: Literal["stop", "saving", "both"]
    nodes: list[str] | None = Field(default=None, min_length=1)
    """Only these node types fall back: all of their nodes, unless a share or cap is given."""
    share: Share | None = None
    """The share of nodes that fall back, rounded up to whole nodes."""
    cap_w: float | None = Field(default=None, ge=0)
    """The most that the site may draw. Which nodes fall back, and when, is chosen from the jobs that are there."""
    fixed_nodes: bool = False
    """If true, a cap is met by one set of nodes: the fewest that keep the site under it with every core busy."""
    stop_share: Share = 0.5
    """With the method both and a fixed set of nodes, the share of those that stop. The others save."""

    @property
    def recurs(self) -> bool:
        return bool(self.hours or self.days or self.months)

    @model_validator(mode="after")
    def _says_when_and_how_much(self) -> Self:
        if self.start and self.end:
            check_span(self.start, self.end)
        elif not self.recurs:
            raise ValueError("a window needs start and end, or hours such as [13, 17]")
        if self.hours and self.hours[0] == self.hours[1]:
            raise ValueError("hours must be two different hours, such as [13, 17]")
        if self.share is not None and self.cap_w is not None:
            raise ValueError("give share or cap_w, not both")
        if self.share is None and self.cap_w is None and self.nodes is None:
            raise ValueError("say how much falls back: share, nodes or cap_w")
        return self


class Shielding(Part):
    """How the scheduler keeps the effects away from the jobs that do not accept them."""

    enabled: bool = True
    """If false, the scheduler ignores declarations, and any job may be slowed."""
    yield_s: Seconds | None = None
    """Around a window, declared jobs queue as if they had been submitted this much later.

    By default it is a day, or a week if any window has a fixed set of nodes.
    """
    lead_s: Seconds = 28_800
    """Where a fixed set of nodes drains for a window, they yield from this long before its start."""
    recovery_s: Seconds = 43_200
    """Declared jobs go on yielding for this long after a window's end, while the backlog clears."""
    patience_s: Seconds = 172_800
    """For this long after the first window that it meets, a job that is too big for the cut waits for a gap."""
    slow_others: bool = True
    """Whether a cap slows undeclared jobs as a last resort, rather than hold their starts. It never kills one."""


class Interrupt(Part):
    """The declared jobs that a cap may also interrupt: those that match any of the lists, or all if there is none."""

    how: Literal["suspend", "requeue"]
    """A suspended job keeps its nodes and goes on later. A requeued one starts afresh, and is requeued only once."""
    users: list[str] = Field(default_factory=list)
    groups: list[str] = Field(default_factory=list)
    queues: list[str] = Field(default_factory=list)
    workloads: list[str] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _just_how(cls, value: Any) -> Any:
        return {"how": value} if isinstance(value, str) else value


class DemandResponse(Part):
    """A gridharvest demand-response file."""

    format: Literal[1] = 1
    accept: Accept = Field(default_factory=Accept)
    windows: list[Window] = Field(default_factory=list, max_length=10_000)
    notice_s: Seconds | None = None
    """How long beforehand a window is known, so that nodes can drain. Without it, from the outset."""
    stretch_limits: bool = True
    """If false, a job that is slowed past its time limit is killed."""
    interrupt: Interrupt | None = None
    shielding: Shielding = Field(default_factory=Shielding)
    tariff: Series | None = None
    """Money per kWh."""
    carbon: Series | None = None
    """Grams of CO2 per kWh."""
    reward_per_kwh: float = Field(default=0, ge=0)
    """What the supplier pays for each kWh saved inside the windows."""
    price_per_core_hour: float | None = Field(default=None, gt=0)
    """What users pay. Without it, the energy bill without fallback, spread over the core-hours."""
    discount: Share | None = None
    """The share of that price which declared jobs are let off."""
    penalty_per_kwh: float = Field(default=0, ge=0)
    """What the supplier charges for each kWh above a cap."""
    delay_cost_per_core_hour: float | None = Field(default=None, ge=0)
    """What it costs to delay an undeclared job by an hour, for each of its cores. Assumed to be the price."""
    shifting: Shifting = Field(default_factory=Shifting)
