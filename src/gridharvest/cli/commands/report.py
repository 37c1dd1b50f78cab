from pathlib import Path
from typing import Any

import click

from gridharvest.cli.options.books import apply_books
from gridharvest.cli.options.common import FILE, json_option
from gridharvest.cli.options.selection import month_option, selection_options
from gridharvest.cli.options.store import store_option
from gridharvest.cli.output.terminal import print_json, printable, progress, remark


@click.command("report", short_help="Write the site's report, or a statement, as HTML.")
@click.option("--out", type=FILE, default="report.html", show_default=True, help="The page to write.")
@click.option("--pseudonymize", is_flag=True, help="Replace users' names and drop job names, for sharing.")
@click.option(
    "--validate/--no-validate",
    default=None,
    help="Check the simulator on the largest sites, or on none.  [default: on those where it is quick]",
)
@click.option("--full", is_flag=True, help="With --user or --group: the whole report on their jobs, not a statement.")
@json_option
@store_option
@month_option
@selection_options
def command(store: Path, selection: Any, out: Path, as_json: bool, **options: Any) -> None:
    """Write one HTML page with the findings, charts and tables. It works offline.

    With --user or --group it is a statement that can be sent to them, and shows nobody else.
    """
    from gridharvest.analysis.report.page import report
    from gridharvest.store.reading import connect

    apply_books(store)
    with connect(store) as connection, progress("Reporting") as show:
        written = report(connection, selection, out=out, progress=show, **options)
    if as_json:
        print_json(written)
        return
    for finding in written.findings:
        click.echo(printable(finding))
    remark(f"Wrote {out}.")
