"""Types of values, and the options that choose jobs."""

from collections.abc import Callable
from datetime import datetime
from functools import wraps
from math import isfinite
from pathlib import Path
from typing import Any

import click

from gridharvest.harvester.cli.options.store import store_option

FILE = click.Path(dir_okay=False, path_type=Path)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
sources_option = click.option("--source", "sources", multiple=True, help="Only this source. Repeatable.")


class Instant(click.ParamType):  # type: ignore[type-arg]
    name = "date"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> datetime:
        try:
            return datetime.fromisoformat(value)
        except ValueError:
            self.fail(f"{value!r} is not a date such as 2026-07-01 or 2026-07-01T13:00+02:00", param, ctx)


class Positive(click.FloatRange):
    """Click's own range lets nan and inf through."""

    def __init__(self, most: float | None = None) -> None:
        super().__init__(0, most, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        if not isfinite(number):
            self.fail(f"{value!r} is not a finite number", param, ctx)
        return number


def selection_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add --site, --since and --until; the command gets `selection`."""

    @click.option("--site", help="Only this site's jobs.")
    @click.option("--since", type=Instant(), help="Only jobs submitted at or after this time (UTC by default).")
    @click.option("--until", type=Instant(), help="Only jobs submitted before this time.")
    @wraps(function)
    def run(site: str | None, since: datetime | None, until: datetime | None, **rest: Any) -> None:
        from gridharvest.analysis.jobs.selection import Selection

        function(selection=Selection(site, since, until), **rest)

    return run


def analysis_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add --store as well; the command gets `connection` and `selection`."""

    @store_option
    @selection_options
    @wraps(function)
    def run(store: Path, **rest: Any) -> None:
        from gridharvest.harvester.store.reading import connect

        with connect(store) as connection:
            function(connection=connection, **rest)

    return run
