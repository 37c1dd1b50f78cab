"""A what-if as one HTML page."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from gridharvest.analysis.presenting.readable import counted, duration, percent, period
from gridharvest.analysis.report.html import charts
from gridharvest.analysis.report.html.blocks import Block, Bullets, Chart, Choice, Finding, Section, Table, Text
from gridharvest.analysis.report.html.shell import write_page
from gridharvest.analysis.simulation.differences import MEAN_WAIT, P95_WAIT, WhatIf
from gridharvest.analysis.simulation.results import Simulation
from gridharvest.analysis.what_ifs import wording
from gridharvest.analysis.what_ifs.fewest_nodes import FewestNodes
from gridharvest.common.errors import AnalysisError
from gridharvest.common.instants import instant_at

_MOST_BARS = 12
_SHOWN_BOUNDS = 10
_UNITS = (("days", 86_400), ("h", 3600), ("min", 60), ("s", 1))


def write_what_if_page(result: Simulation | FewestNodes, out: str | os.PathLike[str]) -> None:
    """Write a comparison of `simulate`, or the answer of `fewest_nodes`, as one HTML page that works offline."""
    simulation = result.simulation if isinstance(result, FewestNodes) else result
    if not (what_if := simulation.what_if):
        raise AnalysisError("a page needs a what-if: simulate with add, retire, settings, against or load")
    findings = [Finding(sentence, basis=_basis(simulation)) for sentence in wording.answers(simulation)]
    if lost := wording.lost_jobs(what_if):
        findings.append(Finding(lost, urgent=True))
    verdict = simulation.trust.verdict if simulation.trust else wording.NO_VERDICT
    limits: list[Block] = [Text(verdict), Text(wording.interval_note(simulation)), Bullets(simulation.notes)]
    sections = [
        *([_search(result)] if isinstance(result, FewestNodes) else []),
        Section("all", "All jobs", _all_jobs(what_if), findings),
        *(Section(by, f"By {by}", [_grouped(what_if, by)]) for by in wording.groupings(what_if)),
        Section("trust", "How far to trust this", limits, [Finding(verdict.replace("`", ""))]),
    ]
    banners = ["Synthetic data: the site, or some or all of the jobs, are made up."] if simulation.synthetic else []
    banners += [note for note in simulation.notes if note.startswith("Forced")]
    write_page(
        Path(out),
        f"What-if for {', '.join(site.name for site in simulation.outcome.sites)}",
        sections,
        subtitle=f"{wording.question(simulation)}.",
        banners=banners,
        figures=_tiles(simulation),
        store=simulation.store,
    )


def _basis(simulation: Simulation) -> str:
    replay = simulation.replay
    submit_s = replay.jobs.submit_s[~replay.carried_over]
    first = instant_at(submit_s.min())
    # The times of a log with no dates count from 1970.
    dates = period(first, instant_at(submit_s.max())) if first.year > 1970 else "dates unknown"
    return f"{counted(simulation.summary.jobs, 'simulated job')}, {dates}."


def _tiles(simulation: Simulation) -> dict[str, str]:
    before = simulation.before
    after = simulation.summary
    assert before
    return {
        "Mean wait": f"{duration(before.mean_wait_s)} → {duration(after.mean_wait_s)}",
        "95th-percentile wait": f"{duration(before.p95_wait_s)} → {duration(after.p95_wait_s)}",
        "Cores in use": f"{percent(before.utilization)} → {percent(after.utilization)}",
    }


def _unit(seconds: pd.DataFrame) -> tuple[str, int]:
    """Return the name and the seconds of a unit in which these times read well."""
    longest_s = np.nanmax(seconds.abs().to_numpy(float), initial=0)
    return next((unit for unit in _UNITS if longest_s >= 3 * unit[1]), _UNITS[-1])


def _all_jobs(what_if: WhatIf) -> list[Block]:
    sides = ["before", "after"]
    percentiles = what_if.percentiles
    unit, unit_s = _unit(percentiles[sides])
    spread = charts.lines(
        "How long jobs wait",
        {side.capitalize(): (percentiles["share"], percentiles[side] / unit_s) for side in sides},
        charts.axis("Share of jobs", share=True),
        charts.axis(f"Wait ({unit})"),
        caption="This share of the jobs waits no longer. Waits count from submission.",
    )
    periods = what_if.periods
    unit, unit_s = _unit(periods[sides])
    since_s = periods["start_s"] - periods["start_s"].min()
    time_unit, time_unit_s = _unit(since_s.to_frame())
    over_time = charts.lines(
        "When they wait",
        {side.capitalize(): (since_s / time_unit_s, periods[side] / unit_s) for side in sides},
        charts.axis(f"Time since the first submission ({time_unit})"),
        charts.axis(f"Mean wait ({unit})"),
        caption="By the time of submission. A wait that keeps rising means that the site does not keep up.",
    )
    return [spread, over_time]


def _grouped(what_if: WhatIf, by: str) -> Choice:
    options: dict[str, list[Block]] = {}
    for figure in (MEAN_WAIT, P95_WAIT):
        title = wording.FIGURES[figure].capitalize()
        rows, columns = wording.table_of(what_if, by, figure)
        shown = rows[rows.index.isin(rows["jobs"].nlargest(_MOST_BARS).index)]
        caption = f"The {_MOST_BARS} with most jobs." if len(shown) < len(rows) else ""
        unit, unit_s = _unit(shown[["before", "after"]])
        sides = {side.capitalize(): shown[side] / unit_s for side in ("before", "after")}
        bars = charts.bars(title, shown["name"], sides, "", charts.axis(f"Wait ({unit})"), caption=caption)
        options[title] = [bars, *_changes(shown, what_if.reruns), Table(f"{title} by {by}", rows, columns)]
    return Choice("Figure", options)


def _changes(rows: pd.DataFrame, reruns: int) -> list[Chart]:
    rows = rows.dropna(subset="change")
    if rows.empty:
        return []
    changes = rows[["change", "change_low", "change_high"]]
    unit, unit_s = _unit(changes)
    caption = "Left of the line, waits get shorter."
    caption += " A whisker that crosses it means that the change may be chance." if reruns else ""
    across = charts.axis(f"After less before ({unit})", rangemode="normal")
    points = rows[["name"]].join(changes / unit_s)
    return [charts.intervals("Change", points, across, mark=0, caption=caption, height=280)]


def _search(result: FewestNodes) -> Section:
    tried = result.tried.dropna(subset="p95_wait_s")
    # With far too few nodes the wait has no limit, and would flatten the part that matters.
    if len(near := tried[tried["p95_wait_s"] <= _SHOWN_BOUNDS * result.p95_wait_s]) > 2:
        tried = near
    unit, unit_s = _unit(tried[["p95_wait_s"]])
    series: dict[str, tuple[charts.Values, charts.Values]] = {
        "95th-percentile wait": (tried["nodes"], tried["p95_wait_s"] / unit_s),
        "Bound": (tried["nodes"], np.full(len(tried), result.p95_wait_s / unit_s)),
    }
    across = charts.axis(f"Nodes of {result.node_type}", rangemode="normal", tickformat=",d")
    chart = charts.lines("Wait by number of nodes", series, across, charts.axis(f"Wait ({unit})"))
    chart.traces[0]["mode"] = "lines+markers"
    chart.traces[1] |= {"mode": "lines", "line": {"dash": "dash", "width": 1.2, "color": charts.GREY}}
    table = Table("Numbers tried", result.tried, wording.TRIED, wide=False)
    finding = Finding(" ".join(result.answer), basis=_basis(result.simulation))
    return Section("nodes", "The fewest nodes", [chart, table], [finding])
