"""What all parts of a site file have in common."""

import re
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

MAX_SECONDS = 1e10


class Part(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, use_attribute_docstrings=True
    )

    basis: SkipJsonSchema[dict[str, str]] = Field(default_factory=dict, exclude=True, repr=False)
    """For each key, whether its value was measured, fitted or assumed, and how. Written as comments."""


def _from_hours_minutes_seconds(value: Any) -> Any:
    found = re.fullmatch(r"(\d+):([0-5]\d):([0-5]\d)", value) if isinstance(value, str) else None
    return int(found[1]) * 3600 + int(found[2]) * 60 + int(found[3]) if found else value


Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS), BeforeValidator(_from_hours_minutes_seconds)]
Count = Annotated[int, Field(ge=1, le=10**12)]


def check_span(start: datetime, end: datetime) -> None:
    if (start.tzinfo is None) != (end.tzinfo is None):
        raise ValueError("give both start and end a time zone, or neither")
    if end <= start:
        raise ValueError("end must be after start")
