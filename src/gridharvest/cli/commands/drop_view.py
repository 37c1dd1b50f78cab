from pathlib import Path

import click

from gridharvest.cli.options.store import store_option


@click.command("drop-view")
@click.argument("name")
@click.option("--table", is_flag=True, help="NAME is a table.")
@store_option
def command(name: str, table: bool, store: Path) -> None:
    """Delete a view or table of your own from the store."""
    from gridharvest.store.queries import drop_view

    drop_view(name, store, table=table)
