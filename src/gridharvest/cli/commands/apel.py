from pathlib import Path
from typing import Any

import click

from gridharvest.cli.options.common import Positive, json_option
from gridharvest.cli.options.selection import analysis_options
from gridharvest.cli.output.terminal import print_json, print_table, remark


def _renamings(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    """Return the new name for each OLD=NEW. NEW alone is for every name that no other one fits."""
    pairs = [text.rpartition("=") for text in given]
    pairs.sort(key=lambda pair: not pair[1])
    names = {old.strip() if sign else "*": new.strip() for old, sign, new in pairs}
    if len(names) < len(given) or not all(names.values()):
        raise click.BadParameter(f"give each name once, as {option.metavar}")
    return names


@click.command("apel", short_help="Write monthly HS23-hours as APEL summary messages.")
@click.option(
    "--month", "months", multiple=True, metavar="YYYY-MM", help="Repeatable.  [default: last month and this one]"
)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="The folder for the messages.")
@click.option(
    "--site-name",
    "site_names",
    multiple=True,
    metavar="[SITE=]NAME",
    callback=_renamings,
    help="Publish a site, or all, under this name. Repeatable.",
)
@click.option(
    "--vo",
    "vos",
    multiple=True,
    metavar="[GROUP=]VO",
    callback=_renamings,
    help="Publish a group, or all, as this VO; * stands for any text. Repeatable.",
)
@click.option("--hs23", type=Positive(), metavar="SCORE", help="The score per core to assume for jobs with none.")
@click.option("--zero-cpu", is_flag=True, help="Publish unknown CPU time as none.")
@click.option("--skip-incomplete", is_flag=True, help="Leave out the jobs that lack what APEL requires.")
@click.option("--users", is_flag=True, help="Publish each user's figures, under the user's name.")
@click.option("--submit-host", metavar="NAME", help="Tells these records from those of the site's other publishers.")
@click.option(
    "--infrastructure",
    type=click.Choice(["grid", "local"], case_sensitive=False),
    default="grid",
    show_default=True,
    help="Whether the work is the grid's.",
)
@click.option(
    "--benchmark",
    type=click.Choice(["hepscore23", "hepspec"], case_sensitive=False),
    default="hepscore23",
    show_default=True,
    help="What the scores were measured with.",
)
@json_option
@analysis_options
def command(connection: Any, selection: Any, as_json: bool, **options: Any) -> None:
    """Add up monthly HS23-hours by site and VO, and write them as APEL summary messages.

    Without --out it only shows the totals. It sends nothing.
    """
    from gridharvest.analysis.apel.summaries import apel
    from gridharvest.analysis.presenting.documents import as_records

    summaries = apel(connection, selection, **options)
    if as_json:
        print_json(summaries)
    else:
        table = summaries.table.round(1)
        print_table(list(table.columns), (list(row.values()) for row in as_records(table)))
    for note in summaries.notes:
        remark(note)
    if summaries.files:
        remark(f"Wrote {', '.join(file.name for file in summaries.files)} in {options['out']}")
