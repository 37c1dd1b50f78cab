"""Value types and small options that many commands share."""

from collections.abc import Callable
from datetime import datetime
from functools import wraps
from math import isfinite
from pathlib import Path
from typing import Any

import click

from gridharvest.common.instants import parse_instant

FILE = click.Path(dir_okay=False, path_type=Path)
_TABLE_FORMATS = click.Choice(["table", "csv", "json"])

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
sources_option = click.option("--source", "sources", multiple=True, help="Only this source. Repeatable.")


def format_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add --format and --json; the command gets `format`, which is table, csv or json."""

    @click.option("--format", type=_TABLE_FORMATS, default="table", show_default=True, help="How to print the result.")
    @click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
    @wraps(function)
    def run(format: str, as_json: bool, **rest: Any) -> None:
        function(format="json" if as_json else format, **rest)

    return run


class Instant(click.ParamType):  # type: ignore[type-arg]
    """A date or time as people type it. The result has a zone only if the text states one."""

    name = "date"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> datetime:
        try:
            return parse_instant(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


class Positive(click.FloatRange):
    """A finite number above zero. Click's own range lets nan and inf through."""

    def __init__(self, most: float | None = None) -> None:
        super().__init__(0, most, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        if not isfinite(number):
            self.fail(f"{value!r} is not a finite number", param, ctx)
        return number
