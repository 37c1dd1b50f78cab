"""A production's plan in the terminal."""

import math

import click

from gridharvest.analysis.planning.plan import Plan
from gridharvest.analysis.presenting.readable import (
    UNKNOWN,
    Columns,
    counted,
    data_size,
    duration,
    number,
    percent,
    ratio,
    spelled,
    text,
)
from gridharvest.cli.output.terminal import print_table, printable

_BYTES_PER_MBIT = 125_000
_SITE: Columns = {"site": ("Site", text)}
_CAPACITY: Columns = {
    "cores": ("Cores", number),
    "memory_fit": ("Memory fit", percent),
    "speed": ("Speed", ratio),
    "speed_basis": ("by", text),
}
_COSTS: Columns = {
    "core_hours": ("Core-hours", number),
    "core_hours_low": ("from", number),
    "core_hours_high": ("to", number),
    "elapsed_s": ("Elapsed", duration),
    "elapsed_s_low": ("from", duration),
    "elapsed_s_high": ("to", duration),
    "network_bytes_per_s": ("Network a second", data_size),
}


def print_plan(plan: Plan) -> None:
    name = f" of {plan.workload}" if plan.workload else ""
    click.echo(printable(f"{counted(plan.jobs, 'job')}{name}, from a sample of {plan.sample_jobs:,}"))
    click.echo(
        f"Core-hours on hardware like the sample's: {number(plan.core_hours)} "
        f"(90% interval {number(plan.core_hours_low)} to {number(plan.core_hours_high)})"
    )
    if plan.memory_bytes:
        click.echo(f"Memory for each job: {data_size(plan.memory_bytes)}")
    if plan.network_bytes is not None:
        click.echo(f"Network in all: {data_size(plan.network_bytes)}")
    click.echo("\nAll of it at one site")
    limit: Columns = {"bandwidth_limit_bytes_per_s": ("Limit", data_size)}
    print_table(*spelled(plan.sites, _SITE | _CAPACITY | _COSTS | limit))
    if len(plan.split) > 1:
        click.echo(
            f"\nThe split that ends first: {duration(plan.elapsed_s)} "
            f"({duration(plan.elapsed_s_low)} to {duration(plan.elapsed_s_high)})"
        )
        print_table(*spelled(plan.split, _SITE | {"jobs": ("Jobs", number), "share": ("Share", percent)} | _COSTS))
        if (most := plan.bandwidth_limit_bytes_per_s) and (plan.network_bytes_per_s or 0) > most:
            click.echo(
                f"The limit of {data_size(most)} a second holds it up: "
                f"at full speed it would move {data_size(plan.network_bytes_per_s)}."
            )
    if plan.deadline_s:
        _print_deadline(plan, limit)


def _print_deadline(plan: Plan, limit: Columns) -> None:
    click.echo(f"\nTo end within {duration(plan.deadline_s)} at one site")
    columns: Columns = {
        "cores": ("Cores", number),
        "wait_s": ("Wait", duration),
        "chance": ("Chance with those", _chance),
        "cores_for_even_chance": ("Cores for 50%", number),
        "cores_needed": (f"Cores for {percent(plan.wanted_chance)}", number),
        "obstacle": ("Ruled out by", text),
        "bandwidth_needed_bytes_per_s": ("Needs a second", data_size),
    }
    print_table(*spelled(plan.sites, _SITE | columns | limit))
    if len(plan.split) > 1 and plan.chance is not None:
        click.echo(f"The chance that the split ends in time: {_chance(plan.chance)}")
    if needed := plan.bandwidth_needed_bytes_per_s:
        most = plan.bandwidth_limit_bytes_per_s
        against = f", which is {percent(needed / most)} of the limit" if most else ""
        megabits = number(needed / _BYTES_PER_MBIT)
        click.echo(f"Bandwidth needed: at least {data_size(needed)} a second ({megabits} Mbit/s){against}")


def _chance(share: float) -> str:
    """Return a chance in words. A sample may miss rare long jobs, so no end is shown as certain."""
    if share > 0.95:
        return "over 95%"
    if share < 0.05:
        return "under 5%"
    return UNKNOWN if math.isnan(share) else f"{share:.0%}"
