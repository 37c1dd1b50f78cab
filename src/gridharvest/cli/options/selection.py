"""The options that choose the jobs of an analysis."""

from collections.abc import Callable
from datetime import datetime
from functools import wraps
from pathlib import Path
from typing import Any

import click

from gridharvest.cli.options.common import Instant
from gridharvest.cli.options.store import store_option

_SUBJECTS = ("site", "user", "group", "queue", "workload")


def selection_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add the filters, such as --site, --not-user and --since; the command gets `selection`."""
    return _with_filters(
        function, "Only jobs submitted at or after this time (UTC by default).", "Only jobs submitted before this time."
    )


def cutting_selection_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add the same filters to a command whose --since and --until cut through jobs."""
    return _with_filters(
        function,
        "Count what ran from this time on (on each site's clock by default).",
        "Count what ran before this time.",
    )


def _with_filters(function: Callable[..., None], since_help: str, until_help: str) -> Callable[..., None]:
    @click.option("--not-staff", is_flag=True, help="Leave out the jobs of each site's staff groups.")
    @click.option("--since", type=Instant(), help=since_help)
    @click.option("--until", type=Instant(), help=until_help)
    @wraps(function)
    def run(since: datetime | None, until: datetime | None, not_staff: bool, **rest: Any) -> None:
        from gridharvest.analysis.jobs.selection import Selection

        names = {field: rest.pop(field) or None for subject in _SUBJECTS for field in (subject, f"not_{subject}")}
        function(selection=Selection(since=since, until=until, not_staff=not_staff, **names), **rest)

    # Click lists the option added last first.
    for subject in reversed(_SUBJECTS):
        helps = {
            f"--not-{subject}": f"Leave out this {subject}'s jobs. Repeatable.",
            f"--{subject}": f"Only this {subject}'s jobs; * stands for any text. Repeatable.",
        }
        for flag, help_text in helps.items():
            click.option(flag, multiple=True, metavar="NAME", help=help_text)(run)
    return run


def analysis_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add --store and the filters; the command gets `connection` and `selection`."""

    @store_option
    @selection_options
    @wraps(function)
    def run(store: Path, **rest: Any) -> None:
        from gridharvest.store.reading import connect

        with connect(store) as connection:
            function(connection=connection, **rest)

    return run
