from pathlib import Path

import click

from gridharvest.cli.options.common import json_option
from gridharvest.cli.output.terminal import print_json, print_table, progress


@click.command("demo", short_help="Try it all on synthetic logs.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="gridharvest-demo",
    show_default=True,
    help="The folder to write into.",
)
@json_option
def command(out: Path, as_json: bool) -> None:
    """Run the whole loop on synthetic logs of five facilities and a GPU centre."""
    from gridharvest.harvester.demo.run import demo

    with progress("Demo") as show:
        result = demo(out, show)
    if as_json:
        print_json(result)
        return
    click.echo(f"Imported {result.jobs:,} synthetic jobs. CPU speeds found in them, beside the planted ones:\n")
    table = result.speeds[["cpu_model", "speed", "low", "high", "true_speed", "jobs"]].round(3)
    print_table(list(table.columns), table.itertuples(index=False))
    click.echo("\nA simulated power cap:\n" + "\n".join(f"  {sentence}" for sentence in result.power_cap))
    click.echo("\nA purchase for the synthetic GPU centre:\n" + "\n".join(f"  {line}" for line in result.purchase))
    click.echo("\nWrote:\n" + "".join(f"  {path}\n" for path in result.files))
    click.echo(f"Try: gridharvest perf --by host --store {result.files[0]}")
