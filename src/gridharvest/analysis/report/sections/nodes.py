"""Nodes that stand out."""

from typing import Any

import pandas as pd

from gridharvest.analysis.performance.findings.summary import Findings
from gridharvest.analysis.presenting.readable import (
    Columns,
    counted,
    day,
    duration,
    listed,
    minute,
    number,
    percent,
    period,
    ratio,
    short,
    text,
    wrapped,
)
from gridharvest.analysis.report.html import charts
from gridharvest.analysis.report.html.blocks import Block, Finding, Section, Table, Text
from gridharvest.analysis.report.sections.speeds import speed_columns, speed_spelling
from gridharvest.analysis.report.subject import Subject

_MOST_ROWS = 2000
_MOST_DRAWN = 20
_MOST_NAMED = 3
_VERDICT_COLOURS = {"Not slow": charts.PALETTE[0], "Not judged": charts.GREY, "Slow": charts.PALETTE[3]}
_PLACE: Columns = {"host": ("Host", text), "site": ("Site", text)}
_TABLES: dict[str, tuple[str, Columns]] = {
    "slow_nodes": ("Slow nodes", {**_PLACE, "cpu_model": ("CPU model", text), "jobs": ("Jobs", number)}),
    "black_holes": (
        "Black holes: nodes that fail jobs fast",
        {
            **_PLACE,
            "fast_failures": ("Fast failures", number),
            "jobs": ("Jobs", number),
            "expected_share": ("Share elsewhere", percent),
            "median_wall_s": ("Median run", duration),
            "first_at": ("First (UTC)", minute),
            "last_at": ("Last (UTC)", minute),
        },
    ),
    "speed_changes": (
        "Changes of speed",
        {
            **_PLACE,
            "changed_at": ("When (UTC)", minute),
            "speed": ("After / before", ratio),
            "jobs_before": ("Jobs before", number),
            "jobs_after": ("Jobs after", number),
        },
    ),
    "two_speed_models": (
        "CPU models with two speeds",
        {
            "cpu_model": ("CPU model", text),
            "between": ("Differs between", text),
            "speed": ("Slow / fast", ratio),
            "slow_share": ("Slow share", percent),
        },
    ),
}


def section(subject: Subject) -> Section:
    if not subject.knows("host"):
        return Section.without_data("nodes", "Nodes", "No record names its host, so nodes are not judged.")
    found = subject.node_findings
    words = "Each node is compared with its like, on the same work, with false finds controlled."
    if (step := subject.step_for_changes) > 1:
        words += f" Changes of speed were sought in one job of every {step}; `gridharvest perf --findings` uses all."
    blocks: list[Block] = [Text(words, quiet=True), _outcomes(subject, found), *_every_node(subject)]
    slow = subject.disguised(found.slow_nodes.head(_MOST_DRAWN))[["host", "speed", "low", "high"]]
    if len(slow) > 1:
        axis = charts.axis("Speed (its peers' median is 1.0)")
        blocks.append(charts.intervals("Slowest nodes", slow, axis, mark=1, spell=speed_spelling(found.slow_nodes)))
    for name, (title, columns) in _TABLES.items():
        if len(table := getattr(found, name)):
            shown = columns | speed_columns(table) if name == "slow_nodes" else columns
            blocks.append(Table(title, subject.disguised(table.head(_MOST_ROWS)), shown))
    findings = [
        *_black_holes(subject, found.black_holes),
        *_slow_nodes(subject, found.slow_nodes),
        *_changes(subject, found.speed_changes),
        *_two_speeds(subject, found.two_speed_models),
    ]
    return Section("nodes", "Nodes", blocks, findings)


def _outcomes(subject: Subject, found: Findings) -> Table:
    """Return the table of what each check found and could not test: finding nothing clears only what was tested."""
    rows = []
    for name, (title, _) in _TABLES.items():
        noun = "CPU model" if name == "two_speed_models" else "host"
        untested = found.not_judged[found.not_judged["finding"] == name].to_dict("records")
        outcome = "None found"
        if count := len(getattr(found, name)):
            outcome = f"{count:,} found"
        elif untested:
            judged = untested[0]["judged"]
            outcome = f"None among the {counted(judged, noun)} judged" if judged else "Not judged"
        reasons = []
        for row in untested:
            names = subject.disguised(pd.DataFrame({noun: row["names"]}, dtype="str"))[noun].map(short)
            which = f"{listed(list(names), count=row['subjects'])}: " if row["subjects"] else ""
            reasons.append(which + row["reason"])
        rows.append((title.partition(":")[0], outcome, ". ".join(reasons) or None))
    columns: Columns = {"check": ("Check", text), "outcome": ("Outcome", text), "why": ("Not judged", wrapped)}
    return Table("What was checked", pd.DataFrame(rows, columns=list(columns)), columns)


def _every_node(subject: Subject) -> list[Block]:
    hosts = subject.hosts
    slow = subject.node_findings.slow_nodes
    if hosts.empty:
        return []
    is_slow = hosts[list(_PLACE)].merge(slow, "left")["speed"].notna().to_numpy()
    verdict = hosts["is_judged"].map({True: "Not slow", False: "Not judged"}).mask(is_slow, "Slow")
    hosts = hosts.assign(verdict=verdict, is_slow=is_slow).sort_values(["is_slow", "jobs"], ascending=False)
    shown = subject.disguised(hosts.head(_MOST_ROWS))
    series = {
        name: (part["jobs"], part["speed"], part["host"].map(short))
        for name in _VERDICT_COLOURS
        if len(part := shown[shown["verdict"] == name])
    }
    caption = "One dot per node. 1.0 is the median of its like; nodes with few jobs scatter more."
    if len(shown) < len(hosts):
        caption += f" These are the slow nodes and those with most jobs: {len(shown):,} of {len(hosts):,}."
    speed = charts.axis("Speed", rangemode="normal")
    chart = charts.scatter("Nodes among their like", series, charts.axis("Jobs"), speed, caption=caption)
    chart.layout.update(showlegend=True, colorway=[_VERDICT_COLOURS[name] for name in series])
    return [chart]


def _first(subject: Subject, table: pd.DataFrame, count: int = _MOST_NAMED) -> list[dict[Any, Any]]:
    return subject.disguised(table.head(count)).to_dict("records")


def _basis(subject: Subject, table: pd.DataFrame) -> str:
    named = table.head(_MOST_NAMED)
    return subject.basis(f"{counted(int(named['jobs'].sum()), 'job')} judged", host=named["host"], site=named["site"])


def _black_holes(subject: Subject, table: pd.DataFrame) -> list[Finding]:
    if table.empty:
        return []
    hosts = [
        f"{short(row['host'])} ({row['fast_failures']:,} of {counted(row['jobs'], 'job')}, "
        f"{period(row['first_at'], row['last_at'])}, where other nodes fail {percent(row['expected_share'])})"
        for row in _first(subject, table)
    ]
    sentence = f"{counted(len(table), 'node')} failed jobs soon after their start: {listed(hosts, count=len(table))}."
    return [Finding(f"{sentence} {_chance(table.head(_MOST_NAMED))}", True, _basis(subject, table))]


def _slow_nodes(subject: Subject, table: pd.DataFrame) -> list[Finding]:
    if table.empty:
        return []
    spell = speed_spelling(table)
    hosts = [
        f"{short(row['host'])} runs at {spell(row['speed'])} of their speed (95% from {spell(row['low'])} to "
        f"{spell(row['high'])}; {counted(row['jobs'], 'job')})"
        for row in _first(subject, table)
    ]
    verb = "is slower than its" if len(table) == 1 else "are slower than their"
    sentence = f"{counted(len(table), 'node')} {verb} peers on the same work: {listed(hosts, count=len(table))}."
    doubt = _doubt(subject, table.head(_MOST_NAMED)[list(_PLACE)])
    return [Finding(sentence + doubt, not doubt, _basis(subject, table))]


def _changes(subject: Subject, table: pd.DataFrame) -> list[Finding]:
    large = table[(table["speed"] - 1).abs() >= 0.1].head(1)
    if large.empty:
        return []
    (row,) = _first(subject, large)
    name = row[row["level"]] if pd.notna(row[row["level"]]) else "The site"
    more = f" ({len(table):,} changes in all)" if len(table) > 1 else ""
    sentence = (
        f"Around {day(row['changed_at'])}, {short(name)} went to {_with_interval(large)} times its earlier speed{more}."
    )
    place = {column: large[column] for column in {"site", row["level"]}}
    jobs = f"{counted(row['jobs_before'], 'job')} before and {row['jobs_after']:,} after"
    doubt = _doubt(subject, large[list(place)])
    is_urgent = row["speed"] < 1 and not doubt
    return [Finding(sentence + (doubt or f" {_chance(large)}"), is_urgent, subject.basis(jobs, **place))]


def _two_speeds(subject: Subject, table: pd.DataFrame) -> list[Finding]:
    return [
        Finding(
            f"{short(row['cpu_model'])} seems to have two speeds: {row['slow']:,} of {row['slow'] + row['fast']:,} "
            f"{row['between']} run at {_with_interval(table)} of the others' speed, as with hyper-threading "
            "or overcommitted hosts.",
            basis=subject.basis(cpu_model=[row["cpu_model"]]),
        )
        for row in _first(subject, table, 1)
    ]


def _with_interval(table: pd.DataFrame) -> str:
    """Spell the first row's speed with its interval."""
    speed, low, high = map(speed_spelling(table.head(1)), table[["speed", "low", "high"]].iloc[0])
    return f"{speed} (95% from {low} to {high})"


def _doubt(subject: Subject, places: pd.DataFrame) -> str:
    """Return a warning if most jobs of these hosts or sites are only assumed to be the same work, else ""."""
    sample = subject.fit.sample
    cells = subject.fit.cells
    units = sample.units[list(places)].astype("str").assign(unit=range(len(sample.units)))
    jobs = cells.matrix(cells.jobs)[units.merge(places.astype("str"))["unit"].to_numpy()].sum(axis=0)
    if jobs[sample.works["unlabelled"].to_numpy()].sum() <= jobs.sum() / 2:
        return ""
    return " The cause may be the jobs: they have no telling workload name, and each user's are assumed to be alike."


def _chance(rows: pd.DataFrame) -> str:
    return f"Of finds this clear, at most {percent(max(rows['q_value'].max(), 0.001))} are chance."
