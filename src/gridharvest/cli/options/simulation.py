"""Options that `simulate` and `sweep` share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from gridharvest.cli.options.common import FILE, Positive
from gridharvest.cli.options.selection import selection_options
from gridharvest.cli.options.store import store_option

demand_response_option = click.option(
    "--demand-response", type=FILE, help="A YAML file of fallback windows and of the jobs that accept them."
)


def job_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add the options that choose the store's jobs or generated ones.

    The command gets `connection`, `selection` and `generate`, of which the first or the last is None.
    """

    @click.option(
        "--generate", "days", type=Positive(), metavar="DAYS", help="Synthetic jobs from the site file's work."
    )
    @click.option("--load", type=Positive(), help="With --generate, multiplies the rate of submissions.  [default: 1]")
    @click.option("--seed", type=click.IntRange(min=0), help="With --generate, the random seed.  [default: 1]")
    @store_option
    @selection_options
    @wraps(function)
    def run(store: Path, days: float | None, load: float | None, seed: int | None, **rest: Any) -> None:
        from gridharvest.analysis.jobs.selection import Selection
        from gridharvest.analysis.simulation.inputs import Generate
        from gridharvest.store.reading import connect

        if days is not None:
            if rest["selection"] != Selection():
                raise click.UsageError(
                    "--site, --since and the other filters choose the store's jobs, not generated ones"
                )
            function(connection=None, generate=Generate(days, load or 1, 1 if seed is None else seed), **rest)
        elif load is not None or seed is not None:
            raise click.UsageError("--load and --seed need --generate")
        else:
            with connect(store) as connection:
                function(connection=connection, generate=None, **rest)

    return run
