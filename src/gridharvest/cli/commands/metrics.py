import os
from pathlib import Path
from typing import Any

import click

from gridharvest.cli.options.common import FILE, Instant
from gridharvest.cli.options.selection import selection_options
from gridharvest.cli.options.store import store_option

_NICENESS = 10


@click.command("metrics", short_help="Print each site's figures for Prometheus.")
@click.option("--out", type=FILE, help="Write this file, such as one for node_exporter's textfile collector.")
@click.option("--at", type=Instant(), help="When the windows end (UTC by default).  [default: now]")
@click.option("--most-sites", type=click.IntRange(1), default=50, show_default=True, help="How many sites to name.")
@click.option(
    "--most-names",
    type=click.IntRange(1),
    default=20,
    show_default=True,
    help="How many accounts, queues, hosts and users to name at each site.",
)
@click.option("--users", is_flag=True, help="Add each user's usage, and show what is named after a user.")
@click.option(
    "--public-name", "public_names", multiple=True, metavar="NAME", help="Show this, though a user's name is in it."
)
@click.option("--background", is_flag=True, help="Use one core at a low priority, and lock no client out of the store.")
@store_option
@selection_options
def command(store: Path, selection: Any, background: bool, **options: Any) -> None:
    """Print each site's usage, waits, failures and slow hosts in Prometheus's format. The daemon serves the same."""
    if background:
        os.nice(_NICENESS)
    from gridharvest.analysis.metrics.figures import metrics
    from gridharvest.store.reading import connect, connect_in_background

    with connect_in_background(store) if background else connect(store) as connection:
        figures = metrics(connection, selection, **options)
    if not options["out"]:
        click.echo(figures.text(), nl=False)
