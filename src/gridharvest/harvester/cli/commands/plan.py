from typing import TYPE_CHECKING, Any

import click

from gridharvest.harvester.cli.options.common import Positive, json_option
from gridharvest.harvester.cli.options.selection import analysis_options
from gridharvest.harvester.cli.output.terminal import print_json, print_table, printable, progress, remark

if TYPE_CHECKING:
    from gridharvest.analysis.planning.plan import Plan


def _site_cores(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, int]:
    if not all(value.rpartition("=")[0] for value in values):
        raise click.BadParameter("name the site too, as in --cores north=500")
    pairs = (value.rpartition("=") for value in values)
    return {site: click.IntRange(1)(count, param, ctx) for site, _, count in pairs}


@click.command("plan")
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
@json_option
@analysis_options
def command(connection: Any, selection: Any, as_json: bool, **options: Any) -> None:
    """Size a production from a sample of its jobs, and split it over the sites.

    --workload and the other filters choose the sample; the whole store tells how large and fast the sites are.
    """
    from gridharvest.analysis.planning.plan import plan

    with progress("Planning"):
        result = plan(connection, selection, **options)
    if as_json:
        print_json(result)
    else:
        _print_plan(result)
    for note in result.notes:
        remark(note)


def _print_plan(result: "Plan") -> None:
    from gridharvest.analysis.presenting.readable import (
        Columns,
        counted,
        data_size,
        duration,
        number,
        percent,
        ratio,
        spelled,
        text,
    )

    name = f" of {result.workload}" if result.workload else ""
    click.echo(printable(f"{counted(result.jobs, 'job')}{name}, from a sample of {result.sample_jobs:,}"))
    click.echo(
        f"Core-hours on hardware like the sample's: {number(result.core_hours)} "
        f"(90% interval {number(result.core_hours_low)} to {number(result.core_hours_high)})"
    )
    if result.memory_bytes:
        click.echo(f"Memory for each job: {data_size(result.memory_bytes)}")
    if result.network_bytes:
        click.echo(f"Network in all: {data_size(result.network_bytes)}")
    costs: Columns = {
        "core_hours": ("Core-hours", number),
        "core_hours_low": ("from", number),
        "core_hours_high": ("to", number),
        "elapsed_s": ("Elapsed", duration),
        "elapsed_s_low": ("from", duration),
        "elapsed_s_high": ("to", duration),
        "network_bytes_per_s": ("Network a second", data_size),
    }
    site: Columns = {"site": ("Site", text)}
    click.echo("\nAll of it at one site")
    room: Columns = {"cores": ("Cores", number), "memory_fit": ("Memory fit", percent), "speed": ("Speed", ratio)}
    print_table(*spelled(result.sites, site | room | {"speed_basis": ("by", text)} | costs))
    if len(result.split) > 1:
        click.echo(
            f"\nThe split that ends first: {duration(result.elapsed_s)} "
            f"({duration(result.elapsed_s_low)} to {duration(result.elapsed_s_high)})"
        )
        print_table(*spelled(result.split, site | {"jobs": ("Jobs", number), "share": ("Share", percent)} | costs))
