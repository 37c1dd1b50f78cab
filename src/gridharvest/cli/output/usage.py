"""Print usage, allocations and utilization as a table, CSV or JSON."""

import csv
import re
import sys
from collections.abc import Sequence
from datetime import date, datetime
from io import TextIOWrapper
from typing import Any

from gridharvest.analysis.accounting import allocations, utilization
from gridharvest.analysis.accounting.amounts import Row
from gridharvest.analysis.accounting.usage import Usage
from gridharvest.analysis.presenting.spreadsheet import FORMULA_START
from gridharvest.cli.output.terminal import print_json, print_table, remark

_IN_TABLE = ("jobs", "core_hours", "gpu_hours", "billing_hours", "energy_kwh", "co2_kg", "cost")
_SHARES = ("utilization", "unknown_share")
_UNKNOWN = "-"


def print_usage(found: Usage, format: str) -> None:
    """Print the rows, and the notes on standard error. A table leaves out the amounts that no job has."""
    if format == "table":
        amounts = [name for name in _IN_TABLE if found.total[name] is not None]
        if found.total["node_hours"] and any(row["core_hours"] is None for row in found.rows):
            # Some centres count only nodes.
            amounts.insert(1, "node_hours")
        total = dict.fromkeys(found.by, "") | dict.fromkeys(found.by[:1], "Total") | found.total
        _print_readably([*found.by, *amounts], [*_indented(found.rows), *[total] * bool(found.by)], found.currency)
    else:
        print_exactly(found.columns, found.rows, format)
    for note in found.notes:
        remark(note)


def print_allocations(budgets: list[Row], notes: list[str], format: str) -> None:
    if format != "table":
        print_exactly(allocations.COLUMNS, budgets, format)
    elif budgets:
        _print_readably(
            [name for name in allocations.COLUMNS if name == "left" or any(row[name] for row in budgets)], budgets
        )
    if not budgets:
        remark("There are no such budgets; `budgets` in the configuration gives them.")
    for note in notes:
        remark(note)


def print_utilization(rows: list[Row], notes: list[str], format: str) -> None:
    columns = list(rows[0]) if rows else ["site", "resource", *utilization.HOURS, "utilization"]
    if format == "table":
        _print_readably(columns, rows)
    else:
        print_exactly(columns, rows, format)
    if not rows:
        remark(
            "Utilization is not judged: it needs whole days of records, and the site's size. "
            "Give its nodes with `import-rules`, or `cores` under `sites` in the configuration."
        )
        return
    for note in notes:
        remark(note)
    if any(row["resource"] == "memory" for row in rows):
        remark("Memory is in GiB-hours.")
    if any(row["down_hours"] is None or row["reserved_hours"] is None for row in rows):
        remark("Where the rules do not list outages or reservations, that time is within the idle time.")


def _indented(rows: list[Row]) -> list[Row]:
    """Return the rows with each account set in below its parent."""
    depths: dict[str | None, int] = {None: -1}
    indented = []
    for row in rows:
        if row.get("parent"):
            depths[row["account"]] = depths.get(row["parent"], 0) + 1
            indented.append(row | {"account": ". " * depths[row["account"]] + row["account"]})
        else:
            indented.append(row)
    return indented


def _print_readably(columns: Sequence[str], rows: list[Row], currency: str | None = None) -> None:
    headings = [f"cost ({currency})" if name == "cost" and currency else name for name in columns]
    numbers = [any(isinstance(row[name], int | float) for row in rows) for name in columns]
    print_table(headings, ([_spelled(name, row[name]) for name in columns] for row in rows), right=numbers)


def _spelled(name: str, value: Any) -> str:
    if value is None:
        return _UNKNOWN
    if isinstance(value, float):
        return f"{value:.1%}" if name in _SHARES else f"{value:,.2f}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M %Z}"
    if name == "month" and isinstance(value, date):
        return f"{value:%Y-%m}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def print_exactly(columns: Sequence[str], rows: list[Row], format: str) -> None:
    if format == "json":
        print_json(rows)
        return
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_cell(row[name]) for name in columns] for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return re.sub(FORMULA_START, r"'\g<0>", value)
    return value.isoformat() if isinstance(value, datetime) else value
