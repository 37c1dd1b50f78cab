from datetime import datetime
from pathlib import Path

import click

from gridharvest.cli.options.common import Instant, json_option, sources_option
from gridharvest.cli.options.store import config_option, configuration_path, other_store_option
from gridharvest.cli.output.harvests import report_outcomes


@click.command("reharvest", short_help="Harvest a period again.")
@click.option("--since", type=Instant(), required=True, help="The period's start (UTC by default).")
@click.option("--until", type=Instant(), help="Its end.  [default: now]")
@config_option
@other_store_option
@sources_option
@json_option
def command(
    since: datetime, until: datetime | None, store: Path | None, sources: tuple[str, ...], as_json: bool
) -> None:
    """Harvest a period again: add missing jobs and correct the others."""
    from gridharvest.harvester.repair.reharvesting import reharvest

    report_outcomes(reharvest(since, until, configuration_path(), store, sources=sources), as_json)
