"""A table of values over time, such as a tariff or the grid's carbon intensity."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from gridharvest.adapters.tables.reading import Kind
from gridharvest.common.errors import InputError
from gridharvest.harvester.user_files.tables import read_user_table, refuse_first

CARBON_COLUMNS = ("co2_g_per_kwh", "carbon", "carbon_intensity", "value")
_TIME_COLUMNS = ("time", "start", "timestamp", "datetime", "date")
_HOURS_A_DAY = 24


def read_series(path: Path, value_columns: Sequence[str], timezone: str, *, advice: str = "") -> dict[datetime, float]:
    """Return a table's values by their time in UTC, from the first of `value_columns` that it has.

    `timezone` is for times without one. `advice` is added to the error for a table of hours with no dates.
    """
    kinds = dict.fromkeys(_TIME_COLUMNS, Kind.TIME) | dict.fromkeys(value_columns, Kind.NUMBER)
    table = read_user_table(path, kinds, (), timezone).dropna(axis="columns", how="all")
    time = next((name for name in _TIME_COLUMNS if name in table), None)
    value = next((name for name in value_columns if name in table), None)
    if not time or not value:
        raise InputError(f"{path}: the file needs the columns time and {value_columns[0]}, and at least one row")
    refuse_first(path, table[table[time].isna() | table[value].isna()], f"each row needs {time} and {value}")
    if len(table) > 1 and table[time].max().timestamp() <= _HOURS_A_DAY:
        raise InputError(f"{path}: {time} needs dates{advice}")
    conflicting = table[table.duplicated(time) & ~table.duplicated([time, value])]
    refuse_first(path, conflicting, "this time already has another value; if clocks went back, add offsets")
    return dict(zip(table[time].dt.tz_convert("UTC").dt.to_pydatetime(), table[value].tolist(), strict=True))
