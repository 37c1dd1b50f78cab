"""The options that choose the jobs of an analysis."""

from collections.abc import Callable
from datetime import datetime, time, timedelta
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


def month_option(function: Callable[..., None]) -> Callable[..., None]:
    """Add --month, which stands for a --since and an --until. Put it above the filters."""

    @click.option("--month", metavar="YYYY-MM", help="Short for --since and --until: one month, or `last` or `this`.")
    @wraps(function)
    def run(month: str | None, **rest: Any) -> None:
        if month:
            if rest["since"] or rest["until"]:
                raise click.UsageError("give either --month, or --since and --until")
            first = _first_day(month)
            rest |= {"since": first, "until": (first + timedelta(days=31)).replace(day=1)}
        function(**rest)

    return run


def _first_day(month: str) -> datetime:
    """Return the midnight on which a month begins, in no zone."""
    this = datetime.combine(datetime.now().astimezone().date().replace(day=1), time())
    if named := {"this": this, "last": (this - timedelta(days=1)).replace(day=1)}.get(month.lower()):
        return named
    try:
        return datetime.fromisoformat(f"{month}-01")
    except ValueError:
        raise click.BadParameter(f"write {month!r} as 2026-07, `last` or `this`", param_hint="--month") from None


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
