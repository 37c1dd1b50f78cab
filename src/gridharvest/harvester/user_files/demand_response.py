"""A demand-response file, with the lists of jobs, the curve of acceptance and the tariffs that it names."""

import re
from pathlib import Path

from gridharvest.adapters.inputs import Input
from gridharvest.adapters.tables.reading import Kind
from gridharvest.common.errors import InputError, SimulationError
from gridharvest.common.yaml_files.reading import load_model
from gridharvest.harvester.user_files.series import CARBON_COLUMNS, read_series
from gridharvest.harvester.user_files.tables import read_user_table, refuse_first
from gridharvest.simulator.model.scenario import DemandResponse

_ANSWERS = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(("no", "n", "false", "0"), False)
_ANSWER_COLUMNS = ("accept", "accepts", "accepted", "declared")
_REFUSAL = re.compile(r"(?im)(^|[,;|\t])[ \"]*(no|false)[ \"]*([,;|\t\r]|$)")
_VALUE_COLUMNS = {"tariff": ("price_per_kwh", "price", "value"), "carbon": CARBON_COLUMNS}
_FOR_HOURS = "; for a value each hour, list all 24 in the demand-response file"


def read_demand_response(path: Path | str, timezone: str = "UTC") -> DemandResponse:
    """Return the scenario at `path`, with the CSV files that it names read in.

    `timezone` is for their times that are written without one.
    """
    scenario = load_model(Path(path), DemandResponse, SimulationError)
    accept = scenario.accept
    if accept.file:
        accept.jobs = [*accept.jobs, *_accepting_jobs(accept.file)]
        accept.file = None
    if isinstance(accept.curve, Path):
        accept.curve = _curve(accept.curve)
    for name, columns in _VALUE_COLUMNS.items():
        if isinstance(file := getattr(scenario, name), Path):
            setattr(scenario, name, read_series(file, columns, timezone, advice=_FOR_HOURS))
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


def _curve(path: Path) -> dict[float, float]:
    """Return the share of jobs that accept at each discount of the table at `path`."""
    columns = ["discount", "share"]
    table = read_user_table(path, dict.fromkeys(columns, Kind.NUMBER), columns)
    for name in columns:
        refuse_first(path, table[~table[name].between(0, 1)], f"{name} must be from 0 to 1; write 10% as 0.1")
    refuse_first(path, table[table.duplicated("discount") & ~table.duplicated(columns)], "this discount has two shares")
    if table["discount"].nunique() < 2:
        raise InputError(f"{path}: a curve needs the columns discount and share, and at least two discounts")
    return dict(zip(table["discount"].tolist(), table["share"].tolist(), strict=True))
