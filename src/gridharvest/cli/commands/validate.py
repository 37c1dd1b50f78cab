from typing import Any

import click

from gridharvest.cli.options.common import json_option
from gridharvest.cli.options.selection import analysis_options
from gridharvest.cli.output.figures import print_figures
from gridharvest.cli.output.terminal import print_json, progress, remark


@click.command("validate")
@json_option
@analysis_options
def command(connection: Any, selection: Any, as_json: bool) -> None:
    """Calibrate on two thirds of the jobs and score the rest, beside two baselines."""
    from gridharvest.analysis.calibration.validate import validate

    with progress("Validating") as show:
        result = validate(connection, selection, progress=show)
    if result.scored_by:
        remark(f"All of the site's jobs were simulated; those scored were chosen by {result.scored_by}.")
    if as_json:
        print_json(result.document())
        return
    real = "it records no waits" if result.real_mean_wait_s is None else f"mean wait {result.real_mean_wait_s:,.0f} s"
    label = f"{result.site.name} (synthetic)" if result.site.synthetic else result.site.name
    made = "built from its declared rules, run on" if result.is_declared else "fitted on"
    remark(f"{label}: {made} {result.fitted_jobs:,} jobs, scored on the next {result.scored_jobs:,}; {real}.")
    print_figures({"model": result.model, "no queue": result.no_queue, "plain EASY": result.easy})
