import click

from gridharvest.cli.options.store import config_option, configuration_path


@click.command("init")
@config_option
def command() -> None:
    """Write a commented gridharvest.yaml with an example of each source."""
    from gridharvest.harvester.configuration.template import init

    click.echo(f"Wrote {init(configuration_path())}. Add your sources, then run `gridharvest check`.")
