"""The units in which a table may give a column."""

import re

from gridharvest.adapters.record import COLUMNS
from gridharvest.common.errors import InputError

_SECONDS = (
    {"ns": 1e-9, "us": 1e-6, "ms": 1e-3}
    | dict.fromkeys(("s", "sec", "secs", "seconds"), 1)
    | dict.fromkeys(("min", "mins", "minutes"), 60)
    | dict.fromkeys(("h", "hr", "hrs", "hours"), 3600)
    | dict.fromkeys(("d", "days"), 86400)
)
# Schedulers mean powers of 1024 by either spelling.
_BYTES = {"B": 1, "bytes": 1} | {
    prefix + ending: 1024**power for power, prefix in enumerate("KMGT", 1) for ending in ("iB", "B")
}
# By the ending of the column's name.
_UNITS: dict[str, dict[str, float]] = {
    "s": _SECONDS,
    "at": _SECONDS,
    "bytes": _BYTES,
    "j": {"J": 1, "joules": 1, "kJ": 1e3, "MJ": 1e6, "Wh": 3600, "kWh": 3.6e6},
    "w": {"W": 1, "watts": 1, "kW": 1e3},
    "utilization": {"%": 0.01, "percent": 0.01},
}


def units_of(column: str) -> dict[str, float]:
    """What each unit is worth in the column's own."""
    return _UNITS.get(column.rpartition("_")[2], {})


def scale_of(unit: str, column: str) -> float:
    """`unit` is one of the column's, or a plain factor. Raises `InputError` for any other."""
    units = units_of(column)
    if not units and COLUMNS[column].type not in ("INTEGER", "BIGINT", "DOUBLE"):
        raise InputError(f"{column} is no number, and takes no unit")
    if re.fullmatch(r"\d{1,15}(\.\d+)?", unit) and float(unit):
        return float(unit)
    for name, scale in units.items():
        if name.lower() == unit.lower():
            return scale
    raise InputError(
        f"unknown unit {unit!r} for {column}; give {''.join(f'{name}, ' for name in units)}a factor such as 64"
    )
