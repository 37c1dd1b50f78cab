"""Nodes that stand out."""

from dataclasses import replace

import pandas as pd

from gridharvest.analysis.performance.findings.black_holes import black_holes
from gridharvest.analysis.performance.findings.slow_nodes import slow_nodes
from gridharvest.analysis.performance.findings.speed_changes import speed_changes
from gridharvest.analysis.performance.findings.two_speeds import two_speed_models
from gridharvest.analysis.performance.model.fit import JobFit
from gridharvest.analysis.performance.speeds import perf
from gridharvest.analysis.presenting.readable import (
    Columns,
    counted,
    day,
    duration,
    listed,
    minute,
    number,
    percent,
    ratio,
    short,
    text,
)
from gridharvest.analysis.report.html import charts
from gridharvest.analysis.report.html.blocks import Block, Finding, Section, Table, Text
from gridharvest.analysis.report.sections.speeds import SPEED_COLUMNS
from gridharvest.analysis.report.subject import Subject

_MOST_ROWS, _MOST_DRAWN = 2000, 20
_FEWEST_PEERS = 3
_MOST_JOBS_FOR_CHANGES = 2_500_000
_PLACE: Columns = {"host": ("Host", text), "site": ("Site", text)}
_TABLES: dict[str, tuple[str, Columns]] = {
    "slow_nodes": (
        "Slow nodes",
        {**_PLACE, "cpu_model": ("CPU model", text), **SPEED_COLUMNS, "jobs": ("Jobs", number)},
    ),
    "black_holes": (
        "Black holes: nodes that fail jobs fast",
        {
            **_PLACE,
            "fast_failures": ("Fast failures", number),
            "jobs": ("Jobs", number),
            "median_wall_s": ("Median run", duration),
            "first_at": ("First (UTC)", minute),
            "last_at": ("Last (UTC)", minute),
        },
    ),
    "speed_changes": (
        "Changes of speed",
        {**_PLACE, "changed_at": ("When (UTC)", minute), "speed": ("After / before", ratio)},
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
        return Section.without_data("nodes", "Nodes", "No record names its host, so nodes cannot be compared.")
    fit = subject.fit
    step = -(-len(fit.sample) // _MOST_JOBS_FOR_CHANGES) or 1
    tables = {
        "slow_nodes": slow_nodes(fit),
        "black_holes": black_holes(subject.connection, subject.selection),
        "speed_changes": _changes(fit, step),
        "two_speed_models": two_speed_models(fit),
    }
    found = {name: subject.disguised(table.head(_MOST_ROWS)) for name, table in tables.items()}
    blocks: list[Block] = [
        Table(title, found[name], columns) for name, (title, columns) in _TABLES.items() if len(found[name])
    ]
    if len(slow := found["slow_nodes"].head(_MOST_DRAWN)) > 1:
        axis = charts.axis("Speed (its peers' median is 1.0)")
        blocks.insert(0, charts.intervals("Slowest nodes", slow[["host", *SPEED_COLUMNS]], axis, mark=1))
    if step == 1:
        blocks[:0] = _every_node(subject, tables["slow_nodes"])
    words = "Each node is compared with its like, on the same work, with false finds controlled."
    if absent := [
        name.replace("two_speed", "two-speed CPU").replace("_", " ") for name in _TABLES if found[name].empty
    ]:
        words += f" There is no sign of {listed(absent, 4, 'or')}."
        words += " A node with few jobs or few peers cannot be judged."
    if step > 1:
        words += f" Changes of speed were sought in one job of every {step}; `gridharvest perf --findings` uses all."
    return Section("nodes", "Nodes", [Text(words, quiet=True), *blocks], _findings(**found))


def _every_node(subject: Subject, slow: pd.DataFrame) -> list[Block]:
    hosts = perf(subject.connection, subject.selection, "host", fit=subject.fit).table
    like = hosts.groupby(["group", "site", "cpu_model"], dropna=False)["speed"]
    hosts = hosts.assign(speed=hosts["speed"] / like.transform("median"))[like.transform("size") >= _FEWEST_PEERS]
    hosts = subject.disguised(hosts.assign(slow=hosts["host"].isin(slow["host"])).nlargest(_MOST_ROWS, "jobs"))
    parts = {"Not clearly slow": hosts[~hosts["slow"]], "Slow": hosts[hosts["slow"]]}
    series = {name: (part["jobs"], part["speed"], part["host"].map(short)) for name, part in parts.items() if len(part)}
    caption = "One dot per node. 1.0 is the median node of its CPU model at its site; nodes with few jobs scatter more."
    speed = charts.axis("Speed", rangemode="normal")
    return (
        [charts.scatter("Nodes among their like", series, charts.axis("Jobs"), speed, caption=caption)]
        if series
        else []
    )


def _changes(fit: JobFit, step: int) -> pd.DataFrame:
    thinned = replace(fit.sample, jobs={name: values[::step] for name, values in fit.sample.jobs.items()})
    return speed_changes(replace(fit, sample=thinned))


def _findings(
    slow_nodes: pd.DataFrame, black_holes: pd.DataFrame, speed_changes: pd.DataFrame, two_speed_models: pd.DataFrame
) -> list[Finding]:
    findings = []
    if len(black_holes):
        hosts = listed([short(host) for host in black_holes["host"]])
        failures = counted(int(black_holes["fast_failures"].sum()), "job")
        findings.append(Finding(f"{hosts} failed {failures} soon after their start, far more than other nodes.", True))
    if len(slow_nodes):
        hosts = listed(
            [f"{short(row['host'])} ({1 - row['speed']:.0%} slower)" for row in slow_nodes.to_dict("records")]
        )
        verb = "is slower than its" if len(slow_nodes) == 1 else "are slower than their"
        findings.append(Finding(f"{counted(len(slow_nodes), 'node')} {verb} like on the same work: {hosts}.", True))
    for row in speed_changes[(speed_changes["speed"] - 1).abs() >= 0.1].head(1).to_dict("records"):
        change = f"{abs(row['speed'] - 1):.0%} {'faster' if row['speed'] > 1 else 'slower'}"
        more = f" ({len(speed_changes):,} changes in all)" if len(speed_changes) > 1 else ""
        sentence = f"{short(row[row['level']] if pd.notna(row[row['level']]) else 'The site')} became {change}"
        findings.append(Finding(f"{sentence} around {day(row['changed_at'])}{more}.", row["speed"] < 1))
    for row in two_speed_models.head(1).to_dict("records"):
        findings.append(
            Finding(
                f"{short(row['cpu_model'])} runs at two speeds: {row['slow_share']:.0%} of its {row['between']} are "
                f"{1 - row['speed']:.0%} slower, as with hyper-threading or overcommitted hosts."
            )
        )
    return findings
