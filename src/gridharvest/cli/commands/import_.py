from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gridharvest.cli.options.common import json_option
from gridharvest.cli.options.store import configuration_in_use, store_option
from gridharvest.cli.output.terminal import print_json, printable, progress

if TYPE_CHECKING:
    from gridharvest.harvester.importing.jobs import ImportSummary

_MOST_LINES = 10


def _format_name(context: click.Context, option: click.Parameter, name: str | None) -> str | None:
    if name is None:
        return None
    from gridharvest.adapters.registry import format_names

    return click.Choice(format_names(), case_sensitive=False).convert(name, option, context)


def _column_mapping(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write it as --column 'Their name=wall_s'")
    mapping: dict[str, str] = {}
    for theirs, ours in (pair.rsplit("=", 1) for pair in dict.fromkeys(pairs)):
        mapping[theirs] = f"{mapping[theirs]},{ours}" if theirs in mapping else ours
    return mapping


@click.command("import", short_help="Read job records from files.")
@click.argument("files", nargs=-1, required=True, type=click.Path(allow_dash=True))
@click.option("--format", callback=_format_name, help="swf, slurm, csv, ...  [default: recognised from content]")
@click.option("--site", help="The site of records that name none.")
@click.option("--timezone", help="The zone of times that state none, such as Europe/Berlin.  [default: UTC]")
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="THEIRS=OURS[:UNIT]",
    callback=_column_mapping,
    help="Read a table's column as a column of the jobs view. Repeatable.",
)
@click.option("--day-first/--month-first", default=None, help="How a table's dates such as 01/02/2026 are meant.")
@click.option("--fields", metavar="LIST", help="The --format list of a sacct dump that has no header.")
@store_option
@json_option
def command(files: tuple[str, ...], store: Path, as_json: bool, **options: Any) -> None:
    """Read job records from files, folders or - (standard input) into the store.

    Files may be compressed. Importing a record again adds nothing.
    """
    from gridharvest.harvester.importing.jobs import import_files

    with progress("Importing") as show:
        summary = import_files(
            files,
            store,
            configuration=configuration_in_use(),
            progress=lambda jobs: show(f"{jobs:,} jobs read"),
            **options,
        )
    if as_json:
        print_json(summary)
    else:
        click.echo("\n".join(map(printable, _describe(summary, store))))


def _describe(summary: "ImportSummary", store: Path) -> list[str]:
    lines = [
        f"Read {summary.jobs:,} job{'' if summary.jobs == 1 else 's'} ({', '.join(summary.formats)}) into {store}: "
        f"{summary.added:,} added, {summary.updated:,} updated, {summary.unchanged:,} already there."
    ]
    lines += [f"Also read: {count:,} {what}." for what, count in summary.skipped.items()]
    if summary.rejected:
        lines.append(f"{summary.rejected:,} rejected; the table `rejects` has them all. The first of each file:")
        lines += [f"  {problem}" for problem in summary.problems[:_MOST_LINES]]
    lines += summary.notes[:_MOST_LINES]
    if len(summary.notes) > _MOST_LINES:
        lines.append(f"{len(summary.notes) - _MOST_LINES:,} more notes; --json lists them.")
    return lines
