import click

from gridharvest.cli.options.common import json_option, sources_option
from gridharvest.cli.options.store import config_option, configuration_path
from gridharvest.cli.output.terminal import print_json, printable


@click.command("check", short_help="Test the configuration and each source's access.")
@config_option
@sources_option
@json_option
def command(sources: tuple[str, ...], as_json: bool) -> None:
    """Test the configuration and each source's access and credentials."""
    from gridharvest.harvester.harvesting.checking import check

    results = check(configuration_path(), sources=sources)
    if as_json:
        print_json(results)
    else:
        click.echo(f"{configuration_path()} is valid" + ("." if results else ", and has no sources yet."))
        for result in results:
            click.echo(printable(f"{result.source}: {'ok' if result.ok else 'FAILED'}: {result.message}"))
    if not all(result.ok for result in results):
        raise SystemExit(1)
