from pathlib import Path
from typing import Any

import click

from gridharvest.cli.options.common import FILE, json_option
from gridharvest.cli.options.simulation import demand_response_option, job_options, values_by_key
from gridharvest.cli.output.demand_response import print_sweep
from gridharvest.cli.output.terminal import print_json, progress, remark


@click.command("sweep", short_help="Simulate many settings, and name the best.")
@click.argument("site_file", type=FILE)
@demand_response_option
@click.option(
    "--vary",
    multiple=True,
    metavar="KEY=A,B,...",
    callback=values_by_key,
    help="A key of either file, or load, and its values, such as nodes.old.count=0,20 or load=1,1.3. Repeatable.",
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
    """Simulate every combination of some settings, name the best, and plot the trade-offs."""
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
    else:
        print_sweep(result)
