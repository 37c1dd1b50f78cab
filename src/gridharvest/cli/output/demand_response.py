"""Show what demand response saves and costs, for one scenario or for a sweep of many."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from gridharvest.cli.output.terminal import print_table, printable

if TYPE_CHECKING:
    import pandas as pd

    from gridharvest.analysis.sweeps.figures import Figure
    from gridharvest.analysis.sweeps.results import Sweep


def print_response(figures: dict[str, Any], heading: str) -> None:
    """Print `Comparison.figures`: the site's sums, both groups' delays, what declarations add, and the answer."""
    from gridharvest.analysis.demand_response.indexes import flattened
    from gridharvest.analysis.demand_response.wording import answers

    groups = {name: figures[name] for name in ("declared", "undeclared")}
    parts = {name: figures[name] for name in ("cut_alone", "declarations_add")}
    apart = {*groups, *parts, *([] if figures["shifting"]["jobs"] else ["shifting"])}
    _print_columns({heading: flattened({name: value for name, value in figures.items() if name not in apart})})
    _print_columns(groups)
    _print_columns({**parts, "together": flattened(figures)})
    if sentences := answers(figures):
        click.echo("\n" + "\n".join(sentences))


def _print_columns(columns: Mapping[str, Mapping[str, Any]]) -> None:
    """Print a row for each figure that the first column knows."""
    from gridharvest.analysis.presenting.readable import number

    click.echo()
    names = [name for name, value in next(iter(columns.values())).items() if value is not None]
    rows = ([name, *(number(column[name]) for column in columns.values())] for name in names)
    print_table(["figure", *columns], rows)


def print_sweep(result: "Sweep") -> None:
    """Print each combination's main figures, then the trade-off front and the findings."""
    from gridharvest.analysis.sweeps.figures import headline, tables, trade_off
    from gridharvest.analysis.sweeps.ranking import Ranking

    mean = headline(result)
    for place, figures in enumerate(tables(result).values()):
        if place:
            click.echo()
        _print_combinations(mean, result.varied, figures)
    if result.front:
        aim, costs = trade_off(result)
        click.echo("\nThe trade-off front, where no figure can be bettered without another getting worse:")
        _print_combinations(mean.loc[Ranking(result).front], result.varied, [aim, *costs])
    for sentence in result.findings:
        click.echo(f"\n{printable(sentence)}")


def _print_combinations(mean: "pd.DataFrame", varied: list[str], figures: list["Figure"]) -> None:
    from gridharvest.analysis.presenting.readable import number

    columns = [*varied, *(figure.title for figure in figures if figure.title in mean)]
    rows = mean[columns].itertuples(index=False)
    print_table(columns, ([*row[: len(varied)], *map(number, row[len(varied) :])] for row in rows))
