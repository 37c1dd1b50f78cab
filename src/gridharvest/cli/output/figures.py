"""Show the figures of several runs side by side."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from gridharvest.cli.output.terminal import print_table


def print_figures(runs: Mapping[str, Any]) -> None:
    """Print a table with a column for each dataclass in `runs`, and a row for each of its fields."""
    columns = [asdict(run) for run in runs.values()]
    print_table(["figure", *runs], ([name, *(rounded(column[name]) for column in columns)] for name in columns[0]))


def rounded(value: Any) -> Any:
    """Return a figure with three decimals, or with none from 100 up. Anything else stays as it is."""
    return round(value, 3 if abs(value) < 100 else None) if isinstance(value, float) else value
