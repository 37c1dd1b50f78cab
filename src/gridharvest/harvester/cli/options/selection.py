"""The options that choose the jobs of an analysis."""

from collections.abc import Callable
from datetime import datetime
from functools import wraps
from pathlib import Path
from typing import Any

import click

from gridharvest.harvester.cli.options.common import Instant
from gridharvest.harvester.cli.options.store import store_option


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
