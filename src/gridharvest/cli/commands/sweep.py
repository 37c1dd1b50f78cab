from pathlib import Path
from typing import Any

import click

from gridharvest.cli.options.common import FILE, json_option
from gridharvest.cli.options.simulation import demand_response_option, job_options
from gridharvest.cli.output.terminal import print_json, print_table, progress, remark


def _settings(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[Any]]:
    """Return the values of each key, read as the site file or the demand-response file would read them there."""
    import msgspec
    import yaml
    from pydantic import BaseModel, TypeAdapter

    from gridharvest.common.yaml_files.parsing import parse_text, reporting_faults
    from gridharvest.common.yaml_files.values import TypedValues
    from gridharvest.simulator.model.scenario import DemandResponse
    from gridharvest.simulator.model.site import Site

    class GeneratedJobs(BaseModel):
        load: float

    typed = TypedValues(TypeAdapter(Site | DemandResponse | GeneratedJobs).json_schema())
    vary: dict[str, list[Any]] = {}
    for text in texts:
        key, _, listed = (part.strip() for part in text.partition("="))
        mistake = f"{text!r} is not a setting and its values, such as accept.share=0.25,0.5"
        with reporting_faults(mistake, click.BadParameter, lines=False):
            nodes = parse_text(f"[{listed}]")
            if not isinstance(nodes, yaml.SequenceNode) or not nodes.value:
                raise click.BadParameter(mistake)
            values = [typed.of(node, key.split(".")) for node in nodes.value]
        # The values also label the results, so times become ISO 8601 text.
        vary.setdefault(key, []).extend(msgspec.to_builtins(values))
    return vary


@click.command("sweep")
@click.argument("site_file", type=FILE)
@demand_response_option
@click.option(
    "--vary",
    multiple=True,
    metavar="KEY=A,B,...",
    callback=_settings,
    help="A key of either file and its values, such as accept.share=0.25,0.5 or nodes.old.count=0,20. Repeatable.",
)
@click.option("--seeds", type=click.IntRange(min=1), help="Runs of each combination.  [default: 5 if random, else 1]")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="sweep",
    show_default=True,
    help="The folder for the results. Runs that it holds already are not repeated.",
)
@click.option("--workers", type=click.IntRange(min=1), help="Local processes.  [default: as cores and jobs allow]")
@click.option("--dask", metavar="ADDRESS", help="Run on the Dask cluster whose scheduler is at this address.")
@json_option
@job_options
def command(site_file: Path, demand_response: Path | None, out: Path, as_json: bool, **options: Any) -> None:
    """Simulate every combination of some settings, and plot the trade-offs."""
    from gridharvest.analysis.presenting.readable import number
    from gridharvest.analysis.sweeps.figures import headline
    from gridharvest.analysis.sweeps.page import write_sweep_page
    from gridharvest.analysis.sweeps.sweep import sweep
    from gridharvest.harvester.user_files.demand_response import read_demand_response
    from gridharvest.harvester.user_files.results import write_table
    from gridharvest.simulator.site_files import read_site_file

    site = read_site_file(site_file)
    scenario = read_demand_response(demand_response, site.timezone) if demand_response else None
    with progress("Sweeping") as show:
        result = sweep(site=site, demand_response=scenario, journal=out / "journal.jsonl", progress=show, **options)
    write_table([result.runs], out / "runs.csv", result.store)
    write_table([result.summary], out / "summary.csv", result.store)
    write_sweep_page(result, out / "sweep.html")
    for note in result.notes:
        remark(note)
    remark(
        f"Wrote runs.csv, summary.csv and sweep.html in {out}: {len(result.runs):,} runs, {result.resumed:,} resumed."
    )
    if as_json:
        print_json({name: value for name, value in vars(result).items() if name != "store"})
        return
    table = headline(result)
    settings = len(result.varied)
    rows = table.itertuples(index=False)
    print_table(list(table.columns), ([*row[:settings], *map(number, row[settings:])] for row in rows))
