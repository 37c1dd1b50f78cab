"""Forecasts, and their scores, as text."""

from typing import Any

import click
import pandas as pd

from gridharvest.analysis.presenting.readable import UNKNOWN, counted, duration, percent, text
from gridharvest.cli.output.terminal import print_table, printable, remark

_CLOCK = "%Y-%m-%d %H:%M:%S"
_TIMES = ("start_at", "start_low", "start_high")


def print_starts(starts: Any, zone: str) -> None:
    """Print the rows of `forecast` in the order of their starts, on the clock of the `zone`."""
    if starts.empty:
        remark("No job waits.")
        return
    shown = starts.sort_values("start_at", kind="stable")[["job_id", "user_name", "queue", *_TIMES, "reason"]]
    for column in _TIMES:
        shown[column] = shown[column].dt.tz_convert(zone).dt.strftime(_CLOCK)
    moment = _on_the_clock(starts["forecast_at"].iloc[0], zone)
    remark(f"As of {moment}. Four jobs in five should start between start_low and start_high.")
    if starts["widened_by"].iloc[0] > 1:
        remark("The intervals are widened, since too many of the last week's missed at this site.")
    print_table(list(shown.columns), shown.astype(object).fillna("").to_numpy().tolist())


def print_submissions(table: pd.DataFrame, zone: str) -> None:
    """Print the rows of `forecast_submission`, with times as they lie ahead, and name the job that ends first."""
    columns = {
        "Job": table["job"],
        "Starts in": [_ahead(row, "start") for row in table.to_dict("records")],
        "Runs for": table["run_s"].map(duration) + " (" + table["run_basis"] + ")",
        "Ends in": [_ahead(row, "end") for row in table.to_dict("records")],
        "Ends first": table["chance_first"].map(percent),
        "Why it waits": table["reason"],
    }
    if len(table) == 1:
        del columns["Ends first"]
    print_table(list(columns), zip(*columns.values(), strict=True))
    best = table.iloc[0]
    if pd.notna(best["end_at"]):
        subject = f"First to end is '{best['job']}', at" if len(table) > 1 else "It ends at"
        click.echo("\n" + printable(f"{subject} about {_on_the_clock(best['end_at'], zone)}."))
    remark(f"As of {_on_the_clock(table['forecast_at'].max(), zone)}. The ranges are 80% intervals.")


def print_finish(finish: Any, zone: str) -> None:
    """Print what `forecast_finish` returned."""
    sites = finish.sites.assign(forecast_at=finish.forecast_at)
    if finish.end_at:
        jobs = counted(int(sites["running"].sum() + sites["waiting"].sum()), "job")
        end = _on_the_clock(finish.end_at, zone)
        click.echo(f"The last of {jobs} ends at about {end}, in {_ahead(vars(finish), 'end')}.\n")
    print_table(
        ["Site", "Running", "Waiting", "Not forecast", "The last ends in"],
        (
            [text(row["site"]), row["running"], row["waiting"], row["not_forecast"], _ahead(row, "end")]
            for row in sites.to_dict("records")
        ),
    )
    remark(f"As of {_on_the_clock(finish.forecast_at, zone)}. The ranges are 80% intervals.")
    for note in finish.notes:
        remark(note)


def _ahead(row: Any, event: str) -> str:
    """Return the time from the forecast to an event, as in "2 h (90 min to 3 h)"."""
    if pd.isna(row[f"{event}_at"]):
        return UNKNOWN
    middle, low, high = (
        duration((row[f"{event}_{part}"] - row["forecast_at"]).total_seconds()) for part in ("at", "low", "high")
    )
    return f"{middle} ({low} to {high})"


def _on_the_clock(instant: Any, zone: str) -> str:
    return f"{pd.Timestamp(instant).tz_convert(zone):{_CLOCK}} {zone}"
