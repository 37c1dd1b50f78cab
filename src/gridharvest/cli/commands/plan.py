from typing import Any

import click

from gridharvest.cli.options.common import Positive, json_option
from gridharvest.cli.options.selection import analysis_options
from gridharvest.cli.output.terminal import print_json, progress, remark


def _site_cores(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, int]:
    if not all(value.rpartition("=")[0] for value in values):
        raise click.BadParameter("name the site too, as in --cores north=500")
    pairs = (value.rpartition("=") for value in values)
    return {site: click.IntRange(1)(count, param, ctx) for site, _, count in pairs}


def _site_rates(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str | None, str]:
    return {site or None: rate for site, _, rate in (value.rpartition("=") for value in values)}


@click.command("plan", short_help="Size a production, and split it over the sites.")
@click.option("--jobs", type=click.IntRange(1), required=True, help="How many jobs must succeed.")
@click.option("--work-units", type=Positive(), help="The production's total of events.")
@click.option(
    "--cores", multiple=True, metavar="SITE=N", callback=_site_cores, help="Use this site, with N cores. Repeatable."
)
@click.option(
    "--share",
    type=Positive(1),
    default=1.0,
    help="Without --cores: the part of every site that the production gets.  [default: all]",
)
@click.option("--deadline", metavar="WHEN", help="A duration such as 14d, or a date: what it takes to end by then.")
@click.option(
    "--chance", type=Positive(1), default=0.9, show_default=True, help="How sure the cores needed make the deadline."
)
@click.option(
    "--bandwidth",
    multiple=True,
    metavar="[SITE=]RATE",
    callback=_site_rates,
    help="A limit such as 10Gbit/s or 500MB/s on all sites together, or on one. Repeatable.",
)
@json_option
@analysis_options
def command(connection: Any, selection: Any, as_json: bool, **options: Any) -> None:
    """Size a production from a sample of its jobs, and split it over the sites.

    --workload and the other filters choose the sample; the whole store tells how large and fast the sites are.
    """
    from gridharvest.analysis.planning.plan import plan
    from gridharvest.cli.output.plans import print_plan

    with progress("Planning"):
        result = plan(connection, selection, **options)
    if as_json:
        print_json(result)
    else:
        print_plan(result)
    for note in result.notes:
        remark(note)
