"""CPU models ranked by speed, and where the benchmarks disagree."""

import pandas as pd

from gridharvest.analysis.performance.benchmark_scores import compare_benchmarks
from gridharvest.analysis.performance.speeds import Speeds
from gridharvest.analysis.presenting.readable import Columns, counted, listed, number, percent, ratio, short, text
from gridharvest.analysis.report.html import charts
from gridharvest.analysis.report.html.blocks import Block, Chart, Finding, Section, Table, Text
from gridharvest.analysis.report.subject import Subject

SPEED_COLUMNS: Columns = {"speed": ("Speed", ratio), "low": ("95% from", ratio), "high": ("to", ratio)}
_MOST_GROUPS, _MOST_ROWS = 4, 30
_BASES = {"cpu": "CPU time", "wall": "wall time", "mixed": "CPU time where known, else wall time", "none": "nothing"}


def section(subject: Subject) -> Section:
    title = "CPU speed"
    if not subject.knows("cpu_model"):
        why = "No record names its CPU model. List each host's model with `gridharvest import-hosts`."
        return Section.without_data("speed", title, why)
    speeds = subject.model_speeds
    if not (groups := comparable_groups(speeds)):
        why = "No two CPU models ran enough of the same work to be compared. " + left_out(speeds)
        return Section.without_data("speed", title, why)
    scores = compare_benchmarks(subject.connection, subject.selection, fit=subject.fit)
    columns: Columns = {"cpu_model": ("CPU model", text), **SPEED_COLUMNS, "jobs": ("Jobs", number)}
    if len(speeds.references) > 1:
        columns["reference"] = ("Against", text)
    blocks: list[Block] = [
        Text(
            f"Speed per core on real work, from {_BASES[speeds.time_basis]}, with the mix of workloads controlled for.",
            quiet=True,
        ),
        *rankings(speeds, groups),
        Table(
            "CPU models", speeds.table, columns, wide=False, unfolded_rows=max(len(groups[0][:_MOST_ROWS]) * 3 // 4, 10)
        ),
    ]
    findings = range_findings(groups, "cpu_model", "CPU models")
    for name, rows in scores.groupby("benchmark"):
        blocks += _benchmark(str(name).upper(), rows)
        findings += _benchmark_findings(str(name).upper(), rows)
    if caveats := " ".join([left_out(speeds), *speeds.notes]).strip():
        blocks.append(Text(caveats, quiet=True))
    return Section("speed", title, blocks, findings)


def comparable_groups(speeds: Speeds) -> list[pd.DataFrame]:
    """The groups with something to compare, most jobs first."""
    groups = [rows for _, rows in speeds.table.groupby("group") if len(rows) > 1]
    return sorted(groups, key=lambda rows: -rows["jobs"].sum())


def rankings(speeds: Speeds, groups: list[pd.DataFrame]) -> list[Chart]:
    """A chart per group, since groups share no work and must not be ranked together."""
    drawn = []
    for place, rows in enumerate(groups[:_MOST_GROUPS], 1):
        shown = rows.nlargest(_MOST_ROWS, "jobs").sort_values("speed", ascending=False, kind="stable")
        caption = f"{short(rows['reference'].iloc[0])} is 1.0. Whiskers are 95% intervals."
        if len(shown) < len(rows):
            caption += f" These are the {len(shown)} of {len(rows):,} with most jobs."
        if len(groups) > 1:
            caption += " Groups share no work, so they cannot be compared with each other."
        drawn.append(
            charts.intervals(
                "Speed ranking" + (f", group {place}" if len(groups) > 1 else ""),
                shown[[speeds.by, *SPEED_COLUMNS]],
                charts.axis("Speed (higher is faster)"),
                mark=1,
                caption=caption,
            )
        )
    return drawn


def range_findings(groups: list[pd.DataFrame], by: str, plural: str) -> list[Finding]:
    """The spread of speeds in the group with most firm figures. One uncertain by a factor of two is no headline."""
    rows = max((rows[rows["high"] < 2 * rows["low"]] for rows in groups), key=len, default=pd.DataFrame())
    if len(rows) < 2:
        return []
    fast, slow = rows.iloc[0], rows.iloc[-1]
    among = f"{len(rows):,} comparable {plural}"
    if not fast["low"] > slow["high"]:
        return [Finding(f"No speed stands out among {among}.")]
    times = f"{fast['speed'] / slow['speed']:.2f} times as fast per core as"
    return [Finding(f"{short(fast[by])} is {times} {short(slow[by])}, the slowest of {among}.")]


def left_out(speeds: Speeds) -> str:
    reasons = [f"{reason} ({jobs:,})" for reason, jobs in speeds.left_out[["reason", "jobs"]].itertuples(index=False)]
    words = f"Jobs left out: {'; '.join(reasons)}." if reasons else ""
    if len(speeds.unmeasured):
        words += f" Too few jobs for a figure: {listed([short(name) for name in speeds.unmeasured[speeds.by]])}."
    return words


def _benchmark(name: str, rows: pd.DataFrame) -> list[Block]:
    verdicts = {"No clear difference": rows[~rows["misleads"]], "Misleads": rows[rows["misleads"]]}
    chart = charts.scatter(
        f"{name} against real work",
        {
            verdict: (part["score"], part["measured"], part["cpu_model"])
            for verdict, part in verdicts.items()
            if len(part)
        },
        charts.axis(f"{name} score", rangemode="normal"),
        charts.axis("Measured, on the same scale", rangemode="normal"),
        diagonal=True,
        caption="One dot per CPU model. Below the line, the benchmark promises more than real work gets.",
    )
    columns: Columns = {
        "cpu_model": ("CPU model", text),
        "score": ("Score", number),
        "measured": ("Measured", number),
        "error": ("Score high by", percent),
    }
    return [chart, Table(f"{name} scores", rows, columns, wide=False)]


def _benchmark_findings(name: str, rows: pd.DataFrame) -> list[Finding]:
    wrong = rows[rows["misleads"]]
    if wrong.empty:
        return [
            Finding(f"No {name} score is clearly more than 10% off real work, among {counted(len(rows), 'CPU model')}.")
        ]
    worst = wrong.iloc[int(wrong["error"].abs().argmax())]
    return [
        Finding(
            f"{name} misleads for {len(wrong):,} of {len(rows):,} CPU models: it "
            f"{'overstates' if worst['error'] > 0 else 'understates'} {short(worst['cpu_model'])} "
            f"by {abs(worst['error']):.0%}."
        )
    ]
