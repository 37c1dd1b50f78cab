"""CPU and GPU models ranked by speed, and where the benchmarks disagree."""

from typing import Any

import pandas as pd

from gridharvest.analysis.performance.benchmark_scores import compare_benchmarks
from gridharvest.analysis.performance.speeds import Speeds, perf
from gridharvest.analysis.presenting.readable import (
    Columns,
    Spelling,
    counted,
    listed,
    number,
    percent,
    ratios_apart,
    short,
    text,
)
from gridharvest.analysis.report.html import charts
from gridharvest.analysis.report.html.blocks import Block, Chart, Finding, Section, Table, Text
from gridharvest.analysis.report.subject import Subject

_MOST_GROUPS = 4
_MOST_ROWS = 30
_BASES = {"cpu": "CPU time", "wall": "wall time", "mixed": "CPU time where known, else wall time", "none": "nothing"}
_NOUNS = {"cpu_model": "CPU model", "gpu_model": "GPU model", "site": "site"}
_WIDEST_LINEAR_RANGE = 10


def section(subject: Subject) -> Section:
    title = "CPU speed"
    if not subject.knows("cpu_model"):
        why = "No record names its CPU model. List each host's model with `gridharvest import-hosts`."
        return Section.without_data("speed", title, why)
    speeds = perf(subject.connection, subject.selection, "cpu_model", fit=subject.fit)
    if not comparable_groups(speeds):
        return Section.without_data("speed", title, not_compared(speeds))
    blocks = speed_blocks(subject, speeds)
    findings = range_findings(subject, speeds)
    scores = compare_benchmarks(subject.connection, subject.selection, fit=subject.fit)
    for name, rows in scores.groupby("benchmark"):
        blocks += _benchmark(str(name).upper(), rows)
        findings.append(_benchmark_finding(subject, str(name).upper(), rows))
    return Section("speed", title, blocks, findings)


def gpu_section(subject: Subject) -> Section | None:
    """Return the section, or None if no job names a GPU model, as at most sites."""
    if not subject.knows("gpu_model"):
        return None
    speeds = perf(subject.connection, subject.selection, "gpu_model")
    if not comparable_groups(speeds):
        return Section.without_data("gpu-speed", "GPU speed", not_compared(speeds))
    return Section("gpu-speed", "GPU speed", speed_blocks(subject, speeds), range_findings(subject, speeds))


def speed_blocks(subject: Subject, speeds: Speeds) -> list[Block]:
    """Return the rankings and their table, with all that had to be assumed or left out."""
    heading = _NOUNS[speeds.by].replace("site", "Site")
    groups = comparable_groups(speeds)
    columns: Columns = {speeds.by: (heading, text), **speed_columns(speeds.table), "jobs": ("Jobs", number)}
    if len(groups) > 1:
        columns["reference"] = ("Against", text)
    unfolded = max(len(groups[0][:_MOST_ROWS]) * 3 // 4, 10)
    words = f"Speed {_per(speeds)} on this mix of work, from {_BASES[speeds.time_basis]}."
    # A note may name workloads, and they a user.
    notes = subject.disguised(pd.DataFrame({"workload": speeds.notes}, dtype="str"))["workload"]
    left_out = _left_out(speeds)
    return [
        Text(" ".join([words, *notes]), quiet=True),
        *_rankings(speeds),
        Table(f"{heading} speeds", pd.concat(groups), columns, wide=len(groups) > 1, unfolded_rows=unfolded),
        *([Text(left_out, quiet=True)] if left_out else []),
    ]


def not_compared(speeds: Speeds) -> str:
    """Say why there are no speeds to show."""
    return f"Speeds are not judged: no two {_NOUNS[speeds.by]}s ran enough of the same work. {_left_out(speeds)}"


def _per(speeds: Speeds) -> str:
    return "per GPU" if speeds.by == "gpu_model" else "per core"


def speed_spelling(rows: pd.DataFrame) -> Spelling:
    """Return one spelling for the sentence, the chart and the table, so that they agree to the digit."""
    return ratios_apart(rows["low"], rows["high"])


def speed_columns(rows: pd.DataFrame) -> Columns:
    spell = speed_spelling(rows)
    return {"speed": ("Speed", spell), "low": ("95% from", spell), "high": ("to", spell)}


def comparable_groups(speeds: Speeds) -> list[pd.DataFrame]:
    """Return the groups with something to compare, most jobs first. A reference has no interval against itself."""
    is_measured = speeds.table[speeds.by] != speeds.table["reference"]
    table = speeds.table.assign(**{end: speeds.table[end].where(is_measured) for end in ("low", "high")})
    groups = [rows for _, rows in table.groupby("group") if len(rows) > 1]
    return sorted(groups, key=lambda rows: -rows["jobs"].sum())


def _rankings(speeds: Speeds) -> list[Chart]:
    """Return a chart for each group, since groups share no work and must not be ranked together."""
    drawn = []
    groups = comparable_groups(speeds)
    for place, rows in enumerate(groups[:_MOST_GROUPS], 1):
        shown = _drawn(rows)
        caption = f"{short(rows['reference'].iloc[0])} is 1.0. Whiskers are 95% intervals; "
        caption += "one that crosses the line shows no difference."
        if len(shown) < len(rows):
            caption += f" These are the {len(shown)} of {len(rows):,} with most jobs."
        if len(groups) > 1:
            caption += " Groups share no work, so they cannot be compared with each other."
        drawn.append(
            charts.intervals(
                "Speed ranking" + (f", group {place}" if len(groups) > 1 else ""),
                shown[[speeds.by, "speed", "low", "high"]],
                charts.axis("Speed (higher is faster)", log=shown["high"].max() > _WIDEST_LINEAR_RANGE),
                mark=1,
                spell=speed_spelling(speeds.table),
                caption=caption,
            )
        )
    return drawn


def _drawn(group: pd.DataFrame) -> pd.DataFrame:
    return group.nlargest(_MOST_ROWS, "jobs").sort_values("speed", ascending=False, kind="stable")


def range_findings(subject: Subject, speeds: Speeds) -> list[Finding]:
    """Name the rows most surely faster and slower than the reference, in the first chart that shows a difference."""
    by = speeds.by
    spell = speed_spelling(speeds.table)
    groups = [_drawn(rows) for rows in comparable_groups(speeds)[:_MOST_GROUPS]]
    if not groups:
        return []

    def said(row: dict[Any, Any]) -> str:
        interval = f"95% from {spell(row['low'])} to {spell(row['high'])}"
        return f"{short(row[by])} is {spell(row['speed'])} times as fast ({interval}; {counted(row['jobs'], 'job')})"

    for rows in groups:
        clear = pd.concat([rows[rows["low"] > 1].nlargest(1, "low"), rows[rows["high"] < 1].nsmallest(1, "high")])
        if len(clear):
            reference = rows["reference"].iloc[0]
            sentence = f"Against {short(reference)}, {_per(speeds)}, {listed([*map(said, clear.to_dict('records'))])}."
            used = rows[rows[by].isin([reference, *clear[by]])]
            return [Finding(sentence, basis=_basis(subject, by, used))]
    rows = groups[0]
    sentence = (
        f"The jobs do not show which of {counted(len(rows), _NOUNS[by])} is faster: every 95% interval includes 1, "
        f"and they reach from {spell(rows['low'].min())} to {spell(rows['high'].max())}."
    )
    return [Finding(sentence, basis=_basis(subject, by, rows))]


def _basis(subject: Subject, by: str, rows: pd.DataFrame) -> str:
    return subject.basis(f"{counted(int(rows['jobs'].sum()), 'job')} compared", **{by: rows[by]})


def _left_out(speeds: Speeds) -> str:
    reasons = [f"{reason} ({jobs:,})" for reason, jobs in speeds.left_out[["reason", "jobs"]].itertuples(index=False)]
    words = f"Jobs left out: {'; '.join(reasons)}." if reasons else ""
    alone = speeds.table[~speeds.table.duplicated("group", keep=False)]
    if names := [short(name) for rows in (speeds.unmeasured, alone) for name in rows[speeds.by]]:
        words += f" Not judged, for too few jobs like those elsewhere: {listed(names)}."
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
    spell = speed_spelling(rows)
    columns: Columns = {
        "cpu_model": ("CPU model", text),
        "score": ("Score", spell),
        "measured": ("Measured", spell),
        "low": ("95% from", spell),
        "high": ("to", spell),
        "error": ("Score high by", percent),
        "jobs": ("Jobs", number),
    }
    return [chart, Table(f"{name} scores", rows, columns, wide=False)]


def _benchmark_finding(subject: Subject, name: str, rows: pd.DataFrame) -> Finding:
    """Say how many scores are right. One counts as right only if its interval is narrow enough to show it."""
    wrong = rows[rows["misleads"]]
    models = counted(len(rows), "CPU model")
    spell = speed_spelling(rows)
    right = ((rows["score"] <= 1.1 * rows["low"]) & (rows["score"] >= 0.9 * rows["high"])).sum()
    outcomes = {
        "within 10%": right,
        "clearly further off": len(wrong),
        "not judged (95% interval too wide)": len(rows) - right - len(wrong),
    }
    counts = listed([f"{count:,} {said}" for said, count in outcomes.items() if count])
    sentence = f"{name} scores against real work on {models}: {counts}"
    if len(wrong):
        (row,) = wrong.loc[wrong["error"].abs().nlargest(1).index].to_dict("records")
        sentence += (
            f". {name} {'overstates' if row['error'] > 0 else 'understates'} {short(row['cpu_model'])} by "
            f"{percent(abs(row['error']))}: it scores {spell(row['score'])}, and {counted(row['jobs'], 'job')} got "
            f"{spell(row['measured'])} (95% from {spell(row['low'])} to {spell(row['high'])})"
        )
    return Finding(f"{sentence}.", basis=_basis(subject, "cpu_model", rows))
