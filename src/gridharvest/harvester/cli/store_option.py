"""The --store option."""

from pathlib import Path

import click

store_option = click.option(
    "--store",
    type=click.Path(dir_okay=False, path_type=Path),
    default=Path("jobs.duckdb"),
    help="The DuckDB file.  [default: jobs.duckdb]",
)
