from pathlib import Path

import click

from gridharvest.cli.options.common import json_option, sources_option
from gridharvest.cli.options.store import config_option, configuration_path, other_store_option
from gridharvest.cli.output.harvests import report_outcomes
from gridharvest.cli.output.terminal import progress, remark


@click.command("harvest")
@config_option
@other_store_option
@sources_option
@json_option
def command(store: Path | None, sources: tuple[str, ...], as_json: bool) -> None:
    """Fetch what is new from every source, once. Exits with 1 if any source failed."""
    from gridharvest.harvester.harvesting.one_pass import harvest

    with progress("Harvesting") as show:
        outcomes = harvest(
            configuration_path(), store, sources=sources, progress=lambda name, jobs: show(f"{name}, {jobs:,} jobs")
        )
    if not outcomes:
        remark(f"{configuration_path()} has no sources; its sites, hosts and workloads were applied.")
    report_outcomes(outcomes, as_json)
