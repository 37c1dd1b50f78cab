from pathlib import Path

import click

from gridharvest.cli.options.store import store_option


@click.command("remove-source")
@click.argument("name")
@store_option
@click.confirmation_option(prompt="The jobs that no other source brought will be deleted for good. Go on?")
def command(name: str, store: Path) -> None:
    """Delete what a source alone brought. If it is still configured, it is then harvested from its start."""
    from gridharvest.harvester.repair.removal import remove_source

    click.echo(f"Removed {remove_source(name, store):,} jobs.")
