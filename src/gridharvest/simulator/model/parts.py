"""What all parts of a site file have in common."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from gridharvest.common.durations import seconds_in

MAX_SECONDS = 1e10


class Part(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, use_attribute_docstrings=True
    )

    basis: SkipJsonSchema[dict[str, str]] = Field(default_factory=dict, exclude=True, repr=False)
    """For each key, whether its value was measured, fitted or assumed, and how. Written as comments."""


def _from_a_duration(value: Any) -> Any:
    seconds = seconds_in(value) if isinstance(value, str) else None
    return value if seconds is None else seconds


Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS), BeforeValidator(_from_a_duration)]
Count = Annotated[int, Field(ge=1, le=10**12)]


def check_span(start: datetime, end: datetime) -> None:
    if (start.tzinfo is None) != (end.tzinfo is None):
        raise ValueError("give both start and end a time zone, or neither")
    if end <= start:
        raise ValueError("end must be after start")
