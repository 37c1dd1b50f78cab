from typing import Any

import click

from gridharvest.harvester.cli.options import analysis_options, json_option
from gridharvest.harvester.cli.output import print_json, print_table, remark


@click.command("perf")
@click.option("--by", type=click.Choice(["cpu_model", "host", "site"]), default="cpu_model", show_default=True)
@json_option
@analysis_options
def command(connection: Any, selection: Any, by: str, as_json: bool) -> None:
    """Measure how fast each CPU model, host or site is, from the jobs that ran."""
    from gridharvest.analysis.performance.speeds import perf

    speeds = perf(connection, selection, by)
    remark(f"Time basis: {speeds.time_basis}.")
    if as_json:
        print_json(speeds.table)
    else:
        print_table(list(speeds.table.columns), speeds.table.round(3).itertuples(index=False))
