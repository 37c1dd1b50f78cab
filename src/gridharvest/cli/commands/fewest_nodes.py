from pathlib import Path
from typing import Any

import click

from gridharvest.cli.options.common import FILE, json_option
from gridharvest.cli.options.simulation import job_options, policy_option, what_if_options
from gridharvest.cli.output.terminal import print_json, print_table, printable, progress, remark
from gridharvest.cli.output.what_ifs import print_verdict


@click.command("fewest-nodes", short_help="Find the fewest nodes that keep waits within a bound.")
@click.argument("site_file", type=FILE)
@click.option(
    "--type", "node_type", metavar="NAME", help="The node type whose number is sought.  [default: the partition's]"
)
@click.option("--p95-wait", required=True, metavar="DURATION", help="The bound, such as 30min or 2h.")
@click.option("--partition", metavar="NAME", help="The partition or queue that the bound is for.  [default: all jobs]")
@policy_option
@what_if_options
@json_option
@job_options
def command(site_file: Path, page: Path | None, as_json: bool, **options: Any) -> None:
    """Find the fewest nodes of a type that keep the 95th-percentile wait within a bound."""
    from gridharvest.analysis.presenting.readable import spelled
    from gridharvest.analysis.what_ifs import wording
    from gridharvest.analysis.what_ifs.fewest_nodes import fewest_nodes
    from gridharvest.analysis.what_ifs.page import write_what_if_page
    from gridharvest.simulator.site_files import read_site_file

    with progress("Searching") as show:
        result = fewest_nodes(site=read_site_file(site_file), progress=show, **options)
    if page:
        write_what_if_page(result, page)
    for note in result.simulation.notes:
        remark(note)
    if as_json:
        print_json(result.document())
        return
    headings, rows = spelled(result.tried, wording.TRIED)
    print_table([heading.lower() for heading in headings], rows)
    click.echo()
    for sentence in result.answer:
        click.echo(printable(sentence))
    remark(wording.interval_note(result.simulation))
    print_verdict(result.simulation)
