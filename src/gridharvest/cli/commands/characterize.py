from typing import TYPE_CHECKING, Any

import click

from gridharvest.cli.options.common import json_option
from gridharvest.cli.options.selection import analysis_options
from gridharvest.cli.output.terminal import print_json, print_table, printable, remark

if TYPE_CHECKING:
    from gridharvest.analysis.characterization.characterize import Characterization
    from gridharvest.analysis.characterization.figures import Figures

_UNNAMED = "Unnamed site"
_MOST_SITES = 12


@click.command("characterize", short_help="Describe how a site is used.")
@json_option
@analysis_options
def command(connection: Any, selection: Any, as_json: bool) -> None:
    """Describe how a site is used: job sizes, run times, daily rhythm, utilization, users and waits."""
    from gridharvest.analysis.characterization.characterize import characterize

    found = characterize(connection, selection)
    for note in found.notes:
        remark(note)
    if as_json:
        print_json(found)
        return
    if len(found.sites) > 1:
        _print_each_site(found)
    if found.together is not False:
        _print_whole(found)


def _print_each_site(found: "Characterization") -> None:
    from gridharvest.analysis.characterization.sentences import sentences
    from gridharvest.analysis.characterization.tables import SITE_COLUMNS
    from gridharvest.analysis.presenting.readable import spelled

    print_table(*spelled(found.by_site.fillna({"site": _UNNAMED}), SITE_COLUMNS))
    click.echo()
    if found.together is False:
        for site, figures in list(found.each_site().items())[:_MOST_SITES]:
            _print_sentences(site or _UNNAMED, figures)
            click.echo()
        if found.judged_jobs:
            click.echo(f"All {len(found.sites):,} sites\n{sentences(found)['failures']}")
    remark("--site gives any one site's sentences and tables.")


def _print_whole(found: "Characterization") -> None:
    from gridharvest.analysis.characterization.tables import shown_tables
    from gridharvest.analysis.presenting.readable import spelled

    _print_sentences(f"All {len(found.sites):,} sites" if len(found.sites) > 1 else found.sites[0] or _UNNAMED, found)
    for name, (title, columns) in shown_tables(found).items():
        table = getattr(found, name)
        click.echo(f"\n{title}")
        print_table(*spelled(table.head(10) if name.startswith("top") else table, columns))


def _print_sentences(where: str, figures: "Figures") -> None:
    from gridharvest.analysis.characterization.sentences import scope, sentences

    click.echo(printable(f"{where}: {scope(figures)}"))
    for sentence in sentences(figures).values():
        click.echo(sentence)
