from pathlib import Path
from typing import Any

import click

from gridharvest.cli.options.common import FILE, json_option
from gridharvest.cli.options.simulation import demand_response_option, job_options, policy_option, what_if_options
from gridharvest.cli.output.demand_response import print_response
from gridharvest.cli.output.figures import print_figures
from gridharvest.cli.output.terminal import print_json, progress, remark
from gridharvest.cli.output.what_ifs import print_verdict, print_what_if


@click.command("simulate", short_help="Replay the jobs, and see what a change would do.")
@click.argument("site_files", metavar="SITE_FILE...", type=FILE, nargs=-1, required=True)
@policy_option
@click.option("--downtime", type=FILE, help="A table of start, end and perhaps nodes: when nothing starts there.")
@click.option("--against", type=FILE, multiple=True, help="The site file as it was, to show before and after.")
@what_if_options
@demand_response_option
@click.option("--jobs-out", type=FILE, help="Write each job's simulated times to this CSV file.")
@click.option("--power-out", type=FILE, help="Write the site's power over time to this CSV file.")
@click.option("--users-out", type=FILE, help="With --demand-response, write each user's delays and credits.")
@json_option
@job_options
def command(
    connection: Any,
    site_files: tuple[Path, ...],
    downtime: Path | None,
    against: tuple[Path, ...],
    demand_response: Path | None,
    jobs_out: Path | None,
    power_out: Path | None,
    users_out: Path | None,
    page: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Run the store's jobs on a site, or on several behind a broker, and ask what a change would do."""
    from gridharvest.analysis.simulation.simulate import simulate
    from gridharvest.analysis.what_ifs.page import write_what_if_page
    from gridharvest.harvester.user_files.demand_response import read_demand_response
    from gridharvest.harvester.user_files.downtime import read_downtime
    from gridharvest.harvester.user_files.results import write_table
    from gridharvest.simulator.model.scenario import DemandResponse
    from gridharvest.simulator.site_files import read_site_file

    if users_out and not demand_response:
        raise click.UsageError("--users-out needs --demand-response")
    changes_site = against or options["add"] or options["retire"] or options["settings"]
    if changes_site and (demand_response or power_out):
        raise click.UsageError(
            "--against, --add, --retire and --set cannot be combined with --demand-response or --power-out"
        )
    if page and not changes_site and (options["load"] == 1 or options["generate"] or demand_response or power_out):
        raise click.UsageError("--page needs a what-if: --add, --retire, --set, --against, or --load on a replay")
    sites = [read_site_file(path) for path in site_files]
    scenario = read_demand_response(demand_response, sites[0].timezone) if demand_response else None
    with progress("Simulating") as show:
        result = simulate(
            connection,
            sites,
            downtime=read_downtime(downtime, sites[0].timezone) if downtime else (),
            against=[read_site_file(path) for path in against],
            demand_response=scenario or (DemandResponse() if power_out else None),
            progress=show,
            **options,
        )
    store = result.store
    if page:
        write_what_if_page(result, page)
    if jobs_out:
        write_table(result.jobs_in_parts(), jobs_out, store)
    if power_out:
        write_table(result.power_in_parts(), power_out, store)
    if users_out and result.response:
        write_table([result.response.users], users_out, store)
    for note in result.notes:
        remark(note)
    if as_json:
        print_json(result.document())
        return
    heading = "synthetic" if result.synthetic else "value"
    if result.response and scenario:
        baseline = result.replay.summary_of(result.response.baseline, result.response.until_s)
        print_figures({"baseline": baseline, "fallback": result.summary})
        print_response(result.response.figures, heading)
    elif result.before:
        print_figures({"before": result.before, "after": result.summary})
        print_what_if(result)
    else:
        print_figures({heading: result.summary})
    print_verdict(result)
