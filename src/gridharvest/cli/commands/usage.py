from pathlib import Path
from typing import Any

import click

from gridharvest.cli.options.books import apply_books
from gridharvest.cli.options.common import format_options
from gridharvest.cli.options.selection import cutting_selection_options, month_option
from gridharvest.cli.options.store import store_option


@click.command("usage", short_help="Show hours, energy, CO2 and cost by account or user.")
@click.option(
    "--by",
    multiple=True,
    metavar="COLUMN[,COLUMN]",
    help="Any of site, account, user, queue, qos, gpu_model, workload, day and month.  [default: account]",
)
@click.option("--flat", is_flag=True, help="Give each account its own jobs alone, without its sub-accounts'.")
@click.option("--allocations", "of_budgets", is_flag=True, help="Show only what is left of each budget.")
@click.option(
    "--utilization", "of_sites", is_flag=True, help="Show each site's allocated, down, reserved and idle time instead."
)
@format_options
@store_option
@month_option
@cutting_selection_options
def command(
    by: tuple[str, ...],
    flat: bool,
    of_budgets: bool,
    of_sites: bool,
    format: str,
    store: Path,
    selection: Any,
) -> None:
    """Show the core, GPU and billing hours, energy, CO2 and cost of each account, user, month and so on."""
    from gridharvest.analysis.accounting.allocations import allocations
    from gridharvest.analysis.accounting.notes import notes_on_running_jobs, notes_on_utilization
    from gridharvest.analysis.accounting.usage import usage
    from gridharvest.analysis.accounting.utilization import utilization
    from gridharvest.analysis.jobs.selection import Selection
    from gridharvest.cli.output.usage import print_allocations, print_usage, print_utilization
    from gridharvest.store.reading import connect

    if of_budgets and (of_sites or by or selection != Selection(group=selection.group)):
        raise click.UsageError("a budget has its own site and period, so --allocations goes only with --group")
    apply_books(store)
    with connect(store) as connection:
        if of_budgets:
            budgets = allocations(connection, selection.group)
            sites = Selection(group=selection.group).found(connection, "site")
            print_allocations(budgets, notes_on_running_jobs(connection, sites) if budgets else [], format)
        elif of_sites:
            rows = utilization(connection, selection, by=by)
            print_utilization(rows, notes_on_utilization(connection, rows, selection), format)
        else:
            found = usage(connection, selection, by=by or "account", flat=flat)
            print_usage(found, format)
            accounts = {row["account"] for row in found.rows if row.get("account")}
            if format == "table" and accounts and (budgets := allocations(connection, accounts)):
                click.echo("\nAllocations, each over its own period")
                print_allocations(budgets, [], format)
