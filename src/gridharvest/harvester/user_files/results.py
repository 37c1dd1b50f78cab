"""Write results as CSV."""

from pathlib import Path

import pandas as pd

from gridharvest.adapters.sql.quoting import identifier
from gridharvest.analysis.presenting.spreadsheet import inert_text_sql
from gridharvest.harvester.store.database import open_database


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write results as CSV, with times in UTC."""
    columns = []
    for name, kind in frame.dtypes.items():
        value = column = identifier(str(name))
        if kind.kind == "M":
            value = f"replace(({column} AT TIME ZONE 'UTC')::VARCHAR, ' ', 'T') || '+00:00'"
        elif kind.kind == "O":
            value = inert_text_sql(f"{column}::VARCHAR")
        columns.append(f"{value} AS {column}")
    path.parent.mkdir(parents=True, exist_ok=True)
    # Fails with the system's own message where the file cannot be made.
    path.touch()
    with open_database() as connection:
        connection.from_df(frame).project(", ".join(columns)).write_csv(str(path.absolute()))
