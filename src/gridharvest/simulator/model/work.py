"""The `work` section of a site file: the jobs that a site typically gets."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from gridharvest.simulator.model.parts import Part

PERCENTILES = (0, 10, 25, 50, 75, 90, 99, 100)


class WorkloadProfile(Part):
    name: str
    jobs_per_day: PositiveFloat
    cores: dict[PositiveInt, PositiveFloat] = Field(min_length=1)
    """The share of jobs of each size."""
    wall_s: list[PositiveFloat] = Field(min_length=len(PERCENTILES), max_length=len(PERCENTILES))
    """Run time at the percentiles 0, 10, 25, 50, 75, 90, 99 and 100."""
    core_hours_per_day: PositiveFloat | None = None
    """Run times are scaled to give this load, which eight percentiles alone would miss."""
    speed: PositiveFloat | None = None
    """Of the CPU that the run times are for. Without it they hold on any node."""
    limit_factor: Annotated[float, Field(ge=1)] = 1
    """Time limit over run time."""
    memory_gib_per_core: PositiveFloat | None = None
    burst: Annotated[float, Field(ge=1)] = 1
    """The mean number of jobs submitted together."""
    queue: str | None = None
    cpu_efficiency: Annotated[float, Field(ge=0, le=1)] = 1
    """CPU time over run time and cores: the share of a job that a saving node slows."""


class Work(Part):
    """The jobs that a site typically gets."""

    by_hour: list[NonNegativeFloat] = Field(default=[1.0] * 24, min_length=24, max_length=24)
    """Relative rate of submissions from midnight on, in the site's time zone."""
    by_weekday: list[NonNegativeFloat] = Field(default=[1.0] * 7, min_length=7, max_length=7)
    """From Monday on."""
    profiles: list[WorkloadProfile] = Field(min_length=1)
