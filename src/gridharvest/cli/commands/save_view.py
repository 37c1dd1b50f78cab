import sys
from pathlib import Path

import click

from gridharvest.cli.options.store import store_option


@click.command("save-view", short_help="Keep a query of your own in the store.")
@click.argument("name")
@click.argument("query")
@click.option("--table", is_flag=True, help="Keep the present result instead of the query.")
@store_option
def command(name: str, query: str, table: bool, store: Path) -> None:
    """Keep a query in the store under NAME, for every client and across harvests. QUERY may be -."""
    from gridharvest.store.queries import save_view

    save_view(name, sys.stdin.read() if query == "-" else query, store, table=table)
