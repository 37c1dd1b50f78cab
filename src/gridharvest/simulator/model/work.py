"""The `work` section of a site file: the jobs that a site typically gets."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from gridharvest.simulator.model.parts import Part

PERCENTILES = (0, 10, 25, 50, 75, 90, 99, 100)


class WorkloadProfile(Part):
    """One kind of job, and how often it comes."""

    name: str
    """The workload that its jobs belong to."""
    jobs_per_day: PositiveFloat
    """The mean number of jobs submitted in a day."""
    cores: dict[PositiveInt, PositiveFloat] = Field(min_length=1)
    """The share of jobs of each size."""
    wall_s: list[PositiveFloat] = Field(min_length=len(PERCENTILES), max_length=len(PERCENTILES))
    """The run time at the percentiles 0, 10, 25, 50, 75, 90, 99 and 100."""
    core_hours_per_day: PositiveFloat | None = None
    """Run times are scaled to give this load, which eight percentiles alone would miss."""
    speed: PositiveFloat | None = None
    """The speed of the CPU that the run times are for. Without it, the site's `reference_speed`."""
    limit_factor: Annotated[float, Field(ge=1)] = 1
    """A job's time limit divided by its run time."""
    memory_gib_per_core: PositiveFloat | None = None
    """The memory that a job asks for, for each of its cores."""
    gpus: NonNegativeInt = 0
    """The GPUs that each job asks for."""
    burst: Annotated[float, Field(ge=1)] = 1
    """The mean number of jobs submitted together."""
    queue: str | None = None
    """The queue or partition that its jobs name."""
    cpu_efficiency: Annotated[float, Field(ge=0, le=1)] = 1
    """CPU time divided by run time and cores. It is the share of a job that a saving node slows."""


class Work(Part):
    """The jobs that a site typically gets."""

    by_hour: list[NonNegativeFloat] = Field(default=[1.0] * 24, min_length=24, max_length=24)
    """The relative rate of submissions in each of the 24 hours from midnight on, in the site's time zone."""
    by_weekday: list[NonNegativeFloat] = Field(default=[1.0] * 7, min_length=7, max_length=7)
    """The relative rate of submissions on each of the 7 days from Monday on."""
    profiles: list[WorkloadProfile] = Field(min_length=1)
    """The kinds of job."""
