"""What all parts of a site file have in common."""

import re
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.json_schema import SkipJsonSchema

from gridharvest.common.durations import seconds_in

MAX_SECONDS = 1e10

KeyPath = tuple[str | int, ...]
"""The keys and the positions in lists that lead to a value."""


class Part(BaseModel):
    """A section of a site file or a demand-response file. It refuses unknown keys."""

    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, use_attribute_docstrings=True
    )

    basis: SkipJsonSchema[dict[str, str]] = Field(default_factory=dict, exclude=True, repr=False)
    """For each key, whether its value was measured, fitted or assumed, and how. Written as comments."""


def _from_a_duration(value: Any) -> Any:
    seconds = seconds_in(value) if isinstance(value, str) else None
    return value if seconds is None else seconds


def _from_a_size(value: Any) -> Any:
    """Read 16G, 16 GB and 16GiB alike, since batch systems mean powers of 1024 by all of them."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) *([kmgt])(?:i?b)?", value.lower()) if isinstance(value, str) else None
    return float(found[1]) * 1024 ** ("kmgt".index(found[2]) - 2) if found else value


def from_commas(value: Any) -> Any:
    """Return the list that text such as `ib,fast` stands for, and any other value as it is."""
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS), BeforeValidator(_from_a_duration)]
Count = Annotated[int, Field(ge=1, le=10**12)]
Gibibytes = Annotated[float, Field(gt=0, le=1e9), BeforeValidator(_from_a_size)]
Names = Annotated[list[str], BeforeValidator(from_commas)]


def mistake_at(path: KeyPath, message: str) -> ValidationError:
    """Return the error for a validator to raise about a value further down, so that the message names its line."""
    return ValidationError.from_exception_data(
        "Site", [{"type": "value_error", "loc": path, "input": "", "ctx": {"error": ValueError(message)}}]
    )


def check_span(start: datetime, end: datetime, start_key: str = "start", end_key: str = "end") -> None:
    """Raise `ValueError` unless the two times can be compared and the end is the later one."""
    if (start.tzinfo is None) != (end.tzinfo is None):
        raise ValueError(f"give both {start_key} and {end_key} a time zone, or neither")
    if end <= start:
        raise ValueError(f"{end_key} must be after {start_key}")
