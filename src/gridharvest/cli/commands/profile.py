from typing import Any

import click

from gridharvest.cli.options.common import json_option
from gridharvest.cli.options.selection import analysis_options
from gridharvest.cli.output.terminal import print_json, print_table, progress, remark

_SHOWN = 25


@click.command("profile", short_help="Show what each workload uses and should ask for.")
@click.option("--top", type=click.IntRange(1), help=f"Only the largest by core time [default: {_SHOWN}; all in JSON].")
@click.option(
    "--kill-rate",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.01,
    show_default=True,
    help="The share of jobs that the advised requests may lose.",
)
@json_option
@analysis_options
def command(connection: Any, selection: Any, top: int | None, kill_rate: float, as_json: bool) -> None:
    """Show what each workload uses, and the time and memory it should ask for."""
    from gridharvest.analysis.presenting.readable import spelled
    from gridharvest.analysis.profiles.profile import profile
    from gridharvest.analysis.profiles.tables import TABLES

    with progress("Profiling"):
        top = top or (None if as_json else _SHOWN)
        profiles = profile(connection, selection, top=top, kill_rate=kill_rate)
    for note in profiles.notes:
        remark(note)
    if as_json:
        print_json(profiles.table)
        return
    table = profiles.table.fillna({"workload": "(all jobs)"})
    for title, columns in TABLES.items():
        headings, rows = spelled(table, columns)
        if len(headings) > 1:
            click.echo(title)
            print_table(headings, rows)
            click.echo()
    if references := sorted(set(table["reference"].dropna())):
        remark(f"Reference: {', '.join(references)}.")
    if profiles.workloads > len(table):
        remark(f"These are the largest {len(table)} of {profiles.workloads:,} workloads; --top shows more.")
