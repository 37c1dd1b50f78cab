"""Show a what-if's waits by partition, account and size, and the site file's verdict."""

from typing import TYPE_CHECKING

import click

from gridharvest.cli.output.terminal import print_table, printable, remark

if TYPE_CHECKING:
    from gridharvest.analysis.simulation.differences import WhatIf
    from gridharvest.analysis.simulation.results import Simulation

_MOST_ROWS = 12


def print_what_if(result: "Simulation") -> None:
    """Print a table for each figure, and then the answer in sentences."""
    from gridharvest.analysis.what_ifs import wording

    assert result.what_if
    for figure, title in wording.FIGURES.items():
        click.echo()
        _print_figure(result.what_if, figure, title)
    click.echo()
    for sentence in filter(None, [*wording.answers(result), wording.lost_jobs(result.what_if)]):
        click.echo(printable(sentence))
    remark(wording.interval_note(result))


def _print_figure(what_if: "WhatIf", figure: str, title: str) -> None:
    import pandas as pd

    from gridharvest.analysis.presenting.readable import spelled
    from gridharvest.analysis.what_ifs import wording

    whole, columns = wording.table_of(what_if, "all", figure)
    parts = [whole]
    left_out = 0
    for by in wording.groupings(what_if):
        rows, _ = wording.table_of(what_if, by, figure)
        shown = rows[rows.index.isin(rows["jobs"].nlargest(_MOST_ROWS).index)]
        parts.append(shown.assign(name=f"{by} " + shown["name"]))
        left_out += len(rows) - len(shown)
    table = pd.concat(parts)
    if table["grade"].notna().any():
        table["grade"] = table["grade"].fillna("")
    headings, cells = spelled(table, columns)
    print_table([title, *map(str.lower, headings[1:])], cells)
    if left_out:
        click.echo(f"... and {left_out:,} with fewer jobs, which --json and --page have")


def print_verdict(result: "Simulation") -> None:
    """Print what the site file says that it can be trusted for. A what-if is told if it says nothing."""
    from gridharvest.analysis.what_ifs.wording import NO_VERDICT

    if result.trust:
        click.echo(f"\nVerdict: {printable(result.trust.verdict)}")
    elif result.what_if:
        remark(NO_VERDICT)
