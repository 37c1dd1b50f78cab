"""The parts of a demand-response file on what users are offered, and on moving their jobs to better hours."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Discriminator, Field, Tag

from gridharvest.common.yaml_files.reading import FilePath
from gridharvest.simulator.model.parts import Part, Seconds

Fraction = Annotated[float, Field(ge=0, le=1)]

_LONGEST_DELAY_DAYS = 30

Curve = Annotated[
    Annotated[dict[Fraction, Fraction], Field(min_length=2), Tag("points")] | Annotated[FilePath, Tag("file")],
    Discriminator(lambda value: "file" if isinstance(value, str | Path) else "points"),
]
"""For each of some discounts, the share of the jobs that accept at it; or a CSV file of those."""


def _within_reason(seconds: Any) -> Any:
    if seconds > _LONGEST_DELAY_DAYS * 86_400:
        raise ValueError(f"a job can be shifted by at most {_LONGEST_DELAY_DAYS} days")
    return seconds


class Shifting(Part):
    """How declared jobs are held back until electricity is cleaner or cheaper."""

    max_delay_s: Annotated[Seconds, AfterValidator(_within_reason)] = 0
    """The longest hold that declared jobs accept. With 0, none is shifted."""
    by: Literal["carbon", "tariff"] | None = None
    """The series to follow. By default `carbon`, or `tariff` if the file has only that."""
    least_gain: Fraction = 0.05
    """A job is held only if that lowers its expected carbon or cost by this share."""
    core_share: Fraction = 0.25
    """Shifted jobs are booked on at most this share of the site's cores at a time."""
