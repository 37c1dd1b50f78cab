"""Charts of usage by month, or by day if the period is short."""

from collections.abc import Mapping

import pandas as pd

from gridharvest.analysis.presenting.readable import counted
from gridharvest.analysis.report.html import charts
from gridharvest.analysis.report.html.blocks import Chart
from gridharvest.analysis.report.subject import Subject

_MOST_BARS = 36


def over_time(subject: Subject, title: str, amounts: Mapping[str, "pd.Series[float]"], unit: str) -> list[Chart]:
    """Return a chart of the named `amounts` of `subject.periods`, or none if they are all 0 or in one period."""
    periods = subject.periods
    step = str(periods.index.name)
    series = {name: values for name, values in amounts.items() if values.sum() > 0}
    if not series or len(periods) < 2:
        return []
    title = f"{title} by {step}"
    # A job is among the `jobs` of the period in which it ended.
    first_end = (periods["jobs"] > 0).argmax()
    caption = f"No job ended in the first {counted(int(first_end), step)}, so the log may lack much of that time."
    caption = caption if first_end and not subject.selection.partial_by else ""
    up = charts.axis(unit, hoverformat=",.4~r")
    if len(periods) > _MOST_BARS:
        lines = {name: (periods.index, values) for name, values in series.items()}
        return [charts.lines(title, lines, {"type": "date"}, up, caption=caption)]
    names = pd.DatetimeIndex(periods.index).strftime("%Y-%m" if step == "month" else "%Y-%m-%d")
    chart = charts.bars(title, names, series, step.capitalize(), up, caption=caption)
    chart.layout["barmode"] = "stack"
    return [chart]
