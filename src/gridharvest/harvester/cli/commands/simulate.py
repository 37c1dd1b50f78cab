from pathlib import Path
from typing import Any

import click

from gridharvest.harvester.cli.figures import print_figures
from gridharvest.harvester.cli.options import FILE, analysis_options, json_option
from gridharvest.harvester.cli.output import print_json, progress, remark


@click.command("simulate")
@click.argument("site_files", metavar="SITE_FILE...", type=FILE, nargs=-1, required=True)
@click.option("--policy", help="fcfs, easy, conservative, sjf, multifactor or module:Class. Default: the site's.")
@click.option("--downtime", type=FILE, help="A CSV file with start and end: spans in which nothing starts.")
@click.option("--against", type=FILE, multiple=True, help="The site file as it was, to show before and after.")
@click.option("--jobs-out", type=FILE, help="Write each job's simulated times to this CSV file.")
@json_option
@analysis_options
def command(
    connection: Any,
    selection: Any,
    site_files: tuple[Path, ...],
    policy: str | None,
    downtime: Path | None,
    against: tuple[Path, ...],
    jobs_out: Path | None,
    as_json: bool,
) -> None:
    """Run the store's jobs on a site, or on several behind a broker."""
    from gridharvest.analysis.simulation.simulate import simulate
    from gridharvest.harvester.simulation_files import read_downtime, write_jobs
    from gridharvest.simulator.site_files import read_site_file

    sites = [read_site_file(path) for path in site_files]
    with progress("Simulating") as show:
        result = simulate(
            connection,
            sites,
            selection,
            policy=policy,
            downtime=read_downtime(downtime, sites[0].timezone) if downtime else (),
            against=[read_site_file(path) for path in against],
            progress=show,
        )
    if jobs_out:
        write_jobs(result.jobs, jobs_out)
    for note in result.notes:
        remark(note)
    if as_json:
        print_json(result.document())
        return
    print_figures({"before": result.before, "after": result.summary} if result.before else {"value": result.summary})
