"""Show the figures of several runs side by side."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from gridharvest.cli.output.terminal import print_table


def print_figures(runs: Mapping[str, Any]) -> None:
    """Print a table with a column for each dataclass in `runs`, and a row for each of its fields."""
    columns = [asdict(run) for run in runs.values()]
    print_table(["figure", *runs], ([name, *(_rounded(column[name]) for column in columns)] for name in columns[0]))


def _rounded(value: float | None) -> float | None:
    return value if value is None else round(value, 3 if abs(value) < 100 else None)
