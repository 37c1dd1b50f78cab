"""Print waste as a table, CSV or JSON."""

import click

from gridharvest.analysis.presenting.documents import as_records
from gridharvest.analysis.presenting.readable import spelled
from gridharvest.analysis.waste.tables import shown, summary
from gridharvest.analysis.waste.waste import Waste
from gridharvest.cli.output.terminal import print_table, printable, remark
from gridharvest.cli.output.usage import print_exactly


def print_waste(found: Waste, format: str) -> None:
    """Print the rows, and the notes on standard error. A table leaves out the columns that no row has."""
    if format == "table":
        click.echo(printable(summary(found)) + "\n")
        print_table(*spelled(*shown(found)))
    else:
        print_exactly(list(found.table.columns), as_records(found.table), format)
    for note in found.notes:
        remark(note)
    if found.rows > len(found.table):
        remark(f"These are the worst {len(found.table):,} of {found.rows:,}; --top shows more.")
