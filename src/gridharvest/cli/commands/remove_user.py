from pathlib import Path

import click

from gridharvest.cli.options.common import json_option
from gridharvest.cli.options.store import store_option
from gridharvest.cli.output.terminal import print_json, remark


@click.command("remove-user", short_help="Remove or pseudonymize a user for good.")
@click.argument("name")
@click.option("--pseudonymize", is_flag=True, help="Keep the jobs, under a random name.")
@click.option("--site", help="Only at this site.")
@store_option
@json_option
@click.confirmation_option(prompt="This cannot be undone, and holds for later harvests too. Go on?")
def command(name: str, pseudonymize: bool, site: str | None, store: Path, as_json: bool) -> None:
    """Remove or pseudonymize a user, now and in all later harvests and imports."""
    from gridharvest.harvester.repair.removal import remove_user

    removed = remove_user(name, store, site=site, pseudonymize=pseudonymize)
    if as_json:
        print_json(removed)
        return
    fate = f"now belong to {removed.pseudonym}" if removed.pseudonym else "were removed"
    click.echo(f"{removed.jobs:,} jobs {fate}.")
    if not removed.jobs:
        remark("The store had no job of exactly that name; check its spelling.")
    if removed.still_named_in:
        remark(f"The name still stands in: {', '.join(removed.still_named_in)}")
