"""A sweep's trade-offs as one HTML page."""

from pathlib import Path

import pandas as pd

from gridharvest.analysis.presenting.readable import Columns, counted, number, text
from gridharvest.analysis.report.html import charts
from gridharvest.analysis.report.html.blocks import Block, Bullets, Chart, Choice, Explorer, Section, Table
from gridharvest.analysis.report.html.shell import write_page
from gridharvest.analysis.sweeps.sweep import Sweep

# Each figure's title, and what to divide it by.
_RESPONSE = {
    "in_windows_energy_saved_j": ("Saved in windows (kWh)", 3.6e6),
    "energy_saved_j": ("Saved overall (kWh)", 3.6e6),
    "undeclared_mean_wait_increase_s": ("Undeclared: added wait (min)", 60),
    "declared_mean_wait_increase_s": ("Declared: added wait (min)", 60),
    "declared_mean_run_increase_s": ("Declared: added run (min)", 60),
    "shortfall_share": ("Shortfall (%)", 0.01),
    "break_even_discount": ("Break-even discount (%)", 0.01),
}
_PLAIN = {
    "utilization": ("Utilization (%)", 0.01),
    "energy_j": ("Energy (kWh)", 3.6e6),
    "mean_wait_s": ("Mean wait (min)", 60),
    "p95_wait_s": ("95th percentile wait (min)", 60),
    "completions_per_day": ("Completions per day", 1),
}
_MOST_POINTS, _MOST_CHOICES = 5000, 40


def headline(result: Sweep, part: str = "mean") -> pd.DataFrame:
    """One row for each combination: its settings, then the main figures' `mean`, `low` or `high` in everyday units."""
    summary, chosen = result.summary, _RESPONSE if "energy_saved_j" in result.runs else _PLAIN
    table = result.runs.loc[result.runs["replicate"] == 1, result.varied].reset_index(drop=True)
    for name, (title, unit) in chosen.items():
        if name in result.runs:
            table[title] = summary.loc[summary["figure"] == name, part].to_numpy() / unit
    return table


def write_sweep_page(result: Sweep, out: Path) -> None:
    """Write the trade-off plots of a sweep as one HTML page that works offline."""
    mean = headline(result)
    figures = list(mean.columns[len(result.varied) :])
    columns: Columns = {name: (name, text if name in result.varied else number) for name in mean.columns}
    every = Table("Every combination", mean, columns, "Means over the seeds.")
    sections = [Section("results", "Results", [every, *([Bullets(result.notes)] if result.notes else [])])]
    if result.varied and len(figures) > 2:
        sections[:0] = [
            Section("trade-offs", "Trade-offs", _trade_offs(mean, result.varied, figures)),
            Section("settings", "Effect of each setting", [_effects(result, mean, figures)]),
        ]
    write_page(
        out,
        f"Sweep of {result.site}",
        sections,
        subtitle=f"{counted(len(mean), 'combination')}, each with {counted(len(result.runs) // len(mean), 'seed')}.",
        banners=["Synthetic data: the jobs or the site are made up."] * result.synthetic
        + [note for note in result.notes if "assumed" in note],
        store=result.store,
    )


def _names(table: pd.DataFrame, keys: list[str]) -> "pd.Series[str]":
    rows = table[keys].to_numpy(object).tolist()
    names = [", ".join(f"{key}={value}" for key, value in zip(keys, row, strict=True)) or "all" for row in rows]
    return pd.Series(names, table.index)


def _trade_offs(mean: pd.DataFrame, varied: list[str], figures: list[str]) -> list[Block]:
    """What is gained, across; what it costs, up."""
    colour = min(varied, key=lambda key: (mean[key].nunique() == 1, mean[key].dtype.kind != "O", mean[key].nunique()))
    gain, costs = figures[0], [title for title in figures if "wait" in title]
    shown, names = mean.head(_MOST_POINTS), _names(mean, varied)
    groups = list(shown.groupby(_names(shown, [colour]), sort=False))
    plots = [
        charts.scatter(
            cost,
            {str(name): (rows[gain], rows[cost], names[rows.index]) for name, rows in groups},
            charts.axis(gain),
            charts.axis(cost),
            caption="Each point is one combination. Lower and further right is better.",
        )
        for cost in costs
    ]
    axes, labels = {title: title for title in figures}, {key: key for key in [colour, *varied]}
    return [*plots, Explorer(shown, axes, {costs[0]: costs[0], **axes}, labels, labels, "combinations")]


def _effects(result: Sweep, mean: pd.DataFrame, figures: list[str]) -> Choice:
    """For each setting, its effect with one line for each combination of the others, a few lines at a time."""
    margin = headline(result, "high")[figures] - mean[figures]
    options: dict[str, list[Block]] = {}
    for key in result.varied:
        others = [other for other in result.varied if other != key]
        lines = [(str(name), rows) for name, rows in mean.groupby(_names(mean, others), sort=False)]
        step = len(charts.PALETTE)
        for first in range(0, len(lines), step)[: max(_MOST_CHOICES // len(result.varied), 1)]:
            some = lines[first : first + step]
            part = f" (lines {first + 1} to {first + len(some)} of {len(lines)})" if len(lines) > step else ""
            options[key + part] = [_effect(key, others, title, dict(some), margin) for title in figures]
    return Choice("Setting", dict(options))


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
        whiskers = {"array": margin[title][rows.index].tolist(), "thickness": 1, "width": 3}
        values = ", ".join(str(rows[other].iloc[0]) for other in others)
        trace |= {"mode": "lines+markers", "error_y": whiskers, "name": charts.label(values)}
    return chart
