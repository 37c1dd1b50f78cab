from pathlib import Path
from typing import Any

import click

from gridharvest.cli.options.common import json_option
from gridharvest.cli.options.selection import analysis_options
from gridharvest.cli.output.figures import print_figures, rounded
from gridharvest.cli.output.terminal import print_json, print_table, printable, progress, remark

_QUEUE_FIGURES = ["queue", "grade", "jobs", "real_mean_wait_s", "mean_wait_s", "mean_wait_ratio", "wait_ks", "reason"]


@click.command("validate", short_help="Score a site file against the real waits.")
@click.option(
    "--site-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Score this site file instead, and fit nothing.",
)
@click.option("--forecasts", is_flag=True, help="Score forecasts from past moments of the log instead.")
@json_option
@analysis_options
def command(connection: Any, selection: Any, site_file: Path | None, forecasts: bool, as_json: bool) -> None:
    """Score a model on jobs that it was not fitted to, and say which what-ifs it can be trusted for."""
    from gridharvest.analysis.calibration.causes.shares import waiting_in_words
    from gridharvest.analysis.calibration.validate import validate
    from gridharvest.analysis.presenting.documents import as_records

    if forecasts:
        _backtest(connection, selection, site_file, as_json)
        return
    with progress("Validating") as show:
        result = validate(connection, selection, site_file=site_file, progress=show)
    if result.scored_by:
        remark(f"All of the site's jobs were simulated; those scored were chosen by {result.scored_by}.")
    if site_file:
        remark(f"If {site_file} was fitted or tuned to the scored jobs, it does better here than it will on others.")
    if as_json:
        print_json(result.document())
        return
    remark(_what_was_scored(result, site_file))
    print_figures({"model": result.model, "no queue": result.no_queue, "plain EASY": result.easy})
    if len(result.queues):
        click.echo()
        rows = as_records(result.queues[_QUEUE_FIGURES])
        print_table(_QUEUE_FIGURES, ([rounded(value) for value in row.values()] for row in rows))
    click.echo()
    if result.causes:
        click.echo(printable(waiting_in_words(result.causes.document())))
    click.echo(printable(str(result.verdict)))


def _backtest(connection: Any, selection: Any, site_file: Path | None, as_json: bool) -> None:
    from gridharvest.analysis.forecasting.backtest import backtest

    with progress("Forecasting from the past") as show:
        result = backtest(connection, selection, site_file=site_file, progress=show).document()
    if site_file:
        remark(f"If {site_file} was made from these jobs, it knows more than a forecast could have.")
    if as_json:
        print_json(result)
        return
    label = (result["site"] or "The site") + (" (synthetic)" if result["synthetic"] else "")
    remark(f"{label}: {result['moments']} moments; {result['without_forecast']:,} waiting jobs had no forecast.")
    if scores := result["scores"]:
        print_table(list(scores[0]), ([rounded(value) for value in row.values()] for row in scores))


def _what_was_scored(result: Any, site_file: Path | None) -> str:
    label = f"{result.site.name} (synthetic)" if result.site.synthetic else result.site.name
    if site_file:
        made = f"as in {site_file}"
    elif result.is_declared:
        remainder = f", with a remainder fitted on {result.fitted_jobs:,} jobs" if result.fitted_jobs else ""
        made = f"built from its declared rules{remainder}"
    else:
        made = f"fitted on {result.fitted_jobs:,} jobs"
    which = "" if not result.fitted_jobs else "the last " if site_file else "the next "
    real = "it records no waits" if result.real_mean_wait_s is None else f"mean wait {result.real_mean_wait_s:,.0f} s"
    return f"{label}: {made}, scored on {which}{result.scored_jobs:,} jobs; {real}."
