"""Charts from plain values. Each function escapes its text, since Plotly reads markup in labels."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape, unescape
from typing import Any

import numpy as np
import pandas as pd

from gridharvest.analysis.presenting.readable import Spelling, day, number, percent, short
from gridharvest.analysis.report.html.blocks import Chart

# Okabe and Ito's colours, which stay apart for colour-blind readers, and two more. All show on white and on black.
PALETTE = ("#0a7cc1", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#8a68c4", "#9c7a37")
GREY = "#9aa5b1"
_LONGEST_LABEL = 40
_SHARES = {"tickformat": ".0%", "hoverformat": ".1%"}
Values = Iterable[Any]


def label(name: object) -> str:
    """Return a name shortened and escaped for a chart."""
    return escape(short(name, _LONGEST_LABEL), quote=False)


def axis(title: str = "", *, share: bool = False, log: bool = False, **settings: Any) -> dict[str, Any]:
    """Return an axis for Plotly, whose own keys go in `settings`.

    A logarithmic axis whose title ends in " (h)" gets ticks such as "10 min".
    """
    kind = {"type": "log", "dtick": 1, "tickformat": ",~r"} if log else {"rangemode": "tozero"}
    return {"title": {"text": escape(title, quote=False)}, **kind, **(_SHARES if share else {}), **settings}


def bars(title: str, names: Values, series: Mapping[str, Values], x: str, y: dict[str, Any], **rest: Any) -> Chart:
    """Draw upright bars, grouped by name. `rest` goes to `Chart`."""
    labels = [label(name) for name in names]
    traces = [{"type": "bar", "name": label(name), "x": labels, "y": list(values)} for name, values in series.items()]
    return _side_by_side(title, traces, axis(x, type="category"), y, **rest)


def lines(
    title: str, series: Mapping[str, tuple[Values, Values]], x: dict[str, Any], y: dict[str, Any], **rest: Any
) -> Chart:
    """Draw a line through each series' x and y values."""
    traces = []
    for name, (across, up) in series.items():
        xs = list(across)
        mode = "lines" if len(xs) > 2 else "lines+markers"
        traces.append({"mode": mode, "name": label(name), "x": xs, "y": list(up), "line": {"width": 1.8}})
    return _side_by_side(title, traces, x, y, **rest)


def _side_by_side(title: str, traces: list[dict[str, Any]], x: dict[str, Any], y: dict[str, Any], **rest: Any) -> Chart:
    """Return a chart of series that are read against each other at each x, with their table."""
    values = [dict(zip(trace["x"], trace["y"], strict=True)) for trace in traces]
    unit = f" ({_heading(y)})" if _heading(y) else ""
    cells = [[_heading(x) or "Date", *(unescape(trace["name"]) + unit for trace in traces)]]
    for place in dict.fromkeys(place for each in values for place in each):
        cells.append([_spelling(x)(place), *(_spelling(y)(each.get(place)) for each in values)])
    return Chart(title, traces, {"xaxis": x, "yaxis": y, "hovermode": "x unified"}, **{"cells": cells, **rest})


def _heading(of_axis: dict[str, Any]) -> str:
    return unescape(of_axis.get("title", {}).get("text", ""))


def _spelling(of_axis: dict[str, Any]) -> Spelling:
    if of_axis.get("tickformat") == _SHARES["tickformat"]:
        return percent
    spellings: dict[str, Spelling] = {"date": day, "category": unescape}
    return spellings.get(of_axis.get("type", ""), number)


def scatter(
    title: str,
    series: Mapping[str, tuple[Values, Values, Values]],
    x: dict[str, Any],
    y: dict[str, Any],
    *,
    diagonal: bool = False,
    **rest: Any,
) -> Chart:
    """Draw points from each series' x values, y values and names. `diagonal` adds the line on which x equals y."""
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
        low = min(values)
        high = max(values)
        layout["shapes"] = [_guide(x0=low, y0=low, x1=high, y1=high)]
    cells = [["Name", _heading(x), _heading(y), "Series"]]
    for trace in traces:
        for point, across, up in zip(trace["text"], trace["x"], trace["y"], strict=True):
            cells.append([unescape(point), _spelling(x)(across), _spelling(y)(up), unescape(trace["name"])])
    return Chart(title, traces, layout, cells=cells, **rest)


def intervals(
    title: str,
    rows: pd.DataFrame,
    x: dict[str, Any],
    *,
    mark: float | None = None,
    spell: Spelling = number,
    **rest: Any,
) -> Chart:
    """Draw a dot with whiskers for each row, whose columns are name, centre, low and high. `mark` adds an upright line.

    `spell` words the figures, on hover and in the table.
    """
    labels = [label(name) for name in rows.iloc[:, 0]]
    middle, least, most = rows.iloc[:, 1:].to_numpy(float).T
    if x.get("type") == "log":  # It has no room for a whisker that reaches 0.
        least = np.maximum(least, middle / 1000)
    places = list(range(len(labels)))
    cells = [[str(name), *map(spell, figures)] for name, *figures in rows.itertuples(index=False)]
    trace = {
        "mode": "markers",
        "x": middle,
        "y": places,
        "text": labels,
        "customdata": [[escape(figure) for figure in row[1:]] for row in cells],
        "error_x": {"array": most - middle, "arrayminus": middle - least, "thickness": 1.6, "width": 4},
        "marker": {"size": 8},
        "hovertemplate": "%{text}<br>%{customdata[0]} (%{customdata[1]} to %{customdata[2]})<extra></extra>",
    }
    layout = {
        "xaxis": x,
        "yaxis": {"tickvals": places, "ticktext": labels, "range": [len(rows) - 0.4, -0.6], "zeroline": False},
        "shapes": [] if mark is None else [_guide(x0=mark, x1=mark, yref="paper", y0=0, y1=1)],
    }
    cells.insert(0, ["Name", _heading(x) if spell is number else title, "From", "To"])
    return Chart(title, [trace], layout, cells=cells, **{"height": max(70 + 24 * len(rows), 170), **rest})


def heatmap(title: str, rows: Sequence[str], columns: Values, shares: Any, x: str, **rest: Any) -> Chart:
    """Draw a grid of `shares` from 0 to 1, which has a row for each of `rows`."""
    trace: dict[str, Any] = {
        "type": "heatmap",
        "x": list(columns),
        "y": [label(row) for row in rows],
        "z": shares,
        "colorscale": [[0, "rgba(10, 124, 193, 0.08)"], [1, "rgba(10, 124, 193, 1)"]],
        "hoverongaps": False,
        "colorbar": {"tickformat": ".0%", "thickness": 10, "outlinewidth": 0},
        "xgap": 1,
        "ygap": 1,
        "hovertemplate": "%{y} %{x}: %{z:.1%}<extra></extra>",
    }
    layout = {"xaxis": axis(x, showgrid=False, zeroline=False), "yaxis": {"autorange": "reversed", "showgrid": False}}
    cells = [[str(column), *map(percent, values)] for column, values in zip(trace["x"], shares.T, strict=True)]
    return Chart(title, [trace], layout, cells=[[x, *rows], *cells], **rest)


def _guide(**place: Any) -> dict[str, Any]:
    return {"type": "line", "layer": "below", "line": {"color": GREY, "width": 1, "dash": "dash"}, **place}
