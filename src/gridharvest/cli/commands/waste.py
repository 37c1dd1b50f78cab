from pathlib import Path
from typing import Any

import click

from gridharvest.cli.options.books import apply_books
from gridharvest.cli.options.common import format_options
from gridharvest.cli.options.selection import month_option, selection_options
from gridharvest.cli.options.store import store_option
from gridharvest.cli.output.terminal import progress

_SHOWN = 25


@click.command("waste", short_help="Rank who holds what they do not use.")
@click.option(
    "--by",
    metavar="COLUMN[,COLUMN]",
    multiple=True,
    help="job, or any of site, account, user, queue, qos and workload.  [default: user,workload]",
)
@click.option("--job", metavar="ID", multiple=True, help="Only this job, or this array's tasks. Repeatable.")
@click.option(
    "--top",
    type=click.IntRange(1),
    help=f"Only the worst rows.  [default: {_SHOWN} in a table; else all groups, or 1,000 jobs]",
)
@click.option(
    "--unit",
    type=click.Choice(["cost", "billing_hours", "resource_hours"]),
    help="What to measure waste in.  [default: the first that suits these jobs]",
)
@format_options
@store_option
@month_option
@selection_options
def command(store: Path, selection: Any, job: tuple[str, ...], top: int | None, format: str, **options: Any) -> None:
    """Rank users, accounts or jobs by the cost of what they held and did not use, and say what to ask for instead."""
    from gridharvest.analysis.waste.waste import waste
    from gridharvest.cli.output.waste import print_waste
    from gridharvest.store.reading import connect

    top = top or (_SHOWN if format == "table" else None)
    apply_books(store)
    with connect(store) as connection, progress("Judging jobs"):
        found = waste(connection, selection, job=job or None, top=top, **options)
    print_waste(found, format)
