"""The tables of `perf`, and what to know when reading them."""

from typing import Any

import click
import pandas as pd

from gridharvest.analysis.performance.findings.summary import Findings
from gridharvest.analysis.performance.speeds import Speeds
from gridharvest.analysis.presenting.documents import as_records
from gridharvest.analysis.presenting.readable import counted, listed
from gridharvest.cli.output.terminal import print_table, printable

_MOST_NAMES = 5
_BASES = {
    "cpu": "Speeds are from CPU time.",
    "wall": "Speeds are from wall time.",
    "mixed": "Speeds are from CPU time, and from wall time for jobs that have none.",
}


def print_frame(frame: pd.DataFrame) -> None:
    """Print `frame` as a table with rounded numbers and short times, or nothing if it is empty."""

    def shown(value: Any) -> Any:
        if isinstance(value, list):
            return ", ".join(value)
        if hasattr(value, "strftime"):
            return value.strftime("%Y-%m-%d %H:%M")
        return round(value, 3) if isinstance(value, float) else value

    if len(frame):
        print_table(list(frame.columns), ([shown(value) for value in row.values()] for row in as_records(frame)))


def print_findings(findings: Findings) -> None:
    """Print a table for each kind of finding, and what could not be judged."""
    tables = vars(findings).copy()
    not_judged = tables.pop("not_judged")
    for name, table in tables.items():
        untested = as_records(not_judged[not_judged["finding"] == name])
        subject = "CPU model" if name == "two_speed_models" else "host"
        outcome = "none found"
        if untested:
            judged = untested[0]["judged"]
            outcome = f"none among the {counted(judged, subject)} that could be judged" if judged else "not judged"
        click.echo(f"{name.replace('_', ' ').capitalize()}: {len(table) or outcome}")
        print_frame(table)
        for row in untested:
            which = f", {counted(row['subjects'], subject)} such as {', '.join(row['names'][:_MOST_NAMES])}"
            click.echo(printable(f"  Not judged{which if row['subjects'] else ''}: {row['reason']}."))
        click.echo()


def remarks(speeds: Speeds, left_out: pd.DataFrame, view: str | None, *, nothing: bool) -> list[str]:
    """Return the lines to show below a `view` of the speeds. `nothing` says that the view has no rows."""
    lines = [_BASES[speeds.time_basis]] if speeds.time_basis in _BASES else []
    for reason, jobs, workloads in left_out.itertuples(index=False):
        lines.append(
            f"Left out {jobs:,} jobs: {reason}" + (f" ({listed(workloads, _MOST_NAMES)})." if workloads else ".")
        )
    if view == "findings":
        return lines
    if len(speeds.unmeasured):
        lines.append(f"Too little data for a figure: {listed(list(speeds.unmeasured[speeds.by]), _MOST_NAMES)}.")
    if len(speeds.references) > 1:
        lines.append(f"The {len(speeds.references):,} groups share no work: compare rows only within a group.")
    lines += speeds.notes
    if speeds.table.empty:
        lines.append(f"No speed by {speeds.by} can be given.")
    elif nothing:
        why = {
            "per_workload": f"No workload ran often enough on more than one {speeds.by}.",
            "over_time": "No period has enough jobs with a date.",
            "benchmarks": "No two rows of a group have a DB12 or HS23 score; give some with --scores.",
        }
        lines.append(why[str(view)])
    return lines
