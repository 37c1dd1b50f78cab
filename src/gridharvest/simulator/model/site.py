"""The site model: what a site file holds."""

from datetime import datetime
from functools import cache
from typing import Annotated, Literal, Self
from zoneinfo import available_timezones

from pydantic import Field, field_validator, model_validator

from gridharvest.simulator.model.parts import Part, check_span
from gridharvest.simulator.model.power import Power
from gridharvest.simulator.model.scheduler import Scheduler
from gridharvest.simulator.model.work import Work

MAX_NODES = 2_000_000
MAX_CORES = 2_000_000_000
MAX_NODE_TYPES = 2000

_zones = cache(available_timezones)
Speed = Annotated[float, Field(ge=1e-6, le=1e6)]


class NodeType(Part):
    name: str
    count: int = Field(ge=0, le=MAX_NODES)
    cores: int = Field(gt=0, le=10_000_000)
    """Cores per node."""
    memory_gib: float | None = Field(default=None, gt=0, le=1e9)
    """Memory per node; without it memory never holds a job back."""
    speed: Speed = 1.0
    """Speed of one core; higher is faster."""
    cpu_model: str | None = None
    """The store's name for this type's CPU."""
    placement: Literal["shared", "whole", "pooled"] = "shared"
    """shared: a job takes as few nodes as it can, and others may use what it leaves. whole: a node runs one job.
    pooled: a job takes any free cores, and memory is ignored."""
    queues: list[str] | None = None
    """Only jobs of these queues may run here."""
    since: datetime | None = None
    """When the nodes enter service."""
    until: datetime | None = None
    """When they take their last job."""
    power: Power | None = None


class Downtime(Part):
    start: datetime
    end: datetime

    @model_validator(mode="after")
    def _ends_after_start(self) -> Self:
        check_span(self.start, self.end)
        return self


class Site(Part):
    """A gridharvest site file."""

    format: Literal[1] = 1
    name: str
    synthetic: bool = False
    """Whether the site was calibrated on made-up jobs."""
    timezone: str = "UTC"
    """The zone of times written without one."""
    nodes: list[NodeType] = Field(min_length=1, max_length=MAX_NODE_TYPES)
    recorded_speeds: dict[str, Speed] = Field(default_factory=dict)
    """The speed at which the store's jobs ran, by CPU model. Leave it alone when you change the nodes."""
    scheduler: Scheduler = Field(default_factory=Scheduler)
    downtime: list[Downtime] = Field(default_factory=list)
    """Spans in which nothing starts."""
    work: Work | None = None
    """What `simulate --generate` draws synthetic jobs from."""

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        if name.upper() == "UTC":
            return "UTC"
        for zone in _zones():
            if zone.lower() == name.lower():
                return zone
        raise ValueError(f"unknown zone {name!r}; use a name such as Europe/Paris")

    @field_validator("nodes")
    @classmethod
    def _usable_nodes(cls, nodes: list[NodeType]) -> list[NodeType]:
        if not 0 < sum(node.count for node in nodes) <= MAX_NODES:
            raise ValueError(f"a site has from 1 to {MAX_NODES:,} nodes")
        if sum(node.count * node.cores for node in nodes) > MAX_CORES:
            raise ValueError(f"a site has at most {MAX_CORES:,} cores")
        if len({node.name for node in nodes}) < len(nodes):
            raise ValueError("two node types have the same name")
        return nodes

    @property
    def cores(self) -> int:
        return sum(node.count * node.cores for node in self.nodes)
