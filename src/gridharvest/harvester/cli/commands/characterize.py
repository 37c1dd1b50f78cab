from typing import Any

import click

from gridharvest.harvester.cli.options.common import json_option
from gridharvest.harvester.cli.options.selection import analysis_options
from gridharvest.harvester.cli.output.terminal import print_json, print_table, printable, remark


@click.command("characterize")
@json_option
@analysis_options
def command(connection: Any, selection: Any, as_json: bool) -> None:
    """Describe how a site is used: job sizes, daily rhythm, utilization, users and waits."""
    from gridharvest.analysis.characterization.characterize import characterize
    from gridharvest.analysis.characterization.tables import TABLES, sentences
    from gridharvest.analysis.presenting.readable import counted, day, spelled

    found = characterize(connection, selection)
    for note in found.notes:
        remark(note)
    if as_json:
        print_json(found)
        return
    where = f"{len(found.sites)} sites together" if len(found.sites) > 1 else found.sites[0] or "Unnamed site"
    period = f", {day(found.start)} to {day(found.end)}" if found.start else ""
    click.echo(printable(f"{where}: {counted(found.jobs, 'job')}{period}") + "\n")
    for sentence in sentences(found).values():
        click.echo(sentence)
    for name, (title, columns) in TABLES.items():
        if len(table := getattr(found, name)):
            click.echo(f"\n{title}")
            print_table(*spelled(table.head(10) if name.startswith("top") else table, columns))
