from pathlib import Path

import click

from gridharvest.harvester.cli.options.store import store_option


@click.command("remove-source")
@click.argument("name")
@store_option
@click.confirmation_option(prompt="Its jobs will be deleted for good. Go on?")
def command(name: str, store: Path) -> None:
    """Delete all that a source brought. If it is still configured, it is then harvested from its start."""
    from gridharvest.harvester.repair.removal import remove_source

    click.echo(f"Removed {remove_source(name, store):,} jobs.")
