"""Charts from plain values. Each function escapes its text, since Plotly reads markup in labels."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from gridharvest.analysis.presenting.readable import short
from gridharvest.analysis.report.html.blocks import Chart

# Okabe and Ito's colours, which stay apart for colour-blind readers, and two more.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#6b4c9a", "#8c6d31")
GREY = "#9aa5b1"
_LONGEST_LABEL = 40
Values = Iterable[Any]


def label(name: object) -> str:
    return escape(short(name, _LONGEST_LABEL), quote=False)


def axis(title: str = "", *, share: bool = False, log: bool = False, **settings: Any) -> dict[str, Any]:
    """`settings` are Plotly's own. A logarithmic axis whose title ends in " (h)" gets ticks such as "10 min"."""
    kind = {"type": "log", "dtick": 1, "tickformat": ",~r"} if log else {"rangemode": "tozero"}
    return {"title": {"text": escape(title, quote=False)}, **kind, **(_SHARES if share else {}), **settings}


_SHARES = {"tickformat": ".0%", "hoverformat": ".1%"}


def bars(title: str, names: Values, series: Mapping[str, Values], x: str, y: dict[str, Any], **rest: Any) -> Chart:
    """Upright bars, grouped by name. `rest` goes to `Chart`."""
    labels = [label(name) for name in names]
    traces = [{"type": "bar", "name": label(name), "x": labels, "y": list(values)} for name, values in series.items()]
    return Chart(title, traces, {"xaxis": axis(x, type="category"), "yaxis": y, "hovermode": "x unified"}, **rest)


def lines(
    title: str, series: Mapping[str, tuple[Values, Values]], x: dict[str, Any], y: dict[str, Any], **rest: Any
) -> Chart:
    """A line through each series' x and y values."""
    traces = []
    for name, (across, up) in series.items():
        xs = list(across)
        mode = "lines" if len(xs) > 2 else "lines+markers"
        traces.append({"mode": mode, "name": label(name), "x": xs, "y": list(up), "line": {"width": 1.8}})
    return Chart(title, traces, {"xaxis": x, "yaxis": y, "hovermode": "x unified"}, **rest)


def scatter(
    title: str,
    series: Mapping[str, tuple[Values, Values, Values]],
    x: dict[str, Any],
    y: dict[str, Any],
    *,
    diagonal: bool = False,
    **rest: Any,
) -> Chart:
    """Points from each series' x values, y values and names. `diagonal` draws the line on which x equals y."""
    traces: list[dict[str, Any]] = [
        {
            "mode": "markers",
            "name": label(name),
            "x": list(across),
            "y": list(up),
            "text": [escape(str(point), quote=False) for point in names],
            "hovertemplate": "%{text}<br>%{x:.3~g}, %{y:.3~g}<extra></extra>",
            "marker": {"size": 9, "opacity": 0.85},
        }
        for name, (across, up, names) in series.items()
    ]
    layout: dict[str, Any] = {"xaxis": x, "yaxis": y}
    if diagonal and (values := [value for trace in traces for value in trace["x"] + trace["y"]]):
        low, high = min(values), max(values)
        layout["shapes"] = [_guide(x0=low, y0=low, x1=high, y1=high)]
    return Chart(title, traces, layout, **rest)


def intervals(
    title: str,
    rows: pd.DataFrame,
    x: dict[str, Any],
    *,
    mark: float | None = None,
    **rest: Any,
) -> Chart:
    """A dot with whiskers for each row, whose columns are name, centre, low and high. `mark` draws an upright line."""
    labels = [label(name) for name in rows.iloc[:, 0]]
    middle, least, most = rows.iloc[:, 1:].to_numpy(float).T
    places = list(range(len(labels)))
    trace = {
        "mode": "markers",
        "x": middle,
        "y": places,
        "text": labels,
        "customdata": np.column_stack([least, most]),
        "error_x": {"array": most - middle, "arrayminus": middle - least, "thickness": 1.6, "width": 4},
        "marker": {"size": 8},
        "hovertemplate": "%{text}<br>%{x:.3~r} (%{customdata[0]:.3~r} to %{customdata[1]:.3~r})<extra></extra>",
    }
    layout = {
        "xaxis": x,
        "yaxis": {"tickvals": places, "ticktext": labels, "range": [len(rows) - 0.4, -0.6], "zeroline": False},
        "shapes": [] if mark is None else [_guide(x0=mark, x1=mark, yref="paper", y0=0, y1=1)],
    }
    return Chart(title, [trace], layout, **{"height": max(70 + 24 * len(rows), 170), **rest})


def heatmap(title: str, rows: Sequence[str], columns: Values, shares: Any, x: str, **rest: Any) -> Chart:
    """`shares` has a row for each of `rows`, with values from 0 to 1."""
    trace = {
        "type": "heatmap",
        "x": list(columns),
        "y": [label(row) for row in rows],
        "z": shares,
        "colorscale": [[0, "#f3f8fc"], [1, "#004f7c"]],
        "colorbar": {"tickformat": ".0%", "thickness": 10, "outlinewidth": 0},
        "xgap": 1,
        "ygap": 1,
        "hovertemplate": "%{y} %{x}: %{z:.1%}<extra></extra>",
    }
    layout = {"xaxis": axis(x, showgrid=False, zeroline=False), "yaxis": {"autorange": "reversed", "showgrid": False}}
    return Chart(title, [trace], layout, **rest)


def _guide(**place: Any) -> dict[str, Any]:
    return {"type": "line", "layer": "below", "line": {"color": GREY, "width": 1, "dash": "dash"}, **place}
