"""Read a small table, CSV or xlsx, that a person supplies: an inventory, a calendar, a tariff."""

from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from gridharvest.adapters.conform import prepare_connection
from gridharvest.adapters.contract import ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.sql import local_time
from gridharvest.adapters.tables.header import find_header
from gridharvest.adapters.tables.reading import Kind, Table, joined, read_tables
from gridharvest.adapters.tables.workbooks import is_workbook, worksheets
from gridharvest.common.errors import InputError
from gridharvest.common.quoting import identifier, literal
from gridharvest.store.database import open_database


def read_user_table(
    path: Path, kinds: Mapping[str, Kind], required: Collection[str], timezone: str = "UTC"
) -> pd.DataFrame:
    """Return the columns of `kinds` that the file has, and each row's `line`. `timezone` is for times without one.

    Raises `InputError` at the first row that cannot be read or lacks a `required` value: with these files, half an
    answer is a wrong one.
    """
    tables = _tables(Input(str(path), path), kinds)
    if not tables:
        return pd.DataFrame(columns=["line", *kinds])
    table = joined(tables)
    if missing := [name for name in required if name not in table.present]:
        raise InputError(f"{path}: no column {missing[0]}; the file needs {', '.join(required)}")

    values = []
    faults = []
    for name, kind in kinds.items():
        if name not in table.present:
            continue
        value = column = identifier(name)
        if kind is Kind.TIME:
            value = local_time.instant(column, timezone)
            faults.append(f"CASE WHEN {value} IS NULL THEN unreadable({literal(name)}, {column}) END")
        elif kind is Kind.NUMBER:
            faults.append(f"CASE WHEN isinf({column}) THEN unreadable({literal(name)}, {column}::VARCHAR) END")
        if name in required:
            faults.append(f"CASE WHEN {column} IS NULL THEN {literal(f'{name} has no value')} END")
        values.append(f"{value} AS {column}")
    with open_database() as connection:
        prepare_connection(connection)
        connection.register("cells", table.cells)
        frame: pd.DataFrame = connection.sql(f"""
            SELECT position AS line, {", ".join(values)}, coalesce({", ".join(["problem", *faults])}) AS fault
            FROM ({table.query}) ORDER BY line""").df()
    faulty = frame[frame["fault"].notna()]
    if len(faulty):
        refuse_first(path, faulty, faulty["fault"].iloc[0])
    return frame.drop(columns="fault")


def refuse_first(path: Path, rows: pd.DataFrame, problem: str) -> None:
    """Raise `InputError` with the `problem` and the line of the first of `rows`, if there are any."""
    if len(rows):
        raise InputError(f"{path}, line {rows['line'].iloc[0]}: {problem}")


def _tables(source: Input, kinds: Mapping[str, Kind]) -> list[Table]:
    """Return the parts of a CSV file, or of the one worksheet that has columns among `kinds`."""
    if not is_workbook(source):
        return list(read_tables([source], kinds, ReadOptions()))
    fitting = {
        title: list(read_tables([sheet], kinds, ReadOptions()))
        for title, sheet in worksheets(source)
        if find_header(sheet.head, kinds)
    }
    if len(fitting) != 1:
        found = ", ".join(fitting) or "none"
        raise InputError(f"{source.name}: expected one worksheet with columns among {', '.join(kinds)}; found {found}")
    return fitting.popitem()[1]
