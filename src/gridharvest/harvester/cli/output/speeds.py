"""The tables of `perf`, and what to know when reading them."""

from typing import Any

import pandas as pd

from gridharvest.analysis.performance.speeds import Speeds
from gridharvest.analysis.presenting.documents import as_records
from gridharvest.analysis.presenting.readable import listed
from gridharvest.harvester.cli.output.terminal import print_table

_MOST_NAMES = 5
_BASES = {
    "cpu": "Speeds are from CPU time.",
    "wall": "Speeds are from wall time.",
    "mixed": "Speeds are from CPU time, and from wall time for jobs that have none.",
}


def print_frame(frame: pd.DataFrame) -> None:
    def shown(value: Any) -> Any:
        if isinstance(value, list):
            return ", ".join(value)
        if hasattr(value, "strftime"):
            return value.strftime("%Y-%m-%d %H:%M")
        return round(value, 3) if isinstance(value, float) else value

    if len(frame):
        print_table(list(frame.columns), ([shown(value) for value in row.values()] for row in as_records(frame)))


def remarks(speeds: Speeds, left_out: pd.DataFrame, view: str | None, *, nothing: bool) -> list[str]:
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
