from pathlib import Path
from typing import Any

import click

from gridharvest.cli.options.common import FILE, json_option
from gridharvest.cli.options.selection import analysis_options
from gridharvest.cli.output.terminal import print_json, printable, progress, remark


@click.command("report")
@click.option("--out", type=FILE, default="report.html", show_default=True, help="The page to write.")
@click.option("--pseudonymize", is_flag=True, help="Replace users' names and drop job names, for sharing.")
@click.option(
    "--validate/--no-validate",
    default=None,
    help="Check the simulator on the largest sites, or on none.  [default: on those where it is quick]",
)
@json_option
@analysis_options
def command(connection: Any, selection: Any, out: Path, as_json: bool, **options: Any) -> None:
    """Write one HTML page with the findings, charts and tables. It works offline."""
    from gridharvest.analysis.report.page import report

    with progress("Reporting") as show:
        written = report(connection, selection, out=out, progress=show, **options)
    if as_json:
        print_json(written)
        return
    for finding in written.findings:
        click.echo(printable(finding))
    remark(f"Wrote {out}.")
