from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import click

from gridharvest.cli.options.common import Instant, json_option
from gridharvest.cli.options.selection import analysis_options
from gridharvest.cli.output.terminal import print_json, progress

# A mistyped file is no name of a queue.
_FILE_ENDINGS = (".txt", ".json", ".xml", ".out", ".gz", ".xz", ".zst")


@click.command("forecast", short_help="Say when waiting jobs will start, and why they wait.")
@click.option(
    "--job",
    "jobs",
    multiple=True,
    metavar="'KEY=VALUE ...'",
    help="Forecast a job that is not submitted yet, such as 'partition=gpu gpus=2 time=4h'. Repeat it to compare.",
)
@click.option("--finish", is_flag=True, help="Say when the last of the chosen jobs will end, over all their sites.")
@click.option("--at", type=Instant(), help="When the saved queue was taken, or a past moment to forecast from.")
@click.option("--timezone", metavar="ZONE", help="The zone of times that state none, in --at and the saved queue.")
@click.option(
    "--site-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Simulate this site file, and calibrate nothing.",
)
@json_option
@analysis_options
def command(
    connection: Any,
    selection: Any,
    jobs: tuple[str, ...],
    finish: bool,
    at: datetime | None,
    timezone: str | None,
    site_file: Path | None,
    as_json: bool,
) -> None:
    """Say when each waiting job will start, with an 80% interval, and why it waits.

    It forecasts the live queue. --queue FILE gives a saved one instead, such as the output of `scontrol show job` or
    `squeue --json`; any other value of --queue is the name of a queue, as elsewhere.
    """
    from gridharvest.analysis.forecasting.finish import forecast_finish
    from gridharvest.analysis.forecasting.forecast import forecast
    from gridharvest.analysis.forecasting.submissions import forecast_submission
    from gridharvest.cli.output.forecasts import print_finish, print_starts, print_submissions
    from gridharvest.common.instants import epoch_seconds, instant_at
    from gridharvest.harvester.user_files.queue import read_queue

    if jobs and finish:
        raise click.UsageError("--job and --finish ask different questions; give one of them")
    answer: Callable[..., Any] = forecast
    show: Callable[[Any, str], None] = print_starts
    if jobs:
        answer, show = partial(forecast_submission, jobs=jobs), print_submissions
    elif finish:
        answer, show = forecast_finish, print_finish

    file, selection = _saved_queue_apart(selection)
    zone = _zone(connection, selection, timezone)
    moment = instant_at(epoch_seconds(at, zone)) if at else None
    saved = read_queue(file, moment, zone) if file else None
    with progress("Forecasting"):
        found = answer(connection, selection, saved_queue=saved, at=moment, site_file=site_file)
    if as_json:
        print_json(found)
    else:
        show(found, zone)


def _saved_queue_apart(selection: Any) -> tuple[str | None, Any]:
    """Return the value of --queue that is a file, and the selection without it."""
    given = selection.names("queue")
    files = [name for name in given if "/" in name or name.endswith(_FILE_ENDINGS) or Path(name).is_file()]
    if len(files) > 1:
        raise click.UsageError("--queue takes one saved queue")
    return next(iter(files), None), replace(selection, queue=[name for name in given if name not in files] or None)


def _zone(connection: Any, selection: Any, given: str | None) -> str:
    """Return the given zone, else the site's, else UTC."""
    from gridharvest.common.zones import known_zone

    query = f"SELECT coalesce(max(timezone), 'UTC') FROM sites WHERE {selection.whole_sites.condition}"
    try:
        return known_zone(given or connection.execute(query).fetchall()[0][0])
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--timezone") from None
