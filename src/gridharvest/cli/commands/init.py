from typing import Any

import click

from gridharvest.cli.options.store import config_option, configuration_path
from gridharvest.cli.output.harvests import harvest_and_report
from gridharvest.cli.output.terminal import printable, progress


@click.command("init", short_help="Find this machine's batch system, and configure it.")
@click.option("--harvest", "then_harvest", is_flag=True, help="Also fetch the jobs and rules of what was found.")
@config_option
def command(then_harvest: bool) -> None:
    """Find this machine's batch system, and write gridharvest.yaml.

    It looks for Slurm, HTCondor, Grid Engine, PBS and LSF. The file also has a commented example of every other source.
    """
    from gridharvest.harvester.configuration.template import init

    found: list[Any] = []
    with progress("Looking for a batch system"):
        path = init(configuration_path(), found.append)
    for each in found:
        name, kind = each.settings["name"], each.settings["type"]
        verdict = f"the site {name}" if each.works else "but it did not answer, so it is only a comment"
        click.echo(printable(f"Found {kind}, {verdict}: {each.message}"))
    if not any(each.works for each in found):
        click.echo(f"Wrote {path} with no source. Fill in one of its examples, then run `gridharvest check`.")
        if then_harvest:
            raise click.ClickException("no batch system answers on this machine, so there is nothing to harvest yet")
    elif then_harvest:
        click.echo(f"Wrote {path}.")
        harvest_and_report(path)
    else:
        click.echo(f"Wrote {path}. Run `gridharvest harvest` next.")
