"""The site model: what a site file holds."""

from typing import Annotated, Literal, Self
from zoneinfo import available_timezones

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

MAX_NODES = 2_000_000

Watts = Annotated[float, Field(ge=0)]


class Part(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, use_attribute_docstrings=True
    )

    basis: SkipJsonSchema[dict[str, str]] = Field(default_factory=dict, exclude=True, repr=False)
    """For each key, whether its value was measured, fitted or assumed, and how. Written as comments."""


class SavingState(Part):
    speed: float = Field(gt=0, le=1)
    """Speed as a share of normal."""
    idle_w: Watts
    busy_w: Watts


class Power(Part):
    """Watts per node, linear between idle and all cores busy."""

    off_w: Watts = 0
    idle_w: Watts
    busy_w: Watts
    saving: SavingState | None = None

    @model_validator(mode="after")
    def _rises_with_load(self) -> Self:
        if self.busy_w < self.idle_w:
            raise ValueError("busy_w is the whole node's draw with all cores busy, so it cannot be below idle_w")
        return self


class NodeType(Part):
    name: str
    count: int = Field(ge=0, le=MAX_NODES)
    cores: int = Field(gt=0, le=10_000_000)
    """Cores per node."""
    memory_gib: float | None = Field(default=None, gt=0, le=1e9)
    """Memory per node; without it memory never holds a job back."""
    speed: float = Field(default=1.0, ge=1e-6, le=1e6)
    """Speed of one core; higher is faster."""
    cpu_model: str | None = None
    """The store's name for this type's CPU, which tells what speed a recorded job ran at."""
    power: Power | None = None


class Scheduler(Part):
    policy: str = "easy"
    """fcfs, easy, conservative, sjf, multifactor, an installed policy's name, or module:Class."""


class Site(Part):
    """A gridharvest site file."""

    format: Literal[1] = 1
    name: str
    synthetic: bool = False
    """Whether the site was calibrated on made-up jobs."""
    timezone: str = "UTC"
    """The zone of times written without one."""
    nodes: list[NodeType] = Field(min_length=1)
    scheduler: Scheduler = Field(default_factory=Scheduler)

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        if name != "UTC" and name not in available_timezones():
            raise ValueError(f"unknown zone {name!r}; use a name such as Europe/Paris")
        return name

    @field_validator("nodes")
    @classmethod
    def _usable_nodes(cls, nodes: list[NodeType]) -> list[NodeType]:
        if not 0 < sum(node.count for node in nodes) <= MAX_NODES:
            raise ValueError(f"a site has from 1 to {MAX_NODES:,} nodes")
        if len({node.name for node in nodes}) < len(nodes):
            raise ValueError("two node types have the same name")
        return nodes

    @property
    def cores(self) -> int:
        return sum(node.count * node.cores for node in self.nodes)
