"""A demand-response file, with the lists of jobs and the tariffs that it names."""

import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from gridharvest.adapters.inputs import Input
from gridharvest.adapters.tables.reading import Kind
from gridharvest.common.errors import InputError, SimulationError
from gridharvest.common.yaml_files.reading import load_model
from gridharvest.harvester.user_files.tables import read_user_table, refuse_first
from gridharvest.simulator.model.scenario import DemandResponse

_ANSWERS = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(("no", "n", "false", "0"), False)
_ANSWER_COLUMNS = ("accept", "accepts", "accepted", "declared")
_REFUSAL = re.compile(r"(?im)(^|[,;|\t])[ \"]*(no|false)[ \"]*([,;|\t\r]|$)")
_HOURS_A_DAY = 24
_TIME_COLUMNS = ("time", "start", "timestamp")
_VALUE_COLUMNS = {"tariff": ("price_per_kwh", "price", "value"), "carbon": ("co2_g_per_kwh", "carbon", "value")}


def read_demand_response(path: Path | str, timezone: str = "UTC") -> DemandResponse:
    """Return the scenario at `path`, with the CSV files that it names read in.

    `timezone` is for their times that are written without one.
    """
    scenario = load_model(Path(path), DemandResponse, SimulationError)
    accept = scenario.accept
    if accept.file:
        accept.jobs = [*accept.jobs, *_accepting_jobs(accept.file)]
        accept.file = None
    for name, columns in _VALUE_COLUMNS.items():
        if isinstance(file := getattr(scenario, name), Path):
            setattr(scenario, name, _series(file, columns, timezone))
    return scenario


def _accepting_jobs(path: Path) -> list[str]:
    """Return the ids of the jobs that say yes in the table at `path`, or all its ids if it has no column of answers."""
    table = read_user_table(path, dict.fromkeys(("job_id", *_ANSWER_COLUMNS), Kind.TEXT), ("job_id",))
    column = next((name for name in _ANSWER_COLUMNS if name in table), None)
    if column is None:
        if _REFUSAL.search(Input(str(path), path).head):
            raise InputError(f"{path}: some rows say no, but no column is called accept; rename or remove theirs")
        return table["job_id"].tolist()
    answers = table[column].astype("str")
    accepts = answers.fillna("no").str.strip().str.lower().map(_ANSWERS)
    unclear = accepts.isna()
    if unclear.any():
        refuse_first(path, table[unclear], f"accept is {answers[unclear].iloc[0]!r}; write yes or no")
    return table["job_id"][accepts.astype(bool)].tolist()


def _series(path: Path, value_columns: Sequence[str], timezone: str) -> dict[datetime, float]:
    """Return a table's values by their time in UTC, from the first of `value_columns` that it has."""
    kinds = dict.fromkeys(_TIME_COLUMNS, Kind.TIME) | dict.fromkeys(value_columns, Kind.NUMBER)
    table = read_user_table(path, kinds, (), timezone).dropna(axis="columns", how="all")
    time = next((name for name in _TIME_COLUMNS if name in table), None)
    value = next((name for name in value_columns if name in table), None)
    if not time or not value:
        raise InputError(f"{path}: the file needs the columns time and {value_columns[0]}, and at least one row")
    refuse_first(path, table[table[time].isna() | table[value].isna()], f"each row needs {time} and {value}")
    if len(table) > 1 and table[time].max().timestamp() <= _HOURS_A_DAY:
        raise InputError(f"{path}: {time} needs dates; for a value each hour, list all 24 in the demand-response file")
    conflicting = table[table.duplicated(time) & ~table.duplicated([time, value])]
    refuse_first(path, conflicting, "this time already has another value; if clocks went back, add offsets")
    return dict(zip(table[time].dt.tz_convert("UTC").dt.to_pydatetime(), table[value].tolist(), strict=True))
