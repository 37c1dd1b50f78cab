from pathlib import Path

import click

from gridharvest.cli.options.common import json_option, sources_option
from gridharvest.cli.options.store import config_option, configuration_path, other_store_option
from gridharvest.cli.output.harvests import harvest_and_report


@click.command("harvest")
@config_option
@other_store_option
@sources_option
@json_option
def command(store: Path | None, sources: tuple[str, ...], as_json: bool) -> None:
    """Fetch what is new from every source, once. Exits with 1 if any source failed."""
    harvest_and_report(configuration_path(), store, sources, as_json)
