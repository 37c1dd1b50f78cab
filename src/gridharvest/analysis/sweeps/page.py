"""A sweep's trade-offs as one HTML page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from gridharvest.analysis.presenting.readable import Columns, counted, listed, number, text
from gridharvest.analysis.report.html import charts
from gridharvest.analysis.report.html.blocks import Block, Bullets, Chart, Choice, Explorer, Section, Table
from gridharvest.analysis.report.html.shell import write_page
from gridharvest.analysis.sweeps.figures import (
    SAVED,
    SAVED_IN_WINDOWS,
    Figure,
    headline,
    main_figures,
    names_of,
    tables,
    trade_off,
)
from gridharvest.analysis.sweeps.findings import findings
from gridharvest.analysis.sweeps.ranking import Ranking
from gridharvest.analysis.sweeps.results import Sweep

_MOST_POINTS = 5000
_MOST_CHOICES = 40
_MOST_WHISKERS = 40


def write_sweep_page(result: Sweep, out: Path) -> None:
    """Write the trade-off plots of a sweep as one HTML page that works offline."""
    mean = headline(result)
    figures = main_figures(result)
    titles = [figure.title for figure in figures]
    caption = "Means over the seeds. `summary.csv` has their intervals."
    every = [_table(title, mean, result.varied, some, caption) for title, some in tables(result).items()]
    meanings = [f"{figure.title}. {figure.meaning}" for figure in figures if figure.meaning]
    sections = [
        Section("results", "Results", [*every, *([Bullets(result.notes)] if result.notes else [])]),
        Section("terms", "What the figures mean", [Bullets(meanings)]),
    ]
    if result.varied and len(figures) > 2:
        ranking = Ranking(result)
        margin = headline(result, "high")[titles] - mean[titles]
        sections[:0] = [
            Section("trade-offs", "Trade-offs", _trade_offs(result, mean, margin, ranking), findings(ranking)),
            Section("settings", "Effect of each setting", [_effects(result, mean, margin, titles)]),
        ]
    banners = ["Synthetic data: the jobs or the site are made up."] if result.synthetic else []
    banners += [note for note in result.notes if "assumed" in note]
    write_page(
        out,
        f"Sweep of {result.site}",
        sections,
        subtitle=f"{counted(len(mean), 'combination')}, each with {counted(len(result.runs) // len(mean), 'seed')}.",
        banners=banners,
        store=result.store,
    )


def _table(title: str, mean: pd.DataFrame, varied: list[str], figures: list[Figure], caption: str) -> Table:
    columns: Columns = {key: (key, text) for key in varied}
    columns |= {figure.title: (figure.title, number) for figure in figures if figure.title in mean}
    return Table(title, mean[list(columns)], columns, caption)


def _trade_offs(result: Sweep, mean: pd.DataFrame, margin: pd.DataFrame, ranking: Ranking) -> list[Block]:
    """Return a plot of each cost against the aim, the front, and an explorer of all combinations."""
    aim, waits = trade_off(result)
    varied = result.varied
    # Colour by a setting that varies; words before numbers, and the fewer values the better.
    colour = min(varied, key=lambda key: (mean[key].nunique() == 1, mean[key].dtype.kind != "O", mean[key].nunique()))
    shown = mean[(mean.index < _MOST_POINTS) | mean.index.isin(ranking.best)]
    plots: list[Block] = []
    pairs = [(aim, wait) for wait in waits]
    if SAVED_IN_WINDOWS.title in shown:
        pairs += [*([] if aim is SAVED else [(aim, SAVED)]), (SAVED, SAVED_IN_WINDOWS)]
    for x, y in pairs:
        if x.title in shown and len(points := shown.dropna(subset=[x.title, y.title])):
            plots.append(_trade_off(points, names_of(points, varied), colour, x, y, margin, ranking))
    if ranking.front:
        caption = "No other combination is better than one of these in one column without being worse in another."
        plots.append(_table("The trade-off front", mean.loc[ranking.front], varied, [aim, *waits], caption))
    axes = {figure.title: figure.title for figure in main_figures(result) if shown[figure.title].notna().any()}
    # The explorer opens on the first choice for each axis.
    across = {title: title for title in [aim.title, *axes] if title in axes}
    up = {title: title for title in [*(wait.title for wait in waits), *axes] if title in axes}
    labels = {key: key for key in [colour, *varied]}
    return [*plots, Explorer(shown, across, up, labels, labels, "combinations")]


def _trade_off(
    points: pd.DataFrame,
    names: "pd.Series[str]",
    colour: str,
    across: Figure,
    up: Figure,
    margin: pd.DataFrame,
    ranking: Ranking,
) -> Chart:
    # The legend shows each group's first symbol.
    symbols = pd.Series("circle", points.index).mask(points.index.isin(ranking.front), "diamond")
    symbols = symbols.mask(ranking.loses_jobs[points.index], "x")
    points = points.loc[symbols.sort_values(kind="stable").index]
    groups = {str(name): rows for name, rows in points.groupby(names_of(points, [colour]), sort=False)}
    best = points[points.index.isin(ranking.best)]
    with_whiskers = len(points) <= _MOST_WHISKERS and (margin[[across.title, up.title]] > 0).any(axis=None)
    caption = (
        f"Each point is one combination. {'Higher' if up.more_is_better else 'Lower'} and further "
        f"{'right' if across.more_is_better else 'left'} is better."
    )
    if len(best):
        caption += f" Ringed: {listed(list(names[best.index]))}, which is ranked first."
    if ranking.front:
        caption += " Diamonds are on the trade-off front."
    if ranking.loses_jobs.any():
        caption += " Crosses lose jobs, and so do less work."
    if with_whiskers:
        caption += " Whiskers are 95% intervals over the seeds."
    chart = charts.scatter(
        f"{up.words} against {'energy ' if across is SAVED else ''}{across.in_a_sentence}",
        {name: (rows[across.title], rows[up.title], names[rows.index]) for name, rows in groups.items()},
        charts.axis(across.title, rangemode="tozero" if across.more_is_better else "normal"),
        charts.axis(up.title),
        caption=caption,
        height=320,
    )
    for trace, rows in zip(chart.traces, groups.values(), strict=True):
        trace["marker"]["symbol"] = symbols[rows.index].tolist()
        if with_whiskers:
            trace["error_x"] = _whiskers(margin[across.title][rows.index])
            trace["error_y"] = _whiskers(margin[up.title][rows.index])
    ring = {"size": 20, "symbol": "circle-open", "color": charts.GREY, "line": {"width": 2.5}}
    place = {"x": list(best[across.title]), "y": list(best[up.title])}
    chart.traces.append({"mode": "markers", "showlegend": False, "hoverinfo": "skip", "marker": ring, **place})
    return chart


def _whiskers(margins: "pd.Series[float]") -> dict[str, Any]:
    return {"array": margins.tolist(), "thickness": 1, "width": 3}


def _effects(result: Sweep, mean: pd.DataFrame, margin: pd.DataFrame, figures: list[str]) -> Choice:
    """Plot each setting's effect, with one line for each combination of the others and a few lines at a time."""
    options: dict[str, Sequence[Block]] = {}
    for key in result.varied:
        others = [other for other in result.varied if other != key]
        lines = [(str(name), rows) for name, rows in mean.groupby(names_of(mean, others), sort=False)]
        step = len(charts.PALETTE)
        for first in range(0, len(lines), step)[: max(_MOST_CHOICES // len(result.varied), 1)]:
            some = lines[first : first + step]
            part = f" (lines {first + 1} to {first + len(some)} of {len(lines)})" if len(lines) > step else ""
            options[key + part] = [_effect(key, others, title, dict(some), margin) for title in figures]
    return Choice("Setting", options)


def _effect(key: str, others: list[str], title: str, lines: dict[str, pd.DataFrame], margin: pd.DataFrame) -> Chart:
    numeric = next(iter(lines.values()))[key].dtype.kind != "O"
    lines = {name: rows.sort_values(key, kind="stable") if numeric else rows for name, rows in lines.items()}
    series = {
        name: (rows[key] if numeric else rows[key].map(charts.label), rows[title]) for name, rows in lines.items()
    }
    across = charts.axis(key, rangemode="normal", type="linear" if numeric else "category")
    caption = f"Lines: {', '.join(others)}. " if others else ""
    caption += "Whiskers are 95% intervals over the seeds." if margin[title].notna().any() else ""
    chart = charts.lines(title, series, across, charts.axis(), caption=caption)
    for trace, rows in zip(chart.traces, lines.values(), strict=True):
        values = ", ".join(str(rows[other].iloc[0]) for other in others)
        trace |= {
            "mode": "lines+markers",
            "error_y": _whiskers(margin[title][rows.index]),
            "name": charts.label(values),
        }
    return chart
