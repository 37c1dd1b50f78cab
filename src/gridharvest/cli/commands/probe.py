import click

from gridharvest.cli.options.common import Positive


@click.command(
    "probe", short_help="Run a payload, and record what it uses.", context_settings={"allow_interspersed_args": False}
)
@click.option("--out", metavar="FILE", help="Append the record to this file.  [default: gridharvest-probe-*.jsonl]")
@click.option("--workload", metavar="NAME", help="The label of jobs like this one.  [default: the program's name]")
@click.option("--work-units", metavar="N", type=Positive(), help="The events or the like that this job does.")
@click.option("--script", is_flag=True, help="Print the probe as one file, for nodes that have only Python 3.6.")
@click.argument("words", nargs=-1, metavar="-- COMMAND...")
def command(
    words: tuple[str, ...], out: str | None, workload: str | None, work_units: float | None, script: bool
) -> None:
    """Run a payload and record its RAM, CPU, disk and network use.

    Streams, signals and the exit code pass through. `import` reads the record and joins it to its job.
    """
    if script:
        from gridharvest.harvester.probe.launching import SCRIPT

        click.echo(SCRIPT.read_text(encoding="utf-8"), nl=False)
    elif words:
        from gridharvest.harvester.probe.standalone import exit_as, run

        exit_as(run(list(words), out, workload, work_units))
    else:
        raise click.UsageError("give a command to run, after --")
