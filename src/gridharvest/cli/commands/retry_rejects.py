from pathlib import Path

import click

from gridharvest.cli.options.common import json_option
from gridharvest.cli.options.store import configuration_in_use, store_option
from gridharvest.cli.output.terminal import print_json, remark


@click.command("retry-rejects")
@store_option
@json_option
def command(store: Path, as_json: bool) -> None:
    """Read the rejected records again, after an upgrade. Exits with 1 if a source could not be reached."""
    from gridharvest.harvester.repair.rejects import retry_rejects

    result = retry_rejects(store, configuration_in_use())
    if as_json:
        print_json(result)
    else:
        click.echo(f"{result.added:,} jobs added; {result.resolved:,} rejects resolved, {result.remaining:,} remain.")
    for problem in result.problems:
        remark(problem)
    if result.problems:
        raise SystemExit(1)
