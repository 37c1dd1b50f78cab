from datetime import timedelta
from pathlib import Path

import click

from gridharvest.cli.options.common import json_option
from gridharvest.cli.options.store import config_option, configuration_in_use, other_store_option
from gridharvest.cli.output.terminal import print_json, print_table, printable


def _duration(context: click.Context, option: click.Parameter, text: str | None) -> timedelta | None:
    from pydantic import TypeAdapter

    from gridharvest.adapters.fetching.settings import Duration

    try:
        return None if text is None else TypeAdapter(Duration).validate_python(text)
    except ValueError:
        raise click.BadParameter("write a duration as 30s, 10m, 2h or 7d") from None


@click.command("status")
@config_option
@other_store_option
@click.option("--max-lag", callback=_duration, help="A source is late after this long, such as 30m.")
@json_option
def command(store: Path | None, max_lag: timedelta | None, as_json: bool) -> None:
    """Show each source's lag, counts and last error. Exits with 1 if one is failing, late or never harvested."""
    from gridharvest.harvester.harvesting.status import status

    sources = status(configuration_in_use(), store, max_lag=max_lag)
    if as_json:
        print_json(sources)
    else:
        rows = []
        for found in sources:
            lag = "-" if found.lag_s is None else str(timedelta(seconds=round(found.lag_s)))
            newest = f"{found.newest_job_at:%Y-%m-%d %H:%M}" if found.newest_job_at else "-"
            rows.append([found.source, found.state, lag, found.jobs, newest, found.rejects, found.gaps])
        print_table(["source", "state", "lag", "jobs", "newest job (UTC)", "rejects", "gaps"], rows)
        for found in sources:
            if found.last_error:
                when = f"{found.failures} time(s), last at {found.error_at:%Y-%m-%d %H:%M} UTC"
                click.echo(printable(f"{found.source} failed {when}: {found.last_error}"))
    if not all(found.ok for found in sources):
        raise SystemExit(1)
