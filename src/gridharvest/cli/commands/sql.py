import sys
from io import TextIOWrapper
from pathlib import Path

import click

from gridharvest.cli.options.common import format_options
from gridharvest.cli.options.store import store_option


# A query may open with a -- comment.
@click.command("sql", context_settings={"ignore_unknown_options": True})
@click.argument("query")
@format_options
@store_option
def command(query: str, format: str, store: Path) -> None:
    """Query the store, read-only. QUERY may be - to read it from standard input."""
    from gridharvest.cli.output.queries import PRINTERS
    from gridharvest.store.queries import run_query

    if isinstance(sys.stdout, TextIOWrapper):
        # As the other commands' output is, also where cron sets no locale.
        sys.stdout.reconfigure(encoding="utf-8")
    with run_query(sys.stdin.read() if query == "-" else query, store) as result:
        PRINTERS[format](result)
