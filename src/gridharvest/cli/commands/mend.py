from pathlib import Path

import click

from gridharvest.cli.options.common import json_option
from gridharvest.cli.options.store import store_option
from gridharvest.cli.output.terminal import print_json, printable


@click.command("mend", short_help="Upgrade a store of an earlier release.")
@click.option("--apply", is_flag=True, help="Mend what can be mended.  [default: only list it]")
@store_option
@json_option
def command(apply: bool, store: Path, as_json: bool) -> None:
    """Upgrade the store, and find the jobs that earlier releases stored twice or wrongly."""
    from gridharvest.harvester.repair.mending import mend

    findings = mend(store, apply=apply)
    if as_json:
        print_json(findings)
        return
    for finding in findings:
        lead = "To mend them"
        if finding.mendable:
            lead = "Applied" if apply else "With --apply"
        click.echo(printable(f"{finding.rows:,} {finding.fault}, such as {', '.join(finding.examples)}."))
        click.echo(f"  {lead}: {finding.remedy}.")
    if not findings:
        click.echo("Nothing to mend.")
