from pathlib import Path

import click

from gridharvest.cli.options.common import FILE
from gridharvest.cli.options.store import store_option


@click.command("backup", short_help="Write a verified copy of the store.")
@click.option("--out", type=FILE, required=True, help="The file to write. It must not exist.")
@store_option
def command(out: Path, store: Path) -> None:
    """Write a verified copy of the store, also while it is in use."""
    from gridharvest.harvester.repair.backups import backup

    click.echo(f"Wrote {out}: {backup(out, store):,} jobs.")
