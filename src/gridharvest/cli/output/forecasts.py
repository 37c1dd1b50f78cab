"""Forecasts, and their scores, as text."""

from typing import Any

from gridharvest.cli.output.terminal import print_table, remark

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
    moment = f"{starts['forecast_at'].iloc[0].tz_convert(zone):{_CLOCK}} {zone}"
    remark(f"As of {moment}. Four jobs in five should start between start_low and start_high.")
    if starts["widened_by"].iloc[0] > 1:
        remark("The intervals are widened, since too many of the last week's missed at this site.")
    print_table(list(shown.columns), shown.astype(object).fillna("").to_numpy().tolist())
